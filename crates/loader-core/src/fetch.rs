//! The second stage: the checked bytes of each step's picks.

use std::sync::Arc;

use shardpack_reader_core::{Dataset, Sample};
use shardpack_runtime::{ErrorKind, Result};

use crate::picks::Pick;
use crate::prefetch::PrefetchQueue;

/// Where a pass gets its samples.
pub(crate) enum Fetcher {
    /// Reads each batch when its turn comes. A disk is quick, so nothing more need be held.
    Direct(Dataset),
    /// Takes them from what has been read ahead.
    Prefetched(Arc<PrefetchQueue>),
}

impl Fetcher {
    /// The samples of the pass's step with this number. A damaged one is an error in its own
    /// place, so that it alone can be replaced.
    pub(crate) fn fetch(&self, step: u64, picks: &[Pick]) -> Result<Vec<Result<Sample>>> {
        let dataset = match self {
            Self::Prefetched(queue) => return queue.take(step),
            Self::Direct(dataset) => dataset,
        };
        let indices: Vec<usize> = picks.iter().map(|pick| pick.index).collect();
        match dataset.take(&indices) {
            Ok(samples) => Ok(samples.into_iter().map(Ok).collect()),
            Err(error) if error.kind() == ErrorKind::Data => {
                let one_by_one = indices.iter().map(|&index| dataset.get(index));
                Ok(one_by_one.collect())
            }
            Err(error) => Err(error),
        }
    }
}
