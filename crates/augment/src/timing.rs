//! Where a recipe's time goes.

use std::time::{Duration, Instant};

/// Stands for a step's place in work that comes before the recipe, and counts as decoding.
pub(crate) const BEFORE_STEPS: usize = usize::MAX;

/// The time of threads, by the work that it went to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Times {
    /// Decoding images and masks.
    pub decoding: Duration,
    /// The part of that which the fallback took.
    pub fallback: Duration,
    /// The last pass, with any flips and normalising that were left to it, and moving masks and
    /// objects.
    pub writing: Duration,
    /// By each step's place in the recipe, not counting containers. Steps past the end have taken
    /// none.
    pub steps: Vec<Duration>,
}

impl Times {
    /// Adds the time of other samples.
    pub fn add(&mut self, other: &Self) {
        self.decoding += other.decoding;
        self.fallback += other.fallback;
        self.writing += other.writing;
        for (step, &time) in other.steps.iter().enumerate() {
            self.add_to_step(step, time);
        }
    }

    /// Adds to one step's time.
    pub fn add_to_step(&mut self, step: usize, time: Duration) {
        if self.steps.len() <= step {
            self.steps.resize(step + 1, Duration::ZERO);
        }
        self.steps[step] += time;
    }
}

/// Books the time since it was last read.
pub(crate) struct Stopwatch<'a> {
    times: &'a mut Times,
    since: Instant,
}

impl<'a> Stopwatch<'a> {
    pub fn start(times: &'a mut Times) -> Self {
        Self {
            times,
            since: Instant::now(),
        }
    }

    pub fn lap(&mut self, step: usize) {
        if step == BEFORE_STEPS {
            return self.lap_decoding();
        }
        let time = self.read();
        self.times.add_to_step(step, time);
    }

    pub fn lap_decoding(&mut self) {
        let time = self.read();
        self.times.decoding += time;
    }

    pub fn lap_writing(&mut self) {
        let time = self.read();
        self.times.writing += time;
    }

    fn read(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.since, now)
    }
}
