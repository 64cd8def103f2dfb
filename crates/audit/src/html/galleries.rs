//! A few samples of each class, as rows of thumbnails.

use std::fmt::Write;

use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{ErrorKind, Result, Workers, parallel_map};
use shardpack_storage::StoreExt;

use super::text::{escape, grouped};
use super::thumbnail;
use crate::inspect::Inspection;

/// These keep the page under 5 MB even for images of noise, which JPEG cannot shrink.
const MAX_THUMBNAILS: usize = 1000;
const MAX_PIXELS: usize = 4_000_000;
const MAX_SIDE: u32 = 128;
/// For datasets of tiny images, which gain nothing from being shown larger.
const SMALL_SIDE: u32 = 64;
const MAX_PER_GALLERY: usize = 8;
const MAX_IN_ONLY_GALLERY: usize = 48;
const MAX_TEXT_CHARACTERS: usize = 120;
const NETWORK_READS: usize = 32;

/// One class, or the samples that have none.
struct Gallery<'a> {
    title: &'a str,
    samples: u64,
    picks: Vec<Pick<'a>>,
    /// How many of its samples have been considered.
    seen: u64,
}

struct Pick<'a> {
    dataset: &'a Dataset,
    index: usize,
}

pub(super) fn section(catalog: &Catalog, inspection: &Inspection) -> Result<String> {
    let mut datasets = Vec::new();
    for split in inspection.contents.keys() {
        datasets.push(catalog.dataset(Some(split))?);
    }
    let (galleries, omitted_classes) = pick_samples(&datasets, inspection)?;
    let picks = Vec::from_iter(galleries.iter().flat_map(|gallery| &gallery.picks));
    let side = thumbnail_side(inspection, picks.len());
    let readers = if catalog.shard_store().is_remote() {
        NETWORK_READS
    } else {
        cores()
    };
    let decoders = Workers::new(cores());
    let figures = parallel_map(&picks, readers, |pick| figure(pick, side, &decoders))?;

    let mut html = format!(
        "<section id=\"samples\"><h2>Samples</h2>\
         <div class=\"galleries\" style=\"--side:{side}px\">\n"
    );
    let mut figures = figures.into_iter();
    for gallery in &galleries {
        let title = shorten(gallery.title);
        let samples = grouped(gallery.samples);
        let grid: String = figures.by_ref().take(gallery.picks.len()).collect();
        let _ = writeln!(
            html,
            "<section><h3>{title} <span>{samples}</span></h3>\
             <div class=\"grid\">{grid}</div></section>"
        );
    }
    html += "</div>";
    if omitted_classes > 0 {
        let count = grouped(omitted_classes as u64);
        html += &format!("<p class=\"note\">{count} more classes are not shown.</p>");
    }
    Ok(html + "</section>\n")
}

fn thumbnail_side(inspection: &Inspection, thumbnails: usize) -> u32 {
    let splits = inspection.contents.values();
    let mut sides = splits.flat_map(|contents| contents.longer_sides.keys());
    let all_are_small = sides.all(|&side| side <= SMALL_SIDE.into());
    let max_side = if all_are_small { SMALL_SIDE } else { MAX_SIDE };
    let pixels_each = MAX_PIXELS / thumbnails.max(1);
    max_side.min(pixels_each.isqrt() as u32)
}

/// Returns the galleries, and how many classes there was no room for.
fn pick_samples<'a>(
    datasets: &'a [Dataset],
    inspection: &'a Inspection,
) -> Result<(Vec<Gallery<'a>>, usize)> {
    let mut galleries = Vec::new();
    for (label, class) in inspection.summary.classes.iter().enumerate() {
        galleries.push(Gallery::new(class, inspection.class_samples(label)));
    }
    let unlabelled = galleries.len();
    galleries.push(Gallery::new("(no label)", inspection.unlabelled_samples()));

    let filled = Vec::from_iter((0..galleries.len()).filter(|&at| galleries[at].samples > 0));
    let picks_each = if filled.len() == 1 {
        MAX_IN_ONLY_GALLERY
    } else {
        (MAX_THUMBNAILS / filled.len().max(1)).clamp(1, MAX_PER_GALLERY)
    };
    let last_shown = filled.iter().take(MAX_THUMBNAILS).next_back();
    galleries.truncate(last_shown.map_or(0, |last| last + 1));

    for dataset in datasets {
        for index in 0..dataset.len() {
            let mut offer_to = |number: usize| {
                if let Some(gallery) = galleries.get_mut(number) {
                    gallery.offer(Pick { dataset, index }, picks_each);
                }
            };
            let (segment, position, _) = dataset.entry(index)?;
            let labels = segment.labels(position)?;
            if labels.is_empty() {
                offer_to(unlabelled);
            }
            for label in labels {
                offer_to(label as usize);
            }
        }
    }
    galleries.retain(|gallery| !gallery.picks.is_empty());
    Ok((galleries, filled.len().saturating_sub(MAX_THUMBNAILS)))
}

impl<'a> Gallery<'a> {
    fn new(title: &'a str, samples: u64) -> Self {
        Self {
            title,
            samples,
            picks: Vec::new(),
            seen: 0,
        }
    }

    /// Takes samples at even steps, so as to have `wanted` once all have been offered.
    fn offer(&mut self, pick: Pick<'a>, wanted: usize) {
        if self.seen * wanted as u64 >= self.picks.len() as u64 * self.samples {
            self.picks.push(pick);
        }
        self.seen += 1;
    }
}

/// Reads the sample on this thread, and has `decoders` draw it.
fn figure(pick: &Pick<'_>, side: u32, decoders: &Workers) -> Result<String> {
    let Pick { dataset, index } = *pick;
    let key = dataset.key(index)?;
    let table = dataset.catalog().recorded_table(dataset.generation(index)?);
    let keypoints = table.and_then(|table| table.keypoints.as_ref());
    let thumbnail = match dataset.get(index) {
        Ok(sample) => decoders.run(|| thumbnail::draw(&sample, side, keypoints))?,
        Err(error) if error.kind() == ErrorKind::Data => Err("The sample is damaged.".into()),
        Err(error) => return Err(error),
    };
    let content = thumbnail.unwrap_or_else(|reason| shorten(&reason));
    let split = dataset.split();
    let caption = shorten(without_class_folder(&key, dataset.classes()));
    let key = shorten(&key);
    Ok(format!(
        "<figure title=\"{split}: {key}\"><div>{content}</div>\
         <figcaption>{caption}</figcaption></figure>"
    ))
}

/// There is little room, and the folders mostly repeat the class.
fn without_class_folder<'a>(key: &'a str, classes: &[String]) -> &'a str {
    let mut classes = classes.iter().take(MAX_THUMBNAILS);
    match key.split_once('/') {
        Some((folder, rest)) if classes.any(|class| class == folder) => rest,
        _ => key,
    }
}

fn shorten(text: &str) -> String {
    let start: String = text.chars().take(MAX_TEXT_CHARACTERS).collect();
    escape(&start)
}
