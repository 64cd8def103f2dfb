//! Hedged requests: which reads deserve a second request, to race the first.
//!
//! On a full link every read is slow and a second request only makes it worse. So slowness alone is
//! no reason: a read is hedged if it is silent, or if a later one of its size has overtaken it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use shardpack_runtime::lock;

/// How often a read that is under way is looked at.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(200);
const LONG_SILENCE: Duration = Duration::from_secs(2);
/// How many times slower than its peers a read must be.
const SLOW_FACTOR: u32 = 4;
/// Each read earns one credit, so second requests add at most 3% beyond those saved up.
const CREDITS_PER_HEDGE: u32 = 33;
const MAX_CREDITS: u32 = 8 * CREDITS_PER_HEDGE;
const SIZE_CLASSES: usize = 33;

pub(crate) struct Hedging(Mutex<State>);

struct State {
    credits: u32,
    classes: [Option<SizeClass>; SIZE_CLASSES],
}

/// The finished reads whose sizes lie within a factor of four.
#[derive(Clone, Copy)]
struct SizeClass {
    /// A moving average of how long they took.
    usual: Duration,
    latest_start: Instant,
}

fn class_index(bytes: u64) -> usize {
    (bytes.max(64 << 10).ilog2() / 2) as usize
}

impl Hedging {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(State {
            credits: 2 * CREDITS_PER_HEDGE,
            classes: [None; SIZE_CLASSES],
        }))
    }

    pub(crate) fn record(&self, bytes: u64, started: Instant, took: Duration) {
        let mut state = lock(&self.0);
        state.credits = (state.credits + 1).min(MAX_CREDITS);
        let class = state.classes[class_index(bytes)].get_or_insert(SizeClass {
            usual: took,
            latest_start: started,
        });
        class.usual = (class.usual * 7 + took) / 8;
        class.latest_start = class.latest_start.max(started);
    }

    /// Whether to send a second request, which is then paid for.
    pub(crate) fn try_hedge(
        &self,
        bytes: u64,
        started: Instant,
        elapsed: Duration,
        silent: Duration,
    ) -> bool {
        let mut state = lock(&self.0);
        let lags = match state.classes[class_index(bytes)] {
            Some(class) => {
                let slow = class.usual * SLOW_FACTOR;
                let is_overtaken = class.latest_start > started && elapsed > slow;
                is_overtaken || silent > LONG_SILENCE.max(slow)
            }
            None => silent > LONG_SILENCE,
        };
        let is_granted = lags && state.credits >= CREDITS_PER_HEDGE;
        if is_granted {
            state.credits -= CREDITS_PER_HEDGE;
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
        let hedging = Hedging::new();
        let start = Instant::now();
        hedging.record(1 << 20, start, SECOND / 100);
        assert!(!hedging.try_hedge(1 << 20, start + SECOND, 30 * SECOND, SECOND / 10));
    }

    #[test]
    fn overtaken_reads_get_one_within_the_budget() {
        let hedging = Hedging::new();
        let start = Instant::now();
        let granted = (0..1000).filter(|_| {
            hedging.record(1 << 20, start + SECOND, SECOND / 100);
            hedging.try_hedge(1 << 20, start, SECOND, Duration::ZERO)
        });
        assert_eq!(granted.count(), 32);
    }
}
