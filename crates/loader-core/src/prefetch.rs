//! Fetches samples across a network, far enough ahead that they can be read in large ranges.
//!
//! Every batch draws on all of its window, so large reads mean fetching this rank's share of a window
//! at once. A planner thread goes through the epoch one such *group* at a time, and the reads put
//! their samples on a shelf, from which each batch takes its own. None of this affects the order.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use shardpack_reader_core::{DatasetExt, Sample, SampleExt};
use shardpack_runtime::{Error, Pool, Result, Task, interrupt};

use crate::loader::Shared;
use crate::steps::Steps;
use crate::{Ranks, Shuffle};

/// Enough requests to hide the latency when they are single samples.
const MAX_READS: usize = 64;
/// Enough bytes to fill a fast link when they are large ranges.
const MAX_BYTES_IN_FLIGHT: u64 = 128 << 20;
/// How far the reads may run ahead of the window in use, so that the link never waits for it.
const LEAD_BYTES: u64 = 192 << 20;

/// A step's number in the pass, and a place in this rank's batch of it.
type Seat = (u64, usize);

/// Dropping it stops the planner and its reads.
pub(crate) struct Prefetcher {
    pub(crate) shelf: Arc<Shelf>,
    _planner: Task<()>,
}

#[derive(Default)]
pub(crate) struct Shelf {
    stock: Mutex<Stock>,
    batch_ready: Condvar,
    room_made: Condvar,
}

#[derive(Default)]
struct Stock {
    steps: HashMap<u64, Arrivals>,
    held_bytes: u64,
    bytes_in_flight: u64,
    reads_in_flight: usize,
    /// The latest step that a batch has asked for.
    awaited: u64,
    failure: Option<Error>,
}

struct Arrivals {
    samples: Vec<Option<Result<Sample>>>,
    missing: usize,
}

impl Prefetcher {
    pub(crate) fn start(loader: Arc<Shared>, key: u64, steps: Steps, ranks: Ranks) -> Self {
        let shelf = Arc::new(Shelf::default());
        let pool = loader
            .read_pool
            .get_or(|| Pool::for_reads(MAX_READS, true))
            .clone();
        let planner = Planner {
            loader,
            shelf: Arc::clone(&shelf),
            pool,
            ranks,
            reads: Vec::new(),
            last_watch: Instant::now(),
        };
        // A pool is sure of one thread only, so the planner must not wait on that of its reads.
        Self {
            shelf,
            _planner: Pool::new(1).spawn(move || planner.run(key, steps)),
        }
    }
}

impl Shelf {
    /// Waits for the samples of a step. A bad sample is an error in its own place.
    pub(crate) fn take(&self, step: u64) -> Result<Vec<Result<Sample>>> {
        let mut stock = self.stock();
        stock.awaited = stock.awaited.max(step);
        self.room_made.notify_one();
        drop(stock);
        let is_whole = |stock: &Stock| {
            stock
                .steps
                .get(&step)
                .is_some_and(|arrivals| arrivals.missing == 0)
        };
        let mut stock = self.wait_for_batch(|stock| is_whole(stock) || stock.failure.is_some())?;
        if let Some(failure) = stock.failure.as_ref().filter(|_| !is_whole(&stock)) {
            return Err(failure.clone());
        }
        let samples: Vec<_> = stock
            .steps
            .remove(&step)
            .into_iter()
            .flat_map(|arrivals| arrivals.samples)
            .flatten()
            .collect();
        stock.held_bytes -= samples.iter().map(bytes_of).sum::<u64>();
        self.room_made.notify_one();
        Ok(samples)
    }

    fn put(&self, samples: Vec<(Seat, Result<Sample>)>, read_bytes: u64) {
        let mut stock = self.stock();
        stock.held_bytes += samples
            .iter()
            .map(|(_, sample)| bytes_of(sample))
            .sum::<u64>();
        stock.bytes_in_flight -= read_bytes;
        stock.reads_in_flight -= 1;
        for ((step, slot), sample) in samples {
            if let Some(arrivals) = stock.steps.get_mut(&step) {
                arrivals.samples[slot] = Some(sample);
                arrivals.missing -= 1;
            }
        }
        self.batch_ready.notify_all();
        self.room_made.notify_one();
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for_batch(&self, until: impl Fn(&Stock) -> bool) -> Result<MutexGuard<'_, Stock>> {
        loop {
            interrupt::check()?;
            let woken =
                self.batch_ready
                    .wait_timeout_while(self.stock(), interrupt::SLICE, |stock| !until(stock));
            let stock = woken.unwrap_or_else(PoisonError::into_inner).0;
            if until(&stock) {
                return Ok(stock);
            }
        }
    }
}

fn bytes_of(sample: &Result<Sample>) -> u64 {
    sample
        .as_ref()
        .map_or(0, |sample| sample.stored_bytes() as u64)
}

