//! Where reads leave their samples, and each batch takes its own.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, Result, interrupt, lock};

/// A place in one of this rank's batches.
#[derive(Clone, Copy)]
pub(super) struct SlotId {
    /// The step's number in the pass.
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
    usage: Usage,
    failure: Option<Error>,
}

/// What decides whether another read may start.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) held_bytes: u64,
    pub(super) bytes_in_flight: u64,
    pub(super) reads_in_flight: usize,
    /// The latest step that a batch has asked for.
    pub(super) awaited_step: u64,
}

struct PartialBatch {
    samples: Vec<Option<Result<Sample>>>,
    missing: usize,
}

impl State {
    fn is_complete(&self, step: u64) -> bool {
        matches!(self.batches.get(&step), Some(batch) if batch.missing == 0)
    }
}

impl PrefetchQueue {
    /// Waits for the samples of a step. A bad sample is an error in its own place.
    pub(crate) fn take(&self, step: u64) -> Result<Vec<Result<Sample>>> {
        let mut state = lock(&self.state);
        state.usage.awaited_step = state.usage.awaited_step.max(step);
        self.usage_changed.notify_one();
        drop(state);

        let has_ended = |state: &State| state.is_complete(step) || state.failure.is_some();
        let mut state = loop {
            interrupt::check()?;
            let state = self.wait_a_slice(&self.batch_ready, has_ended);
            if state.is_complete(step) {
                break state;
            }
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
        };
        let batch = state.batches.remove(&step).expect("it is complete");
        let samples: Vec<_> = batch.samples.into_iter().flatten().collect();
        state.usage.held_bytes -= samples.iter().map(bytes_of).sum::<u64>();
        self.usage_changed.notify_one();
        Ok(samples)
    }

    /// Makes the slots of a step's batch.
    pub(super) fn expect(&self, step: u64, samples: usize) {
        let batch = PartialBatch {
            samples: vec![None; samples],
            missing: samples,
        };
        lock(&self.state).batches.insert(step, batch);
    }

    /// Fills a slot with a sample that needs no read.
    pub(super) fn put(&self, SlotId { step, slot }: SlotId, sample: Sample) {
        let mut state = lock(&self.state);
        state.usage.held_bytes += sample.stored_bytes() as u64;
        if let Some(batch) = state.batches.get_mut(&step) {
            batch.samples[slot] = Some(Ok(sample));
            batch.missing -= 1;
        }
        if state.is_complete(step) {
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
        for (SlotId { step, slot }, sample) in samples {
            state.usage.held_bytes += bytes_of(&sample);
            if let Some(batch) = state.batches.get_mut(&step) {
                batch.samples[slot] = Some(sample);
                batch.missing -= 1;
            }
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
