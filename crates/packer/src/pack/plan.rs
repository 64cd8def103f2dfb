//! Decides which sample goes where, from names and sizes alone.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;
use shardpack_format::manifest::{IndexFile, Manifest, Shard};
use shardpack_format::{limits, order_hash};
use shardpack_source::{Role, Sample, Samples, Skip, SkipKind, Source, SourceFile, Split};
use shardpack_storage::{Store, StoreExt};

use crate::destination::claim::Job;
use crate::destination::output::Written;
use crate::draft::{ManifestDraft, NewSegment};
use crate::options::Options;
use crate::plan::{Partition, PlannedShard, SampleSize, made_bytes};
use crate::shard::images::{ImageProcessor, expected_bytes};
use crate::shard::piece::too_large;

pub(super) struct PackPlan {
    pub(super) options: Options,
    pub(super) images: ImageProcessor,
    pub(super) draft: ManifestDraft,
    /// The source, and then the folders outside it; see [`SourceFile::folder`].
    pub(super) stores: Vec<Store>,
    /// Those of all splits, in the order in which they are stored.
    pub(super) samples: Samples,
    pub(super) partition: Partition,
    /// For [`Job::outline`].
    outline: DefaultHasher,
    /// For [`Job::state`].
    state: DefaultHasher,
    /// Whether the source was listed elsewhere, so that each file must be seen to be the same here.
    pub(super) was_listed_elsewhere: bool,
}

/// A sample on its way to its place in the order.
struct Ranked {
    rank: u64,
    /// Its position in the source's split.
    position: usize,
    size: SampleSize,
}

impl PackPlan {
    /// A plan with no shards yet.
    pub(super) fn empty(stores: Vec<Store>, draft: ManifestDraft, options: &Options) -> Self {
        Self {
            options: options.clone(),
            images: ImageProcessor::new(options, &draft.schema),
            draft,
            stores,
            samples: Samples::default(),
            partition: Partition::default(),
            outline: DefaultHasher::new(),
            state: DefaultHasher::new(),
            was_listed_elsewhere: false,
        }
    }

    /// Takes the samples out of `source`, and adds to its skips those that are past a limit.
    pub(super) fn new(
        tree: &Store,
        source: &mut Source,
        draft: ManifestDraft,
        options: &Options,
    ) -> Self {
        let mut plan = Self::empty(stores(tree, source), draft, options);
        for split in source.splits.drain(..) {
            plan.add_split(split, &mut source.skipped);
        }
        plan
    }

    fn add_split(&mut self, Split { name, samples }: Split, skips: &mut Vec<Skip>) {
        let mut order = Vec::with_capacity(samples.len());
        for (position, sample) in samples.iter().enumerate() {
            if let Err(skip) = check_limits(&sample) {
                skips.push(skip);
                continue;
            }
            for file in &sample.files {
                (&file.path, file.bytes).hash(&mut self.outline);
            }
            sample.hash(&mut self.state);
            let rank = if self.options.no_shuffle {
                0
            } else {
                order_hash(self.options.seed, &sample.key)
            };
            order.push(Ranked {
                rank,
                position,
                size: self.measure(&sample),
            });
        }
        // The samples come sorted by key, which settles equal ranks.
        order.sort_unstable_by_key(|sample| (sample.rank, sample.position));
        let positions = order.iter().map(|sample| sample.position);
        self.samples.take_from(samples, positions);
        let partition = &mut self.partition;
        partition
            .sizes
            .extend(order.into_iter().map(|sample| sample.size));
        partition.end_split(name, &self.draft, self.options.shard_size);
    }

    /// Makes a shard of the samples that were added since the last one.
    pub(super) fn end_shard(&mut self, path: &str, bytes: u64) {
        let samples = self.partition.sizes.len()..self.samples.len();
        for at in samples.clone() {
            let size = self.measure(&self.samples.get(at));
            self.partition.sizes.push(size);
        }
        self.partition.shards.push(PlannedShard {
            path: path.into(),
            samples,
            bytes,
        });
    }

    /// About how much there is to read.
    pub(super) fn source_bytes(&self) -> u64 {
        let sizes = self.partition.sizes.iter();
        sizes.map(|size| u64::from(size.held_bytes)).sum()
    }

    fn measure(&self, sample: &Sample) -> SampleSize {
        let read_bytes = sample.files.iter().map(|file| file.bytes).sum();
        let text_bytes = sample.key.len() + sample.files[0].path.len();
        let files = sample
            .files
            .iter()
            .filter_map(|file| self.field_bytes(file));
        let fields = files.chain(sample.made.iter().map(made_bytes));
        let schema = &self.draft.schema;
        let stored_bytes = schema.extent_bytes(text_bytes, &sample.labels, fields);
        SampleSize::new(read_bytes, stored_bytes)
    }

    /// What a file is expected to take as a field, if it becomes one.
    fn field_bytes(&self, file: &SourceFile) -> Option<u64> {
        let is_main = match file.role {
            Role::Label => return None,
            Role::Field(_) => return Some(file.bytes),
            Role::Image => true,
            Role::Paired(_) | Role::Companion(_) => false,
        };
        let bytes = expected_bytes(&self.options, &file.path, file.bytes, is_main);
        Some(bytes)
    }

    /// Every file that the plan adds to the destination.
    pub(super) fn files(&self) -> Vec<String> {
        self.partition.files(&self.draft)
    }

    /// The manifest that would be written if no file turned out bad, less the hashes.
    pub(super) fn expected_manifest(&self) -> Manifest {
        let mut segments = Vec::new();
        for split in &self.partition.splits {
            if split.shards.is_empty() {
                continue;
            }
            let shards = self.partition.shards_of(split).iter();
            segments.push(NewSegment {
                split: split.name.clone(),
                index: IndexFile::default(),
                shards: shards.map(|shard| self.expected_shard(shard)).collect(),
            });
        }
        self.draft.manifest(segments)
    }

    fn expected_shard(&self, shard: &PlannedShard) -> Shard {
        let file = Written {
            path: shard.path.clone(),
            bytes: shard.bytes,
            ..Written::default()
        };
        self.draft.shard(&file, shard.samples.len() as u64)
    }

    pub(super) fn job(&self) -> Job {
        let options = Value::from(self.draft.generation.options.clone());
        Job {
            work: format!("a pack with {options}"),
            input: self.stores[0].identity(),
            outline: self.outline.finish(),
            state: self.state.finish(),
        }
    }
}

/// What [`PackPlan::stores`] are for a source.
pub(super) fn stores(tree: &Store, source: &Source) -> Vec<Store> {
    [tree].into_iter().chain(&source.folders).cloned().collect()
}

pub(super) fn check_limits(sample: &Sample) -> Result<(), Skip> {
    let mut bytes = 0u64;
    let mut longest_name = sample.key.len();
    for file in &sample.files {
        bytes = bytes.saturating_add(file.bytes);
        longest_name = longest_name.max(file.path.len());
    }
    let reason = if bytes > limits::SAMPLE_BYTES {
        too_large(bytes)
    } else if longest_name > limits::KEY_BYTES {
        let limit = limits::KEY_BYTES;
        format!("its path has {longest_name} bytes, more than the limit of {limit}")
    } else {
        return Ok(());
    };
    Err(Skip::new(&sample.files[0].path, SkipKind::TooLarge, reason))
}
