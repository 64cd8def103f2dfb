//! The threads that decode and augment, and how many there are unless the user says.

use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rayon::{ThreadPool, ThreadPoolBuilder};
use shardpack_storage::{Error, PerProcess, Result};

/// The pools of this process. Each lasts as long as some loader has used it last.
static POOLS: PerProcess<Mutex<Vec<Listing>>> = PerProcess::new();

struct Listing {
    pool: Weak<ThreadPool>,
    /// The address of the [`Workers`] that the running batches belong to.
    user: usize,
    running_batches: usize,
}

/// A loader's threads for work on cores, which it borrows from the process while it has batches to make.
///
/// So idle loaders add no threads. Two that work at once never share any, since a Python step of one may wait
/// for the other, or for ever.
pub(crate) struct Workers {
    pub(crate) count: usize,
    last_used: PerProcess<Mutex<Option<Arc<ThreadPool>>>>,
}

/// Keeps other loaders off a pool until it is dropped.
struct Lease(Arc<ThreadPool>);

fn lock<T: Default>(state: &PerProcess<Mutex<T>>) -> MutexGuard<'_, T> {
    state
        .get_or(Mutex::default)
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}

impl Workers {
    pub(crate) fn new(count: usize) -> Self {
        Self {
            count,
            last_used: PerProcess::new(),
        }
    }

    /// Runs `work` on each thread, or on `most` of them, and waits for all.
    ///
    /// Whole workers, queued in order, finish one batch before they begin the next. Splitting the batch
    /// recursively would let a thread that waits for a half take on a later batch.
    pub(crate) fn run_on_up_to(&self, most: usize, work: &(impl Fn() + Sync)) -> Result<()> {
        let lease = self.lease()?;
        lease.0.in_place_scope(|scope| {
            for _ in 0..self.count.min(most) {
                scope.spawn(|_| work());
            }
        });
        Ok(())
    }

    /// The pool that this loader is using, or else a free one, or else a new one.
    fn lease(&self) -> Result<Lease> {
        let user = ptr::from_ref(self).addr();
        let mut listings = lock(&POOLS);
        listings.retain(|listing| listing.pool.strong_count() > 0);
        let in_use = listings
            .iter()
            .find(|listing| listing.user == user && listing.running_batches > 0);
        let free = listings
            .iter()
            .filter(|listing| listing.running_batches == 0);
        let mut usable = in_use
            .into_iter()
            .chain(free)
            .filter_map(|listing| listing.pool.upgrade());
        let pool = match usable.find(|pool| pool.current_num_threads() == self.count) {
            Some(pool) => pool,
            None => {
                let pool = Arc::new(self.start_pool()?);
                listings.push(Listing {
                    pool: Arc::downgrade(&pool),
                    user,
                    running_batches: 0,
                });
                pool
            }
        };
        let listing = listing_of(&mut listings, &pool);
        listing.user = user;
        listing.running_batches += 1;
        *lock(&self.last_used) = Some(Arc::clone(&pool));
        Ok(Lease(pool))
    }

    fn start_pool(&self) -> Result<ThreadPool> {
        let builder = ThreadPoolBuilder::new()
            .num_threads(self.count)
            .thread_name(|_| "shardpack-image".into());
        builder
            .build()
            .map_err(|error| Error::usage(error).remedy("lower threads"))
    }
}

fn listing_of<'a>(listings: &'a mut [Listing], pool: &Arc<ThreadPool>) -> &'a mut Listing {
    let found = listings
        .iter_mut()
        .find(|listing| listing.pool.as_ptr() == Arc::as_ptr(pool));
    found.expect("a pool is listed while it lives")
}

impl Drop for Lease {
    fn drop(&mut self) {
        listing_of(&mut lock(&POOLS), &self.0).running_batches -= 1;
    }
}

/// This process's share of the cores that its container and its affinity allow.
pub(crate) fn share_of_cores() -> usize {
    share(shardpack_storage::cores(), |name| {
        std::env::var(name).ok()?.trim().parse().ok()
    })
}

/// torchrun's ranks all see the same cores, so they divide them. Slurm's tasks are told how many are theirs,
/// and need not be bound to those. MPI binds its ranks, which shows in `cores`.
fn share(cores: usize, variable: impl Fn(&str) -> Option<usize>) -> usize {
    let given = |name| variable(name).filter(|&number| number > 0);
    match (given("LOCAL_WORLD_SIZE"), given("SLURM_CPUS_PER_TASK")) {
        (Some(ranks), _) => cores.div_ceil(ranks),
        (None, Some(own)) => cores.min(own),
        (None, None) => cores,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loaders_share_a_pool_in_turns_but_never_at_once() {
        let (first, second) = (Workers::new(3), Workers::new(3));
        let pool = Arc::clone(&first.lease().unwrap().0);
        let held = second.lease().unwrap();
        assert!(Arc::ptr_eq(&held.0, &pool));
        assert!(Arc::ptr_eq(&second.lease().unwrap().0, &pool));
        assert!(!Arc::ptr_eq(&first.lease().unwrap().0, &pool));
    }

    #[test]
    fn ranks_on_one_machine_share_its_cores() {
        for (ranks, own, threads) in [
            (None, None, 30),
            (Some(4), None, 8),
            (Some(64), None, 1),
            (Some(0), Some(6), 6),
            (Some(2), Some(30), 15),
        ] {
            assert_eq!(
                share(30, |name| if name == "LOCAL_WORLD_SIZE" {
                    ranks
                } else {
                    own
                }),
                threads
            );
        }
    }
}
