//! A few samples of each class of samples or objects, as rows of thumbnails.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::Result;

use super::colours::legend;
use super::figure::{Datasets, MAX_NAME_CHARACTERS, Pick, Purpose, Style};
use super::text::{grouped, shorten};
use crate::class_filter::ClassFilter;
use crate::inspect::Inspection;
use crate::object_counts::Group;

/// These keep the page under 5 MB even for images of noise, which JPEG cannot shrink.
const MAX_THUMBNAILS: usize = 1000;
const MAX_PIXELS: usize = 4_000_000;
/// Boxes and captions take the rest.
const MAX_DETAILED_PIXELS: usize = 3_000_000;
/// Boxes can be checked only on larger pictures, so there are fewer, unless there are more classes.
const MAX_DETAILED_THUMBNAILS: usize = 160;
const MAX_PER_GALLERY: usize = 8;
const MAX_PER_DETAILED_GALLERY: usize = 6;
/// For the only gallery, and for classes that were asked for.
const MAX_PER_LARGE_GALLERY: usize = 48;
const MAX_LEGEND_VALUES: usize = 256;

struct Gallery<'a> {
    title: &'a str,
    members: Members,
    samples: u64,
    picks: Vec<Pick<'a>>,
    /// How many of its samples have been considered.
    seen: u64,
}

#[derive(Clone, Copy)]
enum Members {
    /// The samples with this label, or with none.
    Labelled(Option<u32>),
    Objects(Group),
}

pub(super) fn section(
    datasets: &Datasets<'_>,
    inspection: &Inspection,
    filter: &ClassFilter,
    style: &Style,
) -> Result<String> {
    let mut galleries = empty_galleries(inspection, filter);
    let omitted_classes = galleries.len().saturating_sub(MAX_THUMBNAILS);
    galleries.truncate(MAX_THUMBNAILS);
    let picks_each = picks_each(galleries.len(), filter, style);
    pick_by_label(&mut galleries, datasets, inspection, picks_each)?;
    for gallery in &mut galleries {
        gallery.pick_by_objects(datasets, inspection, picks_each);
    }
    let picks = Vec::from_iter(galleries.iter().flat_map(|it| it.picks.iter().copied()));
    let max_pixels = if style.is_detailed() {
        MAX_DETAILED_PIXELS
    } else {
        MAX_PIXELS
    };
    let style = style.fitted(picks.len(), max_pixels);
    let figures = style.draw(&picks, max_pixels)?;

    let mut html = String::from("<section id=\"samples\"><h2>Samples</h2>");
    let mask_values = BTreeSet::from_iter(figures.iter().flat_map(|it| &it.mask_values).copied());
    if !mask_values.is_empty() {
        let legend = legend(&mask_values, MAX_LEGEND_VALUES);
        let _ = write!(
            html,
            "<p class=\"legend\"><span>Mask values:</span>{legend}\
             <span class=\"note\">0 is not tinted, nor is 255 beside other values.</span></p>"
        );
    }
    let _ = writeln!(
        html,
        "<div class=\"galleries\" style=\"--side:{}px\">",
        style.side
    );
    let mut figures = figures.into_iter().map(|figure| figure.html);
    for gallery in &galleries {
        let title = shorten(gallery.title, MAX_NAME_CHARACTERS);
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
        let _ = write!(
            html,
            "<p class=\"note\">{count} more classes are not shown; \
             <code>--class</code> shows any.</p>"
        );
    }
    Ok(html + "</section>\n")
}

