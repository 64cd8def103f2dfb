//! How many cores there are to use, and taking turns on them.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::PerProcess;
use crate::pool::lock;

/// How many cores this process may use, within its container's quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` once fewer threads than there are cores are doing so. Hundreds of threads may be waiting for a
/// mount, and if each then decoded a large image, memory would run out for no gain.
pub fn on_a_core<T>(work: impl FnOnce() -> T) -> T {
    static FREE: PerProcess<(Mutex<usize>, Condvar)> = PerProcess::new();
    struct Turn(&'static (Mutex<usize>, Condvar));
    impl Drop for Turn {
        fn drop(&mut self) {
            *lock(&self.0.0) += 1;
            self.0.1.notify_one();
        }
    }
    let shared @ (free, freed) = FREE.get_or(|| (Mutex::new(cores()), Condvar::new()));
    *freed
        .wait_while(lock(free), |free| *free == 0)
        .unwrap_or_else(PoisonError::into_inner) -= 1;
    let _turn = Turn(shared);
    work()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn no_more_threads_work_at_once_than_there_are_cores() {
        let working = AtomicUsize::new(0);
        let work = || {
            let others = working.fetch_add(1, SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(2));
            working.fetch_sub(1, SeqCst);
            others
        };
        let seen = crate::parallel_map(&vec![(); 4 * cores()], 4 * cores(), |()| {
            Ok(on_a_core(work))
        })
        .unwrap();
        assert!(seen.into_iter().all(|others| others < cores()));
    }
}
