//! The budget of threads that all the pools of a process share.
//!
//! A thread that waits for storage holds one file or connection at a time, so the bound on
//! threads also bounds the files that are in use. Those that are merely kept open have a bound of
//! their own.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{PerProcess, limits, memory};

/// For all pools together, unless one alone is asked for more.
const MAX_THREADS: usize = 256;
/// The standard streams, and the few files that each job holds throughout.
const RESERVED_FILES: usize = 16;
/// A thread's stack, and that of the helper that makes its calls on a mount.
const THREAD_BYTES: u64 = 5 << 19;

static TOTALS: PerProcess<Totals> = PerProcess::new();

#[derive(Default)]
struct Totals {
    threads: AtomicUsize,
    /// Those that have a thread.
    pools: AtomicUsize,
}

/// The threads that the limits on open files and on memory leave room for.
fn affordable_threads() -> usize {
    let by_files = (limits::open_files() / 2).saturating_sub(RESERVED_FILES);
    let Some(spare_bytes) = memory::spare_address_space() else {
        return by_files;
    };
    memory::limit_allocator_reserves(spare_bytes / 4);
    by_files.min((spare_bytes / 4 / THREAD_BYTES) as usize)
}

/// The count of one pool's threads. A pool always gets its first thread, so none waits for another.
/// When threads are short, each pool is entitled to an equal share.
pub(super) struct ThreadCount {
    wanted: usize,
    threads: usize,
    /// For the whole process, as it was when this pool got its first thread.
    budget: usize,
}

fn totals() -> &'static Totals {
    TOTALS.get_or(Totals::default)
}

impl ThreadCount {
    pub(super) fn new(wanted: usize) -> Self {
        Self {
            wanted: wanted.max(1),
            threads: 0,
            budget: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.threads == 0
    }

    /// Counts one more thread, if the pool may have it.
    pub(super) fn try_grow(&mut self) -> bool {
        if self.is_empty() {
            self.budget = affordable_threads().min(MAX_THREADS.max(self.wanted));
            totals().pools.fetch_add(1, Relaxed);
        } else if self.threads == self.wanted || self.would_exceed_share(1) {
            return false;
        }
        self.threads += 1;
        totals().threads.fetch_add(1, Relaxed);
        true
    }

    pub(super) fn shrink(&mut self) {
        self.threads -= 1;
        totals().threads.fetch_sub(1, Relaxed);
        if self.is_empty() {
            totals().pools.fetch_sub(1, Relaxed);
        }
    }

    /// Whether a thread should end, to make way for the pools that came later.
    pub(super) fn is_too_large(&self) -> bool {
        self.threads > 1 && self.would_exceed_share(0)
    }

    fn would_exceed_share(&self, more: usize) -> bool {
        let Totals { threads, pools } = totals();
        let are_short = threads.load(Relaxed) + more > self.budget;
        are_short && self.threads + more > self.budget / pools.load(Relaxed).max(1)
    }
}
