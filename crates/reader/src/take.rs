//! Reading many samples together, in as few requests as they allow.

use std::sync::Arc;

use shardpack_storage::{Job, Result};

use crate::spans::{self, Span};
use crate::split::Split;
use crate::{Dataset, Sample};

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

    /// The reads that [`Self::take`] would make, for a caller that decides when and where each runs.
    #[doc(hidden)]
    pub fn reads(&self, indices: &[usize]) -> Result<Vec<Read>> {
        if indices.len() > 1 && self.catalog().store().is_remote() {
            self.split.fetch_pages(
                indices
                    .iter()
                    .filter_map(|&index| self.position(index).ok()),
            )?;
        }
        let place = |(slot, &index)| Ok((slot, self.split.place(self.position(index)?)?));
        let places = indices
            .iter()
            .enumerate()
            .map(place)
            .collect::<Result<_>>()?;
        let indices: Arc<[usize]> = indices.into();
        let read = |span| Read {
            split: Arc::clone(&self.split),
            span,
            indices: Arc::clone(&indices),
        };
        Ok(spans::merge(places, self.split.merging())
            .into_iter()
            .map(read)
            .collect())
    }
}

/// One request, for one or more samples; see [`Dataset::reads`].
pub struct Read {
    split: Arc<Split>,
    span: Span,
    indices: Arc<[usize]>,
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
