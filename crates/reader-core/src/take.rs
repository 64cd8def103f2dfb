//! Reading many samples together, in as few requests as they allow.

use std::sync::Arc;

use shardpack_runtime::{Job, Result};

use crate::spans::Span;
use crate::split::Split;
use crate::{Dataset, DatasetExt, Sample};

/// On a disk, a read of cached bytes takes less than handing it to a thread, so each gets this many.
const DISK_READS_PER_JOB: usize = 32;

impl Dataset {
    /// Reads many samples together, merging those that lie close, and returns them in the order asked.
    /// Fails as [`Self::get`] does for any of them.
    pub fn take(&self, indices: &[usize]) -> Result<Vec<Sample>> {
        let mut reads = self.reads(indices)?.into_iter();
        let per_job = if self.split.is_remote() {
            1
        } else {
            DISK_READS_PER_JOB
        };
        let run = |reads: Vec<Read>| -> Result<Vec<(usize, Sample)>> {
            reads
                .into_iter()
                .flat_map(Read::run)
                .map(|(slot, sample)| Ok((slot, sample?)))
                .collect()
        };
        let mut samples = if reads.len() <= per_job {
            run(reads.collect())?
        } else {
            let jobs = std::iter::from_fn(|| {
                let group: Vec<Read> = reads.by_ref().take(per_job).collect();
                (!group.is_empty()).then(|| Job::new(0, move || run(group)))
            });
            let groups = self
                .split
                .pool()
                .ahead(jobs, usize::MAX, 0)
                .collect::<Result<Vec<_>>>()?;
            groups.into_iter().flatten().collect()
        };
        samples.sort_unstable_by_key(|&(slot, _)| slot);
        Ok(samples.into_iter().map(|(_, sample)| sample).collect())
    }
}

/// One request, for one or more samples; see [`Dataset::reads`].
pub struct Read {
    pub(crate) split: Arc<Split>,
    pub(crate) span: Span,
    pub(crate) indices: Arc<[usize]>,
}

impl Read {
    /// How much it asks for.
    pub fn bytes(&self) -> u64 {
        self.span.bytes()
    }

    /// Makes the request. Each sample comes with its place among the indices that were asked for.
    pub fn run(self) -> impl Iterator<Item = (usize, Result<Sample>)> {
        let Self {
            split,
            span,
            indices,
        } = self;
        let sample = move |(slot, place, extent): (usize, _, Result<_>), split: &Arc<Split>| {
            (
                slot,
                extent.map(|extent| Sample::new(split, &place, indices[slot], extent)),
            )
        };
        split
            .read_span(span)
            .map(move |fetched| sample(fetched, &split))
    }
}
