//! One pass over an epoch: a few batches are always in the making, and are handed out in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use shardpack_runtime::{Ahead, ErrorKind, Pool, Result};

use crate::assemble::Assembler;
use crate::batch::Batch;
use crate::draft::Host;
use crate::fetch::{Fetcher, is_remote};
use crate::picks::{Feed, Point};
use crate::pipeline::{Finished, Pipeline};
use crate::prefetch::{BatchBytes, Handover, MAX_EARLY_BATCHES, Prefetcher};
use crate::shared::Shared;
use crate::threads::batches_ahead;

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
    /// How many batches are in the making, but for those that were begun early.
    depth: u64,
    /// How many it has in all, or 0 where only the host knows.
    steps: u64,
    prefetcher: Option<Prefetcher>,
    handover: Arc<Handover>,
    /// The memory of each batch that was begun early.
    early_batch_bytes: u64,
    stopped: Arc<AtomicBool>,
    /// When the user got the latest batch.
    handed_out: Option<Instant>,
}

impl<T: Send + 'static> Batches<T> {
    pub(crate) fn start(
        loader: Arc<Shared>,
        handover: Arc<Handover>,
        host: impl Host<Batch = T>,
    ) -> Result<Self> {
        let mut cursor = loader.cursor();
        let start = cursor.next;
        let epoch = start.epoch;
        let ranks = cursor.ranks;
        let mut schedule = loader.schedule(start, ranks)?;
        cursor.begin_pass(Some(schedule.len()));
        let number = cursor.latest_pass;
        let assembler = Arc::clone(&cursor.assembler);
        drop(cursor);

        let is_remote = loader.mix.datasets().iter().any(is_remote);
        let prefetcher =
            is_remote.then(|| handover.prefetcher(&loader, start, &mut schedule, ranks));
        let fetcher = match &prefetcher {
            Some(prefetcher) => Fetcher::Prefetched {
                queue: Arc::clone(&prefetcher.queue),
                first_step: prefetcher.first_step,
                // Parts of single samples would cost more in waking threads than they gain.
                in_parts: prefetcher.window_bytes > 0 && assembler.program.needs_workers(),
            },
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
        let depth = batches_ahead(loader.workers.count(), batch_size);
        let mut threads = depth;
        if let Some(prefetcher) = &prefetcher {
            prefetcher.pace(depth as u64, 0);
            threads += MAX_EARLY_BATCHES;
        }
        let pool = loader.batch_pool.get_or(|| Pool::new(threads));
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
            steps: schedule.len(),
            feed: schedule.into_feed(),
            feed_lead: feed_lead as u64,
            ahead: Some(ahead),
            depth: depth as u64,
            prefetcher,
            handover,
            early_batch_bytes: 0,
            stopped,
            handed_out: None,
        })
    }

    /// Tells the prefetcher that a batch is handed out. After the first, the others must wait for a
    /// whole window, so more of them are begun, and each decodes its samples as they arrive.
    fn pace_prefetcher(&mut self, finished: &Finished<T>) {
        let (Some(prefetcher), Some(ahead)) = (&self.prefetcher, &mut self.ahead) else {
            return;
        };
        if self.batches == 1
            && let Some(decoded) = finished.decoded_bytes
        {
            let stored = finished.counts.bytes;
            ahead.start_extra(prefetcher.early_batches(BatchBytes { stored, decoded }));
            self.early_batch_bytes = stored + decoded;
        }
        let lent_bytes = ahead.extra_jobs() as u64 * self.early_batch_bytes;
        prefetcher.pace(self.batches + self.depth, lent_bytes);

        // Many loops count the batches, and never ask for one more.
        if self.batches == self.steps
            && let Some(prefetcher) = self.prefetcher.take()
        {
            self.handover.finish(prefetcher, self.steps);
        }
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
            Some(Ok(finished)) => self.pace_prefetcher(finished),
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
