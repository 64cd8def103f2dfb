//! Goes through the steps, and starts the reads of each group as soon as there is room for them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Pool, Result, Task, interrupt};

use super::queue::{PrefetchQueue, SlotId, Usage};
use crate::options::Ranks;
use crate::picks::{Point, Step, Steps};
use crate::shared::Shared;

/// Enough requests to hide the latency when they are single samples.
const MAX_READS: usize = 64;
/// Enough bytes to fill a fast link when they are large ranges.
const MAX_BYTES_IN_FLIGHT: u64 = 128 << 20;
/// How far the reads may run ahead of the window in use, so that the link never waits for it.
pub(super) const LEAD_BYTES: u64 = 192 << 20;

/// Samples of one dataset that are fetched together, and where each goes.
#[derive(Default)]
struct Group {
    indices: Vec<usize>,
    slots: Vec<SlotId>,
}

/// A group's source, and its [`group_end`](crate::picks::Pick::group_end).
type GroupId = (usize, u64);

/// The groups that are not fetched yet, in the order in which batches first need them. A group that
/// waits for memory therefore never holds up one that is needed sooner.
#[derive(Default)]
struct OpenGroups {
    by_id: HashMap<GroupId, Group>,
    in_order: VecDeque<GroupId>,
}

impl OpenGroups {
    fn get(&mut self, id: GroupId) -> &mut Group {
        self.by_id.entry(id).or_insert_with(|| {
            self.in_order.push_back(id);
            Group::default()
        })
    }

    /// The first one with its source, if no more samples will join it.
    fn pop_if(&mut self, is_whole: impl Fn(GroupId) -> bool) -> Option<(usize, Group)> {
        let id @ (source, _) = *self.in_order.front()?;
        if !is_whole(id) {
            return None;
        }
        self.in_order.pop_front();
        Some((source, self.by_id.remove(&id)?))
    }
}

pub(super) struct Planner {
    loader: Arc<Shared>,
    queue: Arc<PrefetchQueue>,
    pool: Pool,
    ranks: Ranks,
    /// A read is abandoned when its task is dropped.
    reads: Vec<Task<()>>,
    last_watch: Instant,
}

impl Planner {
    pub(super) fn new(loader: &Arc<Shared>, queue: &Arc<PrefetchQueue>, ranks: Ranks) -> Self {
        let pool = loader.read_pool.get_or(|| Pool::for_reads(MAX_READS, true));
        Self {
            loader: Arc::clone(loader),
            queue: Arc::clone(queue),
            pool: pool.clone(),
            ranks,
            reads: Vec::new(),
            last_watch: Instant::now(),
        }
    }

    /// Fetches these steps of an epoch, and if it `goes_on`, the epochs that follow.
    pub(super) fn run(mut self, epoch: u64, steps: Steps, goes_on: bool) -> Result<()> {
        if let Err(error) = self.fetch_all(epoch, steps, goes_on) {
            self.queue.fail(error);
        }
        self.reads.into_iter().try_for_each(Task::wait)
    }

    fn fetch_all(&mut self, mut epoch: u64, mut steps: Steps, goes_on: bool) -> Result<()> {
        let mut first_step = 0;
        loop {
            let next_step = self.fetch_epoch(epoch, steps, first_step)?;
            if !goes_on || next_step == first_step {
                break;
            }
            first_step = next_step;
            epoch = epoch.wrapping_add(1);
            self.wait_until(|usage| first_step <= usage.last_wanted_step)?;
            // An epoch that the ranks cannot share is refused when its pass begins.
            let Ok(mut schedule) = self.loader.schedule(Point::start_of(epoch), self.ranks) else {
                break;
            };
            steps = schedule.steps();
        }
        self.wait_until(|usage| usage.reads_in_flight == 0)
    }

