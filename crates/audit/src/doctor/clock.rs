//! Runs reads for a set time. They run on other threads, so that one that hangs can be left behind.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::vec;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Pool, Result, lock};
use shardpack_storage::Store;

/// The time for a latency, or for a rate of requests.
pub(super) const SHORT: Duration = Duration::from_millis(400);
/// The time for a bandwidth.
pub(super) const LONG: Duration = Duration::from_millis(1200);
/// How long work that is under way may take beyond its time.
const GRACE: Duration = Duration::from_secs(5);

/// The results that came in, and the time until the last of them.
pub(super) struct Run<R> {
    pub(super) results: Vec<R>,
    pub(super) seconds: f64,
}

impl<R> Run<R> {
    /// Fails if not one read of the store has ended in time.
    pub(super) fn require_results(self, store: &Store) -> Result<Self> {
        if !self.results.is_empty() {
            return Ok(self);
        }
        let cause = "a single read takes more than five seconds";
        let remedy =
            "if this is a mount that downloads a whole file to open it, make it read in blocks";
        let error = Error::new(ErrorKind::Storage, cause);
        Err(error.at(store.to_string()).remedy(remedy))
    }

    pub(super) fn per_second(&self) -> f64 {
        self.results.len() as f64 / self.seconds
    }
}

impl Run<f64> {
    /// For results that are seconds.
    pub(super) fn median_ms(mut self) -> f64 {
        self.results.sort_by(f64::total_cmp);
        1000.0 * self.results[self.results.len() / 2]
    }
}

/// Applies `work` to items on up to `threads` threads, and starts no more once `time` has passed.
pub(super) fn run<T: Send + 'static, R: Send + 'static>(
    items: Vec<T>,
    threads: usize,
    time: Duration,
    work: impl Fn(T) -> Result<R> + Send + Sync + 'static,
) -> Result<Run<R>> {
    let pool = Pool::new(threads);
    let threads = threads.min(items.len());
    let shared = Arc::new(Shared {
        items: Mutex::new(items.into_iter()),
        work,
        done: Mutex::new(Run {
            results: Vec::new(),
            seconds: 0.0,
        }),
    });
    let started = Instant::now();
    let mut tasks = Vec::new();
    for _ in 0..threads {
        let shared = Arc::clone(&shared);
        tasks.push(pool.spawn(move || shared.work_for(time, started)));
    }
    for task in tasks {
        let time_left = (time + GRACE).saturating_sub(started.elapsed());
        if task.wait_for(time_left)? {
            task.wait()?;
        }
    }
    let mut done = lock(&shared.done);
    Ok(Run {
        results: std::mem::take(&mut done.results),
        seconds: done.seconds,
    })
}

/// What the threads of one run share.
struct Shared<T, R, F> {
    items: Mutex<vec::IntoIter<T>>,
    work: F,
    done: Mutex<Run<R>>,
}

impl<T, R, F: Fn(T) -> Result<R>> Shared<T, R, F> {
    fn work_for(&self, time: Duration, started: Instant) -> Result<()> {
        loop {
            let Some(item) = lock(&self.items).next() else {
                return Ok(());
            };
            let result = (self.work)(item)?;
            let mut done = lock(&self.done);
            done.results.push(result);
            done.seconds = started.elapsed().as_secs_f64();
            if started.elapsed() >= time {
                return Ok(());
            }
        }
    }
}

/// The result of `work`, and the seconds that it took.
pub(super) fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    let result = work()?;
    Ok((result, started.elapsed().as_secs_f64()))
}
