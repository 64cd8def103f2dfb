//! Counts a dataset's objects by class and size. Unlike the rest of an inspection, it reads shards.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use shardpack_format::manifest::Segment;
use shardpack_objects::{Objects, Parsers};
use shardpack_reader_core::{Catalog, SampleExt};
use shardpack_runtime::{ErrorKind, Progress, Result, Unit, interrupt};

use crate::spread::Spread;

/// Unless all objects are asked for, no more than about this much of a segment is read.
const MAX_SEGMENT_BYTES: u64 = 1 << 30;
/// COCO's bounds on the area of small objects, and of medium ones.
const SMALL_AREA: f32 = 32.0 * 32.0;
const MEDIUM_AREA: f32 = 96.0 * 96.0;

/// The objects of a split.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ObjectCounts {
    /// How many objects were counted.
    pub total: u64,
    /// For each class of objects in order, how many have it.
    pub class_counts: Vec<u64>,
    /// Those with an area under 32 × 32 pixels.
    pub small: u64,
    /// Those from there to under 96 × 96.
    pub medium: u64,
    /// The rest.
    pub large: u64,
    /// Those that stand for many things.
    pub crowds: u64,
    /// The samples whose objects were counted.
    pub counted_samples: u64,
    /// Those of them that have none.
    pub empty_samples: u64,
    /// The samples that are damaged, or whose annotations cannot be read.
    pub unreadable_samples: u64,
    /// The samples that were left out to save time.
    pub unread_samples: u64,
    /// Some of the samples of each group that has any.
    #[serde(skip)]
    pub(crate) examples: BTreeMap<Group, Spread>,
}

/// The samples that are alike in their objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    /// They have an object with this label.
    Class(u32),
    Empty,
    Unreadable,
}

pub(crate) struct Counter<'a> {
    catalog: &'a Catalog,
    pub(crate) parsers: Arc<Parsers>,
    limit: fn(&Segment) -> u64,
}

impl<'a> Counter<'a> {
    /// `None` if the dataset has no annotations.
    pub(crate) fn new(catalog: &'a Catalog, reads_all: bool) -> Result<Option<Self>> {
        if !catalog.appears_annotated()? {
            return Ok(None);
        }
        let limit = if reads_all {
            Segment::samples
        } else {
            samples_within_limit
        };
        Ok(Some(Self {
            catalog,
            parsers: Arc::new(Parsers::new(&catalog.object_tables(&limit)?)),
            limit,
        }))
    }

    pub(crate) fn classes(&self) -> &[String] {
        self.parsers.classes()
    }

    pub(crate) fn count(&self, split: &str, progress: &dyn Progress) -> Result<ObjectCounts> {
        let mut counts = ObjectCounts {
            class_counts: vec![0; self.classes().len()],
            ..ObjectCounts::default()
        };
        let mut indices = Vec::new();
        let mut bytes = 0u64;
        let mut start = 0;
        for segment in &self.catalog.manifest().splits[split].segments {
            let samples = segment.samples();
            if self
                .parsers
                .of_generation(segment.generation)
                .is_annotated()
            {
                let wanted = (self.limit)(segment);
                indices.extend(start as usize..(start + wanted) as usize);
                bytes = bytes.saturating_add(segment_bytes(segment) / samples.max(1) * wanted);
                counts.unread_samples += samples - wanted;
            } else {
                counts.counted_samples += samples;
                counts.empty_samples += samples;
                for index in start..start + samples {
                    counts.add_example(Group::Empty, index as usize);
                }
            }
            start += samples;
        }

        progress.begin("counting objects", Unit::Bytes(bytes));
        let view = self.catalog.dataset(Some(split))?.select(&indices)?;
        for (sample, &index) in view.iter().zip(&indices) {
            interrupt::check()?;
            progress.advance(bytes / indices.len() as u64);
            match sample.and_then(|sample| sample.objects_by(&self.parsers)) {
                Ok(objects) => counts.add(&objects, index),
                Err(error) if error.kind() == ErrorKind::Data => {
                    counts.unreadable_samples += 1;
                    counts.add_example(Group::Unreadable, index);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(counts)
    }
}

fn segment_bytes(segment: &Segment) -> u64 {
    let sizes = segment.shards.iter().map(|shard| shard.bytes);
    sizes.fold(0, u64::saturating_add)
}

fn samples_within_limit(segment: &Segment) -> u64 {
    let share = MAX_SEGMENT_BYTES as f64 / segment_bytes(segment).max(MAX_SEGMENT_BYTES) as f64;
    (segment.samples() as f64 * share).ceil() as u64
}

impl ObjectCounts {
    fn add_example(&mut self, group: Group, index: usize) {
        self.examples.entry(group).or_default().offer(index);
    }

    fn add(&mut self, objects: &Objects, index: usize) {
        if objects.items.is_empty() {
            self.add_example(Group::Empty, index);
        }
        self.counted_samples += 1;
        self.empty_samples += u64::from(objects.items.is_empty());
        for object in &objects.items {
            self.add_example(Group::Class(object.label), index);
            self.total += 1;
            self.class_counts[object.label as usize] += 1;
            self.crowds += u64::from(object.is_crowd);
            if object.area < SMALL_AREA {
                self.small += 1;
            } else if object.area < MEDIUM_AREA {
                self.medium += 1;
            } else {
                self.large += 1;
            }
        }
    }
}