struct Planner {
    loader: Arc<Shared>,
    shelf: Arc<Shelf>,
    pool: Pool,
    ranks: Ranks,
    /// A read is abandoned when its task is dropped.
    reads: Vec<Task<()>>,
    last_watch: Instant,
}

impl Planner {
    fn run(mut self, key: u64, steps: Steps) -> Result<()> {
        if let Err(error) = self
            .plan(key, steps)
            .and_then(|()| self.wait_until(|stock| stock.reads_in_flight == 0))
        {
            self.shelf.stock().failure = Some(error);
            self.shelf.batch_ready.notify_all();
        }
        self.reads.into_iter().try_for_each(Task::wait)
    }

    /// Waits for the shelf, and keeps watch over the reads meanwhile. Fails if one of them has hung.
    fn wait_until(&mut self, is_ready: impl Fn(&Stock) -> bool) -> Result<()> {
        loop {
            interrupt::check()?;
            let (stock, signal) = (self.shelf.stock(), &self.shelf.room_made);
            let woken =
                signal.wait_timeout_while(stock, interrupt::SLICE, |stock| !is_ready(stock));
            let is_ready = is_ready(&woken.unwrap_or_else(PoisonError::into_inner).0);
            if self.last_watch.elapsed() >= interrupt::SLICE {
                self.last_watch = Instant::now();
                self.reads.iter().for_each(Task::watch);
                self.collect_reads()?;
            }
            if is_ready {
                return Ok(());
            }
        }
    }

    fn collect_reads(&mut self) -> Result<()> {
        self.reads
            .extract_if(.., |task| task.has_ended())
            .try_for_each(Task::wait)
    }

    fn plan(&mut self, key: u64, steps: Steps) -> Result<()> {
        let loader = Arc::clone(&self.loader);
        let sampler = &loader.sampler;
        let (group_samples, group_bytes) = match sampler.shuffle {
            _ if !sampler.has_locality() => (1, 0),
            Shuffle::None => (sampler.grain.block * self.ranks.world_size, 0),
            _ => (
                sampler.grain.window,
                sampler.window_bytes() / self.ranks.world_size,
            ),
        };
        let mut groups: BTreeMap<u64, Vec<(Seat, usize)>> = BTreeMap::new();
        for (number, step) in (0..).zip(steps) {
            interrupt::check()?;
            let picks = sampler.batch(key, step.clone(), self.ranks);
            let arrivals = Arrivals {
                samples: picks.iter().map(|_| None).collect(),
                missing: picks.len(),
            };
            self.shelf.stock().steps.insert(number, arrivals);
            for (slot, pick) in picks.into_iter().enumerate() {
                // The first batch goes by itself, so that it need not wait for a whole window.
                let alone = group_samples == 1 || number == 0 && group_bytes > 0;
                let group = if alone {
                    0
                } else {
                    1 + pick.position / group_samples
                };
                groups
                    .entry(group)
                    .or_default()
                    .push(((number, slot), pick.index));
            }
            while let Some(whole) = groups
                .first_entry()
                .filter(|group| *group.key() <= step.end / group_samples)
            {
                self.fetch(whole.remove(), group_bytes + LEAD_BYTES)?;
            }
        }
        groups
            .into_values()
            .try_for_each(|group| self.fetch(group, group_bytes + LEAD_BYTES))
    }

    fn fetch(&mut self, group: Vec<(Seat, usize)>, most_bytes: u64) -> Result<()> {
        let (seats, indices): (Vec<Seat>, Vec<usize>) = group.into_iter().unzip();
        let (first_step, seats) = (seats[0].0, Arc::new(seats));
        for read in self.loader.sampler.dataset.reads(&indices)? {
            let bytes = read.bytes();
            // Only this thread takes room, so what it has seen stays free.
            self.wait_until(|stock| {
                let link_has_room = stock.reads_in_flight < MAX_READS
                    && stock.bytes_in_flight + bytes <= MAX_BYTES_IN_FLIGHT;
                // A group that a batch is waiting for must come in, however large it is.
                let memory_has_room = stock.held_bytes + stock.bytes_in_flight + bytes
                    <= most_bytes
                    || first_step <= stock.awaited;
                (link_has_room || stock.reads_in_flight == 0) && memory_has_room
            })?;
            let mut stock = self.shelf.stock();
            stock.bytes_in_flight += bytes;
            stock.reads_in_flight += 1;
            drop(stock);
            let (shelf, seats) = (Arc::clone(&self.shelf), Arc::clone(&seats));
            self.collect_reads()?;
            self.reads.push(self.pool.spawn(move || {
                shelf.put(
                    read.run().map(|(at, sample)| (seats[at], sample)).collect(),
                    bytes,
                );
                Ok(())
            }));
        }
        Ok(())
    }
}
