//! Background jobs that mostly wait for storage.
//!
//! A work-stealing pool such as rayon's starts all its threads at once and spins when idle, which
//! suits a thread for each core but not dozens for each. These start on demand, sleep on a
//! condition variable and end when they have had nothing to do for a while.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::budget::{Crew, no_thread};
use crate::post::Post;
use crate::{Error, Result, fork, interrupt};

pub(crate) const IDLE_LIFE: Duration = Duration::from_secs(1);

/// Runs jobs in the order given, on up to a set number of threads. Clones share the threads.
///
/// All the pools of a process share one budget, so a pool is sure of a single thread only.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    is_watched: bool,
    queue: Mutex<Queue>,
    job_added: Condvar,
}

struct Queue {
    /// Each says whether its thread has been written off.
    jobs: VecDeque<Box<dyn FnOnce() -> bool + Send>>,
    crew: Crew,
    idle: usize,
}

/// No code that can panic runs under these locks, so poisoning tells nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// A pool that has no threads yet.
    pub fn new(threads: usize) -> Self {
        Self::for_reads(threads, false)
    }

    /// A pool whose jobs, if it `is_watched`, make their reads on a mount themselves and with no helper.
    ///
    /// Someone must then wait for each task, or [watch](Task::watch) it. A job that hangs never ends, so reads
    /// that others wait for must be made [`crate::with_helper`].
    pub fn for_reads(threads: usize, is_watched: bool) -> Self {
        let queue = Queue {
            jobs: VecDeque::new(),
            crew: Crew::new(threads),
            idle: 0,
        };
        Self(Arc::new(Shared {
            is_watched,
            queue: Mutex::new(queue),
            job_added: Condvar::new(),
        }))
    }

    /// Starts a job. It is abandoned if its task is dropped.
    pub fn spawn<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let post = self.0.is_watched.then(Arc::<Post>::default);
        let watched = post.clone().map(|post| (post, self.clone()));
        let task = Task {
            slot: Arc::default(),
            abandoned: Arc::default(),
            epoch: fork::epoch(),
            watched,
        };
        let (slot, abandoned) = (Arc::clone(&task.slot), Arc::clone(&task.abandoned));
        let run = move || {
            if !abandoned.load(Ordering::Relaxed) {
                interrupt::follow(abandoned);
                slot.fill(panic::catch_unwind(AssertUnwindSafe(job)));
            }
        };
        let mut queue = lock(&self.0.queue);
        queue.jobs.push_back(Box::new(move || match post {
            Some(post) => post.occupy(run),
            None => {
                run();
                false
            }
        }));
        if let Err(error) = self.grow(&mut queue) {
            task.slot.fill(Ok(Err(error)));
        }
        drop(queue);
        self.0.job_added.notify_one();
        task
    }

    /// Starts a thread if a job needs one and the crew may grow. Fails if that leaves the pool with none.
    fn grow(&self, queue: &mut Queue) -> Result<()> {
        if queue.jobs.len() <= queue.idle || !queue.crew.try_grow() {
            return Ok(());
        }
        let shared = Arc::clone(&self.0);
        let started = thread::Builder::new()
            .name("shardpack".into())
            .spawn(move || shared.serve());
        let Err(error) = started else { return Ok(()) };
        queue.crew.shrink();
        if queue.crew.is_empty() {
            Err(no_thread(error))
        } else {
            Ok(())
        }
    }

    /// Stops counting on a thread that is in a read, and lets another take its place.
    fn write_off_thread(&self) {
        let mut queue = lock(&self.0.queue);
        queue.crew.shrink();
        // The next job to be added tries again, and reports a failure.
        let _ = self.grow(&mut queue);
    }

    /// Runs jobs ahead of whoever takes their results: up to `depth` jobs, and up to `bytes` of
    /// results unless one job alone is larger.
    pub fn ahead<'a, T>(
        &self,
        jobs: impl Iterator<Item = Job<T>> + Send + 'a,
        depth: usize,
        bytes: u64,
    ) -> Ahead<'a, T> {
        let jobs: Box<dyn Iterator<Item = _> + Send> = Box::new(jobs);
        Ahead {
            pool: self.clone(),
            jobs: jobs.peekable(),
            started: VecDeque::new(),
            held_bytes: 0,
            depth,
            bytes,
        }
    }
}

impl Shared {
    fn serve(&self) {
        let mut queue = lock(&self.queue);
        while !queue.crew.is_too_large() {
            if let Some(job) = queue.jobs.pop_front() {
                drop(queue);
                let is_written_off = job();
                if is_written_off {
                    return;
                }
                queue = lock(&self.queue);
                continue;
            }
            queue.idle += 1;
            let woken = self
                .job_added
                .wait_timeout_while(queue, IDLE_LIFE, |queue| queue.jobs.is_empty());
            queue = woken.unwrap_or_else(PoisonError::into_inner).0;
            queue.idle -= 1;
            if queue.jobs.is_empty() {
                break;
            }
        }
        queue.crew.shrink();
        // This thread may have been counted on for a job that is waiting.
        self.job_added.notify_one();
    }
}

/// The result of a job, to come.
pub struct Task<T> {
    slot: Arc<Slot<T>>,
    abandoned: Arc<AtomicBool>,
    epoch: u64,
    watched: Option<(Arc<Post>, Pool)>,
}

struct Slot<T> {
    result: Mutex<Option<thread::Result<Result<T>>>>,
    filled: Condvar,
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self {
            result: Mutex::new(None),
            filled: Condvar::new(),
        }
    }
}

