//! Decides which sample goes where, from names and sizes alone.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use shardpack_format::manifest::Manifest;
use shardpack_format::{ShardFormat, limits, names, order_hash};
use shardpack_source::{Role, Sample, Skip, SkipKind, Source};
use shardpack_storage::{Error, Result, format_size};

use crate::Options;

pub(crate) struct Plan {
    pub(crate) options: Options,
    pub(crate) generation: u32,
    /// Those of the whole dataset, which may have more than this source.
    pub(crate) classes: Vec<String>,
    /// Those of all splits, in the order in which they are stored.
    pub(crate) samples: Vec<Sample>,
    pub(crate) splits: Vec<PlannedSplit>,
    pub(crate) shards: Vec<PlannedShard>,
}

pub(crate) struct PlannedSplit {
    pub(crate) name: String,
    pub(crate) shards: Range<usize>,
}

pub(crate) struct PlannedShard {
    pub(crate) path: String,
    pub(crate) samples: Range<usize>,
    /// Exact for tar, and a little high for TFRecord.
    pub(crate) bytes: u64,
}

impl Plan {
    /// Takes the samples out of `source`, and adds to its skips those that are past a limit.
    pub(crate) fn new(source: &mut Source, existing: &Manifest, options: &Options) -> Result<Self> {
        let (classes, ids) = unite_classes(&existing.classes, source)?;
        let mut plan = Self {
            options: options.clone(),
            generation: existing.generations.last().map_or(1, |last| last.number + 1),
            classes,
            samples: Vec::new(),
            splits: Vec::new(),
            shards: Vec::new(),
        };
        for mut split in source.splits.drain(..) {
            split
                .samples
                .retain(|sample| check_limits(sample).map_err(|skip| source.skipped.push(skip)).is_ok());
            split
                .samples
                .iter_mut()
                .flat_map(|sample| &mut sample.labels)
                .for_each(|id| *id = ids[*id as usize]);
            if !options.no_shuffle {
                split.samples = shuffled(&split.samples, options.seed);
            }
            plan.add_split(split.name, split.samples);
        }
        Ok(plan)
    }

    fn add_split(&mut self, name: String, samples: Vec<Sample>) {
        let Options { format, shard_size, .. } = self.options;
        let first_shard = self.shards.len();
        for (at, sample) in (self.samples.len()..).zip(&samples) {
            let bytes = self.extent_bytes(sample);
            match self.shards[first_shard..].last_mut().filter(|shard| shard.bytes + bytes <= shard_size) {
                Some(shard) => (shard.samples.end, shard.bytes) = (at + 1, shard.bytes + bytes),
                None => self.shards.push(PlannedShard {
                    path: names::shard(&name, (self.shards.len() - first_shard) as u32, format),
                    samples: at..at + 1,
                    bytes: bytes + format.trailer().len() as u64,
                }),
            }
        }
        if self.samples.is_empty() {
            self.samples = samples
        } else {
            self.samples.extend(samples)
        }
        self.splits.push(PlannedSplit { name, shards: first_shard..self.shards.len() });
    }

    pub(crate) fn format(&self) -> ShardFormat {
        self.options.format
    }

    /// What a sample is expected to take in its shard.
    pub(crate) fn extent_bytes(&self, sample: &Sample) -> u64 {
        let class_bytes: usize = sample.labels.iter().map(|&id| self.classes[id as usize].len()).sum();
        let files = sample.files.iter().filter(|file| file.role != Role::Label).map(|file| file.bytes);
        let label = sample.labels.first().map(|id| u64::from(id.max(&1).ilog10()) + 1);
        self.format()
            .extent_bytes(sample.key.len() + sample.files[0].path.len() + class_bytes, files.chain(label))
    }

    pub(crate) fn index_path(&self, split: &PlannedSplit) -> String {
        names::index(&split.name, self.generation)
    }

    /// Every file that the plan adds to the destination.
    pub(crate) fn files(&self) -> Vec<String> {
        let shards = self.shards.iter().map(|shard| shard.path.clone());
        shards.chain(self.splits.iter().map(|split| self.index_path(split))).collect()
    }

    /// A hash of all that a shard's bytes depend on, the source files' sizes and times included.
    /// It names work files only, so it need not be the same in another release.
    pub(crate) fn digest(&self, shard: &PlannedShard) -> u64 {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), self.options.recorded(), self.options.check, &shard.path)
            .hash(&mut hasher);
        for sample in &self.samples[shard.samples.clone()] {
            sample.hash(&mut hasher);
            sample.labels.iter().for_each(|&id| self.classes[id as usize].hash(&mut hasher));
        }
        hasher.finish()
    }
}

/// The samples are copied, not moved, so that their names lie in memory in the order in which every
/// later step visits them. They come sorted by key, which settles equal hashes.
fn shuffled(samples: &[Sample], seed: u64) -> Vec<Sample> {
    let mut order: Vec<(u64, usize)> =
        samples.iter().map(|sample| order_hash(seed, &sample.key)).zip(0..).collect();
    order.sort_unstable();
    order.into_iter().map(|(_, at)| samples[at].clone()).collect()
}

/// The dataset's classes with the source's new ones after them, and the id of each of the source's.
fn unite_classes(existing: &[String], source: &Source) -> Result<(Vec<String>, Vec<u32>)> {
    let mut classes = existing.to_vec();
    let ids = if source.numbered {
        classes.extend(source.classes.iter().skip(existing.len()).cloned());
        (0..source.classes.len() as u32).collect()
    } else {
        let known: HashMap<&String, u32> = existing.iter().zip(0..).collect();
        let id = |name: &String| {
            known.get(name).copied().unwrap_or_else(|| {
                classes.push(name.clone());
                classes.len() as u32 - 1
            })
        };
        source.classes.iter().map(id).collect()
    };
    if classes.len() > limits::CLASSES {
        let cause =
            format!("there are {} classes, more than the limit of {}", classes.len(), limits::CLASSES);
        return Err(Error::data(cause).remedy("if the folders are not classes, pass --no-labels"));
    }
    Ok((classes, ids))
}

fn check_limits(sample: &Sample) -> std::result::Result<(), Skip> {
    let bytes = sample.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add);
    let longest_name = sample.files.iter().map(|file| file.path.len()).fold(sample.key.len(), usize::max);
    let reason = if bytes > limits::SAMPLE_BYTES {
        format!("its sample has {}, more than the limit of 1 GiB", format_size(bytes))
    } else if longest_name > limits::KEY_BYTES {
        format!("its path has {longest_name} bytes, more than the limit of {}", limits::KEY_BYTES)
    } else {
        return Ok(());
    };
    Err(Skip::new(&sample.files[0].path, SkipKind::TooLarge, reason))
}
