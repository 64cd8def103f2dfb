//! One pass over an epoch: a few batches are always in the making, and are handed out in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Ahead, ErrorKind, Pool, Result};
use shardpack_storage::StoreExt;

use crate::assemble::Assembler;
use crate::batch::Batch;
use crate::draft::Host;
use crate::fetch::Fetcher;
use crate::picks::{Feed, Point};
use crate::pipeline::{Finished, Pipeline};
use crate::prefetch::Prefetcher;
use crate::shared::Shared;

/// One is being read, one decoded, and one is ready. Small batches need more to occupy all threads.
const MIN_BATCHES_AHEAD: usize = 3;
/// Across a network, a sampler is asked for so many more, which keeps many small reads in flight.
const SAMPLES_FED_AHEAD: usize = 1024;

/// The batches of one pass; see [`Loader::iter`](crate::Loader::iter). It ends after an error,
/// unless that was an interruption. Dropping it stops its threads without waiting for them.
pub struct Batches<T = Batch> {
    loader: Arc<Shared>,
    assembler: Arc<Assembler>,
    /// Counts the loader's passes.
    number: u64,
    epoch: u64,
    step_samples: Option<u64>,
    /// How many batches it has handed out.
    batches: u64,
    /// Where the host gives the indices, until its sampler has ended.
    feed: Option<Feed>,
    /// How many steps the feed must be ahead.
    feed_lead: u64,
    ahead: Option<Ahead<'static, Finished<T>>>,
    prefetcher: Option<Prefetcher>,
    stopped: Arc<AtomicBool>,
    /// When the user got the latest batch.
    handed_out: Option<Instant>,
}

impl<T: Send + 'static> Batches<T> {
    pub(crate) fn start(loader: Arc<Shared>, host: impl Host<Batch = T>) -> Result<Self> {
        let mut cursor = loader.cursor();
        let epoch = cursor.next.epoch;
        let ranks = cursor.ranks;
        let mut schedule = loader.schedule(cursor.next, ranks)?;
        cursor.begin_pass(Some(schedule.len()));
        let number = cursor.latest_pass;
        let assembler = Arc::clone(&cursor.assembler);
        drop(cursor);

        let is_remote = |dataset: &Dataset| dataset.catalog().shard_store().is_remote();
        let is_remote = loader.mix.datasets().iter().any(is_remote);
        let prefetcher =
            is_remote.then(|| Prefetcher::start(&loader, epoch, schedule.steps(), ranks));
        let fetcher = match &prefetcher {
            Some(prefetcher) => Fetcher::Prefetched(Arc::clone(&prefetcher.queue)),
            None => Fetcher::Direct,
        };
        let stopped = Arc::new(AtomicBool::new(false));
        let pipeline = Pipeline {
            loader: Arc::clone(&loader),
            assembler: Arc::clone(&assembler),
            fetcher,
            host,
            stacking: loader.extras.stacking,
            epoch,
            ranks,
            stopped: Arc::clone(&stopped),
        };
        let batch_size = loader.options.batch_size;
        let depth = MIN_BATCHES_AHEAD + 2 * loader.workers.count() / batch_size;
        let pool = loader.batch_pool.get_or(|| Pool::new(depth));
        let ahead = pool.ahead(pipeline.jobs(schedule.steps()), depth, 0);
        // Handing out a batch starts one more, and looks at the one after that.
        let mut feed_lead = depth + 2;
        if is_remote {
            feed_lead += SAMPLES_FED_AHEAD / batch_size;
        }
        Ok(Self {
            step_samples: loader.picker.step_samples(batch_size, ranks),
            loader,
            assembler,
            number,
            epoch,
            batches: 0,
            feed: schedule.into_feed(),
            feed_lead: feed_lead as u64,
            ahead: Some(ahead),
            prefetcher,
            stopped,
            handed_out: None,
        })
    }
}

impl<T> Batches<T> {
    /// See [`BatchesExt::needs_indices`](crate::hosting::BatchesExt::needs_indices).
    pub(crate) fn is_feed_behind(&self) -> bool {
        matches!(&self.feed, Some(feed) if feed.steps < self.batches + self.feed_lead)
    }

    pub(crate) fn feed_with(&mut self, indices: Option<&[usize]>) {
        match (indices, &mut self.feed) {
            (Some(indices), Some(feed)) => feed.push(indices),
            _ => self.feed = None,
        }
    }

    /// Brings the loader's cursor and statistics up to date, after a wait that began when `asked`.
    fn record(&mut self, outcome: &Option<Result<Finished<T>>>, asked: Instant) {
        let now = Instant::now();
        let mut cursor = self.loader.cursor();
        if let Some(handed_out) = self.handed_out.take() {
            cursor.stats.user_seconds += (asked - handed_out).as_secs_f64();
        }
        let finished = match outcome {
            // A pass that fails before its first batch has not used up its epoch.
            Some(Err(_)) => return,
            Some(Ok(finished)) => Some(finished),
            None => None,
        };

        if cursor.latest_pass == self.number {
            if self.batches == 0 && cursor.next.epoch == self.epoch {
                cursor.next = Point::start_of(self.epoch.wrapping_add(1));
            }
            cursor.reached = finished.map(|finished| Point {
                epoch: self.epoch,
                position: finished.end,
                step_samples: self.step_samples,
            });
        }
        self.batches += 1;

        let Some(Finished {
            counts,
            times,
            fetched,
            ..
        }) = finished
        else {
            return;
        };
        let fetched = (*fetched).clamp(asked, now);
        cursor
            .stats
            .add_batch(counts, fetched - asked, now - fetched);
        if Arc::ptr_eq(&cursor.assembler, &self.assembler) {
            cursor.times.sample_steps.add(&times.sample_steps);
            cursor.times.batch_steps.add(&times.batch_steps);
        }
        self.handed_out = Some(now);
    }

    fn stop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.ahead = None;
        self.prefetcher = None;
        self.feed = None;
        let mut cursor = self.loader.cursor();
        if cursor.latest_pass == self.number {
            cursor.running_batches = None;
        }
    }
}

impl<T: Send + 'static> Iterator for Batches<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let asked = Instant::now();
        let outcome = self.ahead.as_mut()?.next();
        self.record(&outcome, asked);
        match &outcome {
            Some(Ok(_)) => {}
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
            Some(Err(_)) | None => self.stop(),
        }
        Some(outcome?.map(|finished| finished.batch))
    }
}

impl<T> Drop for Batches<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