impl<T> Slot<T> {
    fn fill(&self, result: thread::Result<Result<T>>) {
        *lock(&self.result) = Some(result);
        self.filled.notify_all();
    }
}

impl<T> Task<T> {
    /// Waits up to `limit`, and says whether the job has ended. Fails if interrupted.
    pub fn wait_for(&self, limit: Duration) -> Result<bool> {
        if self.epoch != fork::epoch() {
            return Err(Error::usage(
                "this read was started before a fork; start it again in this process",
            ));
        }
        let started = Instant::now();
        loop {
            let slice = limit
                .saturating_sub(started.elapsed())
                .min(interrupt::SLICE);
            let woken = self
                .slot
                .filled
                .wait_timeout_while(lock(&self.slot.result), slice, |r| r.is_none());
            let ended = woken.unwrap_or_else(PoisonError::into_inner).0.is_some();
            if ended || slice < interrupt::SLICE {
                return Ok(ended);
            }
            interrupt::check()?;
            self.watch();
        }
    }

    /// Counts one slice of waiting against a job that is in a read on a mount. If that has taken too long,
    /// the job ends with the error.
    pub fn watch(&self) {
        if let Some(Err(error)) = self.watched.as_ref().map(|(post, _)| post.check()) {
            self.give_up();
            self.slot.fill(Ok(Err(error)));
        }
    }

    fn give_up(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
        // A forked child has none of the pool's threads.
        if let Some((post, pool)) = self
            .watched
            .as_ref()
            .filter(|_| self.epoch == fork::epoch())
            && post.give_up()
        {
            pool.write_off_thread();
        }
    }

    /// Whether the job has ended.
    pub fn has_ended(&self) -> bool {
        matches!(self.wait_for(Duration::ZERO), Ok(true))
    }

    /// Waits for the job's result. Fails as the job did, or if interrupted.
    pub fn wait(self) -> Result<T> {
        self.wait_for(Duration::MAX)?;
        let result = lock(&self.slot.result).take().expect("the job has ended");
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// A job for [`Pool::ahead`].
pub struct Job<T> {
    bytes: u64,
    run: Box<dyn FnOnce() -> Result<T> + Send>,
}

impl<T> Job<T> {
    /// A job whose result takes about `bytes` of memory.
    pub fn new(bytes: u64, run: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        Self {
            bytes,
            run: Box::new(run),
        }
    }
}

/// The results of jobs in their order. After an interruption, the next call waits for the same job.
pub struct Ahead<'a, T> {
    pool: Pool,
    jobs: Peekable<Box<dyn Iterator<Item = Job<T>> + Send + 'a>>,
    started: VecDeque<(u64, Task<T>)>,
    held_bytes: u64,
    depth: usize,
    bytes: u64,
}

impl<T: Send + 'static> Ahead<'_, T> {
    fn start_more(&mut self) {
        while let Some(job) = self.jobs.next_if(|job| {
            self.started.is_empty()
                || self.started.len() < self.depth && self.held_bytes + job.bytes <= self.bytes
        }) {
            self.held_bytes += job.bytes;
            self.started
                .push_back((job.bytes, self.pool.spawn(job.run)));
        }
    }
}

impl<T: Send + 'static> Iterator for Ahead<'_, T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if self.started.is_empty() {
            self.start_more();
        }
        // Results that are always ready would otherwise never give an interruption its turn.
        let (_, oldest) = self.started.front()?;
        if let Err(error) = interrupt::check().and_then(|()| oldest.wait_for(Duration::MAX)) {
            return Some(Err(error));
        }
        let (bytes, task) = self.started.pop_front()?;
        self.held_bytes -= bytes;
        self.start_more();
        Some(task.wait())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn results_keep_their_order_and_jobs_their_budget() {
        let made = AtomicU64::new(0);
        let jobs = (0..50).map(|n| {
            made.fetch_add(1, Ordering::Relaxed);
            Job::new(10, move || Ok(n))
        });
        for (expected, result) in (0..).zip(Pool::new(4).ahead(jobs, 100, 30)) {
            assert_eq!(result.unwrap(), expected);
            // The one in hand, three within the budget, and one that was peeked at.
            assert!(made.load(Ordering::Relaxed) <= expected + 5);
        }
        assert_eq!(made.into_inner(), 50);
    }

    #[test]
    fn a_job_that_hangs_in_a_read_fails_and_its_thread_is_replaced() {
        let pool = Pool::for_reads(1, true);
        let (_release, released) = mpsc::channel::<()>();
        let hung = pool.spawn(move || {
            let check = Box::new(|| Err(Error::data("too long")));
            Post::current()
                .unwrap()
                .read(check, || released.recv().map_err(Error::data))
        });
        let next = pool.spawn(|| Ok("done"));
        assert_eq!(hung.wait().unwrap_err().cause(), "too long");
        assert_eq!(next.wait().unwrap(), "done");
    }

    #[test]
    fn dropping_a_task_interrupts_its_job() {
        let (tell, told) = mpsc::channel();
        let task = Pool::new(1).spawn(move || {
            tell.send("started").unwrap();
            while interrupt::check().is_ok() {}
            tell.send("stopped").unwrap();
            Ok(())
        });
        assert_eq!(told.recv().unwrap(), "started");
        drop(task);
        assert_eq!(told.recv().unwrap(), "stopped");
    }
}
