//! Which reads deserve a second request.
//!
//! On a full link every read is slow and a second request only makes it worse. So slowness alone is
//! no reason: a read straggles if it is silent, or if a later one of its size has overtaken it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use shardpack_runtime::lock;

/// How often a read that is under way is looked at.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(200);
const LONG_SILENCE: Duration = Duration::from_secs(2);
/// How many times slower than its peers a straggler is.
const SLOWER: u32 = 4;
/// Each read earns one credit, so second requests add at most 3% beyond those saved up.
const CREDITS_A_REQUEST: u32 = 33;
const MAX_CREDITS: u32 = 8 * CREDITS_A_REQUEST;

pub(super) struct Stragglers(Mutex<State>);

struct State {
    credits: u32,
    classes: [Option<Class>; 33],
}

/// The finished reads whose sizes lie within a factor of four.
#[derive(Clone, Copy)]
struct Class {
    usual: Duration,
    latest_start: Instant,
}

fn class(bytes: u64) -> usize {
    (bytes.max(64 << 10).ilog2() / 2) as usize
}

impl Stragglers {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State {
            credits: 2 * CREDITS_A_REQUEST,
            classes: [None; 33],
        }))
    }

    pub(super) fn record(&self, bytes: u64, started: Instant, took: Duration) {
        let mut state = lock(&self.0);
        state.credits = (state.credits + 1).min(MAX_CREDITS);
        let class = state.classes[class(bytes)].get_or_insert(Class {
            usual: took,
            latest_start: started,
        });
        *class = Class {
            usual: (class.usual * 7 + took) / 8,
            latest_start: class.latest_start.max(started),
        };
    }

    /// Whether to send a second request, which is then paid for.
    pub(super) fn claim(
        &self,
        bytes: u64,
        started: Instant,
        taken: Duration,
        silent: Duration,
    ) -> bool {
        let mut state = lock(&self.0);
        let straggles = match state.classes[class(bytes)] {
            Some(Class {
                usual,
                latest_start,
            }) => {
                let is_overtaken = latest_start > started && taken > usual * SLOWER;
                is_overtaken || silent > LONG_SILENCE.max(usual * SLOWER)
            }
            None => silent > LONG_SILENCE,
        };
        let is_granted = straggles && state.credits >= CREDITS_A_REQUEST;
        if is_granted {
            state.credits -= CREDITS_A_REQUEST;
        }
        is_granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_link_that_slows_every_read_gets_no_second_request() {
        let (stragglers, start) = (Stragglers::new(), Instant::now());
        stragglers.record(1 << 20, start, SECOND / 100);
        assert!(!stragglers.claim(1 << 20, start + SECOND, 30 * SECOND, SECOND / 10));
    }

    #[test]
    fn overtaken_reads_get_one_within_the_budget() {
        let (stragglers, start) = (Stragglers::new(), Instant::now());
        let granted = (0..1000).filter(|_| {
            stragglers.record(1 << 20, start + SECOND, SECOND / 100);
            stragglers.claim(1 << 20, start, SECOND, Duration::ZERO)
        });
        assert_eq!(granted.count(), 32);
    }
}
