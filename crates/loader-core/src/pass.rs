//! One pass over an epoch: a few batches are always in the making, and are handed out in order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Ahead, Error, ErrorExt, ErrorKind, Job, Pool, Result};
use shardpack_storage::StoreExt;

use crate::assemble::{Assembler, Context};
use crate::fetch::Fetcher;
use crate::hosting::{Host, WorkTimes};
use crate::loader::{Point, Shared};
use crate::order::epoch_key;
use crate::prefetch::Prefetcher;
use crate::stats::Tally;
use crate::{Batch, Ranks};

/// One is being read, one decoded, and one is ready. Small batches need more to occupy all threads.
const MIN_BATCHES_AHEAD: usize = 3;

/// Takes the steps of one pass through the stages.
struct Line<H> {
    loader: Arc<Shared>,
    assembler: Arc<Assembler>,
    fetcher: Fetcher,
    host: H,
    /// The epoch's.
    key: u64,
    ranks: Ranks,
    stopped: Arc<AtomicBool>,
    /// Set once the first batch has been made.
    first_made: OnceLock<()>,
}

struct Made<T> {
    batch: T,
    tally: Tally,
    times: WorkTimes,
    /// When its bytes were in.
    fetched: Instant,
    /// The position after its step.
    end: u64,
}

impl<H: Host> Line<H> {
    /// `number` counts the pass's steps, and `positions` are this one's in the epoch.
    fn make(&self, number: u64, positions: Range<u64>) -> Result<Made<H::Batch>> {
        let Shared {
            sampler, workers, ..
        } = &*self.loader;
        let end = positions.end;
        let picks = sampler.batch(self.key, positions, self.ranks);
        let samples = self.fetcher.fetch(number, &picks)?;
        let fetched = Instant::now();
        // The first few batches are read together, and a later one must not take the threads first.
        if number > 0 && self.assembler.decodes() {
            self.first_made.wait();
        }
        let context = Context {
            sampler,
            workers,
            host: &self.host,
            stopped: &self.stopped,
        };
        let mut draft = self.assembler.assemble(&picks, samples, &context)?;
        let fetched = if self.assembler.decodes() {
            fetched
        } else {
            Instant::now()
        };
        let (tally, times) = (Tally::of(&draft), std::mem::take(&mut draft.times));
        Ok(Made {
            batch: self.host.finish(draft)?,
            tally,
            times,
            fetched,
            end,
        })
    }
}

/// Held by the job for a pass's first batch. However that ends, the others may then decode.
struct Precedence<H>(Arc<Line<H>>);

impl<H> Drop for Precedence<H> {
    fn drop(&mut self) {
        let _ = self.0.first_made.set(());
    }
}

/// See [`crate::hosting::peek`].
pub(crate) fn peek<H: Host>(loader: Arc<Shared>, samples: usize, host: H) -> Result<H::Batch> {
    let cursor = loader.cursor();
    let (start, assembler) = (cursor.next, Arc::clone(&cursor.assembler));
    drop(cursor);
    let length = loader.sampler.samples();
    let count = length.min(samples as u64);
    if count == 0 {
        return Err(Error::usage("there are no samples to show"));
    }
    let first = start.position.min(length - count);
    let stopped = Arc::new(AtomicBool::new(false));
    let line = Line {
        assembler,
        fetcher: Fetcher::Direct(loader.sampler.dataset.clone()),
        host,
        key: epoch_key(loader.options.seed, start.epoch),
        ranks: Ranks::default(),
        stopped: Arc::clone(&stopped),
        first_made: OnceLock::new(),
        loader,
    };
    // On another thread, so that this one can be interrupted.
    let made = Pool::new(1)
        .spawn(move || line.make(0, first..first + count))
        .wait();
    stopped.store(true, Ordering::Relaxed);
    Ok(made?.batch)
}

/// The batches of one pass; see [`crate::Loader::iter`]. It ends after an error, unless that was an
/// interruption. Dropping it stops its threads without waiting for them.
pub struct Batches<T = Batch> {
    loader: Arc<Shared>,
    assembler: Arc<Assembler>,
    number: u64,
    epoch: u64,
    begun: bool,
    ahead: Option<Ahead<'static, Made<T>>>,
    prefetcher: Option<Prefetcher>,
    stopped: Arc<AtomicBool>,
    handed_out: Option<Instant>,
}

