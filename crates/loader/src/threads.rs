//! The threads that decode and augment, and how many there are unless the user says.

use rayon::{ThreadPool, ThreadPoolBuilder};
use shardpack_storage::{Error, PerProcess, Result};

/// A loader's threads for work on cores. They start when they are first needed.
pub(crate) struct Workers {
    pub(crate) count: usize,
    pool: PerProcess<Result<ThreadPool>>,
}

impl Workers {
    pub(crate) fn new(count: usize) -> Self {
        Self { count, pool: PerProcess::new() }
    }

    /// Runs `work` on each thread, or on `most` of them, and waits for all.
    ///
    /// Whole workers, queued in order, finish one batch before they begin the next. Splitting the batch
    /// recursively would let a thread that waits for a half take on a later batch.
    pub(crate) fn run_on_up_to(&self, most: usize, work: &(impl Fn() + Sync)) -> Result<()> {
        let pool = self.pool.get_or(|| {
            let builder =
                ThreadPoolBuilder::new().num_threads(self.count).thread_name(|_| "shardpack-image".into());
            builder.build().map_err(|error| Error::usage(error).remedy("lower threads"))
        });
        pool.as_ref().map_err(Error::clone)?.in_place_scope(|scope| {
            for _ in 0..self.count.min(most) {
                scope.spawn(|_| work());
            }
        });
        Ok(())
    }
}

/// This process's share of the cores that its container and its affinity allow.
pub(crate) fn share_of_cores() -> usize {
    share(shardpack_storage::cores(), |name| std::env::var(name).ok()?.trim().parse().ok())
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
    fn ranks_on_one_machine_share_its_cores() {
        for (ranks, own, threads) in [
            (None, None, 30),
            (Some(4), None, 8),
            (Some(64), None, 1),
            (Some(0), Some(6), 6),
            (Some(2), Some(30), 15),
        ] {
            assert_eq!(share(30, |name| if name == "LOCAL_WORLD_SIZE" { ranks } else { own }), threads);
        }
    }
}
