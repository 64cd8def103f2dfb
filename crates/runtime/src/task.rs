//! The result of a job on another thread, and waiting for it in a way that can be interrupted.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Error, ErrorExt, Result, fork, interrupt, lock};

/// The result of a job, to come. Dropping it abandons the job.
pub struct Task<T> {
    slot: Arc<Slot<T>>,
    abandoned: Arc<AtomicBool>,
    /// That of the process which started the job.
    fork_epoch: u64,
    watcher: Option<Box<dyn Watcher>>,
}

/// Looks after a job that may hang.
pub(crate) trait Watcher: Send + Sync {
    /// Fails if the job has hung.
    fn check(&self) -> Result<()>;

    /// Nobody waits for the job any longer.
    fn give_up(&self);
}

struct Slot<T> {
    result: Mutex<Option<thread::Result<Result<T>>>>,
    filled: Condvar,
}

impl<T> Slot<T> {
    fn fill(&self, result: thread::Result<Result<T>>) {
        *lock(&self.result) = Some(result);
        self.filled.notify_all();
    }

    /// Waits up to `limit`, and says whether it is filled.
    fn wait_for(&self, limit: Duration) -> bool {
        let result = lock(&self.result);
        let woken = self
            .filled
            .wait_timeout_while(result, limit, |result| result.is_none());
        let (result, _) = woken.unwrap_or_else(PoisonError::into_inner);
        result.is_some()
    }
}

impl<T> Task<T> {
    /// The task of a job, and what another thread must call to run that job.
    pub(crate) fn new(job: impl FnOnce() -> Result<T>) -> (Self, impl FnOnce()) {
        let slot = Arc::new(Slot {
            result: Mutex::new(None),
            filled: Condvar::new(),
        });
        let abandoned = Arc::new(AtomicBool::new(false));
        let task = Self {
            slot: Arc::clone(&slot),
            abandoned: Arc::clone(&abandoned),
            fork_epoch: fork::epoch(),
            watcher: None,
        };
        let run = move || {
            let is_wanted = !abandoned.load(Ordering::Relaxed);
            // The job and its result are dropped under the flag too, since closing a file may wait.
            interrupt::with_flag(abandoned, move || {
                if is_wanted {
                    slot.fill(panic::catch_unwind(AssertUnwindSafe(job)));
                }
            });
        };
        (task, run)
    }

    pub(crate) fn set_watcher(&mut self, watcher: impl Watcher + 'static) {
        self.watcher = Some(Box::new(watcher));
    }

    /// Ends the task with an error, whatever becomes of its job.
    pub(crate) fn fail(&self, error: Error) {
        self.give_up();
        self.slot.fill(Ok(Err(error)));
    }

    /// Waits up to `limit`, and says whether the job has ended. Fails if interrupted.
    pub fn wait_for(&self, limit: Duration) -> Result<bool> {
        if self.is_inherited() {
            return Err(Error::usage("this read was started before a fork")
                .remedy("start it again in this process"));
        }
        let started = Instant::now();
        loop {
            let time_left = limit.saturating_sub(started.elapsed());
            let has_ended = self.slot.wait_for(time_left.min(interrupt::SLICE));
            if has_ended || time_left < interrupt::SLICE {
                return Ok(has_ended);
            }
            interrupt::check()?;
            self.watch();
        }
    }

    /// Counts one slice of waiting against a job that is in a read on a mount. If that has taken
    /// too long, the job ends with the error.
    pub fn watch(&self) {
        if let Some(watcher) = &self.watcher
            && let Err(error) = watcher.check()
        {
            self.fail(error);
        }
    }

    /// Whether the job has ended.
    pub fn has_ended(&self) -> bool {
        matches!(self.wait_for(Duration::ZERO), Ok(true))
    }

    /// Waits for the job's result. Fails as the job did, or if interrupted.
    pub fn wait(self) -> Result<T> {
        self.wait_for(Duration::MAX)?;
        let result = lock(&self.slot.result).take().expect("the job has ended");
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Whether this is a forked child, which has none of its parent's threads.
    fn is_inherited(&self) -> bool {
        self.fork_epoch != fork::epoch()
    }

    fn give_up(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
        if let Some(watcher) = &self.watcher
            && !self.is_inherited()
        {
            watcher.give_up();
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.give_up();
    }
}
