//! A few samples of each class as small pictures, with their masks and boxes drawn on.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use shardpack_augment::{ArrayData, Program, Settings, Size, Transform, View};
use shardpack_codec::{Format, Interpolation, ValueData, Values, probe};
use shardpack_format::{Field, image_field};
use shardpack_reader_core::{Catalog, Dataset, DatasetExt, Sample, SampleExt};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::StoreExt;

use super::boxes;
use super::text::{escape, grouped};
use crate::Inspection;

/// These keep the page under 5 MB even for images of noise, which JPEG cannot shrink.
const MAX_PICTURES: usize = 1000;
const MAX_PIXELS: usize = 4_000_000;
const MAX_SIDE: u32 = 128;
/// For datasets of tiny images, which gain nothing from being shown larger.
const SMALL_SIDE: u32 = 64;
const QUALITY: u8 = 70;
/// For images that are enlarged, and JPEG's blocks with them.
const SMALL_QUALITY: u8 = 95;
const MAX_OF_A_CLASS: usize = 8;
const MAX_UNLABELLED: usize = 48;
const MAX_KEY_CHARACTERS: usize = 120;
/// In a mask they stand for the background and for what is to be ignored.
const CLEAR_VALUES: [u32; 2] = [0, 255];
/// A further image with more values than this is a photograph or a depth map, unless it is called a mask.
const MAX_MASK_VALUES: usize = 40;

struct Gallery<'a> {
    title: &'a str,
    samples: u64,
    /// Each as a dataset's number and an index in it.
    picks: Vec<(usize, usize)>,
}

pub(super) fn galleries(catalog: &Catalog, inspection: &Inspection) -> Result<String> {
    let datasets = inspection
        .contents
        .keys()
        .map(|split| catalog.dataset(Some(split)))
        .collect::<Result<Vec<_>>>()?;
    let (galleries, left_out) = choose(&datasets, inspection)?;
    let picks: Vec<_> = galleries
        .iter()
        .flat_map(|gallery| &gallery.picks)
        .collect();
    let mut sides = inspection
        .contents
        .values()
        .flat_map(|contents| contents.longer_sides.keys());
    let most_side = if sides.all(|&side| side <= SMALL_SIDE.into()) {
        SMALL_SIDE
    } else {
        MAX_SIDE
    };
    let side = most_side.min((MAX_PIXELS / picks.len().max(1)).isqrt() as u32);
    let threads = if catalog.shard_store().is_remote() {
        32
    } else {
        cores()
    };
    let mut figures = parallel_map(&picks, threads, |&&(dataset, index)| {
        figure(&datasets[dataset], index, side)
    })?
    .into_iter();
    let mut html = format!(
        "<section id=\"samples\"><h2>Samples</h2><div class=\"galleries\" style=\"--side:{side}px\">\n"
    );
    for Gallery {
        title,
        samples,
        picks,
    } in &galleries
    {
        let figures: String = figures.by_ref().take(picks.len()).collect();
        let _ = writeln!(
            html,
            "<section><h3>{} <span>{}</span></h3><div class=\"grid\">{figures}</div></section>",
            shorten(title),
            grouped(*samples)
        );
    }
    let note = (left_out > 0).then(|| {
        format!(
            "<p class=\"note\">{} more classes are not shown.</p>",
            grouped(left_out as u64)
        )
    });
    Ok(format!(
        "{html}</div>{}</section>\n",
        note.unwrap_or_default()
    ))
}

/// Takes samples at even steps through each class. Returns the galleries, and how many classes have none.
fn choose<'a>(
    datasets: &[Dataset],
    inspection: &'a Inspection,
) -> Result<(Vec<Gallery<'a>>, usize)> {
    let (classes, contents) = (&inspection.summary.classes, inspection.contents.values());
    let counts = (0..classes.len()).map(|id| {
        contents
            .clone()
            .map(|contents| contents.class_counts[id])
            .sum()
    });
    let all = classes.iter().map(String::as_str).zip(counts).chain([(
        "(no label)",
        contents
            .clone()
            .map(|contents| contents.unlabelled_samples)
            .sum(),
    )]);
    let mut galleries: Vec<_> = all
        .map(|(title, samples)| Gallery {
            title,
            samples,
            picks: Vec::new(),
        })
        .collect();
    let filled: Vec<usize> = (0..galleries.len())
        .filter(|&id| galleries[id].samples > 0)
        .collect();
    let each = if filled.len() == 1 {
        MAX_UNLABELLED
    } else {
        (MAX_PICTURES / filled.len().max(1)).clamp(1, MAX_OF_A_CLASS)
    } as u64;
    let (last_shown, mut seen) = (
        filled.iter().take(MAX_PICTURES).next_back().copied(),
        vec![0u64; galleries.len()],
    );
    for (number, dataset) in datasets.iter().enumerate() {
        for index in 0..dataset.len() {
            let (segment, within, _) = dataset.entry(index)?;
            let labels = segment.labels(within)?;
            let ids = labels
                .iter()
                .map(|&label| label as usize)
                .chain(labels.is_empty().then_some(classes.len()));
            for id in ids.filter(|&id| Some(id) <= last_shown) {
                let gallery = &mut galleries[id];
                if seen[id] * each >= gallery.picks.len() as u64 * gallery.samples {
                    gallery.picks.push((number, index));
                }
                seen[id] += 1;
            }
        }
    }
    galleries.retain(|gallery| !gallery.picks.is_empty());
    Ok((galleries, filled.len().saturating_sub(MAX_PICTURES)))
}

fn shorten(text: &str) -> String {
    escape(&text.chars().take(MAX_KEY_CHARACTERS).collect::<String>())
}

