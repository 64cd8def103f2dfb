//! The first stage: which samples a rank gets in a step, whatever the kind of epoch, and the seeds of their transforms.

use std::ops::Range;

use shardpack_format::content_hash;
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::order::{Grain, Order, Part, hash, share};
use crate::{Options, Ranks, Shuffle};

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
    pub(crate) grain: Grain,
    parts: Vec<Part>,
    sample_bytes: u64,
    /// A view's indices in stored order, so that a block of it lies close together.
    stored_order: Option<Vec<usize>>,
    /// Running sums.
    weights: Option<Vec<f64>>,
}

impl Sampler {
    pub(crate) fn new(dataset: Dataset, options: &Options) -> Result<Self> {
        let split = &dataset.catalog().manifest().splits[dataset.split()];
        let bytes = split
            .shards()
            .map(|shard| shard.bytes)
            .fold(0, u64::saturating_add);
        let samples: u64 = split.shards().map(|shard| shard.samples).sum();
        let sample_bytes = bytes / samples.max(1);
        let mut grain = Grain::new(sample_bytes, options.block_bytes, options.window_bytes);
        if options.shuffle == Shuffle::Full || split.segments.iter().all(|segment| !segment.mixed) {
            grain.block = 1;
        }
        let stored_order = dataset
            .selection()
            .filter(|positions| !positions.is_sorted())
            .map(|positions| {
                let mut indices: Vec<usize> = (0..positions.len()).collect();
                indices.sort_by_key(|&index| positions[index]);
                indices
            });
        let (mut parts, mut end) = (Vec::<Part>::new(), 0);
        for segment in &split.segments {
            end += segment.samples();
            let last = match (dataset.selection(), &stored_order) {
                (None, _) => end,
                (Some(positions), None) => {
                    positions.partition_point(|&position| position < end) as u64
                }
                (Some(positions), Some(indices)) => {
                    indices.partition_point(|&index| positions[index] < end) as u64
                }
            };
            let samples = parts.last().map_or(0, |part| part.samples.end)..last;
            parts.extend((!samples.is_empty()).then_some(Part {
                samples,
                block: if segment.mixed { grain.block } else { 1 },
            }));
        }
        let weights = options
            .weights
            .as_deref()
            .map(|weights| running_sums(weights, dataset.len()))
            .transpose()?;
        Ok(Self {
            dataset,
            shuffle: options.shuffle,
            grain,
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
        self.weights.is_none() && (self.shuffle == Shuffle::None || self.grain.block > 1)
    }

    pub(crate) fn window_bytes(&self) -> u64 {
        self.grain.window.saturating_mul(self.sample_bytes)
    }

    /// Hashes of the view and of the weights, where there are any.
    pub(crate) fn digests(&self) -> [Option<String>; 2] {
        let digest = |words: &mut dyn Iterator<Item = u64>| {
            format!(
                "{:016x}",
                content_hash(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>()) as u64
            )
        };
        [
            self.dataset
                .selection()
                .map(|positions| digest(&mut positions.iter().copied())),
            self.weights
                .as_ref()
                .map(|sums| digest(&mut sums.iter().map(|sum| sum.to_bits()))),
        ]
    }

    /// One rank's batch of a step of the epoch with this key.
    pub(crate) fn batch(
        &self,
        key: u64,
        step: Range<u64>,
        Ranks { rank, world_size }: Ranks,
    ) -> Vec<Pick> {
        let Range { start: first, end } = share(step.end - step.start, rank, world_size);
        let own_positions = step.start + first..step.start + end;
        if let Some(sums) = &self.weights {
            // A sample that is drawn twice is transformed in two ways.
            let pick = |p| Pick {
                index: draw(sums, hash(hash(key, DRAWS), p)),
                position: p,
                seed: hash(hash(key, TRANSFORMS), p),
            };
            return own_positions.map(pick).collect();
        }
        if self.shuffle == Shuffle::None {
            return own_positions
                .map(|position| self.pick(key, position, position as usize))
                .collect();
        }
        let turns = Order::new(&self.parts, self.grain.window, key).turns(step);
        let index = |sample: usize| {
            self.stored_order
                .as_ref()
                .map_or(sample, |indices| indices[sample])
        };
        turns[first as usize..end as usize]
            .iter()
            .map(|turn| self.pick(key, turn.offset, index(turn.sample as usize)))
            .collect()
    }

    /// The sample to try in place of a bad one. It depends on neither the rank nor the batch.
    pub(crate) fn substitute(&self, bad: Pick, attempt: u64) -> Pick {
        let random = hash(hash(bad.seed, SUBSTITUTES), attempt);
        let index = match (&self.weights, self.samples()) {
            (Some(sums), _) => draw(sums, random),
            (None, samples) => {
                ((bad.index as u64 + 1 + random % (samples - 1).max(1)) % samples) as usize
            }
        };
        Pick {
            index,
            seed: random,
            ..bad
        }
    }

    fn pick(&self, key: u64, position: u64, index: usize) -> Pick {
        let stored = self
            .dataset
            .selection()
            .map_or(index as u64, |positions| positions[index]);
        Pick {
            index,
            position,
            seed: hash(hash(key, TRANSFORMS), stored),
        }
    }
}

fn running_sums(weights: &[f64], samples: usize) -> Result<Vec<f64>> {
    if weights.len() != samples {
        let cause = format!("there are {} weights for {samples} samples", weights.len());
        return Err(Error::usage(cause)
            .remedy("give one for each sample, as `class_weights[ds.labels]` does"));
    }
    if let Some(at) = weights
        .iter()
        .position(|weight| !(weight.is_finite() && *weight >= 0.0))
    {
        return Err(Error::usage(format!(
            "weights must be finite and not negative, but weight {at} is {}",
            weights[at]
        )));
    }
    let mut total = 0.0;
    let sums = weights.iter().map(|weight| {
        total += weight;
        total
    });
    let sums = sums.collect();
    if total.is_normal() {
        Ok(sums)
    } else {
        Err(Error::usage(format!(
            "the weights add up to {total}, so nothing can be drawn"
        )))
    }
}

fn draw(sums: &[f64], random: u64) -> usize {
    let total = sums[sums.len() - 1];
    let point = (random >> 11) as f64 / (1u64 << 53) as f64 * total;
    // Rounding can put the point at the very end, which belongs to the last sample that has any weight.
    sums.partition_point(|&sum| sum <= point && sum < total)
}
