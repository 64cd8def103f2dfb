//! Aspect-ratio buckets: batches whose images have much the same shape.
//!
//! Samples come in the epoch's usual order, and wait in their buckets. A bucket that fills is a
//! step. What is left in the buckets at the end is cut so that every rank gets as many batches.

use std::collections::VecDeque;
use std::sync::Arc;

use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt};

use super::pick::Step;
use super::source::Source;
use crate::options::Ranks;
use crate::order::Turn;

const MAX_BUCKETS: usize = 1 << 16;
/// Indices are read between looks for an interruption.
const SAMPLES_PER_CHECK: usize = 1 << 16;

pub(crate) struct Buckets {
    /// Each one's height and width.
    pub(crate) sizes: Vec<[u32; 2]>,
    /// Each sample's bucket, by its index.
    of_sample: Vec<u16>,
    /// How many samples each has.
    counts: Vec<u64>,
}

impl Buckets {
    /// Sorts the samples by the sizes in the index, which are turned upright if `exif`.
    pub(super) fn new(sizes: &[[u32; 2]], dataset: &Dataset, exif: bool) -> Result<Self> {
        let is_usable = |&[height, width]: &[u32; 2]| {
            (1..=shardpack_codec::MAX_PIXELS).contains(&(u64::from(height) * u64::from(width)))
        };
        if sizes.len() > MAX_BUCKETS || !sizes.iter().all(is_usable) {
            return Err(Error::usage(format!(
                "buckets must be up to {MAX_BUCKETS} pairs of a height and a width, \
                 each of 1 to {} pixels",
                shardpack_codec::MAX_PIXELS
            )));
        }
        let ratios: Vec<f64> = sizes.iter().copied().map(log_ratio).collect();
        let mut of_sample = Vec::with_capacity(dataset.len());
        let mut counts = vec![0; sizes.len()];
        for index in 0..dataset.len() {
            if index % SAMPLES_PER_CHECK == 0 {
                interrupt::check()?;
            }
            let (segment, within, _) = dataset.entry(index)?;
            let image = segment.image(within)?;
            let (width, height) = image.size();
            let is_turned = exif && image.orientation() >= 5;
            let size = if is_turned {
                [width, height]
            } else {
                [height, width]
            };
            let bucket = nearest(&ratios, size);
            of_sample.push(bucket as u16);
            counts[bucket] += 1;
        }
        Ok(Self {
            sizes: sizes.into(),
            of_sample,
            counts,
        })
    }

    /// The buckets' sizes and counts, which tell two ways of sorting a dataset apart.
    pub(super) fn words(&self) -> impl Iterator<Item = u64> {
        let sizes = self.sizes.as_flattened().iter().copied().map(u64::from);
        sizes.chain(self.counts.iter().copied())
    }
}

fn log_ratio([height, width]: [u32; 2]) -> f64 {
    f64::from(width.max(1)).ln() - f64::from(height.max(1)).ln()
}

/// The first of the buckets whose ratio is nearest to a size's. An unknown size counts as square.
fn nearest(ratios: &[f64], size: [u32; 2]) -> usize {
    // Rounding must not decide between buckets that are equally near.
    const TIE: f64 = 1e-12;
    let own = log_ratio(size);
    let mut best = 0;
    for (bucket, ratio) in ratios.iter().enumerate() {
        if (ratio - own).abs() + TIE < (ratios[best] - own).abs() {
            best = bucket;
        }
    }
    best
}

/// How a pass is cut into steps.
#[derive(Clone, Copy)]
pub(super) struct Batching {
    pub(super) batch_size: u64,
    pub(super) ranks: Ranks,
    pub(super) drop_last: bool,
}

/// The steps of one pass.
#[derive(Clone)]
pub(crate) struct BucketSteps {
    buckets: Arc<Buckets>,
    source: Arc<Source>,
    key: u64,
    ranks: Ranks,
    /// The samples in a whole step.
    step_samples: u64,
    /// The next position of the usual order, and the samples from it that wait in each bucket.
    unsorted: u64,
    waiting: Vec<Vec<Turn>>,
    /// The samples that come next, each with its bucket.
    sorted: VecDeque<(usize, Turn)>,
    /// How many samples a resumed pass has yet to pass over.
    to_skip: u64,
    position: u64,
    /// How many whole steps come before the tail.
    whole_steps: u64,
    /// The lengths of the batches from then on, rank after rank.
    tail: VecDeque<u64>,
}

