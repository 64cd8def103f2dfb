//! How many threads decode and augment, unless the user says.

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
