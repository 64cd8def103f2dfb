//! Takes each step of a pass through the four stages.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use shardpack_runtime::{Job, Pool, Result};

use crate::assemble::{Assembler, Context};
use crate::draft::{Host, WorkTimes};
use crate::extras::Stacking;
use crate::fetch::Fetcher;
use crate::options::Ranks;
use crate::picks::{Step, Steps};
use crate::shared::Shared;
use crate::stats::BatchCounts;

pub(crate) struct Pipeline<H> {
    pub(crate) loader: Arc<Shared>,
    pub(crate) assembler: Arc<Assembler>,
    pub(crate) fetcher: Fetcher,
    pub(crate) host: H,
    pub(crate) stacking: Stacking,
    pub(crate) epoch: u64,
    pub(crate) ranks: Ranks,
    /// Set once nobody wants its batches any longer.
    pub(crate) stopped: Arc<AtomicBool>,
}

/// A batch, and what it adds to the loader's records.
pub(crate) struct Finished<T> {
    pub(crate) batch: T,
    pub(crate) counts: BatchCounts,
    /// The memory of its arrays, if that is most of what was made for it.
    pub(crate) decoded_bytes: Option<u64>,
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
    /// until it was done, so the others decode only once all of the first is in their hands.
    pub(crate) fn jobs(self, mut steps: Steps) -> impl Iterator<Item = Job<Finished<H::Batch>>> {
        let pipeline = Arc::new(self);
        let first_dealt = Arc::new(OnceLock::new());
        let steps = std::iter::from_fn(move || match steps.next_within(Duration::ZERO) {
            Poll::Ready(step) => step,
            Poll::Pending => unreachable!("a pass is fed further ahead than it makes batches"),
        });
        (0..).zip(steps).map(move |(number, step)| {
            let pipeline = Arc::clone(&pipeline);
            let first_dealt = Arc::clone(&first_dealt);
            if number > 0 {
                return Job::new(0, move || pipeline.make(number, step, &first_dealt));
            }
            let latch = SetOnDrop(first_dealt);
            Job::new(0, move || {
                let latch = latch;
                pipeline.make(number, step, &latch.0)
            })
        })
    }

    /// `number` counts the pass's steps.
    fn make(
        &self,
        number: u64,
        step: Step,
        first_dealt: &OnceLock<()>,
    ) -> Result<Finished<H::Batch>> {
        let picker = &self.loader.picker;
        let end = step.positions.end;
        let bucket = step.bucket;
        let picks = picker.batch(self.epoch, step, self.ranks);
        let mut fetched = Instant::now();
        let mut fetch = || {
            let arrival = self.fetcher.fetch(&self.loader, number, &picks)?;
            fetched = Instant::now();
            if number > 0 && self.assembler.program.needs_workers() {
                first_dealt.wait();
            }
            Ok(arrival)
        };
        let context = Context {
            picker,
            workers: &self.loader.workers,
            stackers: &self.loader.stackers,
            host: &self.host,
            field_decoder: &self.host,
            stacking: self.stacking,
            bucket,
            stopped: &self.stopped,
            dealt: first_dealt,
        };
        let mut draft = self.assembler.assemble(&picks, &mut fetch, &context)?;
        if !self.assembler.program.needs_workers() {
            // All that time went into reading labels, which counts as the storage's.
            fetched = Instant::now();
        }
        Ok(Finished {
            counts: BatchCounts::of(&draft),
            decoded_bytes: draft.array_bytes(),
            times: std::mem::take(&mut draft.times),
            batch: self.host.finish(draft)?,
            fetched,
            end,
        })
    }
}

/// One batch of the next pass's first samples, which leaves the loader where it is.
pub(crate) fn peek<H: Host>(
    loader: Arc<Shared>,
    samples: usize,
    stacking: Stacking,
    host: H,
) -> Result<H::Batch> {
    let cursor = loader.cursor();
    let start = cursor.next;
    let assembler = Arc::clone(&cursor.assembler);
    drop(cursor);
    let step = loader.picker.preview_step(start, samples)?;
    let stopped = Arc::new(AtomicBool::new(false));
    let pipeline = Pipeline {
        assembler,
        fetcher: Fetcher::Direct,
        host,
        stacking,
        epoch: start.epoch,
        ranks: Ranks::default(),
        stopped: Arc::clone(&stopped),
        loader,
    };
    // On another thread, so that this one can be interrupted.
    let task = Pool::new(1).spawn(move || pipeline.make(0, step, &OnceLock::new()));
    let finished = task.wait();
    stopped.store(true, Ordering::Relaxed);
    Ok(finished?.batch)
}
