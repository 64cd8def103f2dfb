//! Decides which sample goes where, from names and sizes alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde_json::Value;
use shardpack_format::manifest::{IndexFile, Manifest};
use shardpack_format::{limits, order_hash};
use shardpack_source::{Role, Sample, Skip, SkipKind, Source, SourceFile};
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
        let (first_shard, sizes) =
            (self.shards.len(), samples.iter().map(|sample| self.extent_bytes(sample)));
        let shards = cut(&self.edition, &name, (self.samples.len()..).zip(sizes), self.options.shard_size);
        self.shards.extend(shards);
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
        let (sample, stored) = (&self.samples[sample], self.extent_bytes(&self.samples[sample]));
        [stored, stored.max(sample.files.iter().map(|file| file.bytes).sum())]
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> shardpack_storage::Result<Piece> {
        crate::encode::encode(self, samples, expected_bytes)
    }

    /// It covers the source files' sizes and times.
    fn digest(&self, shard: &PlannedShard) -> String {
        let (mut hasher, Edition { style, generation, .. }) = (DefaultHasher::new(), &self.edition);
        (&generation.options, style.multi_label, self.options.check, &shard.path).hash(&mut hasher);
        for sample in &self.samples[shard.samples.clone()] {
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
