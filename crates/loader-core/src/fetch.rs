//! The second stage: the checked bytes of each step's picks.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardpack_reader_core::{Dataset, Sample};
use shardpack_runtime::{ErrorKind, Result};

use crate::picks::Pick;
use crate::prefetch::PrefetchQueue;
use crate::shared::Shared;

/// Where a pass gets its samples.
pub(crate) enum Fetcher {
    /// Reads each batch when its turn comes. A disk is quick, so nothing more need be held.
    Direct,
    /// Takes them from what has been read ahead.
    Prefetched(Arc<PrefetchQueue>),
}

impl Fetcher {
    /// The samples of the pass's step with this number. A damaged one is an error in its own
    /// place, so that it alone can be replaced.
    pub(crate) fn fetch(
        &self,
        loader: &Shared,
        step: u64,
        picks: &[Pick],
    ) -> Result<Vec<Result<Sample>>> {
        if let Self::Prefetched(queue) = self {
            return queue.take(step);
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
        Ok(samples.into_iter().flatten().collect())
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
