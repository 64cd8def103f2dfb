//! One pass over an epoch: a few batches are always in the making, and are handed out in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Ahead, ErrorKind, Pool, Result};
use shardpack_storage::StoreExt;

use crate::assemble::Assembler;
use crate::batch::Batch;
use crate::draft::Host;
use crate::fetch::Fetcher;
use crate::order::epoch_key;
use crate::pipeline::{Finished, Pipeline};
use crate::prefetch::Prefetcher;
use crate::shared::{Point, Shared};

/// One is being read, one decoded, and one is ready. Small batches need more to occupy all threads.
const MIN_BATCHES_AHEAD: usize = 3;

/// The batches of one pass; see [`Loader::iter`](crate::Loader::iter). It ends after an error,
/// unless that was an interruption. Dropping it stops its threads without waiting for them.
pub struct Batches<T = Batch> {
    loader: Arc<Shared>,
    assembler: Arc<Assembler>,
    /// Counts the loader's passes.
    number: u64,
    epoch: u64,
    has_begun: bool,
    ahead: Option<Ahead<'static, Finished<T>>>,
    prefetcher: Option<Prefetcher>,
    stopped: Arc<AtomicBool>,
    /// When the user got the latest batch.
    handed_out: Option<Instant>,
}

impl<T: Send + 'static> Batches<T> {
    pub(crate) fn start(loader: Arc<Shared>, host: impl Host<Batch = T>) -> Result<Self> {
        let mut cursor = loader.cursor();
        let Point { epoch, position } = cursor.next;
        let ranks = cursor.ranks;
        let steps = loader.steps(position, ranks)?;
        cursor.begin_pass(Some(steps.count));
        let number = cursor.latest_pass;
        let assembler = Arc::clone(&cursor.assembler);
        drop(cursor);

        let epoch_key = epoch_key(loader.options.seed, epoch);
        let dataset = &loader.sampler.dataset;
        let is_remote = dataset.catalog().shard_store().is_remote();
        let prefetcher = is_remote.then(|| Prefetcher::start(&loader, epoch_key, steps, ranks));
        let fetcher = match &prefetcher {
            Some(prefetcher) => Fetcher::Prefetched(Arc::clone(&prefetcher.queue)),
            None => Fetcher::Direct(dataset.clone()),
        };
        let stopped = Arc::new(AtomicBool::new(false));
        let pipeline = Pipeline {
            loader: Arc::clone(&loader),
            assembler: Arc::clone(&assembler),
            fetcher,
            host,
            epoch_key,
            ranks,
            stopped: Arc::clone(&stopped),
        };
        let depth = MIN_BATCHES_AHEAD + 2 * loader.workers.count() / loader.options.batch_size;
        let pool = loader.batch_pool.get_or(|| Pool::new(depth));
        let ahead = pool.ahead(pipeline.jobs(steps), depth, 0);
        Ok(Self {
            loader,
            assembler,
            number,
            epoch,
            has_begun: false,
            ahead: Some(ahead),
            prefetcher,
            stopped,
            handed_out: None,
        })
    }
}

impl<T> Batches<T> {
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
            if !self.has_begun && cursor.next.epoch == self.epoch {
                let epoch = self.epoch.wrapping_add(1);
                cursor.next = Point { epoch, position: 0 };
            }
            cursor.reached = finished.map(|finished| Point {
                epoch: self.epoch,
                position: finished.end,
            });
        }
        self.has_begun = true;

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
