//! Fetches samples across a network, far enough ahead that they can be read in large ranges.
//!
//! Every batch draws on all of its window, so large reads mean fetching this rank's share of a
//! window at once. A planner thread goes through the epoch one such *group* at a time, and the
//! reads put their samples in a queue. None of this affects the order.
//!
//! A pass would thus begin with a long wait. The cores spend it decoding what has arrived, and a
//! loader that is seen to run epoch after epoch fetches each first window during the epoch before.

mod planner;
mod queue;

use std::sync::{Arc, Mutex, MutexGuard};

use shardpack_runtime::{PerProcess, Pool, Task, lock};

use self::planner::{LEAD_BYTES, Planner};
pub(crate) use self::queue::{Arrival, PrefetchQueue};
use crate::options::Ranks;
use crate::picks::{Point, Schedule};
use crate::shared::Shared;

/// The most batches that are begun early, while the first window comes in. Each takes a thread.
pub(crate) const MAX_EARLY_BATCHES: usize = 32;

/// Reads ahead for one pass at a time. Dropping it stops the planner and its reads.
pub(crate) struct Prefetcher {
    pub(crate) queue: Arc<PrefetchQueue>,
    /// The queue's number for the first step of that pass.
    pub(crate) first_step: u64,
    epoch: u64,
    ranks: Ranks,
    /// What this rank holds of a window, or 0 if its samples are not fetched by the window.
    pub(crate) window_bytes: u64,
    /// Whether it fetches the next epoch's first window too.
    goes_on: bool,
    _planner: Task<()>,
}

/// The memory that a batch takes.
#[derive(Clone, Copy)]
pub(crate) struct BatchBytes {
    pub(crate) stored: u64,
    pub(crate) decoded: u64,
}

impl Prefetcher {
    /// Says that the pass needs so many batches now, and holds `lent_bytes` in others that it has
    /// begun early.
    pub(crate) fn pace(&self, batches: u64, lent_bytes: u64) {
        self.queue.pace(self.first_step + batches - 1, lent_bytes);
    }

    /// How many more batches like the first are worth beginning now. They borrow the memory of the
    /// reads' lead, which has no use before the first window is in.
    pub(crate) fn early_batches(&self, first: BatchBytes) -> usize {
        if self.queue.has_arrived(self.first_step + 1) {
            return 0;
        }
        let in_window = self.window_bytes / first.stored.max(1);
        let in_lead = LEAD_BYTES / first.decoded.max(1);
        in_window.min(in_lead).min(MAX_EARLY_BATCHES as u64) as usize
    }
}

/// What one pass leaves to the next. The planner holds [`Shared`], so this cannot be part of that.
#[derive(Default)]
pub(crate) struct Handover(PerProcess<Mutex<Left>>);

#[derive(Default)]
struct Left {
    /// Until then the loader may be meant for one pass, and anything more would be fetched in vain.
    has_finished_a_pass: bool,
    prefetcher: Option<Prefetcher>,
}

impl Handover {
    /// The prefetcher that has begun this pass already, or else a new one.
    pub(crate) fn prefetcher(
        &self,
        loader: &Arc<Shared>,
        start: Point,
        schedule: &mut Schedule,
        ranks: Ranks,
    ) -> Prefetcher {
        let mut left = self.left();
        let earlier = left.prefetcher.take();
        let has_finished_a_pass = left.has_finished_a_pass;
        drop(left);

        // What failed between the passes may well succeed now.
        if let Some(earlier) = earlier
            && (earlier.epoch, 0, earlier.ranks) == (start.epoch, start.position, ranks)
            && !earlier.queue.has_errors()
        {
            earlier
                .queue
                .want_up_to(earlier.first_step + schedule.len());
            return earlier;
        }

        let window_bytes = loader.picker.held_bytes() / ranks.world_size;
        let goes_on = has_finished_a_pass && window_bytes > 0;
        let queue = Arc::new(PrefetchQueue::default());
        queue.want_up_to(if goes_on { schedule.len() } else { u64::MAX });
        let planner = Planner::new(loader, &queue, ranks);
        let steps = schedule.steps();
        // A pool is sure of one thread only, so the planner must not wait on that of its reads.
        let task = Pool::new(1).spawn(move || planner.run(start.epoch, steps, goes_on));
        Prefetcher {
            queue,
            first_step: 0,
            epoch: start.epoch,
            ranks,
            window_bytes,
            goes_on,
            _planner: task,
        }
    }

    /// Takes the prefetcher of a pass that has handed out all its batches.
    pub(crate) fn finish(&self, mut prefetcher: Prefetcher, batches: u64) {
        prefetcher.first_step += batches;
        prefetcher.epoch = prefetcher.epoch.wrapping_add(1);
        let mut left = self.left();
        left.has_finished_a_pass = true;
        left.prefetcher = prefetcher.goes_on.then_some(prefetcher);
    }

    fn left(&self) -> MutexGuard<'_, Left> {
        lock(self.0.get_or(Mutex::default))
    }
}
