//! An adaptive limit on the requests in flight: half as many when the store throttles, and one
//! more for each success.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use shardpack_runtime::lock;
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_LIMIT: usize = 256;
const MIN_LIMIT: usize = 4;
/// Throttled requests this close together are one event.
const SAME_EVENT: Duration = Duration::from_millis(250);

pub(super) struct Limiter {
    semaphore: Semaphore,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    in_flight: usize,
    /// Permits in use that are to vanish when they are given back.
    owed: usize,
    last_lowered: Option<Instant>,
    last_success: Option<Instant>,
}

/// The right to have one request in flight.
pub(super) struct Permit<'a> {
    limiter: &'a Limiter,
    permit: Option<SemaphorePermit<'a>>,
}

impl Limiter {
    pub(super) fn new() -> Self {
        let state = State {
            limit: MAX_LIMIT,
            in_flight: 0,
            owed: 0,
            last_lowered: None,
            last_success: None,
        };
        Self {
            semaphore: Semaphore::new(MAX_LIMIT),
            state: Mutex::new(state),
        }
    }

    pub(super) async fn acquire(&self) -> Permit<'_> {
        let permit = self.semaphore.acquire().await.ok();
        lock(&self.state).in_flight += 1;
        Permit {
            limiter: self,
            permit,
        }
    }

    pub(super) fn last_success(&self) -> Option<Instant> {
        lock(&self.state).last_success
    }

    pub(super) fn note_success(&self) {
        let mut state = lock(&self.state);
        state.last_success = Some(Instant::now());
        if state.limit < MAX_LIMIT {
            state.limit += 1;
            if state.owed > 0 {
                state.owed -= 1;
            } else {
                self.semaphore.add_permits(1);
            }
        }
    }

    pub(super) fn note_throttling(&self) {
        let mut state = lock(&self.state);
        if state
            .last_lowered
            .is_some_and(|at| at.elapsed() < SAME_EVENT)
        {
            return;
        }
        let limit = (state.limit.min(state.in_flight) / 2).max(MIN_LIMIT);
        let excess = state.limit - limit;
        state.owed += excess - self.semaphore.forget_permits(excess);
        state.limit = limit;
        state.last_lowered = Some(Instant::now());
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.limiter.state);
        state.in_flight -= 1;
        // It goes back under the lock, so that a lowering finds it either free or in flight.
        let permit = self.permit.take();
        if let Some(permit) = permit
            && state.owed > 0
        {
            state.owed -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn throttling_halves_the_requests_in_flight_and_successes_bring_all_back() {
        let limiter = Limiter::new();
        let fill = || std::iter::from_fn(|| limiter.acquire().now_or_never()).collect::<Vec<_>>();
        let all = fill();
        limiter.note_throttling();
        limiter.note_throttling();
        drop(all);
        assert_eq!(fill().len(), MAX_LIMIT / 2);
        for _ in 0..MAX_LIMIT {
            limiter.note_success();
        }
        assert_eq!(fill().len(), MAX_LIMIT);
    }
}
