//! Takes each step of a pass through the four stages.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use shardpack_runtime::{Error, ErrorExt, Job, Pool, Result};

use crate::assemble::{Assembler, Context};
use crate::draft::{Host, WorkTimes};
use crate::fetch::Fetcher;
use crate::options::Ranks;
use crate::order::epoch_key;
use crate::shared::Shared;
use crate::stats::BatchCounts;
use crate::steps::Steps;

pub(crate) struct Pipeline<H> {
    pub(crate) loader: Arc<Shared>,
    pub(crate) assembler: Arc<Assembler>,
    pub(crate) fetcher: Fetcher,
    pub(crate) host: H,
    pub(crate) epoch_key: u64,
    pub(crate) ranks: Ranks,
    /// Set once nobody wants its batches any longer.
    pub(crate) stopped: Arc<AtomicBool>,
}

/// A batch, and what it adds to the loader's records.
pub(crate) struct Finished<T> {
    pub(crate) batch: T,
    pub(crate) counts: BatchCounts,
    pub(crate) times: WorkTimes,
    /// When its bytes were in.
    pub(crate) fetched: Instant,
    /// The position after its step.
    pub(crate) end: u64,
}

/// Sets its latch when it is dropped, however the job that holds it ends.
struct SetOnDrop(Arc<OnceLock<()>>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        let _ = self.0.set(());
    }
}

impl<H: Host> Pipeline<H> {
    /// A job for each step.
    ///
    /// The first few batches are read together. Whichever reached the workers first would keep them
    /// until it was done, so the others decode only once the first has been made.
    pub(crate) fn jobs(self, steps: Steps) -> impl Iterator<Item = Job<Finished<H::Batch>>> {
        let pipeline = Arc::new(self);
        let first_made = Arc::new(OnceLock::new());
        (0..).zip(steps).map(move |(number, positions)| {
            let pipeline = Arc::clone(&pipeline);
            let first_made = Arc::clone(&first_made);
            if number > 0 {
                return Job::new(0, move || {
                    pipeline.make(number, positions, Some(&first_made))
                });
            }
            let latch = SetOnDrop(first_made);
            Job::new(0, move || {
                let _latch = latch;
                pipeline.make(number, positions, None)
            })
        })
    }

    /// `number` counts the pass's steps, and `positions` are this one's in the epoch.
    fn make(
        &self,
        number: u64,
        positions: Range<u64>,
        decode_after: Option<&OnceLock<()>>,
    ) -> Result<Finished<H::Batch>> {
        let sampler = &self.loader.sampler;
        let end = positions.end;
        let picks = sampler.batch(self.epoch_key, positions, self.ranks);
        let samples = self.fetcher.fetch(number, &picks)?;
        let mut fetched = Instant::now();
        if let Some(latch) = decode_after
            && self.assembler.decodes()
        {
            latch.wait();
        }
        let context = Context {
            sampler,
            workers: &self.loader.workers,
            host: &self.host,
            stopped: &self.stopped,
        };
        let mut draft = self.assembler.assemble(&picks, samples, &context)?;
        if !self.assembler.decodes() {
            // All that time went into reading labels, which counts as the storage's.
            fetched = Instant::now();
        }
        Ok(Finished {
            counts: BatchCounts::of(&draft),
            times: std::mem::take(&mut draft.times),
            batch: self.host.finish(draft)?,
            fetched,
            end,
        })
    }
}

/// One batch of the next pass's first samples, which leaves the loader where it is.
pub(crate) fn peek<H: Host>(loader: Arc<Shared>, samples: usize, host: H) -> Result<H::Batch> {
    let cursor = loader.cursor();
    let start = cursor.next;
    let assembler = Arc::clone(&cursor.assembler);
    drop(cursor);
    let length = loader.sampler.samples();
    let count = length.min(samples as u64);
    if count == 0 {
        return Err(Error::usage("there are no samples to show"));
    }
    let first = start.position.min(length - count);
    let stopped = Arc::new(AtomicBool::new(false));
    let pipeline = Pipeline {
        assembler,
        fetcher: Fetcher::Direct(loader.sampler.dataset.clone()),
        host,
        epoch_key: epoch_key(loader.options.seed, start.epoch),
        ranks: Ranks::default(),
        stopped: Arc::clone(&stopped),
        loader,
    };
    // On another thread, so that this one can be interrupted.
    let task = Pool::new(1).spawn(move || pipeline.make(0, first..first + count, None));
    let finished = task.wait();
    stopped.store(true, Ordering::Relaxed);
    Ok(finished?.batch)
}