/// One for each class that has samples, and then those for the samples that have no class.
fn empty_galleries<'a>(inspection: &'a Inspection, filter: &ClassFilter) -> Vec<Gallery<'a>> {
    let mut galleries = Vec::new();
    for (label, class) in inspection.summary.classes.iter().enumerate() {
        let samples = inspection.class_samples(label);
        if samples > 0 {
            let members = Members::Labelled(Some(label as u32));
            galleries.push(Gallery::new(class, members, samples));
        }
    }
    let labelled = BTreeSet::from_iter(galleries.iter().map(|gallery| gallery.title));

    let mut groups: BTreeMap<Group, u64> = BTreeMap::new();
    for objects in inspection.contents.values().flat_map(|it| &it.objects) {
        for (&group, examples) in &objects.examples {
            *groups.entry(group).or_default() += examples.offered();
        }
    }
    for (group, samples) in groups {
        let title = match group {
            Group::Class(label) => &inspection.object_classes[label as usize],
            Group::Empty if inspection.has_only_objects() => "(no objects)",
            Group::Empty => continue,
            Group::Unreadable => "(cannot be read)",
        };
        // Labels cover all samples, where objects may have been counted in a part.
        if !labelled.contains(title) {
            galleries.push(Gallery::new(title, Members::Objects(group), samples));
        }
    }
    let unlabelled = inspection.unlabelled_samples();
    if unlabelled > 0 && !inspection.has_only_objects() {
        galleries.push(Gallery::new(
            "(no label)",
            Members::Labelled(None),
            unlabelled,
        ));
    }
    galleries.retain(|gallery| filter.keeps_class(gallery.title));
    galleries
}

fn picks_each(galleries: usize, filter: &ClassFilter, style: &Style) -> usize {
    let (in_all, mut in_each) = if style.is_detailed() {
        (MAX_DETAILED_THUMBNAILS, MAX_PER_DETAILED_GALLERY)
    } else {
        (MAX_THUMBNAILS, MAX_PER_GALLERY)
    };
    if galleries == 1 || !filter.names().is_empty() {
        in_each = MAX_PER_LARGE_GALLERY;
    }
    (in_all / galleries.max(1)).clamp(1, in_each)
}

/// Fills the galleries of labels in one pass over the indexes.
fn pick_by_label<'a>(
    galleries: &mut [Gallery<'a>],
    datasets: &'a Datasets<'_>,
    inspection: &Inspection,
    wanted: usize,
) -> Result<()> {
    let mut gallery_of_label = vec![None; inspection.summary.classes.len()];
    let mut of_unlabelled = None;
    for (number, gallery) in galleries.iter().enumerate() {
        match gallery.members {
            Members::Labelled(Some(label)) => gallery_of_label[label as usize] = Some(number),
            Members::Labelled(None) => of_unlabelled = Some(number),
            Members::Objects(_) => {}
        }
    }
    for dataset in datasets.values() {
        for index in 0..dataset.len() {
            let (segment, position, _) = dataset.entry(index)?;
            let labels = segment.labels(position)?;
            if let Some(number) = of_unlabelled.filter(|_| labels.is_empty()) {
                galleries[number].offer(dataset, index, wanted);
            }
            for label in labels {
                if let Some(&Some(number)) = gallery_of_label.get(label as usize) {
                    galleries[number].offer(dataset, index, wanted);
                }
            }
        }
    }
    Ok(())
}

impl<'a> Gallery<'a> {
    fn new(title: &'a str, members: Members, samples: u64) -> Self {
        Self {
            title,
            members,
            samples,
            picks: Vec::new(),
            seen: 0,
        }
    }

    /// Takes samples at even steps, so as to have `wanted` once all have been offered.
    fn offer(&mut self, dataset: &'a Dataset, index: usize, wanted: usize) {
        if self.seen * wanted as u64 >= self.picks.len() as u64 * self.samples {
            let purpose = Purpose::Gallery(self.title);
            self.picks.push(Pick {
                dataset,
                index,
                purpose,
            });
        }
        self.seen += 1;
    }

    /// Takes them from the examples that were kept when the objects were counted.
    fn pick_by_objects(
        &mut self,
        datasets: &'a Datasets<'_>,
        inspection: &Inspection,
        wanted: usize,
    ) {
        let Members::Objects(group) = self.members else {
            return;
        };
        for (dataset, contents) in datasets.values().zip(inspection.contents.values()) {
            let objects = contents.objects.as_ref();
            if let Some(examples) = objects.and_then(|objects| objects.examples.get(&group)) {
                for number in 0..examples.offered() {
                    self.offer(dataset, examples.near(number), wanted);
                }
            }
        }
    }
}
