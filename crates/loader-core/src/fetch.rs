//! The second stage: the checked bytes of each step's picks.

use std::sync::Arc;

use shardpack_reader_core::{Dataset, Sample};
use shardpack_runtime::{ErrorKind, Result};

use crate::picks::Pick;
use crate::prefetch::Shelf;

/// Where a pass gets its samples.
#[derive(Clone)]
pub(crate) enum Fetcher {
    /// Reads each batch when its turn comes. A disk gives single samples quickly, so nothing more need be held.
    Direct(Dataset),
    /// Takes them from what a [`crate::prefetch::Prefetcher`] has read ahead.
    Ahead(Arc<Shelf>),
}

impl Fetcher {
    /// The samples of the pass's step with this number. A damaged one is an error in its own place, so that it
    /// alone can be replaced.
    pub(crate) fn fetch(&self, step: u64, picks: &[Pick]) -> Result<Vec<Result<Sample>>> {
        let dataset = match self {
            Self::Ahead(shelf) => return shelf.take(step),
            Self::Direct(dataset) => dataset,
        };
        let indices: Vec<usize> = picks.iter().map(|pick| pick.index).collect();
        match dataset.take(&indices) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(indices
                .into_iter()
                .map(|index| dataset.get(index))
                .collect()),
            samples => Ok(samples?.into_iter().map(Ok).collect()),
        }
    }
}
