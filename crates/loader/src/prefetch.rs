//! Fetches samples across a network, far enough ahead that they can be read in large ranges.
//!
//! Every batch draws on all of its window, so large reads mean fetching this rank's share of a window
//! at once. A planner thread goes through the epoch one such *group* at a time, and the reads put
//! their samples on a shelf, from which each batch takes its own. None of this affects the order.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use shardpack_reader::Sample;
use shardpack_storage::{Error, Pool, Result, Task, interrupt};

use crate::loader::Shared;
use crate::steps::Steps;
use crate::{Ranks, Shuffle};

/// Enough requests to hide the latency when they are single samples.
const MOST_READS: usize = 64;
/// Enough bytes to fill a fast link when they are large ranges.
const MOST_BYTES_IN_FLIGHT: u64 = 128 << 20;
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
        let pool = loader.read_pool.get_or(|| Pool::new(MOST_READS)).clone();
        let planner = Planner { loader, shelf: Arc::clone(&shelf), pool, ranks, reads: Vec::new() };
        // A pool is sure of one thread only, so the planner must not wait on that of its reads.
        Self { shelf, _planner: Pool::new(1).spawn(move || planner.run(key, steps)) }
    }
}

impl Shelf {
    /// Waits for the samples of a step. A bad sample is an error in its own place.
    pub(crate) fn take(&self, step: u64) -> Result<Vec<Result<Sample>>> {
        let mut stock = self.stock();
        stock.awaited = stock.awaited.max(step);
        self.room_made.notify_one();
        drop(stock);
        let is_whole = |stock: &Stock| stock.steps.get(&step).is_some_and(|arrivals| arrivals.missing == 0);
        let mut stock = self.wait(&self.batch_ready, |stock| is_whole(stock) || stock.failure.is_some())?;
        if let Some(failure) = stock.failure.as_ref().filter(|_| !is_whole(&stock)) {
            return Err(failure.clone());
        }
        let samples: Vec<_> =
            stock.steps.remove(&step).into_iter().flat_map(|arrivals| arrivals.samples).flatten().collect();
        stock.held_bytes -= samples.iter().map(bytes_of).sum::<u64>();
        self.room_made.notify_one();
        Ok(samples)
    }

    fn put(&self, samples: Vec<(Seat, Result<Sample>)>, read_bytes: u64) {
        let mut stock = self.stock();
        stock.held_bytes += samples.iter().map(|(_, sample)| bytes_of(sample)).sum::<u64>();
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

    fn wait(&self, signal: &Condvar, until: impl Fn(&Stock) -> bool) -> Result<MutexGuard<'_, Stock>> {
        loop {
            interrupt::check()?;
            let woken = signal.wait_timeout_while(self.stock(), interrupt::SLICE, |stock| !until(stock));
            let stock = woken.unwrap_or_else(PoisonError::into_inner).0;
            if until(&stock) {
                return Ok(stock);
            }
        }
    }
}

fn bytes_of(sample: &Result<Sample>) -> u64 {
    sample.as_ref().map_or(0, |sample| sample.stored_bytes() as u64)
}

struct Planner {
    loader: Arc<Shared>,
    shelf: Arc<Shelf>,
    pool: Pool,
    ranks: Ranks,
    /// A read is abandoned when its task is dropped.
    reads: Vec<Task<()>>,
}

impl Planner {
    fn run(mut self, key: u64, steps: Steps) -> Result<()> {
        if let Err(error) = self.plan(key, steps) {
            self.shelf.stock().failure = Some(error);
            self.shelf.batch_ready.notify_all();
        }
        self.reads.into_iter().try_for_each(Task::wait)
    }

    fn plan(&mut self, key: u64, steps: Steps) -> Result<()> {
        let loader = Arc::clone(&self.loader);
        let sampler = &loader.sampler;
        let (group_samples, group_bytes) = match sampler.shuffle {
            _ if !sampler.has_locality() => (1, 0),
            Shuffle::None => (sampler.grain.block * self.ranks.world_size, 0),
            _ => (sampler.grain.window, sampler.window_bytes() / self.ranks.world_size),
        };
        let mut groups: BTreeMap<u64, Vec<(Seat, usize)>> = BTreeMap::new();
        for (number, step) in (0..).zip(steps) {
            interrupt::check()?;
            let picks = sampler.batch(key, step.clone(), self.ranks);
            let arrivals = Arrivals { samples: picks.iter().map(|_| None).collect(), missing: picks.len() };
            self.shelf.stock().steps.insert(number, arrivals);
            for (slot, pick) in picks.into_iter().enumerate() {
                // The first batch goes by itself, so that it need not wait for a whole window.
                let alone = group_samples == 1 || number == 0 && group_bytes > 0;
                let group = if alone { 0 } else { 1 + pick.position / group_samples };
                groups.entry(group).or_default().push(((number, slot), pick.index));
            }
            while let Some(whole) =
                groups.first_entry().filter(|group| *group.key() <= step.end / group_samples)
            {
                self.fetch(whole.remove(), group_bytes + LEAD_BYTES)?;
            }
        }
        groups.into_values().try_for_each(|group| self.fetch(group, group_bytes + LEAD_BYTES))
    }

    fn fetch(&mut self, group: Vec<(Seat, usize)>, most_bytes: u64) -> Result<()> {
        let (seats, indices): (Vec<Seat>, Vec<usize>) = group.into_iter().unzip();
        let (first_step, seats) = (seats[0].0, Arc::new(seats));
        for read in self.loader.sampler.dataset.reads(&indices)? {
            let bytes = read.bytes();
            let mut stock = self.shelf.wait(&self.shelf.room_made, |stock| {
                let link_has_room = stock.reads_in_flight < MOST_READS
                    && stock.bytes_in_flight + bytes <= MOST_BYTES_IN_FLIGHT;
                // A group that a batch is waiting for must come in, however large it is.
                let memory_has_room = stock.held_bytes + stock.bytes_in_flight + bytes <= most_bytes
                    || first_step <= stock.awaited;
                (link_has_room || stock.reads_in_flight == 0) && memory_has_room
            })?;
            stock.bytes_in_flight += bytes;
            stock.reads_in_flight += 1;
            drop(stock);
            let (shelf, seats) = (Arc::clone(&self.shelf), Arc::clone(&seats));
            self.reads.retain(|task| !task.has_ended());
            self.reads.push(self.pool.spawn(move || {
                shelf.put(read.run().map(|(at, sample)| (seats[at], sample)).collect(), bytes);
                Ok(())
            }));
        }
        Ok(())
    }
}
