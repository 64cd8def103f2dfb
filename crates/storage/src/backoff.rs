//! Exponential backoff: the pauses between attempts.

use std::hash::{BuildHasher, RandomState};
use std::thread;
use std::time::{Duration, Instant};

use shardpack_runtime::{Result, interrupt};

/// Pauses that double up to a limit. Each is drawn at random from its upper half, so that clients
/// which failed together do not all come back together.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    next: Duration,
    max: Duration,
}

impl Backoff {
    /// Pauses from `first` up to `max`.
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self { next: first, max }
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        let pause = self.next.mul_f64(0.5 + jitter / 2.0);
        self.next = (self.next * 2).min(self.max);
        pause
    }

    /// Sleeps for the next pause. Fails if interrupted.
    pub fn wait(&mut self) -> Result<()> {
        let end = Instant::now() + self.next_pause();
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            interrupt::check()?;
            thread::sleep(left.min(interrupt::SLICE));
        }
        Ok(())
    }
}