    /// Numbers the steps from `first_step`, and returns the number after the last.
    fn fetch_epoch(&mut self, epoch: u64, mut steps: Steps, first_step: u64) -> Result<u64> {
        let loader = Arc::clone(&self.loader);
        let picker = &loader.picker;
        let held_bytes = picker.held_bytes() / self.ranks.world_size;
        let max_bytes = held_bytes + LEAD_BYTES;
        let mut groups = OpenGroups::default();
        let mut number = first_step;
        while let Some(step) = self.next_step(&mut steps)? {
            let end = step.positions.end;
            let picks = picker.batch(epoch, step, self.ranks);
            self.queue.expect(number, picks.len());
            // The first batch goes by itself, so that it need not wait for a whole window.
            let goes_alone = number == 0 && held_bytes > 0;
            for (slot, pick) in picks.into_iter().enumerate() {
                if let Some(sample) = loader.kept_sample(pick) {
                    self.queue.put(SlotId { step: number, slot }, sample);
                    continue;
                }
                let group_end = match pick.group_end {
                    group_end if group_end > 0 && !goes_alone => group_end,
                    // It joins the others of its source in this step, and no later ones.
                    _ => picker.taken_before(pick.source, end),
                };
                let group = groups.get((pick.source, group_end));
                group.indices.push(pick.index);
                group.slots.push(SlotId { step: number, slot });
            }
            let is_whole = |(source, group_end)| picker.taken_before(source, end) >= group_end;
            while let Some((source, group)) = groups.pop_if(is_whole) {
                self.fetch(source, group, max_bytes)?;
            }
            // Samples that are kept need no read, which is what holds the planner back otherwise.
            if loader.pixel_cache.is_some() && groups.in_order.is_empty() {
                self.wait_until(|usage| {
                    usage.held_bytes <= max_bytes || number < usage.awaited_step
                })?;
            }
            number += 1;
        }
        while let Some((source, group)) = groups.pop_if(|_| true) {
            self.fetch(source, group, max_bytes)?;
        }
        Ok(number)
    }

    /// Waits for the host's sampler, if there is one, and keeps watch over the reads meanwhile.
    fn next_step(&mut self, steps: &mut Steps) -> Result<Option<Step>> {
        loop {
            interrupt::check()?;
            if let Poll::Ready(step) = steps.next_within(interrupt::SLICE) {
                return Ok(step);
            }
            self.watch_reads()?;
        }
    }

    /// Starts a group's reads, each as soon as the link and `max_bytes` of memory have room for it.
    fn fetch(&mut self, source: usize, group: Group, max_bytes: u64) -> Result<()> {
        let first_step = group.slots[0].step;
        self.wait_until(|usage| first_step <= usage.last_wanted_step)?;
        let slots = Arc::new(group.slots);
        let decodes = self.loader.cursor().assembler.program.recipe.is_some();
        for read in self.loader.picker.dataset(source).reads(&group.indices)? {
            let bytes = read.bytes();
            // Only this thread takes room, so what it has seen stays free.
            self.wait_until(|usage| {
                let in_flight = usage.bytes_in_flight + bytes;
                let link_has_room =
                    usage.reads_in_flight < MAX_READS && in_flight <= MAX_BYTES_IN_FLIGHT;
                let is_link_idle = usage.reads_in_flight == 0;
                let memory_has_room = usage.held_bytes + usage.lent_bytes + in_flight <= max_bytes;
                // A group that a batch is waiting for must come in, however large it is.
                let is_awaited = first_step <= usage.awaited_step;
                (link_has_room || is_link_idle) && (memory_has_room || is_awaited)
            })?;
            self.queue.begin_read(bytes);
            self.collect_ended_reads()?;
            let queue = Arc::clone(&self.queue);
            let slots = Arc::clone(&slots);
            self.reads.push(self.pool.spawn(move || {
                if decodes {
                    read.fetch_entry_points();
                }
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
            self.watch_reads()?;
            if is_ready {
                return Ok(());
            }
        }
    }

    /// Fails if a read has hung.
    fn watch_reads(&mut self) -> Result<()> {
        if self.last_watch.elapsed() < interrupt::SLICE {
            return Ok(());
        }
        self.last_watch = Instant::now();
        self.reads.iter().for_each(Task::watch);
        self.collect_ended_reads()
    }

    fn collect_ended_reads(&mut self) -> Result<()> {
        let mut ended = self.reads.extract_if(.., |task| task.has_ended());
        ended.try_for_each(Task::wait)
    }
}
