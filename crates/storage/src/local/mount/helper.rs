//! Threads that each make one call at a time for another thread, which is thus free to give up on
//! it.
//!
//! Unlike the jobs of a [`Pool`], these calls never queue: a helper that hangs is lost until its
//! call returns, and the next call gets another.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shardpack_runtime::{PerProcess, Pool, interrupt, lock};

const STACK_BYTES: usize = 512 << 10;
/// Waking a thread takes many times as long as a read from the page cache. So where a program makes
/// calls with less than this between them, both sides poll for this long before they sleep.
const POLL_TIME: Duration = Duration::from_micros(50);

/// The helper that came back last is used first, so that the others can end.
static IDLE: PerProcess<Mutex<Vec<Helper>>> = PerProcess::new();

thread_local! {
    static LAST_RESULT: Cell<Option<Instant>> = const { Cell::new(None) };
}

type Helper = Arc<Sender<Job>>;
/// It calls its argument between making the call and sending the result.
type Call = Box<dyn FnOnce(&dyn Fn()) + Send>;

struct Job {
    call: Call,
    abandoned: Arc<AtomicBool>,
    polls: bool,
}

/// A call under way. If this is dropped, the call retries nothing more, and its helper drops the
/// result.
pub(super) struct Pending<T> {
    result: Receiver<thread::Result<T>>,
    abandoned: Arc<AtomicBool>,
    polls: bool,
    own_thread: Option<JoinHandle<()>>,
}

fn idle() -> MutexGuard<'static, Vec<Helper>> {
    lock(IDLE.get_or(Mutex::default))
}

/// Starts a call on a helper. If the process can have no more threads, the call is made here and
/// now.
pub(super) fn start<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
    let is_in_a_loop = LAST_RESULT
        .get()
        .is_some_and(|then| then.elapsed() < POLL_TIME);
    let (job, pending) = prepare(call, is_in_a_loop && !interrupt::is_worker());
    let idle_helper = idle().pop();
    match idle_helper.or_else(spawn_helper) {
        Some(helper) => helper
            .send(job)
            .expect("a helper ends only while it is listed as idle"),
        None => (job.call)(&|| ()),
    }
    pending
}

/// As [`start`], on a thread that has ended by the time that the result is handed out.
pub(super) fn start_once<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Pending<T> {
    let (job, mut pending) = prepare(call, false);
    let (sender, jobs) = mpsc::channel::<Job>();
    pending.own_thread = spawn(move || {
        for job in jobs {
            job.run(&|| ());
        }
    });
    if let Err(mpsc::SendError(job)) = sender.send(job) {
        (job.call)(&|| ());
    }
    pending
}

fn prepare<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
    polls: bool,
) -> (Job, Pending<T>) {
    let (sender, result) = mpsc::sync_channel(1);
    let call_and_send: Call = Box::new(move |on_return| {
        let outcome = panic::catch_unwind(AssertUnwindSafe(call));
        on_return();
        let _ = sender.send(outcome);
    });
    let abandoned = Arc::new(AtomicBool::new(false));
    let job = Job {
        call: call_and_send,
        abandoned: Arc::clone(&abandoned),
        polls,
    };
    let pending = Pending {
        result,
        abandoned,
        polls,
        own_thread: None,
    };
    (job, pending)
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    thread::Builder::new()
        .name("shardpack-mount".into())
        .stack_size(STACK_BYTES)
        .spawn(work)
        .ok()
}

fn spawn_helper() -> Option<Helper> {
    let (sender, jobs) = mpsc::channel();
    let helper = Arc::new(sender);
    let own = Arc::clone(&helper);
    spawn(move || serve(&own, &jobs))?;
    Some(helper)
}

fn serve(own: &Helper, jobs: &Receiver<Job>) {
    let mut polls = false;
    loop {
        if let Some(job) = receive(jobs, polls, Pool::IDLE_TIME) {
            polls = job.polls;
            job.run(&|| idle().push(Arc::clone(own)));
            continue;
        }
        let mut idle = idle();
        // Otherwise a caller has just picked this helper, and its job is on the way.
        if let Some(at) = idle.iter().position(|helper| Arc::ptr_eq(helper, own)) {
            idle.remove(at);
            return;
        }
    }
}

fn receive<T>(receiver: &Receiver<T>, polls: bool, limit: Duration) -> Option<T> {
    if polls {
        let started = Instant::now();
        while started.elapsed() < POLL_TIME {
            if let Ok(message) = receiver.try_recv() {
                return Some(message);
            }
            thread::yield_now();
        }
    }
    receiver.recv_timeout(limit).ok()
}

impl Job {
    fn run(self, on_return: &dyn Fn()) {
        interrupt::with_flag(self.abandoned, || (self.call)(on_return));
    }
}

impl<T> Pending<T> {
    /// The result, if it comes within `limit`.
    pub(super) fn wait_for(&mut self, limit: Duration) -> Option<T> {
        // Only the first wait polls.
        let polls = std::mem::take(&mut self.polls);
        let outcome = receive(&self.result, polls, limit)?;
        if let Some(thread) = self.own_thread.take() {
            let _ = thread.join();
        }
        LAST_RESULT.set(Some(Instant::now()));
        Some(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}
