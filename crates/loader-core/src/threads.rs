//! How many threads a loader has for each kind of work, and how many batches it makes at once.

/// One is being read, one decoded, and one is ready.
const MIN_BATCHES_AHEAD: usize = 3;
/// So many keep a disk busy.
const MIN_DISK_READERS: usize = 4;
/// Among the images that so many threads have in hand, one is likely to be slow.
const THREADS_PER_SLOW_IMAGE: usize = 16;
/// Such an image takes about as long as so many others.
const SLOW_IMAGE_COST: usize = 16;

/// How many batches are under way at once, for so many threads that decode.
pub(crate) fn batches_ahead(threads: usize, batch_size: usize) -> usize {
    let for_small_batches = 2 * threads / batch_size;
    // Batches leave in order, so while one waits for a slow image, the threads need others.
    let done_meanwhile = SLOW_IMAGE_COST * threads / batch_size;
    let for_slow_images = done_meanwhile.min(threads / THREADS_PER_SLOW_IMAGE);
    MIN_BATCHES_AHEAD + for_small_batches + for_slow_images
}

/// Reading and checking a photo takes a tenth of its time, and more if the disk must be waited for.
pub(crate) fn disk_readers(threads: usize) -> usize {
    (threads / 2).max(MIN_DISK_READERS)
}

/// How many threads pad, stack and mix. They are not those that decode, where this work would wait
/// behind the images of all later batches.
pub(crate) fn stackers(threads: usize) -> usize {
    threads / 2
}

/// This process's share of the cores that its container and its affinity allow.
pub(crate) fn share_of_cores() -> usize {
    let variable = |name: &str| std::env::var(name).ok()?.trim().parse().ok();
    share(shardpack_runtime::limits::cores(), variable)
}

/// torchrun's ranks all see the same cores, so they divide them. Slurm's tasks are told how many
/// are theirs, and need not be bound to those. MPI binds its ranks, which shows in `cores`.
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
    fn more_batches_are_under_way_only_for_small_batches_or_many_threads() {
        let cases = [(2, 256), (8, 64), (8, 4), (16, 256), (64, 256), (64, 2048)];
        let found = cases.map(|(threads, batch_size)| batches_ahead(threads, batch_size));
        assert_eq!(found, [3, 3, 7, 4, 7, 3]);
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
            let variable = |name: &str| match name {
                "LOCAL_WORLD_SIZE" => ranks,
                _ => own,
            };
            assert_eq!(share(30, variable), threads);
        }
    }
}
