//! The second stage: the checked bytes of each step's picks.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardpack_reader_core::{Dataset, Sample};
use shardpack_runtime::{ErrorKind, Result};

use crate::picks::Pick;
use crate::prefetch::{Arrival, PrefetchQueue};
use crate::shared::Shared;

/// Where a pass gets its samples.
pub(crate) enum Fetcher {
    /// Reads each batch when its turn comes. A disk is quick, so nothing more need be held.
    Direct,
    /// Takes them from what has been read ahead.
    Prefetched {
        queue: Arc<PrefetchQueue>,
        /// The queue's number for the pass's first step.
        first_step: u64,
        /// Whether a batch gets its samples as they come, to decode while others are on their way.
        in_parts: bool,
    },
}

impl Fetcher {
    /// What comes next of the samples of the pass's step with this number. A damaged one is an
    /// error in its own place, so that it alone can be replaced.
    pub(crate) fn fetch(&self, loader: &Shared, step: u64, picks: &[Pick]) -> Result<Arrival> {
        if let Self::Prefetched {
            queue,
            first_step,
            in_parts,
        } = self
        {
            return queue.take(first_step + step, *in_parts);
        }
        let mut samples = Vec::with_capacity(picks.len());
        let mut missing = BTreeMap::<usize, Vec<usize>>::new();
        for (at, &pick) in picks.iter().enumerate() {
            let kept = loader.kept_sample(pick);
            if kept.is_none() {
                missing.entry(pick.source).or_default().push(at);
            }
            samples.push(kept.map(Ok));
        }
        for (source, places) in missing {
            let indices = Vec::from_iter(places.iter().map(|&at| picks[at].index));
            let fetched = read(loader.picker.dataset(source), &indices)?;
            for (at, sample) in places.into_iter().zip(fetched) {
                samples[at] = Some(sample);
            }
        }
        Ok(Arrival::Whole(samples.into_iter().flatten().collect()))
    }
}

fn read(dataset: &Dataset, indices: &[usize]) -> Result<Vec<Result<Sample>>> {
    match dataset.take(indices) {
        Ok(samples) => Ok(samples.into_iter().map(Ok).collect()),
        Err(error) if error.kind() == ErrorKind::Data => {
            Ok(indices.iter().map(|&index| dataset.get(index)).collect())
        }
        Err(error) => Err(error),
    }
}
