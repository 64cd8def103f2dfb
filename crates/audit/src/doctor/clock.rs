//! Runs reads for a set time. They run on other threads, so that one that hangs can be left behind.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use shardpack_runtime::{Pool, Result};

/// How long work that is under way may take beyond its time.
const GRACE: Duration = Duration::from_secs(5);

/// The results that came in, and the time until the last of them.
pub(super) struct Run<R> {
    pub(super) results: Vec<R>,
    pub(super) seconds: f64,
}

/// Applies `work` to items on up to `threads` threads, and starts no more once `time` has passed.
pub(super) fn run<T: Send + 'static, R: Send + 'static>(
    items: Vec<T>,
    threads: usize,
    time: Duration,
    work: impl Fn(T) -> Result<R> + Send + Sync + 'static,
) -> Result<Run<R>> {
    let (pool, threads) = (Pool::new(threads), threads.min(items.len()));
    let done = Mutex::new(Run {
        results: Vec::new(),
        seconds: 0.0,
    });
    let shared = Arc::new((Mutex::new(items.into_iter()), work, done));
    let started = Instant::now();
    let start_worker = |_| {
        let shared = Arc::clone(&shared);
        pool.spawn(move || {
            let (items, work, done) = &*shared;
            loop {
                let Some(item) = lock(items).next() else {
                    return Ok(());
                };
                let result = work(item)?;
                let mut done = lock(done);
                done.results.push(result);
                done.seconds = started.elapsed().as_secs_f64();
                if started.elapsed() >= time {
                    return Ok(());
                }
            }
        })
    };
    for worker in (0..threads).map(start_worker).collect::<Vec<_>>() {
        if worker.wait_for((time + GRACE).saturating_sub(started.elapsed()))? {
            worker.wait()?;
        }
    }
    let mut done = lock(&shared.2);
    Ok(Run {
        results: std::mem::take(&mut done.results),
        seconds: done.seconds,
    })
}

/// The result of `work`, and the seconds that it took.
pub(super) fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_secs_f64()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
