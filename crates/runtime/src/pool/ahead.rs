//! Runs jobs ahead of whoever takes their results, within a bound on their number and memory.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::time::Duration;

use super::Pool;
use crate::{Result, Task, interrupt};

/// A job for [`Pool::ahead`].
pub struct Job<T> {
    bytes: u64,
    run: Box<dyn FnOnce() -> Result<T> + Send>,
}

impl<T> Job<T> {
    /// A job whose result takes about `bytes` of memory.
    pub fn new(bytes: u64, run: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self {
            bytes,
            run: Box::new(run),
        }
    }
}

/// The results of jobs in their order. After an interruption, the next call waits for the same job.
pub struct Ahead<'a, T> {
    pool: Pool,
    jobs: Peekable<Box<dyn Iterator<Item = Job<T>> + Send + 'a>>,
    /// Each with the size of its result.
    started: VecDeque<(u64, Task<T>)>,
    held_bytes: u64,
    max_jobs: usize,
    max_bytes: u64,
}

impl Pool {
    /// Runs jobs ahead of whoever takes their results: up to `max_jobs`, and up to `max_bytes` of
    /// results unless one job alone is larger.
    pub fn ahead<'a, T>(
        &self,
        jobs: impl Iterator<Item = Job<T>> + Send + 'a,
        max_jobs: usize,
        max_bytes: u64,
    ) -> Ahead<'a, T> {
        let jobs: Box<dyn Iterator<Item = _> + Send> = Box::new(jobs);
        Ahead {
            pool: self.clone(),
            jobs: jobs.peekable(),
            started: VecDeque::new(),
            held_bytes: 0,
            max_jobs,
            max_bytes,
        }
    }
}

impl<T: Send + 'static> Ahead<'_, T> {
    /// Starts up to so many more jobs, this once, whatever the bounds.
    pub fn start_extra(&mut self, jobs: usize) {
        for _ in 0..jobs {
            let Some(job) = self.jobs.next() else { break };
            self.start(job);
        }
    }

    /// How many of the jobs that were started and not yet taken are past the bound on their number.
    pub fn extra_jobs(&self) -> usize {
        self.started.len().saturating_sub(self.max_jobs)
    }

    fn start_more(&mut self) {
        while let Some(job) = self.next_that_fits() {
            self.start(job);
        }
    }

    fn start(&mut self, job: Job<T>) {
        self.held_bytes += job.bytes;
        let task = self.pool.spawn(job.run);
        self.started.push_back((job.bytes, task));
    }

    fn next_that_fits(&mut self) -> Option<Job<T>> {
        let bytes = self.held_bytes + self.jobs.peek()?.bytes;
        let fits = self.started.len() < self.max_jobs && bytes <= self.max_bytes;
        self.jobs.next_if(|_| fits || self.started.is_empty())
    }
}

impl<T: Send + 'static> Iterator for Ahead<'_, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if self.started.is_empty() {
            self.start_more();
        }
        // Results that are always ready would otherwise never give an interruption its turn.
        let (_, oldest) = self.started.front()?;
        if let Err(error) = interrupt::check().and_then(|()| oldest.wait_for(Duration::MAX)) {
            return Some(Err(error));
        }
        let (bytes, task) = self.started.pop_front()?;
        self.held_bytes -= bytes;
        self.start_more();
        Some(task.wait())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    #[test]
    fn results_keep_their_order_and_jobs_their_budget() {
        let made = AtomicU64::new(0);
        let jobs = (0..50).map(|n| {
            made.fetch_add(1, Ordering::Relaxed);
            Job::new(10, move || Ok(n))
        });
        for (expected, result) in (0..).zip(Pool::new(4).ahead(jobs, 100, 30)) {
            assert_eq!(result.unwrap(), expected);
            // The one in hand, three within the budget, and one that was peeked at.
            assert!(made.load(Ordering::Relaxed) <= expected + 5);
        }
        assert_eq!(made.into_inner(), 50);
    }
}
