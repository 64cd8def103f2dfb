//! A summary of a dataset from its manifest and indexes. No shard is read.

use std::collections::BTreeMap;

use serde::Serialize;
use shardpack_format::Summary;
use shardpack_format::manifest::{Generation, Split};
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;

/// What `inspect --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Format, classes and the size of each split.
    #[serde(flatten)]
    pub summary: Summary,
    /// What each split holds.
    pub contents: BTreeMap<String, Contents>,
    /// The runs that made the dataset, with their options and what they skipped.
    pub generations: Vec<Generation>,
}

/// What a split holds. Each count is of samples.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// For each class in order, those that have it as a label.
    pub class_counts: Vec<u64>,
    /// Those with no label.
    pub unlabelled_samples: u64,
    /// For each field's name, those that have it.
    pub fields: BTreeMap<String, u64>,
    /// For each format, those whose image is in it.
    pub image_formats: BTreeMap<String, u64>,
    /// The least and the greatest width of an image.
    pub widths: Option<[u32; 2]>,
    /// The least and the greatest height of an image.
    pub heights: Option<[u32; 2]>,
    /// Those whose image has a longer side of up to each power of two, and above the one before.
    pub longer_sides: BTreeMap<u64, u64>,
    /// Those whose EXIF orientation asks for the image to be turned or mirrored.
    pub exif_rotated_samples: u64,
}

/// Summarises one split, or all for `None`. Fails if an index is damaged.
pub fn inspect(catalog: &Catalog, split: Option<&str>) -> Result<Inspection> {
    let splits = catalog.splits(split)?.into_iter();
    let contents: BTreeMap<String, Contents> = splits
        .map(|(name, split)| Ok((name.to_owned(), contents(catalog, split)?)))
        .collect::<Result<_>>()?;
    let mut summary = Summary::from(catalog.manifest());
    summary.fingerprint.take_if(|_| !catalog.is_indexed());
    summary.splits.retain(|name, _| contents.contains_key(name));
    Ok(Inspection {
        summary,
        contents,
        generations: catalog.manifest().generations.clone(),
    })
}

fn contents(catalog: &Catalog, split: &Split) -> Result<Contents> {
    let mut contents = Contents {
        class_counts: vec![0; catalog.manifest().classes.len()],
        ..Contents::default()
    };
    for segment in &split.segments {
        let index = catalog.index(segment)?;
        for position in 0..segment.samples() {
            let labels = index.labels(position)?;
            contents.unlabelled_samples += u64::from(labels.is_empty());
            for label in labels {
                contents
                    .class_counts
                    .get_mut(label as usize)
                    .into_iter()
                    .for_each(|count| *count += 1);
            }
            for (name, _) in index.fields(position)? {
                *contents.fields.entry(name).or_default() += 1;
            }
            let image = index.image(position)?;
            if !image.format().is_empty() {
                *contents
                    .image_formats
                    .entry(image.format().into())
                    .or_default() += 1;
                contents.exif_rotated_samples += u64::from(image.orientation() > 1);
                *contents
                    .longer_sides
                    .entry(u64::from(image.size().0.max(image.size().1)).next_power_of_two())
                    .or_default() += 1;
                widen(&mut contents.widths, image.size().0);
                widen(&mut contents.heights, image.size().1);
            }
        }
    }
    Ok(contents)
}

fn widen(range: &mut Option<[u32; 2]>, value: u32) {
    let [least, most] = range.unwrap_or([value; 2]);
    *range = Some([least.min(value), most.max(value)]);
}
