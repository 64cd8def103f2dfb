//! The open files and the threads of a process, which all its datasets, loaders and jobs share.
//!
//! A thread that waits for storage holds one file or connection at a time, so the bound on threads also bounds
//! the files that are in use. Those that are merely kept open have a bound of their own.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::local::os;
use crate::{Error, ErrorKind, PerProcess};

/// For all crews together, unless one alone is asked for more.
const MAX_THREADS: usize = 256;
/// The standard streams, and the few files that each job holds throughout.
const RESERVED_FILES: usize = 16;
/// A thread's stack, and that of the helper that makes its calls on a mount.
const THREAD_BYTES: u64 = 5 << 19;

static CENSUS: PerProcess<Census> = PerProcess::new();

#[derive(Default)]
struct Census {
    threads: AtomicUsize,
    /// Those that have a thread.
    crews: AtomicUsize,
}

/// How many files the datasets of this process may keep open between reads.
pub fn max_kept_files() -> usize {
    (os::open_files_limit() / 4).max(1)
}

/// The threads that the limits on open files and on memory leave room for.
fn affordable_threads() -> usize {
    let by_files = (os::open_files_limit() / 2).saturating_sub(RESERVED_FILES);
    let Some(spare_bytes) = os::spare_address_space() else {
        return by_files;
    };
    os::limit_allocator_reserves(spare_bytes / 4);
    by_files.min((spare_bytes / 4 / THREAD_BYTES) as usize)
}

/// The failure to start even one thread for a job.
pub(crate) fn no_thread(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Storage,
        format!("no thread can be started: {error}"),
    )
    .remedy("raise the limit on processes or on memory")
}

/// The count of the threads that do one job. A crew always gets its first thread, so no job waits for another.
/// When threads are short, each crew is entitled to an equal share.
pub(crate) struct Crew {
    wanted: usize,
    threads: usize,
    /// For the whole process, as it was when this crew got its first thread.
    budget: usize,
}

fn census() -> &'static Census {
    CENSUS.get_or(Census::default)
}

impl Crew {
    pub(crate) fn new(wanted: usize) -> Self {
        Self {
            wanted: wanted.max(1),
            threads: 0,
            budget: 0,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.threads == 0
    }

    /// Counts one more thread, if the crew may have it.
    pub(crate) fn try_grow(&mut self) -> bool {
        if self.is_empty() {
            self.budget = affordable_threads().min(MAX_THREADS.max(self.wanted));
            census().crews.fetch_add(1, Relaxed);
        } else if self.threads == self.wanted || self.would_exceed_share(1) {
            return false;
        }
        self.threads += 1;
        census().threads.fetch_add(1, Relaxed);
        true
    }

    pub(crate) fn shrink(&mut self) {
        self.threads -= 1;
        census().threads.fetch_sub(1, Relaxed);
        if self.is_empty() {
            census().crews.fetch_sub(1, Relaxed);
        }
    }

    /// Whether a thread should end, to make way for the crews that came later.
    pub(crate) fn is_too_large(&self) -> bool {
        self.threads > 1 && self.would_exceed_share(0)
    }

    fn would_exceed_share(&self, more: usize) -> bool {
        let Census { threads, crews } = census();
        let are_short = threads.load(Relaxed) + more > self.budget;
        are_short && self.threads + more > self.budget / crews.load(Relaxed).max(1)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        while !self.is_empty() {
            self.shrink();
        }
    }
}
