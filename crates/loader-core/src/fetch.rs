//! The second stage: the checked bytes of each step's picks.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardpack_reader_core::{Dataset, DatasetExt, Read, Sample};
use shardpack_runtime::{ErrorKind, Pool, Result, Task};
use shardpack_storage::StoreExt;

use crate::picks::Pick;
use crate::prefetch::{Arrival, PrefetchQueue};
use crate::shared::Shared;
use crate::threads::disk_readers;

/// Handing work to a thread costs more than a read of cached bytes, so a job reads this much.
const JOB_BYTES: u64 = 8 << 20;
/// A read counts for this much more, since it may have to wait for the disk. A job has up to 32.
const READ_COST_BYTES: u64 = 256 << 10;

/// A read, and the place in the batch of each sample that was asked of its dataset.
type PlacedRead = (Read, Arc<[usize]>);
type PlacedSample = (usize, Result<Sample>);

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
        let mut reads = Vec::new();
        for (source, places) in missing {
            let dataset = loader.picker.dataset(source);
            let indices = Vec::from_iter(places.iter().map(|&at| picks[at].index));
            if is_remote(dataset) {
                fill(&mut samples, &places, take(dataset, &indices)?);
                continue;
            }
            match dataset.reads(&indices) {
                Ok(own) => {
                    let places: Arc<[usize]> = places.into();
                    reads.extend(own.into_iter().map(|read| (read, Arc::clone(&places))));
                }
                Err(_) => fill(&mut samples, &places, take(dataset, &indices)?),
            }
        }
        for (at, sample) in read_from_disk(loader, reads)?.into_iter().flatten() {
            samples[at] = Some(sample);
        }
        let is_there = "each place was kept, taken or read";
        let samples = samples.into_iter().map(|sample| sample.expect(is_there));
        Ok(Arrival::Whole(samples.collect()))
    }
}

pub(crate) fn is_remote(dataset: &Dataset) -> bool {
    dataset.catalog().shard_store().is_remote()
}

fn fill(samples: &mut [Option<Result<Sample>>], places: &[usize], fetched: Vec<Result<Sample>>) {
    for (&at, sample) in places.iter().zip(fetched) {
        samples[at] = Some(sample);
    }
}

/// Reads on the dataset's own threads. Damage, also in the index, spoils only its own samples.
fn take(dataset: &Dataset, indices: &[usize]) -> Result<Vec<Result<Sample>>> {
    match dataset.take(indices) {
        Ok(samples) => Ok(samples.into_iter().map(Ok).collect()),
        Err(error) if error.kind() == ErrorKind::Data => {
            Ok(indices.iter().map(|&index| dataset.get(index)).collect())
        }
        Err(error) => Err(error),
    }
}

/// Reads on the loader's threads, whose number grows with the cores as a dataset's does not.
fn read_from_disk(loader: &Shared, reads: Vec<PlacedRead>) -> Result<Vec<Vec<PlacedSample>>> {
    let groups = in_groups(reads);
    if groups.len() <= 1 {
        return Ok(groups.into_iter().map(run_all).collect());
    }
    let threads = disk_readers(loader.workers.count());
    let pool = loader.disk_pool.get_or(|| Pool::for_reads(threads, false));
    let start = |group| pool.spawn(move || Ok(run_all(group)));
    let tasks: Vec<_> = groups.into_iter().map(start).collect();
    // The last is likely to end last, so this thread is woken only once.
    tasks.into_iter().rev().map(Task::wait).collect()
}

/// Cuts reads into those of each job.
fn in_groups(reads: Vec<PlacedRead>) -> Vec<Vec<PlacedRead>> {
    let mut groups = Vec::new();
    let mut group = Vec::new();
    let mut bytes = 0;
    for (read, places) in reads {
        bytes += read.bytes() + READ_COST_BYTES;
        group.push((read, places));
        if bytes >= JOB_BYTES {
            groups.push(std::mem::take(&mut group));
            bytes = 0;
        }
    }
    if !group.is_empty() {
        groups.push(group);
    }
    groups
}

fn run_all(reads: Vec<PlacedRead>) -> Vec<PlacedSample> {
    let mut samples = Vec::with_capacity(reads.len());
    for (read, places) in reads {
        samples.extend(read.run().map(|(at, sample)| (places[at], sample)));
    }
    samples
}
