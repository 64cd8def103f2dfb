//! Decides which sample goes where, from names and sizes alone.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;
use shardpack_format::manifest::{IndexFile, Manifest};
use shardpack_format::{limits, order_hash};
use shardpack_source::{Role, Sample, Samples, Skip, SkipKind, Source, SourceFile, Split};
use shardpack_storage::{Store, StoreExt};

use crate::Options;
use crate::destination::claim::Job;
use crate::destination::output::Written;
use crate::edition::Edition;
use crate::recipe::{PlannedShard, PlannedSplit, cut};
use crate::shard::images::Treatment;
use crate::shard::images::expected_bytes;
use crate::shard::piece::too_large;

pub(super) struct Plan {
    pub(super) options: Options,
    pub(super) treatment: Treatment,
    pub(super) edition: Edition,
    /// The source, and then the folders outside it; see [`SourceFile::folder`].
    pub(super) stores: Vec<Store>,
    /// Those of all splits, in the order in which they are stored.
    pub(super) samples: Samples,
    /// For each, what it takes in its shard and on the way there.
    pub(super) sizes: Vec<[u32; 2]>,
    /// What [`Job`] has of the samples.
    outline: u64,
    state: u64,
    /// Whether the source was listed elsewhere, so that each file must be seen to be the same here.
    pub(super) is_from_afar: bool,
    pub(super) splits: Vec<PlannedSplit>,
    pub(super) shards: Vec<PlannedShard>,
}

impl Plan {
    /// A plan with no shards yet.
    pub(super) fn empty(stores: Vec<Store>, edition: Edition, options: &Options) -> Self {
        let (samples, sizes, splits, shards) = Default::default();
        Self {
            options: options.clone(),
            treatment: Treatment::new(options),
            edition,
            stores,
            samples,
            sizes,
            outline: 0,
            state: 0,
            is_from_afar: false,
            splits,
            shards,
        }
    }

    /// Takes the samples out of `source`, and adds to its skips those that are past a limit.
    pub(super) fn new(
        tree: &Store,
        source: &mut Source,
        edition: Edition,
        options: &Options,
    ) -> Self {
        let mut plan = Self::empty(stores(tree, source), edition, options);
        let [mut outline, mut state] = [DefaultHasher::new(), DefaultHasher::new()];
        for Split { name, samples } in source.splits.drain(..) {
            let mut order = Vec::with_capacity(samples.len());
            for (at, sample) in samples.iter().enumerate() {
                if let Err(skip) = check_limits(&sample) {
                    source.skipped.push(skip);
                    continue;
                }
                sample
                    .files
                    .iter()
                    .for_each(|file| (&file.path, file.bytes).hash(&mut outline));
                sample.hash(&mut state);
                // The samples come sorted by key, which settles equal hashes.
                order.push((
                    if options.no_shuffle {
                        0
                    } else {
                        order_hash(options.seed, &sample.key)
                    },
                    at,
                    plan.measure(&sample),
                ));
            }
            order.sort_unstable();
            let (first, first_shard) = (plan.samples.len(), plan.shards.len());
            plan.samples
                .extend_from(&samples, order.iter().map(|&(_, at, _)| at));
            plan.sizes
                .extend(order.into_iter().map(|(.., sizes)| sizes));
            let sizes = plan
                .sizes
                .iter()
                .map(|&[stored, _]| stored.into())
                .enumerate()
                .skip(first);
            plan.shards
                .extend(cut(&plan.edition, &name, sizes, options.shard_size));
            plan.splits.push(PlannedSplit {
                name,
                shards: first_shard..plan.shards.len(),
            });
        }
        Self {
            outline: outline.finish(),
            state: state.finish(),
            ..plan
        }
    }

    /// Makes a shard of the samples that were added since the last one.
    pub(super) fn end_shard(&mut self, path: &str, bytes: u64) {
        let samples = self.sizes.len()..self.samples.len();
        self.sizes.extend(Vec::from_iter(
            samples
                .clone()
                .map(|at| self.measure(&self.samples.get(at))),
        ));
        self.shards.push(PlannedShard {
            path: path.into(),
            samples,
            bytes,
        });
    }

    /// About how much there is to read.
    pub(super) fn source_bytes(&self) -> u64 {
        self.sizes.iter().map(|&[_, held]| u64::from(held)).sum()
    }

    fn measure(&self, sample: &Sample) -> [u32; 2] {
        let stored = self.extent_bytes(sample);
        [
            stored,
            stored.max(sample.files.iter().map(|file| file.bytes).sum()),
        ]
        .map(|bytes| bytes.try_into().unwrap_or(u32::MAX))
    }

    /// What a sample is expected to take in its shard.
    fn extent_bytes(&self, sample: &Sample) -> u64 {
        let style = &self.edition.style;
        let stored_bytes = |file: &SourceFile| match file.role {
            Role::Label => None,
            Role::Field(_) => Some(file.bytes),
            _ => Some(expected_bytes(
                &self.options,
                &file.path,
                file.bytes,
                file.role == Role::Image,
            )),
        };
        let made = sample
            .made
            .iter()
            .map(|made| made.parts.iter().map(|part| part.len() as u64).sum());
        style.extent_bytes(
            sample.key.len() + sample.files[0].path.len(),
            &sample.labels,
            sample.files.iter().filter_map(stored_bytes).chain(made),
        )
    }

    /// Every file that the plan adds to the destination.
    pub(super) fn files(&self) -> Vec<String> {
        let shards = self.shards.iter().map(|shard| shard.path.clone());
        shards
            .chain(
                self.splits
                    .iter()
                    .map(|split| self.edition.index_path(&split.name)),
            )
            .collect()
    }

    /// The manifest that would be written if no file turned out bad, less the hashes.
    pub(super) fn foresee(&self) -> Manifest {
        let shard = |PlannedShard {
                         path,
                         samples,
                         bytes,
                     }: &PlannedShard| {
            self.edition.shard(
                &Written {
                    path: path.clone(),
                    bytes: *bytes,
                    ..Written::default()
                },
                samples.len() as u64,
            )
        };
        let segment = |split: &PlannedSplit| {
            (
                split.name.clone(),
                IndexFile::default(),
                self.shards[split.shards.clone()]
                    .iter()
                    .map(shard)
                    .collect(),
            )
        };
        self.edition.manifest(
            self.splits
                .iter()
                .filter(|split| !split.shards.is_empty())
                .map(segment)
                .collect(),
        )
    }

    pub(super) fn job(&self) -> Job {
        let work = format!(
            "a pack with {}",
            Value::from(self.edition.generation.options.clone())
        );
        Job {
            work,
            input: self.stores[0].identity(),
            outline: self.outline,
            state: self.state,
        }
    }
}

/// What [`Plan::stores`] are for a source.
pub(super) fn stores(tree: &Store, source: &Source) -> Vec<Store> {
    [tree].into_iter().chain(&source.folders).cloned().collect()
}

fn check_limits(sample: &Sample) -> Result<(), Skip> {
    let bytes = sample
        .files
        .iter()
        .map(|file| file.bytes)
        .fold(0, u64::saturating_add);
    let longest_name = sample
        .files
        .iter()
        .map(|file| file.path.len())
        .fold(sample.key.len(), usize::max);
    let reason = if bytes > limits::SAMPLE_BYTES {
        too_large(bytes)
    } else if longest_name > limits::KEY_BYTES {
        format!(
            "its path has {longest_name} bytes, more than the limit of {}",
            limits::KEY_BYTES
        )
    } else {
        return Ok(());
    };
    Err(Skip::new(&sample.files[0].path, SkipKind::TooLarge, reason))
}
