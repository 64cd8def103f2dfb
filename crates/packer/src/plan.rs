//! Decides which sample goes where, from names and sizes alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::Value;
use shardpack_format::manifest::{IndexFile, Manifest};
use shardpack_format::{limits, order_hash};
use shardpack_source::{Role, Sample, Skip, SkipKind, Source, SourceFile};
use shardpack_storage::Store;

use crate::claim::Job;
use crate::edition::Edition;
use crate::piece::too_large;
use crate::staging::Written;
use crate::{ImageFormat, Options};

pub(crate) struct Plan {
    pub(crate) options: Options,
    pub(crate) edition: Edition,
    /// The source, and then the folders outside it; see [`SourceFile::folder`].
    pub(crate) stores: Vec<Store>,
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
    /// Exact for tar, a little high for TFRecord, and a guess where images are rewritten.
    pub(crate) bytes: u64,
}

impl Plan {
    /// A plan with no shards yet.
    pub(crate) fn empty(tree: &Store, source: &Source, edition: Edition, options: &Options) -> Self {
        let stores = [tree].into_iter().chain(&source.folders).cloned().collect();
        Self {
            options: options.clone(),
            edition,
            stores,
            samples: Vec::new(),
            splits: Vec::new(),
            shards: Vec::new(),
        }
    }

    /// Takes the samples out of `source`, and adds to its skips those that are past a limit.
    pub(crate) fn new(tree: &Store, source: &mut Source, edition: Edition, options: &Options) -> Self {
        let mut plan = Self::empty(tree, source, edition, options);
        for mut split in source.splits.drain(..) {
            split
                .samples
                .retain(|sample| check_limits(sample).map_err(|skip| source.skipped.push(skip)).is_ok());
            if !options.no_shuffle {
                split.samples = shuffled(&split.samples, options.seed);
            }
            plan.add_split(split.name, split.samples);
        }
        plan
    }