impl<T: Send + 'static> Batches<T> {
    pub(crate) fn start(loader: Arc<Shared>, host: impl Host<Batch = T>) -> Result<Self> {
        let mut cursor = loader.cursor();
        let (start, ranks) = (cursor.next, cursor.ranks);
        let steps = loader.steps(start.position, ranks)?;
        (cursor.reached, cursor.running_batches) = (None, Some(steps.count));
        cursor.latest_pass += 1;
        let (number, assembler) = (cursor.latest_pass, Arc::clone(&cursor.assembler));
        drop(cursor);

        let key = epoch_key(loader.options.seed, start.epoch);
        let dataset = &loader.sampler.dataset;
        let is_remote = dataset.catalog().shard_store().is_remote();
        let prefetcher =
            is_remote.then(|| Prefetcher::start(Arc::clone(&loader), key, steps, ranks));
        let fetcher = match &prefetcher {
            Some(prefetcher) => Fetcher::Ahead(Arc::clone(&prefetcher.shelf)),
            None => Fetcher::Direct(dataset.clone()),
        };
        let stopped = Arc::new(AtomicBool::new(false));
        let line = Arc::new(Line {
            loader: Arc::clone(&loader),
            assembler: Arc::clone(&assembler),
            fetcher,
            host,
            key,
            ranks,
            stopped: Arc::clone(&stopped),
            first_made: OnceLock::new(),
        });
        let jobs = (0..).zip(steps).map(move |(number, positions)| {
            let line = Arc::clone(&line);
            let precedence = (number == 0).then(|| Precedence(Arc::clone(&line)));
            Job::new(0, move || {
                let made = line.make(number, positions);
                drop(precedence);
                made
            })
        });
        let depth = MIN_BATCHES_AHEAD + 2 * loader.workers.count() / loader.options.batch_size;
        let ahead = Some(
            loader
                .batch_pool
                .get_or(|| Pool::new(depth))
                .ahead(jobs, depth, 0),
        );
        Ok(Self {
            loader,
            assembler,
            number,
            epoch: start.epoch,
            begun: false,
            ahead,
            prefetcher,
            stopped,
            handed_out: None,
        })
    }
}

impl<T> Batches<T> {
    fn stop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        (self.ahead, self.prefetcher) = (None, None);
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
        let made = self.ahead.as_mut()?.next();
        let now = Instant::now();
        let mut cursor = self.loader.cursor();
        cursor.stats.user_seconds += self
            .handed_out
            .take()
            .map_or(0.0, |then| (asked - then).as_secs_f64());
        let is_latest = cursor.latest_pass == self.number;
        // A pass that fails before its first batch has not used up its epoch.
        if !matches!(made, Some(Err(_)))
            && !std::mem::replace(&mut self.begun, true)
            && is_latest
            && cursor.next.epoch == self.epoch
        {
            cursor.next = Point {
                epoch: self.epoch.wrapping_add(1),
                position: 0,
            };
        }
        let last = match made {
            Some(Ok(Made {
                batch,
                tally,
                times,
                fetched,
                end,
            })) => {
                let fetched = fetched.clamp(asked, now);
                cursor
                    .stats
                    .add_batch(&tally, fetched - asked, now - fetched);
                if Arc::ptr_eq(&cursor.assembler, &self.assembler) {
                    cursor.times.sample_steps.add(&times.sample_steps);
                    cursor.times.batch_steps.add(&times.batch_steps);
                }
                if is_latest {
                    cursor.reached = Some(Point {
                        epoch: self.epoch,
                        position: end,
                    });
                }
                self.handed_out = Some(now);
                return Some(Ok(batch));
            }
            Some(Err(error)) if error.kind() == ErrorKind::Interrupted => return Some(Err(error)),
            Some(Err(error)) => Some(Err(error)),
            None => {
                cursor.reached = cursor.reached.filter(|_| !is_latest);
                None
            }
        };
        drop(cursor);
        self.stop();
        last
    }
}

impl<T> Drop for Batches<T> {
    fn drop(&mut self) {
        self.stop();
    }
}
