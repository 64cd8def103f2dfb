//! A summary of a dataset from its manifest and indexes. Shards are read only to count objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use shardpack_format::Summary;
use shardpack_format::index::ImageRow;
use shardpack_format::manifest::{Generation, Split};
use shardpack_objects::Parsers;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Progress, Result};

use crate::object_counts::{Counter, ObjectCounts};

/// What `inspect --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Format, classes and the size of each split.
    #[serde(flatten)]
    pub summary: Summary,
    /// The classes of objects, if there are any and they have been counted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub object_classes: Vec<String>,
    /// What each split holds.
    pub contents: BTreeMap<String, Contents>,
    /// The runs that made the dataset, with their options and what they skipped.
    pub generations: Vec<Generation>,
    /// Those by which the objects were counted.
    #[serde(skip)]
    pub(crate) parsers: Option<Arc<Parsers>>,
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
    /// The smallest and the largest width of an image.
    pub widths: Option<[u32; 2]>,
    /// The smallest and the largest height of an image.
    pub heights: Option<[u32; 2]>,
    /// Those whose image has a longer side of up to each power of two, and above the one before.
    pub longer_sides: BTreeMap<u64, u64>,
    /// Those whose EXIF orientation asks for the image to be turned or mirrored.
    pub exif_rotated_samples: u64,
    /// The size of the entry points in its indexes, in bytes, or 0 if it has none.
    pub entry_point_bytes: u64,
    /// Its objects, if the dataset has any and they have been counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<ObjectCounts>,
}

/// Summarises one split, or all for `None`. Fails if an index is damaged.
pub fn inspect(catalog: &Catalog, split: Option<&str>) -> Result<Inspection> {
    let mut contents = BTreeMap::new();
    for (name, split) in catalog.splits(split)? {
        contents.insert(name.to_owned(), Contents::of(catalog, split)?);
    }
    let mut summary = Summary::from(catalog.manifest());
    if !catalog.is_indexed() {
        summary.fingerprint = None;
    }
    summary.splits.retain(|name, _| contents.contains_key(name));
    Ok(Inspection {
        summary,
        object_classes: Vec::new(),
        contents,
        generations: catalog.manifest().generations.clone(),
        parsers: None,
    })
}

impl Inspection {
    /// Adds the counts of objects, if the dataset has annotations. Unless it `reads_all`, it counts
    /// about the first GiB of each segment.
    pub fn count_objects(
        &mut self,
        catalog: &Catalog,
        reads_all: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let Some(counter) = Counter::new(catalog, reads_all)? else {
            return Ok(());
        };
        self.object_classes = counter.classes().to_vec();
        for (split, contents) in &mut self.contents {
            contents.objects = Some(counter.count(split, progress)?);
        }
        self.parsers = Some(counter.parsers);
        Ok(())
    }

    /// Whether its classes are those of objects alone, as in YOLO: no sample has a label.
    pub fn has_only_objects(&self) -> bool {
        let samples = self.summary.splits.values().map(|split| split.samples);
        self.parsers.is_some() && self.unlabelled_samples() == samples.sum::<u64>()
    }

    /// How many samples of all its splits have this label.
    pub(crate) fn class_samples(&self, label: usize) -> u64 {
        let splits = self.contents.values();
        splits.map(|contents| contents.class_counts[label]).sum()
    }

    pub(crate) fn unlabelled_samples(&self) -> u64 {
        let splits = self.contents.values();
        splits.map(|contents| contents.unlabelled_samples).sum()
    }
}

impl Contents {
    fn of(catalog: &Catalog, split: &Split) -> Result<Self> {
        let mut contents = Self {
            class_counts: vec![0; catalog.manifest().classes.len()],
            ..Self::default()
        };
        for segment in &split.segments {
            let index = catalog.index(segment)?;
            contents.entry_point_bytes += index.entry_point_bytes();
            for position in 0..segment.samples() {
                contents.add_labels(&index.labels(position)?);
                for (name, _) in index.fields(position)? {
                    *contents.fields.entry(name).or_default() += 1;
                }
                let image = index.image(position)?;
                if !image.format().is_empty() {
                    contents.add_image(&image);
                }
            }
        }
        Ok(contents)
    }

    fn add_labels(&mut self, labels: &[u32]) {
        if labels.is_empty() {
            self.unlabelled_samples += 1;
        }
        for &label in labels {
            if let Some(count) = self.class_counts.get_mut(label as usize) {
                *count += 1;
            }
        }
    }

    fn add_image(&mut self, image: &ImageRow) {
        *self.image_formats.entry(image.format().into()).or_default() += 1;
        if image.orientation() > 1 {
            self.exif_rotated_samples += 1;
        }
        let (width, height) = image.size();
        let bucket = u64::from(width.max(height)).next_power_of_two();
        *self.longer_sides.entry(bucket).or_default() += 1;
        widen(&mut self.widths, width);
        widen(&mut self.heights, height);
    }
}

fn widen(range: &mut Option<[u32; 2]>, value: u32) {
    let [min, max] = range.unwrap_or([value; 2]);
    *range = Some([min.min(value), max.max(value)]);
}
