//! Asks beforehand whether there is memory for a large image, since a failed allocation aborts the
//! process.
//!
//! The libraries that decode allocate for themselves, so each piece of work states the most that it
//! may need. Threads take turns where there is room for each one's work, but not for all at once.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::Error;

/// Less than this is taken for granted, so that the usual image costs one comparison.
const MIN_CHECKED_BYTES: usize = 32 << 20;
/// What must be left over for the small allocations of all threads.
const HEADROOM_BYTES: usize = 32 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// A forked child inherits reservations that nobody will give back.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// What the work under way may yet allocate.
static RESERVED_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The jobs that have reserved memory, which they give back when they end.
static LARGE_JOBS: AtomicUsize = AtomicUsize::new(0);
/// Those of them that wait for more.
static WAITING_JOBS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static JOB: Cell<JobState> = const { Cell::new(JobState::None) };
}

#[derive(Clone, Copy, PartialEq)]
enum JobState {
    None,
    SmallDecoder,
    Large,
}

/// A thread's work on one image, which holds memory from one reservation to the next. Others wait
/// for its end.
#[must_use]
pub struct Job {
    /// A job within another is part of that.
    is_outermost: bool,
}

impl Job {
    /// It must end on the same thread, and after its buffers have been freed.
    #[inline]
    pub fn begin() -> Self {
        let is_outermost = JOB.get() == JobState::None;
        if is_outermost {
            JOB.set(JobState::SmallDecoder);
        }
        Self { is_outermost }
    }
}

impl Drop for Job {
    #[inline]
    fn drop(&mut self) {
        if self.is_outermost && JOB.replace(JobState::None) == JobState::Large {
            LARGE_JOBS.fetch_sub(1, SeqCst);
        }
    }
}

/// Keeps other large work from counting on the same memory, until it is dropped.
#[must_use]
pub struct Reservation(usize);

/// Reserves memory for the allocations that follow. A thread must hold one reservation at a time.
///
/// # Errors
///
/// [`Error::OutOfMemory`] if the system would not grant that much.
#[inline]
pub fn reserve(bytes: usize) -> Result<Reservation, Error> {
    if bytes < MIN_CHECKED_BYTES {
        Ok(Reservation(0))
    } else {
        reserve_large(bytes)
    }
}

#[cold]
fn reserve_large(bytes: usize) -> Result<Reservation, Error> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    let holds_memory = JOB.get() == JobState::Large;
    WAITING_JOBS.fetch_add(usize::from(holds_memory), SeqCst);
    let outcome = loop {
        let is_last = || Instant::now() >= deadline;
        if let Some(outcome) = exclusively(|| attempt(bytes, holds_memory, is_last())) {
            break outcome;
        }
        std::thread::sleep(RETRY_INTERVAL);
    };
    WAITING_JOBS.fetch_sub(usize::from(holds_memory), SeqCst);
    outcome
}

/// `None` if there is no room yet, but other work will make some.
fn attempt(bytes: usize, holds_memory: bool, is_last: bool) -> Option<Result<Reservation, Error>> {
    // These are read first, so that work which ends during the probe still counts.
    let reserved = if is_last {
        0
    } else {
        RESERVED_BYTES.load(SeqCst)
    };
    let jobs = LARGE_JOBS.load(SeqCst);
    // Jobs that wait for each other would never end.
    let jobs_to_await = if holds_memory {
        jobs.saturating_sub(WAITING_JOBS.load(SeqCst))
    } else {
        jobs
    };
    let needed = bytes.saturating_add(reserved);
    if can_allocate(needed.saturating_add(HEADROOM_BYTES)) {
        RESERVED_BYTES.fetch_add(bytes, SeqCst);
        if JOB.get() == JobState::SmallDecoder {
            JOB.set(JobState::Large);
            LARGE_JOBS.fetch_add(1, SeqCst);
        }
        return Some(Ok(Reservation(bytes)));
    }
    let is_worth_waiting = !is_last && (reserved > 0 || jobs_to_await > 0);
    if is_worth_waiting {
        return None;
    }
    Some(Err(Error::OutOfMemory { bytes }))
}

/// Keeps two probes from failing each other. Unlike a mutex, the lock is free in a forked child,
/// whose id is another.
fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    static HOLDER: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    while HOLDER.swap(process, SeqCst) == process {
        std::thread::yield_now();
    }
    let result = work();
    HOLDER.store(0, SeqCst);
    result
}

/// The memory is never touched, so this takes two system calls whatever its size.
fn can_allocate(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_granted = probe.try_reserve_exact(bytes).is_ok();
    // The compiler would otherwise drop an allocation that is not used, and assume that it
    // succeeded.
    std::hint::black_box(&probe);
    is_granted
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            RESERVED_BYTES.fetch_sub(self.0, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_any_machine_has_is_refused_and_leaves_room_for_others() {
        let bytes = usize::MAX / 4;
        assert_eq!(reserve(bytes).err(), Some(Error::OutOfMemory { bytes }));
        assert!(reserve(2 * MIN_CHECKED_BYTES).is_ok());
    }
}
