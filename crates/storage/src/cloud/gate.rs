//! How many requests may be in flight: half as many when the store throttles, one more for each success.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use shardpack_runtime::lock;
use tokio::sync::{Semaphore, SemaphorePermit};

const MOST: usize = 256;
const LEAST: usize = 4;
/// Refusals this close together are one event.
const SAME_EVENT: Duration = Duration::from_millis(250);

pub(super) struct Gate {
    places: Semaphore,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    in_flight: usize,
    /// Places in use that are to vanish when they are given back.
    owed: usize,
    lowered: Option<Instant>,
    succeeded: Option<Instant>,
}

/// The right to have one request in flight.
pub(super) struct Place<'a>(&'a Gate, Option<SemaphorePermit<'a>>);

impl Gate {
    pub(super) fn new() -> Self {
        let state = State {
            limit: MOST,
            in_flight: 0,
            owed: 0,
            lowered: None,
            succeeded: None,
        };
        Self {
            places: Semaphore::new(MOST),
            state: Mutex::new(state),
        }
    }

    pub(super) async fn enter(&self) -> Place<'_> {
        let permit = self.places.acquire().await.ok();
        lock(&self.state).in_flight += 1;
        Place(self, permit)
    }

    pub(super) fn last_success(&self) -> Option<Instant> {
        lock(&self.state).succeeded
    }

    pub(super) fn succeed(&self) {
        let mut state = lock(&self.state);
        state.succeeded = Some(Instant::now());
        if state.limit < MOST {
            state.limit += 1;
            match state.owed {
                0 => self.places.add_permits(1),
                _ => state.owed -= 1,
            }
        }
    }

    pub(super) fn throttle(&self) {
        let mut state = lock(&self.state);
        if state
            .lowered
            .is_none_or(|lowered| lowered.elapsed() >= SAME_EVENT)
        {
            let limit = (state.limit.min(state.in_flight) / 2).max(LEAST);
            let excess = state.limit - limit;
            state.owed += excess - self.places.forget_permits(excess);
            (state.limit, state.lowered) = (limit, Some(Instant::now()));
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.in_flight -= 1;
        if let Some(permit) = self.1.take().filter(|_| state.owed > 0) {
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
        let gate = Gate::new();
        let fill = || std::iter::from_fn(|| gate.enter().now_or_never()).collect::<Vec<_>>();
        let all = fill();
        gate.throttle();
        gate.throttle();
        drop(all);
        assert_eq!(fill().len(), MOST / 2);
        (0..MOST).for_each(|_| gate.succeed());
        assert_eq!(fill().len(), MOST);
    }
}