impl BucketSteps {
    /// Fails if the ranks cannot get equally many batches from `position` on.
    pub(super) fn new(
        buckets: &Arc<Buckets>,
        source: &Arc<Source>,
        key: u64,
        position: u64,
        batching: Batching,
    ) -> Result<Self> {
        let Batching {
            batch_size,
            ranks,
            drop_last,
        } = batching;
        let step_samples = batch_size.saturating_mul(ranks.world_size);
        let filled: u64 = buckets
            .counts
            .iter()
            .map(|count| count / step_samples)
            .sum();
        // The last whole step is in the tail, since it may have to be cut for the sake of the rest.
        let tail_start = filled.saturating_sub(1) * step_samples;
        let mut runs = vec![filled.min(1) * step_samples];
        if !drop_last {
            runs.extend(buckets.counts.iter().map(|count| count % step_samples));
        }
        let mut done_in_tail = position.saturating_sub(tail_start);
        for run in &mut runs {
            let done = done_in_tail.min(*run);
            *run -= done;
            done_in_tail -= done;
        }
        if position < tail_start && !position.is_multiple_of(step_samples) {
            let cause = format!("the state's position, {position}, is not at the end of a step");
            return Err(Error::usage(cause).remedy("begin an epoch with set_epoch"));
        }
        let Some(tail) = cut(&runs, batch_size, ranks.world_size) else {
            let cause = format!(
                "{} ranks cannot get equally many batches from these buckets at a batch size of \
                 {batch_size}, unless a sample is repeated or left out",
                ranks.world_size
            );
            let remedy =
                "use fewer ranks, fewer buckets or a larger batch_size, or pass drop_last=True";
            return Err(Error::usage(cause).remedy(remedy));
        };
        Ok(Self {
            buckets: Arc::clone(buckets),
            source: Arc::clone(source),
            key,
            ranks,
            step_samples,
            unsorted: 0,
            waiting: vec![Vec::new(); buckets.sizes.len()],
            sorted: VecDeque::new(),
            to_skip: position,
            position,
            whole_steps: tail_start.saturating_sub(position) / step_samples,
            tail: tail.into(),
        })
    }

    /// How many steps are still to come.
    pub(super) fn remaining(&self) -> u64 {
        self.whole_steps + self.tail.len() as u64 / self.ranks.world_size
    }

    /// The epoch's next sample, with its bucket. This sequence is the same for any number of ranks.
    fn next_sample(&mut self) -> (usize, Turn) {
        while self.sorted.is_empty() && self.unsorted < self.source.samples() {
            let turn = self
                .source
                .turns(self.key, self.unsorted..self.unsorted + 1)[0];
            self.unsorted += 1;
            let bucket = usize::from(self.buckets.of_sample[self.source.index(&turn)]);
            self.waiting[bucket].push(turn);
            if self.waiting[bucket].len() as u64 == self.step_samples {
                self.empty(bucket);
            }
        }
        if self.sorted.is_empty() {
            (0..self.waiting.len()).for_each(|bucket| self.empty(bucket));
        }
        self.sorted
            .pop_front()
            .expect("the steps have no more samples than the dataset")
    }

    fn empty(&mut self, bucket: usize) {
        let turns = &mut self.waiting[bucket];
        turns.sort_unstable_by_key(|turn| (turn.place, turn.offset));
        self.sorted
            .extend(turns.drain(..).map(|turn| (bucket, turn)));
    }
}

impl Iterator for BucketSteps {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        let Ranks { rank, world_size } = self.ranks;
        let lengths: Vec<u64> = if self.whole_steps > 0 {
            self.whole_steps -= 1;
            vec![self.step_samples / world_size; world_size as usize]
        } else if self.tail.is_empty() {
            return None;
        } else {
            self.tail.drain(..world_size as usize).collect()
        };
        for _ in 0..std::mem::take(&mut self.to_skip) {
            self.next_sample();
        }

        let start = self.position;
        let group_end = self.source.group_end(start, world_size);
        let mut picks = Vec::new();
        let mut size = None;
        for (owner, length) in (0..).zip(lengths) {
            for _ in 0..length {
                let (bucket, turn) = self.next_sample();
                if owner == rank {
                    picks.push(self.source.pick(self.key, &turn, group_end));
                    size = Some(self.buckets.sizes[bucket]);
                }
            }
            self.position += length;
        }
        Some(Step {
            positions: start..self.position,
            picks: Some(picks),
            bucket: size,
        })
    }
}

/// Cuts runs of samples into batches whose number the ranks divide, and gives their lengths.
///
/// The further cuts that this takes are made as late as they can be. So what is left after any step
/// is cut in the same way again, and a resumed pass has the same batches.
fn cut(runs: &[u64], batch_size: u64, world_size: u64) -> Option<Vec<u64>> {
    let mut batches: Vec<u64> = runs.iter().map(|run| run.div_ceil(batch_size)).collect();
    let total: u64 = batches.iter().sum();
    let mut missing = total.next_multiple_of(world_size) - total;
    for (batches, run) in batches.iter_mut().zip(runs).rev() {
        let more = missing.min(run - *batches);
        *batches += more;
        missing -= more;
    }
    if missing > 0 {
        return None;
    }
    let mut lengths = Vec::new();
    for (&batches, &run) in batches.iter().zip(runs) {
        let mut left = run;
        for later in (0..batches).rev() {
            let length = batch_size.min(left - later);
            lengths.push(length);
            left -= length;
        }
    }
    Some(lengths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_is_by_the_logarithm_of_the_ratio() {
        let ratios = [[100, 100], [100, 400], [50, 50]].map(log_ratio);
        // By the difference of the ratios, 2.2 would be nearer to 1 than to 4.
        assert_eq!(nearest(&ratios, [100, 220]), 1);
        assert_eq!(nearest(&ratios, [100, 200]), 0);
        assert_eq!(nearest(&ratios, [0, 0]), 0);
    }

    #[test]
    fn a_tail_is_cut_no_more_than_the_ranks_need() {
        assert_eq!(cut(&[4, 3, 0, 1], 4, 1).unwrap(), [4, 3, 1]);
        assert_eq!(cut(&[8, 5], 4, 2).unwrap(), [4, 4, 4, 1]);
        assert_eq!(cut(&[8, 3], 4, 2).unwrap(), [4, 4, 2, 1]);
        assert_eq!(cut(&[8, 1], 4, 2).unwrap(), [4, 3, 1, 1]);
        assert_eq!(cut(&[2, 1], 1, 2), None);
    }
}
