//! One function over many borrowed items, on a pool of its own.

#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Pool, QueuedJob};
use crate::{Error, Result, interrupt, lock};

/// Applies `work` to each item on up to `threads` threads, and returns the results in order.
///
/// The first failure, or an interruption, stops the others and is returned.
pub fn parallel_map<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let work_on_all = |items: &[T]| -> Result<Vec<R>> {
        let checked_work = |item| interrupt::check().and_then(|()| work(item));
        items.iter().map(checked_work).collect()
    };
    if threads <= 1 {
        return work_on_all(items);
    }
    // Threads take many items at a time, but few enough that all end at about the same moment.
    let chunk_length = (items.len() / (64 * threads)).max(1);
    let chunks = Mutex::new(items.chunks(chunk_length).enumerate());
    let next_chunk = || lock(&chunks).next();
    let mut done = Vec::new();
    done.resize_with(items.len().div_ceil(chunk_length), Vec::new);
    let done = Mutex::new(done);
    run_scoped(threads.min(items.len()), &|| {
        while let Some((number, chunk)) = next_chunk() {
            let results = work_on_all(chunk)?;
            lock(&done)[number] = results;
        }
        Ok(())
    })?;
    let mut results = Vec::with_capacity(items.len());
    for of_one_chunk in std::mem::take(&mut *lock(&done)) {
        results.extend(of_one_chunk);
    }
    Ok(results)
}

type ScopedJob<'a> = dyn Fn() -> Result<()> + Sync + 'a;

/// How the copies of a job have fared.
#[derive(Default)]
struct Outcome {
    abandoned: Arc<AtomicBool>,
    first_failure: OnceLock<Error>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Outcome {
    fn run(&self, job: &ScopedJob<'_>) {
        let caught = || panic::catch_unwind(AssertUnwindSafe(job));
        match interrupt::with_flag(Arc::clone(&self.abandoned), caught) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.fail(error),
            Err(payload) => *lock(&self.panic) = Some(payload),
        }
    }

    fn fail(&self, error: Error) {
        let _ = self.first_failure.set(error);
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

/// Its senders belong to the copies of a job. It waits for the last of them when it is dropped,
/// even by a panic.
struct AllEnded(Receiver<()>);

impl Drop for AllEnded {
    fn drop(&mut self) {
        let _ = self.0.recv();
    }
}

/// Runs copies of a job that borrows from the caller, and returns only when all have ended.
fn run_scoped(copies: usize, job: &ScopedJob<'_>) -> Result<()> {
    // SAFETY: each copy of the reference goes with a sender that outlives its last use, and this
    // function cannot be left before `all_ended` has seen every sender dropped.
    let job = unsafe { std::mem::transmute::<&ScopedJob<'_>, &'static ScopedJob<'static>>(job) };
    let (sender, receiver) = mpsc::channel();
    let all_ended = AllEnded(receiver);
    // Declared after `all_ended`, so that a panic drops it first.
    let running = sender;
    let outcome = Arc::new(Outcome::default());
    let pool = Pool::new(copies);
    for _ in 0..copies {
        let running = running.clone();
        let shared_outcome = Arc::clone(&outcome);
        let run = Box::new(move || {
            shared_outcome.run(job);
            drop(running);
        });
        if let Err(error) = pool.push(QueuedJob { run, watch: None }) {
            outcome.fail(error);
            break;
        }
    }
    pool.close();
    drop(running);
    while all_ended.0.recv_timeout(interrupt::SLICE) == Err(RecvTimeoutError::Timeout) {
        if outcome.first_failure.get().is_none()
            && let Err(interruption) = interrupt::check()
        {
            outcome.fail(interruption);
        }
    }
    if let Some(payload) = lock(&outcome.panic).take() {
        panic::resume_unwind(payload);
    }
    outcome.first_failure.get().cloned().map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::ErrorExt;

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

    #[test]
    fn a_panic_reaches_the_caller_only_after_the_others_have_ended() {
        let both_started = Barrier::new(2);
        let has_ended = AtomicBool::new(false);
        let work = |&panics: &bool| {
            both_started.wait();
            assert!(!panics);
            std::thread::sleep(2 * interrupt::SLICE);
            has_ended.store(true, Ordering::Relaxed);
            Ok(())
        };
        let caught = panic::catch_unwind(|| parallel_map(&[true, false], 2, work));
        assert!(caught.is_err());
        assert!(has_ended.load(Ordering::Relaxed));
    }
}