fn figure(dataset: &Dataset, index: usize, side: u32) -> Result<String> {
    let key = dataset.key(index)?;
    // There is little room, and the folders mostly repeat the class.
    let in_class = |(folder, _): &(&str, &str)| {
        dataset
            .classes()
            .iter()
            .take(MAX_PICTURES)
            .any(|class| class == folder)
    };
    let caption = shorten(
        key.split_once('/')
            .filter(in_class)
            .map_or(&key, |(_, rest)| rest),
    );
    let key = shorten(&key);
    let picture = match dataset.get(index) {
        Err(error) if error.kind() == ErrorKind::Data => "The sample is damaged.".into(),
        sample => picture(&sample?, side).unwrap_or_else(|reason| shorten(&reason)),
    };
    Ok(format!(
        "<figure title=\"{}: {key}\"><div>{picture}</div><figcaption>{caption}</figcaption></figure>",
        dataset.split()
    ))
}

/// The image is shown as it is stored, as its boxes and masks are.
fn picture(sample: &Sample, side: u32) -> Result<String, String> {
    let fields = sample
        .all_fields()
        .map_err(|error| error.message().to_owned())?;
    let names = || fields.iter().map(|field| field.name);
    let main = image_field(names()).ok_or_else(|| names().collect::<Vec<_>>().join(", "))?;
    let draw = || {
        let info = probe(&fields[main].data)?;
        let longer = info.width.max(info.height);
        let size = [info.height, info.width].map(|length| {
            ((u64::from(length) * u64::from(side.min(longer)) / u64::from(longer)) as u32).max(1)
        });
        let interpolation = Interpolation::Bilinear;
        let resize = Transform::Resize {
            size: Size::Exact(size),
            max_size: None,
            interpolation,
        };
        let program = Program::new(&[resize], Settings::default())?;
        let is_mask = |at: &usize| {
            *at != main
                && fields[*at]
                    .name
                    .rsplit_once('.')
                    .and_then(|(_, end)| Format::from_extension(end))
                    .is_some()
        };
        let mask = (0..fields.len())
            .filter(is_mask)
            .min_by_key(|&at| !fields[at].name.starts_with("mask."));
        let mask = mask.map(|at| &fields[at]);
        let image = &fields[main].data;
        // A mask that does not fit is left out of the picture.
        let masked = mask.and_then(|mask| program.run_to_arrays(image, &[&mask.data], 0).ok());
        let View { image, masks, .. } = masked
            .map_or_else(|| program.run_to_arrays(image, &[], 0), Ok)?
            .remove(0);
        let ArrayData::U8(mut pixels) = image.data else {
            unreachable!("a resize keeps bytes")
        };
        if let Some((Field { name, .. }, mask)) = mask.zip(masks.first()) {
            let values = values(mask);
            if name.contains("mask") || BTreeSet::from_iter(&values).len() <= MAX_MASK_VALUES {
                tint(&mut pixels, values);
            }
        }
        let quality = if 2 * longer <= side {
            SMALL_QUALITY
        } else {
            QUALITY
        };
        let jpeg = Values {
            height: size[0],
            width: size[1],
            channels: 3,
            data: ValueData::U8(pixels),
        }
        .encode(Format::Jpeg, quality)?;
        Ok::<_, shardpack_augment::Error>((info, jpeg))
    };
    let (info, jpeg) = draw().map_err(|error| format!("It cannot be decoded: {error}"))?;
    let class = if 2 * info.width.max(info.height) <= side {
        " class=\"small\""
    } else {
        ""
    };
    let mut html = format!(
        "<img alt=\"\"{class} src=\"data:image/jpeg;base64,{}\">",
        BASE64_STANDARD.encode(jpeg)
    );
    let rectangle = |[x, y, width, height]: [f64; 4]| {
        format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{:.1}\" height=\"{:.1}\"/>",
            width.abs(),
            height.abs()
        )
    };
    let rectangles: String = boxes::boxes(&fields, [info.width, info.height].map(f64::from))
        .into_iter()
        .map(rectangle)
        .collect();
    if !rectangles.is_empty() {
        let _ = write!(
            html,
            "<svg viewBox=\"0 0 {} {}\">{rectangles}</svg>",
            info.width, info.height
        );
    }
    Ok(html)
}

/// One number for each pixel.
fn values(mask: &Values) -> Vec<u32> {
    match &mask.data {
        ValueData::U8(values) => values
            .chunks(mask.channels)
            .map(|pixel| {
                pixel
                    .iter()
                    .take(3)
                    .fold(0, |value, &part| value << 8 | u32::from(part))
            })
            .collect(),
        ValueData::U16(values) => values
            .iter()
            .step_by(mask.channels)
            .copied()
            .map(u32::from)
            .collect(),
    }
}

/// Blends a colour of its own into the pixels of each of a mask's values.
fn tint(pixels: &mut [u8], values: Vec<u32>) {
    // A mask of only black and white marks its object with the white.
    let clear = if values.iter().all(|value| CLEAR_VALUES.contains(value)) {
        &CLEAR_VALUES[..1]
    } else {
        &CLEAR_VALUES
    };
    for (pixel, value) in pixels
        .chunks_mut(3)
        .zip(values)
        .filter(|(_, value)| !clear.contains(value))
    {
        // Steps of the golden angle keep the hues of neighbouring values apart.
        let hue = f64::from(value) * 2.399_963;
        for (part, turn) in pixel.iter_mut().zip([0.0, 2.094, 4.189]) {
            *part = (f64::from(*part) * 0.45 + 70.0 * (1.0 + (hue + turn).cos())) as u8;
        }
    }
}
