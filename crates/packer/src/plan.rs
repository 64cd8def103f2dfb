//! Decides which sample goes where, from names and sizes alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::Value;
use shardpack_format::manifest::{IndexFile, Manifest};
use shardpack_format::{limits, order_hash};
use shardpack_source::{Role, Sample, Samples, Skip, SkipKind, Source, SourceFile, Split};
use shardpack_storage::Store;

use crate::Options;
use crate::build::{PIECE_BYTES, Recipe};
use crate::claim::Job;
use crate::edition::Edition;
use crate::piece::{Piece, Style, too_large};
use crate::staging::Written;

pub(crate) struct Plan {
    pub(crate) options: Options,
    pub(crate) edition: Edition,
    /// The source, and then the folders outside it; see [`SourceFile::folder`].
    pub(crate) stores: Vec<Store>,
    /// Those of all splits, in the order in which they are stored.
    pub(crate) samples: Samples,
    /// For each, what it takes in its shard and on the way there.
    sizes: Vec<[u32; 2]>,
    /// What [`Job`] has of the samples.
    outline: u64,
    state: u64,
    /// Whether the source was listed elsewhere, so that each file must be seen to be the same here.
    pub(crate) is_from_afar: bool,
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
    pub(crate) fn empty(stores: Vec<Store>, edition: Edition, options: &Options) -> Self {
        let (samples, sizes, splits, shards) = Default::default();
        Self {
            options: options.clone(),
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
    pub(crate) fn new(tree: &Store, source: &mut Source, edition: Edition, options: &Options) -> Self {
        let mut plan = Self::empty(stores(tree, source), edition, options);
        let [mut outline, mut state] = [DefaultHasher::new(), DefaultHasher::new()];
        for Split { name, samples } in source.splits.drain(..) {
            let mut order = Vec::with_capacity(samples.len());
            for (at, sample) in samples.iter().enumerate() {
                if let Err(skip) = check_limits(&sample) {
                    source.skipped.push(skip);
                    continue;
                }
                sample.files.iter().for_each(|file| (&file.path, file.bytes).hash(&mut outline));
                sample.hash(&mut state);
                // The samples come sorted by key, which settles equal hashes.
                order.push((
                    if options.no_shuffle { 0 } else { order_hash(options.seed, &sample.key) },
                    at,
                    plan.measure(&sample),
                ));
            }
            order.sort_unstable();
            let (first, first_shard) = (plan.samples.len(), plan.shards.len());
            plan.samples.extend_from(&samples, order.iter().map(|&(_, at, _)| at));
            plan.sizes.extend(order.into_iter().map(|(.., sizes)| sizes));
            let sizes = plan.sizes.iter().map(|&[stored, _]| stored.into()).enumerate().skip(first);
            plan.shards.extend(cut(&plan.edition, &name, sizes, options.shard_size));
            plan.splits.push(PlannedSplit { name, shards: first_shard..plan.shards.len() });
        }
        Self { outline: outline.finish(), state: state.finish(), ..plan }
    }

    /// Makes a shard of the samples that were added since the last one.
    pub(crate) fn end_shard(&mut self, path: &str, bytes: u64) {
        let samples = self.sizes.len()..self.samples.len();
        self.sizes.extend(Vec::from_iter(samples.clone().map(|at| self.measure(&self.samples.get(at)))));
        self.shards.push(PlannedShard { path: path.into(), samples, bytes });
    }

    /// About how much there is to read.
    pub(crate) fn source_bytes(&self) -> u64 {
        self.sizes.iter().map(|&[_, held]| u64::from(held)).sum()
    }

    fn measure(&self, sample: &Sample) -> [u32; 2] {
        let stored = self.extent_bytes(sample);
        [stored, stored.max(sample.files.iter().map(|file| file.bytes).sum())]
            .map(|bytes| bytes.try_into().unwrap_or(u32::MAX))
    }

    /// What a sample is expected to take in its shard.
    fn extent_bytes(&self, sample: &Sample) -> u64 {
        let style = &self.edition.style;
        let stored_bytes = |file: &SourceFile| match file.role {
            Role::Label => None,
            Role::Field(_) => Some(file.bytes),
            _ => Some(self.options.image_bytes(&file.path, file.bytes, file.role == Role::Image)),
        };
        let made = sample.made.iter().map(|made| made.parts.iter().map(|part| part.len() as u64).sum());
        style.extent_bytes(
            sample.key.len() + sample.files[0].path.len(),
            &sample.labels,
            sample.files.iter().filter_map(stored_bytes).chain(made),
        )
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
        let work = format!("a pack with {}", Value::from(self.edition.generation.options.clone()));
        Job { work, input: self.stores[0].identity(), outline: self.outline, state: self.state }
    }
}

/// What [`Plan::stores`] are for a source.
pub(crate) fn stores(tree: &Store, source: &Source) -> Vec<Store> {
    [tree].into_iter().chain(&source.folders).cloned().collect()
}

impl Recipe for Plan {
    fn options(&self) -> &Options {
        &self.options
    }

    fn style(&self) -> &Style {
        &self.edition.style
    }

    fn stores(&self) -> &[Store] {
        &self.stores
    }

    /// On a mount the wait for a file is all that counts, and a piece's files wait in turn.
    fn piece_bytes(&self) -> u64 {
        if self.stores.iter().any(Store::is_remote) { 1 } else { PIECE_BYTES }
    }

    fn sizes(&self, sample: usize) -> [u64; 2] {
        self.sizes[sample].map(u64::from)
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> shardpack_storage::Result<Piece> {
        crate::encode::encode(self, samples, expected_bytes)
    }

    /// It covers the source files' sizes and times.
    fn digest(&self, shard: &PlannedShard) -> String {
        let (mut hasher, Edition { style, generation, .. }) = (DefaultHasher::new(), &self.edition);
        (&generation.options, style.multi_label, self.options.check, &shard.path).hash(&mut hasher);
        for sample in shard.samples.clone().map(|at| self.samples.get(at)) {
            sample.hash(&mut hasher);
            sample.labels.iter().for_each(|&id| style.classes[id as usize].hash(&mut hasher));
        }
        format!("{:016x}", hasher.finish())
    }
}

/// Cuts a split into shards. Each of its samples comes with its place in the plan and its size.
pub(crate) fn cut(
    edition: &Edition,
    split: &str,
    samples: impl Iterator<Item = (usize, u64)>,
    shard_bytes: u64,
) -> Vec<PlannedShard> {
    let (mut shards, trailer_bytes) =
        (Vec::<PlannedShard>::new(), edition.style.format.trailer().len() as u64);
    for (at, bytes) in samples {
        match shards.last_mut().filter(|shard| shard.bytes + bytes <= shard_bytes) {
            Some(shard) => (shard.samples.end, shard.bytes) = (at + 1, shard.bytes + bytes),
            None => shards.push(PlannedShard {
                path: edition.shard_path(split, shards.len()),
                samples: at..at + 1,
                bytes: bytes + trailer_bytes,
            }),
        }
    }
    shards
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
