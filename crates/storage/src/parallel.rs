//! One function over many items, on threads that may block.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::{panic, thread};

use crate::budget::{Crew, no_thread};
use crate::{Error, Result, interrupt};

/// Applies `work` to each item on up to `threads` threads, and returns the results in order.
///
/// The first failure, or an interruption, stops the others and is returned.
pub fn parallel_map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if threads <= 1 {
        return items
            .iter()
            .map(|item| interrupt::check().and_then(|()| work(item)))
            .collect();
    }
    let (next, abandoned) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let failure = OnceLock::new();
    let fail = |error: Error| {
        let _ = failure.set(error);
        abandoned.store(true, Ordering::Relaxed);
    };
    // Threads take many items at a time, but few enough that all end at about the same moment.
    let run_length = (items.len() / (64 * threads)).max(1);
    let mut crew = Crew::new(threads);
    let run = || {
        interrupt::follow(Arc::clone(&abandoned));
        let mut done = Vec::new();
        while !abandoned.load(Ordering::Relaxed) {
            let start = next.fetch_add(run_length, Ordering::Relaxed);
            let Some(rest @ [_, ..]) = items.get(start..) else {
                break;
            };
            let results = rest
                .iter()
                .take(run_length)
                .map(|item| interrupt::check().and_then(|()| work(item)));
            match results.collect() {
                Ok(results) => done.push((start, results)),
                Err(error) => fail(error),
            }
        }
        done
    };
    let mut results: Vec<(usize, Vec<R>)> = thread::scope(|scope| {
        let (running, all_ended) = mpsc::channel::<()>();
        let mut workers = Vec::new();
        while workers.len() < items.len() && crew.try_grow() {
            let running = running.clone();
            let started = thread::Builder::new().spawn_scoped(scope, move || {
                let _running = running;
                run()
            });
            match started {
                Ok(worker) => workers.push(worker),
                Err(error) => {
                    if workers.is_empty() {
                        fail(no_thread(error));
                    }
                    break;
                }
            }
        }
        drop(running);
        while all_ended.recv_timeout(interrupt::SLICE) == Err(RecvTimeoutError::Timeout) {
            if failure.get().is_none() {
                interrupt::check().unwrap_or_else(fail);
            }
        }
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|p| panic::resume_unwind(p)))
            .collect()
    });
    results.sort_by_key(|&(at, _)| at);
    failure.into_inner().map_or_else(
        || Ok(results.into_iter().flat_map(|(_, run)| run).collect()),
        Err,
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn items_run_together_and_come_back_in_order() {
        let all_started = Barrier::new(8);
        let doubled = parallel_map(&[0, 1, 2, 3, 4, 5, 6, 7], 8, |n| {
            all_started.wait();
            Ok(n * 2)
        });
        assert_eq!(doubled.unwrap(), [0, 2, 4, 6, 8, 10, 12, 14]);
    }

    #[test]
    fn the_first_failure_interrupts_the_others_and_is_the_one_returned() {
        let result = parallel_map(&[false, true], 2, |&fails| -> Result<()> {
            if fails {
                return Err(Error::data("broken"));
            }
            loop {
                interrupt::check()?;
            }
        });
        assert_eq!(result.unwrap_err().cause(), "broken");
    }
}
