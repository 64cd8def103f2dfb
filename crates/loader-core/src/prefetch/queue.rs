//! Where reads leave their samples, and each batch takes its own.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, Result, interrupt, lock};

/// A place in one of this rank's batches.
#[derive(Clone, Copy)]
pub(super) struct SlotId {
    /// The step's number, counted through all the passes that the queue serves.
    pub(super) step: u64,
    pub(super) slot: usize,
}

#[derive(Default)]
pub(crate) struct PrefetchQueue {
    state: Mutex<State>,
    batch_ready: Condvar,
    usage_changed: Condvar,
}

#[derive(Default)]
struct State {
    batches: HashMap<u64, PartialBatch>,
    /// How many steps have been given slots.
    expected_steps: u64,
    usage: Usage,
    failure: Option<Error>,
}

/// What decides whether another read may start.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) held_bytes: u64,
    pub(super) bytes_in_flight: u64,
    pub(super) reads_in_flight: usize,
    /// What the batches that were begun early take of the reads' memory.
    pub(super) lent_bytes: u64,
    /// The latest step that the pass cannot do without for now.
    pub(super) awaited_step: u64,
    /// No group is fetched that is first needed after this step.
    pub(super) last_wanted_step: u64,
}

struct PartialBatch {
    samples: Vec<Option<Result<Sample>>>,
    missing: usize,
    /// The slots that were filled since the batch last looked, if it has.
    fresh: Option<Vec<usize>>,
}

/// What has come of a step's samples.
pub(crate) enum Arrival {
    /// Some more sound ones, by slot. The whole will have them again.
    Part(Vec<(usize, Sample)>),
    /// All of them. A bad sample is an error in its own place.
    Whole(Vec<Result<Sample>>),
}

impl PartialBatch {
    fn has_fresh(&self) -> bool {
        match &self.fresh {
            Some(slots) => !slots.is_empty(),
            None => self.missing < self.samples.len(),
        }
    }

    fn take_fresh(&mut self) -> Vec<(usize, Sample)> {
        let slots = self.fresh.replace(Vec::new());
        let mut part = Vec::new();
        for slot in slots.unwrap_or_else(|| (0..self.samples.len()).collect()) {
            if let Some(Ok(sample)) = &self.samples[slot] {
                part.push((slot, sample.clone()));
            }
        }
        part
    }
}

impl State {
    fn fill(&mut self, SlotId { step, slot }: SlotId, sample: Result<Sample>) {
        self.usage.held_bytes += bytes_of(&sample);
        if let Some(batch) = self.batches.get_mut(&step) {
            batch.samples[slot] = Some(sample);
            batch.missing -= 1;
            if let Some(fresh) = &mut batch.fresh {
                fresh.push(slot);
            }
        }
    }

    fn is_complete(&self, step: u64) -> bool {
        matches!(self.batches.get(&step), Some(batch) if batch.missing == 0)
    }

    fn has_fresh(&self, step: u64) -> bool {
        self.batches.get(&step).is_some_and(PartialBatch::has_fresh)
    }
}

impl PrefetchQueue {
    /// Waits for the samples of a step, or with `in_parts` for any more of them.
    pub(crate) fn take(&self, step: u64, in_parts: bool) -> Result<Arrival> {
        let has_part = |state: &State| in_parts && state.has_fresh(step);
        let has_news =
            |state: &State| state.is_complete(step) || state.failure.is_some() || has_part(state);
        let mut state = loop {
            interrupt::check()?;
            let mut state = self.wait_a_slice(&self.batch_ready, has_news);
            if state.is_complete(step) {
                break state;
            }
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            if has_part(&state)
                && let Some(batch) = state.batches.get_mut(&step)
            {
                return Ok(Arrival::Part(batch.take_fresh()));
            }
        };
        let batch = state.batches.remove(&step).expect("it is complete");
        let samples: Vec<_> = batch.samples.into_iter().flatten().collect();
        state.usage.held_bytes -= samples.iter().map(bytes_of).sum::<u64>();
        self.usage_changed.notify_one();
        Ok(Arrival::Whole(samples))
    }

    /// Whether a step's batch has all its samples, or has taken them.
    pub(super) fn has_arrived(&self, step: u64) -> bool {
        let state = lock(&self.state);
        match state.batches.get(&step) {
            Some(batch) => batch.missing == 0,
            None => step < state.expected_steps,
        }
    }

    /// Whether any batch that is still to be taken would get an error.
    pub(super) fn has_errors(&self) -> bool {
        let state = lock(&self.state);
        let slots = state.batches.values().flat_map(|batch| &batch.samples);
        state.failure.is_some() || slots.flatten().any(Result::is_err)
    }

    /// See [`Usage::last_wanted_step`].
    pub(super) fn want_up_to(&self, step: u64) {
        lock(&self.state).usage.last_wanted_step = step;
        self.usage_changed.notify_one();
    }

    /// See [`Usage::awaited_step`] and [`Usage::lent_bytes`].
    pub(super) fn pace(&self, awaited_step: u64, lent_bytes: u64) {
        let usage = &mut lock(&self.state).usage;
        usage.awaited_step = awaited_step;
        usage.lent_bytes = lent_bytes;
        self.usage_changed.notify_one();
    }

    /// Makes the slots of a step's batch.
    pub(super) fn expect(&self, step: u64, samples: usize) {
        let batch = PartialBatch {
            samples: vec![None; samples],
            missing: samples,
            fresh: None,
        };
        let mut state = lock(&self.state);
        state.batches.insert(step, batch);
        state.expected_steps = step + 1;
    }

    /// Fills a slot with a sample that needs no read.
    pub(super) fn put(&self, slot: SlotId, sample: Sample) {
        let mut state = lock(&self.state);
        state.fill(slot, Ok(sample));
        if state.is_complete(slot.step) {
            self.batch_ready.notify_all();
        }
    }

    pub(super) fn begin_read(&self, bytes: u64) {
        let usage = &mut lock(&self.state).usage;
        usage.bytes_in_flight += bytes;
        usage.reads_in_flight += 1;
    }

    pub(super) fn end_read(&self, bytes: u64, samples: Vec<(SlotId, Result<Sample>)>) {
        let mut state = lock(&self.state);
        state.usage.bytes_in_flight -= bytes;
        state.usage.reads_in_flight -= 1;
        for (slot, sample) in samples {
            state.fill(slot, sample);
        }
        self.batch_ready.notify_all();
        self.usage_changed.notify_one();
    }

    /// Gives this error to every batch that is not complete.
    pub(super) fn fail(&self, error: Error) {
        lock(&self.state).failure = Some(error);
        self.batch_ready.notify_all();
    }

    /// Waits for no more than a slice, and says whether the usage is now as wanted.
    pub(super) fn wait_for_usage(&self, is_wanted: impl Fn(&Usage) -> bool) -> bool {
        let state = self.wait_a_slice(&self.usage_changed, |state| is_wanted(&state.usage));
        is_wanted(&state.usage)
    }

    fn wait_a_slice(
        &self,
        signal: &Condvar,
        until: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let state = lock(&self.state);
        let woken = signal.wait_timeout_while(state, interrupt::SLICE, |state| !until(state));
        let (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        state
    }
}

fn bytes_of(sample: &Result<Sample>) -> u64 {
    sample.as_ref().map_or(0, Sample::stored_bytes) as u64
}
