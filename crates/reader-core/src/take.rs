//! Reading many samples together, in as few requests as they allow.

use std::sync::Arc;

use shardpack_runtime::{Job, Result};
use shardpack_storage::StoreExt;

use crate::dataset::Dataset;
use crate::sample::Sample;
use crate::spans::{self, Span};
use crate::split::{FetchedSample, Split};

/// On a disk, a read of cached bytes takes less than handing it to a thread, so a job has this
/// many.
const DISK_READS_PER_JOB: usize = 32;

impl Dataset {
    /// Reads many samples together, merging those that lie close, and returns them in the order
    /// asked. Fails as [`Self::get`] does for any of them.
    pub fn take(&self, indices: &[usize]) -> Result<Vec<Sample>> {
        let reads = plan_reads(self, indices)?;
        let reads_per_job = if self.split.is_remote() {
            1
        } else {
            DISK_READS_PER_JOB
        };
        let mut samples = Vec::with_capacity(indices.len());
        if reads.len() <= reads_per_job {
            samples = run_all(reads)?;
        } else {
            let jobs = jobs(reads, reads_per_job);
            for of_one_job in self.split.pool().ahead(jobs, usize::MAX, 0) {
                samples.extend(of_one_job?);
            }
        }
        samples.sort_unstable_by_key(|&(slot, _)| slot);
        Ok(samples.into_iter().map(|(_, sample)| sample).collect())
    }
}

/// Samples, each with its place among the indices that were asked for.
type Slotted = Vec<(usize, Sample)>;

fn jobs(reads: Vec<Read>, reads_per_job: usize) -> impl Iterator<Item = Job<Slotted>> {
    let mut reads = reads.into_iter();
    std::iter::from_fn(move || {
        let group: Vec<Read> = reads.by_ref().take(reads_per_job).collect();
        if group.is_empty() {
            return None;
        }
        Some(Job::new(0, move || run_all(group)))
    })
}

fn run_all(reads: Vec<Read>) -> Result<Slotted> {
    let mut samples = Vec::with_capacity(reads.len());
    for (slot, sample) in reads.into_iter().flat_map(Read::run) {
        samples.push((slot, sample?));
    }
    Ok(samples)
}

pub(crate) fn plan_reads(dataset: &Dataset, indices: &[usize]) -> Result<Vec<Read>> {
    let split = &dataset.split;
    if indices.len() > 1 && split.catalog.store().is_remote() {
        let positions = indices.iter().flat_map(|&index| dataset.position(index));
        split.fetch_pages(positions)?;
    }
    let mut places = Vec::with_capacity(indices.len());
    for (slot, &index) in indices.iter().enumerate() {
        places.push((slot, dataset.place(index)?));
    }
    let spans = spans::merge(places, split.merging());
    let indices: Arc<[usize]> = indices.into();
    let read = |span| Read {
        split: Arc::clone(split),
        span,
        indices: Arc::clone(&indices),
    };
    Ok(spans.into_iter().map(read).collect())
}

/// One request, for one or more samples.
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

    /// Brings in its samples' entry points from a remote index, so that
    /// [`SampleExt::entry_points`](crate::SampleExt::entry_points) need not wait or go without.
    pub fn fetch_entry_points(&self) {
        // They only save time. Whatever is wrong is reported to whoever asks for them.
        let _ = self.split.fetch_entry_points(&self.span);
    }

    /// Makes the request. Each sample comes with its place among the indices that were asked for.
    pub fn run(self) -> impl Iterator<Item = (usize, Result<Sample>)> {
        let fetched = self.split.read_span_apart(self.span);
        fetched.map(move |FetchedSample { tag, place, extent }| {
            let index = self.indices[tag];
            let sample = |extent| Sample::new(&self.split, place.position, index, extent);
            (tag, extent.map(sample))
        })
    }
}
