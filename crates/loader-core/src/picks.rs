//! The first stage: which samples a rank gets in a step, whatever the kind of epoch, and the seeds
//! of their transforms.

use std::ops::Range;

use shardpack_format::content_hash;
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::Result;

use crate::options::{Options, Ranks, Shuffle};
use crate::order::{Order, Part, ShuffleSizes, hash, share};
use crate::weights::Weights;

/// What an epoch's key is hashed with for each use. The order itself takes 0 to 2, and 6.
const DRAWS: u64 = 3;
const TRANSFORMS: u64 = 4;
const SUBSTITUTES: u64 = 5;
const BATCH_STEPS: u64 = 7;

/// A sample of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pick {
    /// In the dataset or view.
    pub(crate) index: usize,
    /// In the epoch. After a shuffle, it tells only which window the sample is of.
    pub(crate) position: u64,
    /// For its random transforms.
    pub(crate) seed: u64,
}

impl Pick {
    /// For the steps on a batch that starts with this sample.
    pub(crate) fn batch_seed(self) -> u64 {
        hash(self.seed, BATCH_STEPS)
    }
}

/// What all epochs of one loader have in common.
pub(crate) struct Sampler {
    pub(crate) dataset: Dataset,
    pub(crate) shuffle: Shuffle,
    pub(crate) sizes: ShuffleSizes,
    parts: Vec<Part>,
    sample_bytes: u64,
    /// A view's indices in stored order, so that a block of it lies close together.
    stored_order: Option<Vec<usize>>,
    weights: Option<Weights>,
}

impl Sampler {
    pub(crate) fn new(dataset: Dataset, options: &Options) -> Result<Self> {
        let split = &dataset.catalog().manifest().splits[dataset.split()];
        let shard_bytes = split.shards().map(|shard| shard.bytes);
        let bytes = shard_bytes.fold(0, u64::saturating_add);
        let samples: u64 = split.shards().map(|shard| shard.samples).sum();
        let sample_bytes = bytes / samples.max(1);
        let mut sizes = ShuffleSizes::new(sample_bytes, options.block_bytes, options.window_bytes);
        if options.shuffle == Shuffle::Full || split.segments.iter().all(|segment| !segment.mixed) {
            sizes.block = 1;
        }
        let stored_order = dataset.selection().and_then(stored_order);

        let mut parts = Vec::new();
        let mut start = 0;
        let mut end_in_split = 0;
        for segment in &split.segments {
            end_in_split += segment.samples();
            let end = samples_before(end_in_split, dataset.selection(), stored_order.as_deref());
            if start < end {
                let block = if segment.mixed { sizes.block } else { 1 };
                parts.push(Part {
                    samples: start..end,
                    block,
                });
            }
            start = end;
        }
        let weights = match &options.weights {
            Some(weights) => Some(Weights::new(weights, dataset.len())?),
            None => None,
        };
        Ok(Self {
            dataset,
            shuffle: options.shuffle,
            sizes,
            parts,
            sample_bytes,
            stored_order,
            weights,
        })
    }

    pub(crate) fn samples(&self) -> u64 {
        self.dataset.len() as u64
    }

    /// Whether samples that lie together come at about the same time.
    pub(crate) fn has_locality(&self) -> bool {
        self.weights.is_none() && (self.shuffle == Shuffle::None || self.sizes.block > 1)
    }

    pub(crate) fn window_bytes(&self) -> u64 {
        self.sizes.window.saturating_mul(self.sample_bytes)
    }

    /// A hash of the view, if it is one.
    pub(crate) fn selection_digest(&self) -> Option<String> {
        Some(digest(self.dataset.selection()?.iter().copied()))
    }

    /// A hash of the weights, if there are any.
    pub(crate) fn weights_digest(&self) -> Option<String> {
        let sums = self.weights.as_ref()?.running_sums();
        Some(digest(sums.iter().map(|sum| sum.to_bits())))
    }

    /// One rank's batch of a step of the epoch with this key.
    pub(crate) fn batch(&self, key: u64, step: Range<u64>, ranks: Ranks) -> Vec<Pick> {
        let own = share(step.end - step.start, ranks.rank, ranks.world_size);
        let positions = step.start + own.start..step.start + own.end;
        if let Some(weights) = &self.weights {
            // A sample that is drawn twice is transformed in two ways.
            let draw = |position| Pick {
                index: weights.draw(hash(hash(key, DRAWS), position)),
                position,
                seed: hash(hash(key, TRANSFORMS), position),
            };
            return positions.map(draw).collect();
        }
        if self.shuffle == Shuffle::None {
            let in_order = |position| self.pick(key, position, position as usize);
            return positions.map(in_order).collect();
        }
        let turns = Order::new(&self.parts, self.sizes.window, key).turns(step);
        let mut picks = Vec::with_capacity((own.end - own.start) as usize);
        for turn in &turns[own.start as usize..own.end as usize] {
            let index = match &self.stored_order {
                Some(indices) => indices[turn.sample as usize],
                None => turn.sample as usize,
            };
            picks.push(self.pick(key, turn.offset, index));
        }
        picks
    }

    /// The sample to try in place of a bad one. It depends on neither the rank nor the batch.
    pub(crate) fn substitute(&self, bad: Pick, attempt: u64) -> Pick {
        let seed = hash(hash(bad.seed, SUBSTITUTES), attempt);
        let index = match &self.weights {
            Some(weights) => weights.draw(seed),
            None => {
                let others = (self.samples() - 1).max(1);
                let distance = 1 + seed % others;
                ((bad.index as u64 + distance) % self.samples()) as usize
            }
        };
        Pick { index, seed, ..bad }
    }

    fn pick(&self, key: u64, position: u64, index: usize) -> Pick {
        let in_split = match self.dataset.selection() {
            Some(positions) => positions[index],
            None => index as u64,
        };
        Pick {
            index,
            position,
            seed: hash(hash(key, TRANSFORMS), in_split),
        }
    }
}

/// A view's indices in stored order, unless it has that order already.
fn stored_order(positions: &[u64]) -> Option<Vec<usize>> {
    if positions.is_sorted() {
        return None;
    }
    let mut indices: Vec<usize> = (0..positions.len()).collect();
    indices.sort_by_key(|&index| positions[index]);
    Some(indices)
}

/// How many of a view's samples lie before a position in its split.
fn samples_before(end: u64, view: Option<&[u64]>, stored_order: Option<&[usize]>) -> u64 {
    let Some(positions) = view else { return end };
    let count = match stored_order {
        Some(indices) => indices.partition_point(|&index| positions[index] < end),
        None => positions.partition_point(|&position| position < end),
    };
    count as u64
}

fn digest(words: impl Iterator<Item = u64>) -> String {
    let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    format!("{:016x}", content_hash(&bytes) as u64)
}
