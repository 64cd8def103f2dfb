//! Threads for work on cores, such as decoding: rayon's pools, lent to one user at a time.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, ErrorExt, PerProcess, Result, Task, lock};

/// The pools of this process. Each lasts as long as some [`Workers`] have used it last.
static POOLS: PerProcess<Mutex<Vec<PoolEntry>>> = PerProcess::new();

struct PoolEntry {
    pool: Weak<ThreadPool>,
    /// The id of the [`Workers`] that hold the leases.
    user: u64,
    leases: usize,
}

/// The threads of one loader or job, which it borrows from the process while it has work for them.
///
/// So idle users add no threads. Two that work at once never share any, since a Python step of one
/// may wait for the other, or for ever.
pub struct Workers {
    id: u64,
    count: usize,
    last_used: PerProcess<Mutex<Option<Arc<ThreadPool>>>>,
}

/// Keeps other users off a pool until it is dropped.
struct Lease(Arc<ThreadPool>);

/// Hands items to threads in their order. Each has a lock of its own, which only one thread takes.
pub struct Dealer<T> {
    items: Vec<Mutex<Option<T>>>,
    next: AtomicUsize,
}

impl<T> Dealer<T> {
    /// The first of these is dealt first.
    pub fn new(items: impl IntoIterator<Item = T>) -> Self {
        Self {
            items: items.into_iter().map(Some).map(Mutex::new).collect(),
            next: AtomicUsize::new(0),
        }
    }

    /// The next item, which no other thread gets.
    pub fn deal(&self) -> Option<T> {
        let at = self.next.fetch_add(1, Ordering::Relaxed);
        lock(self.items.get(at)?).take()
    }

    /// Whether every item has been dealt.
    pub fn is_done(&self) -> bool {
        self.next.load(Ordering::Relaxed) >= self.items.len()
    }
}

impl Workers {
    /// No thread is started before there is work.
    pub fn new(count: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            count: count.max(1),
            last_used: PerProcess::new(),
        }
    }

    /// How many threads they are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Runs `work` on one of the threads, and waits for it. Hundreds of threads may be waiting for
    /// a mount, and if each then decoded a large image itself, memory would run out for no gain.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        Ok(self.lease()?.0.install(work))
    }

    /// Runs `work` on each thread, or on `max_threads` of them, and waits for all.
    ///
    /// Whole workers, queued in order, finish one batch before they begin the next. Splitting the
    /// batch recursively would let a thread that waits for a half take on a later batch.
    pub fn run_on_up_to(&self, max_threads: usize, work: &(impl Fn() + Sync)) -> Result<()> {
        let lease = self.lease()?;
        lease.0.in_place_scope(|scope| {
            for _ in 0..self.count.min(max_threads) {
                scope.spawn(|_| work());
            }
        });
        Ok(())
    }

    /// Gives each item to `work`, and waits for all. Where one thread would do it all, that is the
    /// caller's own.
    pub fn for_each<T: Send>(&self, items: Vec<T>, work: impl Fn(T) + Sync) -> Result<()> {
        let threads = self.count.min(items.len());
        if threads <= 1 {
            items.into_iter().for_each(work);
            return Ok(());
        }
        let dealer = Dealer::new(items);
        self.run_on_up_to(threads, &|| {
            while let Some(item) = dealer.deal() {
                work(item);
            }
        })
    }

    /// Starts a job. Jobs begin in the order given, and one is abandoned if its task is dropped.
    pub fn spawn<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let (task, run) = Task::new(job);
        match self.lease() {
            Ok(lease) => Arc::clone(&lease.0).spawn_fifo(move || {
                run();
                drop(lease);
            }),
            Err(error) => task.fail(error),
        }
        task
    }

    fn lease(&self) -> Result<Lease> {
        let mut entries = pools();
        entries.retain(|entry| entry.pool.strong_count() > 0);
        let pool = match self.find_pool(&entries) {
            Some(pool) => pool,
            None => {
                let pool = Arc::new(self.start_pool()?);
                entries.push(PoolEntry {
                    pool: Arc::downgrade(&pool),
                    user: self.id,
                    leases: 0,
                });
                pool
            }
        };
        let entry = entry_of(&mut entries, &pool);
        entry.user = self.id;
        entry.leases += 1;
        *lock(self.last_used.get_or(Mutex::default)) = Some(Arc::clone(&pool));
        Ok(Lease(pool))
    }

    /// The pool that this user is working on, or else a free one of its size.
    fn find_pool(&self, entries: &[PoolEntry]) -> Option<Arc<ThreadPool>> {
        let is_own = |entry: &&PoolEntry| entry.user == self.id && entry.leases > 0;
        let own = entries.iter().filter(is_own);
        let free = entries.iter().filter(|entry| entry.leases == 0);
        own.chain(free)
            .filter_map(|entry| entry.pool.upgrade())
            .find(|pool| pool.current_num_threads() == self.count)
    }

    fn start_pool(&self) -> Result<ThreadPool> {
        ThreadPoolBuilder::new()
            .num_threads(self.count)
            .thread_name(|_| "shardpack-image".into())
            .build()
            .map_err(|error| Error::usage(error).remedy("lower threads"))
    }
}

fn pools() -> MutexGuard<'static, Vec<PoolEntry>> {
    lock(POOLS.get_or(Mutex::default))
}

fn entry_of<'a>(entries: &'a mut [PoolEntry], pool: &Arc<ThreadPool>) -> &'a mut PoolEntry {
    entries
        .iter_mut()
        .find(|entry| entry.pool.as_ptr() == Arc::as_ptr(pool))
        .expect("a pool is listed while it lives")
}

impl Drop for Lease {
    fn drop(&mut self) {
        entry_of(&mut pools(), &self.0).leases -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{interrupt, parallel_map};

    #[test]
    fn users_share_a_pool_in_turns_but_never_at_once() {
        let (first, second) = (Workers::new(3), Workers::new(3));
        let pool = Arc::clone(&first.lease().unwrap().0);
        let held = second.lease().unwrap();
        assert!(Arc::ptr_eq(&held.0, &pool));
        assert!(Arc::ptr_eq(&second.lease().unwrap().0, &pool));
        assert!(!Arc::ptr_eq(&first.lease().unwrap().0, &pool));
    }

    #[test]
    fn no_more_jobs_run_at_once_than_there_are_workers() {
        let workers = Workers::new(2);
        let running = AtomicUsize::new(0);
        let count_others = || {
            let others = running.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(2));
            running.fetch_sub(1, Ordering::SeqCst);
            others
        };
        let seen = parallel_map(&[(); 8], 8, |()| workers.run(count_others)).unwrap();
        assert!(seen.into_iter().all(|others| others < 2));
    }

    #[test]
    fn each_item_is_worked_on_once() {
        for threads in [1, 5] {
            let mut counts = [0; 1000];
            let items = counts.iter_mut().collect();
            let workers = Workers::new(threads);
            workers.for_each(items, |count| *count += 1).unwrap();
            assert_eq!(counts, [1; 1000]);
        }
    }

    #[test]
    fn an_abandoned_job_does_not_interrupt_the_next_work_on_its_thread() {
        let workers = Workers::new(1);
        drop(workers.spawn(|| Ok(())));
        assert!(workers.run(interrupt::check).unwrap().is_ok());
    }
}
