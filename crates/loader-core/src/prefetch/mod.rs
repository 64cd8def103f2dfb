//! Fetches samples across a network, far enough ahead that they can be read in large ranges.
//!
//! Every batch draws on all of its window, so large reads mean fetching this rank's share of a
//! window at once. A planner thread goes through the epoch one such *group* at a time, and the
//! reads put their samples in a queue. None of this affects the order.

mod queue;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Pool, Result, Task, interrupt};

pub(crate) use self::queue::PrefetchQueue;
use self::queue::{SlotId, Usage};
use crate::options::{Ranks, Shuffle};
use crate::shared::Shared;
use crate::steps::Steps;

/// Enough requests to hide the latency when they are single samples.
const MAX_READS: usize = 64;
/// Enough bytes to fill a fast link when they are large ranges.
const MAX_BYTES_IN_FLIGHT: u64 = 128 << 20;
/// How far the reads may run ahead of the window in use, so that the link never waits for it.
const LEAD_BYTES: u64 = 192 << 20;

/// Dropping it stops the planner and its reads.
pub(crate) struct Prefetcher {
    pub(crate) queue: Arc<PrefetchQueue>,
    _planner: Task<()>,
}

impl Prefetcher {
    pub(crate) fn start(loader: &Arc<Shared>, epoch_key: u64, steps: Steps, ranks: Ranks) -> Self {
        let queue = Arc::new(PrefetchQueue::default());
        let pool = loader.read_pool.get_or(|| Pool::for_reads(MAX_READS, true));
        let planner = Planner {
            loader: Arc::clone(loader),
            queue: Arc::clone(&queue),
            pool: pool.clone(),
            ranks,
            reads: Vec::new(),
            last_watch: Instant::now(),
        };
        // A pool is sure of one thread only, so the planner must not wait on that of its reads.
        let task = Pool::new(1).spawn(move || planner.run(epoch_key, steps));
        Self {
            queue,
            _planner: task,
        }
    }
}

/// Samples that are fetched together, and where each goes.
#[derive(Default)]
struct Group {
    indices: Vec<usize>,
    slots: Vec<SlotId>,
}

struct Planner {
    loader: Arc<Shared>,
    queue: Arc<PrefetchQueue>,
    pool: Pool,
    ranks: Ranks,
    /// A read is abandoned when its task is dropped.
    reads: Vec<Task<()>>,
    last_watch: Instant,
}

impl Planner {
    fn run(mut self, epoch_key: u64, steps: Steps) -> Result<()> {
        if let Err(error) = self.fetch_all(epoch_key, steps) {
            self.queue.fail(error);
        }
        self.reads.into_iter().try_for_each(Task::wait)
    }

    /// How many positions a group covers, and how many bytes of one this rank must hold at once.
    fn group_size(&self) -> (u64, u64) {
        let sampler = &self.loader.sampler;
        let ranks = self.ranks.world_size;
        if !sampler.has_locality() {
            (1, 0)
        } else if sampler.shuffle == Shuffle::None {
            (sampler.sizes.block * ranks, 0)
        } else {
            (sampler.sizes.window, sampler.window_bytes() / ranks)
        }
    }

    fn fetch_all(&mut self, epoch_key: u64, steps: Steps) -> Result<()> {
        let (group_samples, group_bytes) = self.group_size();
        let max_bytes = group_bytes + LEAD_BYTES;
        let mut groups = BTreeMap::<u64, Group>::new();
        for (step, positions) in (0..).zip(steps) {
            interrupt::check()?;
            let last_whole_group = positions.end / group_samples;
            let picks = self.loader.sampler.batch(epoch_key, positions, self.ranks);
            self.queue.expect(step, picks.len());
            // The first batch goes by itself, so that it need not wait for a whole window.
            let goes_alone = group_samples == 1 || (step == 0 && group_bytes > 0);
            for (slot, pick) in picks.into_iter().enumerate() {
                let number = if goes_alone {
                    0
                } else {
                    1 + pick.position / group_samples
                };
                let group = groups.entry(number).or_default();
                group.indices.push(pick.index);
                group.slots.push(SlotId { step, slot });
            }
            while let Some(first) = groups.first_entry()
                && *first.key() <= last_whole_group
            {
                self.fetch(first.remove(), max_bytes)?;
            }
        }
        for group in groups.into_values() {
            self.fetch(group, max_bytes)?;
        }
        self.wait_until(|usage| usage.reads_in_flight == 0)
    }

    /// Starts a group's reads, each as soon as the link and `max_bytes` of memory have room for it.
    fn fetch(&mut self, group: Group, max_bytes: u64) -> Result<()> {
        let first_step = group.slots[0].step;
        let slots = Arc::new(group.slots);
        for read in self.loader.sampler.dataset.reads(&group.indices)? {
            let bytes = read.bytes();
            // Only this thread takes room, so what it has seen stays free.
            self.wait_until(|usage| {
                let in_flight = usage.bytes_in_flight + bytes;
                let link_has_room =
                    usage.reads_in_flight < MAX_READS && in_flight <= MAX_BYTES_IN_FLIGHT;
                let is_link_idle = usage.reads_in_flight == 0;
                let memory_has_room = usage.held_bytes + in_flight <= max_bytes;
                // A group that a batch is waiting for must come in, however large it is.
                let is_awaited = first_step <= usage.awaited_step;
                (link_has_room || is_link_idle) && (memory_has_room || is_awaited)
            })?;
            self.queue.begin_read(bytes);
            self.collect_ended_reads()?;
            let queue = Arc::clone(&self.queue);
            let slots = Arc::clone(&slots);
            self.reads.push(self.pool.spawn(move || {
                let samples = read.run().map(|(at, sample)| (slots[at], sample));
                queue.end_read(bytes, samples.collect());
                Ok(())
            }));
        }
        Ok(())
    }

    /// Waits for the queue, and keeps watch over the reads meanwhile. Fails if one has hung.
    fn wait_until(&mut self, is_wanted: impl Fn(&Usage) -> bool) -> Result<()> {
        loop {
            interrupt::check()?;
            let is_ready = self.queue.wait_for_usage(&is_wanted);
            if self.last_watch.elapsed() >= interrupt::SLICE {
                self.last_watch = Instant::now();
                self.reads.iter().for_each(Task::watch);
                self.collect_ended_reads()?;
            }
            if is_ready {
                return Ok(());
            }
        }
    }

    fn collect_ended_reads(&mut self) -> Result<()> {
        let mut ended = self.reads.extract_if(.., |task| task.has_ended());
        ended.try_for_each(Task::wait)
    }
}
