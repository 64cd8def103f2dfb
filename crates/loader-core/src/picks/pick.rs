//! What the first stage gives: samples, and steps of them.

use std::ops::Range;

use crate::order::hash;

/// What an epoch's key is hashed with for each use. The order itself takes 0 to 2, and 6.
pub(super) const DRAWS: u64 = 3;
pub(super) const TRANSFORMS: u64 = 4;
pub(super) const SUBSTITUTES: u64 = 5;
const BATCH_STEPS: u64 = 7;
pub(super) const SOURCES: u64 = 8;

/// A sample of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pick {
    /// Its dataset's position in the mix.
    pub(crate) source: usize,
    /// In that dataset or view.
    pub(crate) index: usize,
    /// For its random transforms.
    pub(crate) seed: u64,
    /// Samples of a source that have the same number here lie close together. All of them have come
    /// once the epoch has taken so many from that source. A sample with no neighbours has 0.
    pub(crate) group_end: u64,
}

impl Pick {
    /// For the steps on a batch that starts with this sample.
    pub(crate) fn batch_seed(self) -> u64 {
        hash(self.seed, BATCH_STEPS)
    }
}

/// A part of an epoch in which each rank gets one batch.
#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub(crate) positions: Range<u64>,
    /// This rank's batch, unless it follows from the positions alone.
    pub(crate) picks: Option<Vec<Pick>>,
    /// The height and width that its images are brought to.
    pub(crate) bucket: Option<[u32; 2]>,
}

impl From<Range<u64>> for Step {
    fn from(positions: Range<u64>) -> Self {
        Self {
            positions,
            picks: None,
            bucket: None,
        }
    }
}
