//! Threads for jobs that mostly wait for storage.
//!
//! A work-stealing pool such as rayon's starts all its threads at once and spins when idle, which
//! suits a thread for each core but not dozens for each. These start on demand, sleep on a
//! condition variable and end when they have had nothing to do for a while.

mod ahead;
mod budget;
mod map;
mod read_watch;

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

pub use self::ahead::{Ahead, Job};
use self::budget::ThreadCount;
pub use self::map::parallel_map;
pub use self::read_watch::{ReadWatch, TimeoutCheck, with_helper};
use crate::task::Watcher;
use crate::{Error, ErrorExt, ErrorKind, Result, Task, lock};

/// Runs jobs in the order given, on up to a set number of threads. Clones share the threads.
///
/// All the pools of a process share one budget, so a pool is sure of a single thread only.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    /// That of its threads, by which a profile tells reading from other work.
    name: &'static str,
    is_watched: bool,
    queue: Mutex<Queue>,
    job_added: Condvar,
}

struct Queue {
    jobs: VecDeque<QueuedJob>,
    threads: ThreadCount,
    idle_threads: usize,
    /// Whether no more jobs will come.
    is_closed: bool,
}

struct QueuedJob {
    run: Box<dyn FnOnce() + Send>,
    watch: Option<Arc<ReadWatch>>,
}

impl Pool {
    /// How long a thread that has nothing to do lives on.
    pub const IDLE_TIME: Duration = Duration::from_secs(1);

    /// A pool that has no threads yet.
    pub fn new(threads: usize) -> Self {
        Self::named("shardpack", threads, false)
    }

    /// A pool whose jobs, if it `is_watched`, make their reads on a mount with no helper thread.
    ///
    /// Someone must then wait for each task, or [watch](Task::watch) it. A job that hangs never
    /// ends, so reads that others wait for must be made [`with_helper`].
    pub fn for_reads(threads: usize, is_watched: bool) -> Self {
        Self::named("shardpack-read", threads, is_watched)
    }

    fn named(name: &'static str, threads: usize, is_watched: bool) -> Self {
        let queue = Queue {
            jobs: VecDeque::new(),
            threads: ThreadCount::new(threads),
            idle_threads: 0,
            is_closed: false,
        };
        Self(Arc::new(Shared {
            name,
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
        let (mut task, run) = Task::new(job);
        let watch = self.0.is_watched.then(Arc::<ReadWatch>::default);
        if let Some(watch) = watch.clone() {
            let pool = self.clone();
            task.set_watcher(WatchedJob { watch, pool });
        }
        let run = Box::new(run);
        if let Err(error) = self.push(QueuedJob { run, watch }) {
            task.fail(error);
        }
        task
    }

    /// Queues a job, or drops it if the pool has no thread and can start none.
    fn push(&self, job: QueuedJob) -> Result<()> {
        let mut queue = lock(&self.0.queue);
        queue.jobs.push_back(job);
        if let Err(error) = self.grow(&mut queue) {
            let refused = queue.jobs.pop_back();
            // What it holds may use this pool as it is dropped.
            drop(queue);
            drop(refused);
            return Err(error);
        }
        drop(queue);
        self.0.job_added.notify_one();
        Ok(())
    }

    /// Starts a thread if a job needs one and the budget allows. Fails if the pool is left with
    /// none.
    fn grow(&self, queue: &mut Queue) -> Result<()> {
        if queue.jobs.len() <= queue.idle_threads || !queue.threads.try_grow() {
            return Ok(());
        }
        let shared = Arc::clone(&self.0);
        let builder = thread::Builder::new().name(self.0.name.into());
        let Err(error) = builder.spawn(move || shared.serve()) else {
            return Ok(());
        };
        queue.threads.shrink();
        if !queue.threads.is_empty() {
            return Ok(());
        }
        let cause = format!("no thread can be started: {error}");
        Err(Error::new(ErrorKind::Storage, cause)
            .remedy("raise the limit on processes or on memory"))
    }

    /// Lets each thread end as soon as no job is left, and so gives the budget back at once.
    fn close(&self) {
        lock(&self.0.queue).is_closed = true;
        self.0.job_added.notify_all();
    }
}

impl Shared {
    /// The life of one thread.
    fn serve(&self) {
        let mut queue = lock(&self.queue);
        while !queue.threads.is_too_large() {
            if let Some(QueuedJob { run, watch }) = queue.jobs.pop_front() {
                drop(queue);
                match watch {
                    None => run(),
                    Some(watch) => {
                        let was_replaced = watch.run(run);
                        if was_replaced {
                            return;
                        }
                    }
                }
                queue = lock(&self.queue);
                continue;
            }
            queue.idle_threads += 1;
            let is_idle = |queue: &mut Queue| queue.jobs.is_empty() && !queue.is_closed;
            let woken = self
                .job_added
                .wait_timeout_while(queue, Pool::IDLE_TIME, is_idle);
            (queue, _) = woken.unwrap_or_else(PoisonError::into_inner);
            queue.idle_threads -= 1;
            if queue.jobs.is_empty() {
                break;
            }
        }
        queue.threads.shrink();
        // This thread may have been counted on for a job that is waiting.
        self.job_added.notify_one();
    }
}

struct WatchedJob {
    watch: Arc<ReadWatch>,
    pool: Pool,
}

impl Watcher for WatchedJob {
    fn check(&self) -> Result<()> {
        self.watch.check()
    }

    /// Stops counting on a thread that is in a read, and lets another take its place.
    fn give_up(&self) {
        let is_in_a_read = self.watch.give_up();
        if is_in_a_read {
            let mut queue = lock(&self.pool.0.queue);
            queue.threads.shrink();
            // The next job to be added tries again, and reports a failure.
            let _ = self.pool.grow(&mut queue);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::interrupt;

    #[test]
    fn a_job_that_hangs_in_a_read_fails_and_its_thread_is_replaced() {
        let pool = Pool::for_reads(1, true);
        let (_release, released) = mpsc::channel::<()>();
        let hung = pool.spawn(move || {
            let check = Box::new(|| Err(Error::data("too long")));
            ReadWatch::current()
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
