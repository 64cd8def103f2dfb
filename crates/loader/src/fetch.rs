//! Brings in a batch's samples.

use shardpack_reader::{Dataset, Sample};
use shardpack_storage::{ErrorKind, Result};

use crate::epoch::Pick;

/// A damaged sample is an error in its own place, so that it alone can be replaced.
pub(crate) fn fetch(dataset: &Dataset, picks: &[Pick]) -> Result<Vec<Result<Sample>>> {
    let indices: Vec<usize> = picks.iter().map(|pick| pick.index).collect();
    match dataset.take(&indices) {
        Err(error) if error.kind() == ErrorKind::Data => {
            Ok(indices.into_iter().map(|index| dataset.get(index)).collect())
        }
        samples => Ok(samples?.into_iter().map(Ok).collect()),
    }
}