    fn add_split(&mut self, name: String, samples: Vec<Sample>) {
        let (first_shard, trailer_bytes) =
            (self.shards.len(), self.edition.style.format.trailer().len() as u64);
        for (at, sample) in (self.samples.len()..).zip(&samples) {
            let bytes = self.extent_bytes(sample);
            match self.shards[first_shard..]
                .last_mut()
                .filter(|shard| shard.bytes + bytes <= self.options.shard_size)
            {
                Some(shard) => (shard.samples.end, shard.bytes) = (at + 1, shard.bytes + bytes),
                None => self.shards.push(PlannedShard {
                    path: self.edition.shard_path(&name, self.shards.len() - first_shard),
                    samples: at..at + 1,
                    bytes: bytes + trailer_bytes,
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

    /// What a sample is expected to take in its shard.
    pub(crate) fn extent_bytes(&self, sample: &Sample) -> u64 {
        let style = &self.edition.style;
        let class_bytes: usize = sample
            .labels
            .iter()
            .map(|&id| style.classes[id as usize].len() + 8 * usize::from(style.multi_label))
            .sum();
        let files =
            sample.files.iter().filter(|file| file.role != Role::Label).map(|file| self.stored_bytes(file));
        let made = sample.made.iter().map(|made| made.parts.iter().map(|part| part.len() as u64).sum());
        let digits: u64 = sample.labels.iter().map(|id| u64::from(id.max(&1).ilog10()) + 1).sum();
        let label = if style.multi_label {
            Some(digits + sample.labels.len().max(1) as u64 + 1)
        } else {
            (digits > 0).then_some(digits)
        };
        style.format.extent_bytes(
            sample.key.len() + sample.files[0].path.len() + class_bytes,
            files.chain(made).chain(label),
        )
    }

    /// No image has been opened yet, so for one that will be rewritten this errs on the high side.
    fn stored_bytes(&self, file: &SourceFile) -> u64 {
        /// A PNG of a photograph takes up to this many times the bytes of its JPEG.
        const PNG_GROWTH: u64 = 12;
        let was_jpeg = [&b".jpg"[..], b"jpeg"]
            .iter()
            .any(|end| file.path[file.path.len().saturating_sub(4)..].eq_ignore_ascii_case(end));
        let format = self.options.image_format.filter(|_| file.role == Role::Image);
        let (bytes, pixel_bytes) = match format {
            _ if matches!(file.role, Role::Field(_)) => return file.bytes,
            Some(ImageFormat::Png) if was_jpeg => (file.bytes.saturating_mul(PNG_GROWTH), 3),
            Some(ImageFormat::Jpg) => (file.bytes, 1),
            _ => (file.bytes, if was_jpeg { 1 } else { 3 }),
        };
        self.options.max_side.map_or(bytes, |side| {
            bytes.min(u64::from(side).pow(2).saturating_mul(pixel_bytes).saturating_add(1024))
        })
    }

    /// Every file that the plan adds to the destination.
    pub(crate) fn files(&self) -> Vec<String> {
        let shards = self.shards.iter().map(|shard| shard.path.clone());
        shards.chain(self.splits.iter().map(|split| self.edition.index_path(&split.name))).collect()
    }

    /// The manifest that would be written if no file turned out bad, less the hashes.
    pub(crate) fn foresee(&self) -> Manifest {
        let shard = |PlannedShard { path, samples, bytes }: &PlannedShard| {
            self.edition.shard(
                &Written { path: path.clone(), bytes: *bytes, ..Written::default() },
                samples.len() as u64,
            )
        };
        let segment = |split: &PlannedSplit| {
            (
                split.name.clone(),
                IndexFile::default(),
                self.shards[split.shards.clone()].iter().map(shard).collect(),
            )
        };
        self.edition
            .manifest(self.splits.iter().filter(|split| !split.shards.is_empty()).map(segment).collect())
    }

    pub(crate) fn job(&self) -> Job {
        let [mut outline, mut state] = [DefaultHasher::new(), DefaultHasher::new()];
        for file in self.samples.iter().flat_map(|sample| &sample.files) {
            (&file.path, file.bytes).hash(&mut outline);
            file.stamp.hash(&mut state);
        }
        let work = format!("a pack with {}", Value::from(self.edition.generation.options.clone()));
        Job {
            work,
            input: self.stores[0].identity(),
            outline: outline.finish(),
            state: state.finish() ^ outline.finish(),
        }
    }

    /// A hash of all that a shard's bytes depend on, the source files' sizes and times included.
    /// It names work files only, so it need not be the same in another release.
    pub(crate) fn digest(&self, shard: &PlannedShard) -> String {
        let (mut hasher, Edition { style, generation, .. }) = (DefaultHasher::new(), &self.edition);
        (&generation.options, style.multi_label, self.options.check, &shard.path).hash(&mut hasher);
        for sample in &self.samples[shard.samples.clone()] {
            sample.hash(&mut hasher);
            sample.labels.iter().for_each(|&id| style.classes[id as usize].hash(&mut hasher));
        }
        format!("{:016x}", hasher.finish())
    }
}

/// The samples are copied, not moved, so that their names lie in memory in the order in which every
/// later step visits them. They come sorted by key, which settles equal hashes.
pub(crate) fn shuffled(samples: &[Sample], seed: u64) -> Vec<Sample> {
    let mut order: Vec<(u64, usize)> =
        samples.iter().map(|sample| order_hash(seed, &sample.key)).zip(0..).collect();
    order.sort_unstable();
    order.into_iter().map(|(_, at)| samples[at].clone()).collect()
}

fn check_limits(sample: &Sample) -> Result<(), Skip> {
    let bytes = sample.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add);
    let longest_name = sample.files.iter().map(|file| file.path.len()).fold(sample.key.len(), usize::max);
    let reason = if bytes > limits::SAMPLE_BYTES {
        too_large(bytes)
    } else if longest_name > limits::KEY_BYTES {
        format!("its path has {longest_name} bytes, more than the limit of {}", limits::KEY_BYTES)
    } else {
        return Ok(());
    };
    Err(Skip::new(&sample.files[0].path, SkipKind::TooLarge, reason))
}
