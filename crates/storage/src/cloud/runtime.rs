//! The bridge from blocking callers to Tokio.
//!
//! Work runs on the runtime's own threads while the caller waits on a channel, so the caller may
//! itself be inside another runtime.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, PerProcess, Result, fork, interrupt};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use crate::errors::storage_error;

const MAX_THREADS: usize = 16;

static RUNTIME: PerProcess<OnceLock<Result<Runtime>>> = PerProcess::new();

/// Work that has been started. Dropping it cancels the work.
pub(super) struct Pending<T> {
    /// Taken to be detached, or to be leaked in a forked child, where its locks may be held for
    /// ever.
    task: Option<Task<T>>,
    fork_epoch: u64,
}

struct Task<T> {
    result: Receiver<Result<T>>,
    handle: AbortHandle,
}

fn new_runtime() -> Result<Runtime> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(cores().min(MAX_THREADS))
        .thread_name("shardpack-net")
        .enable_all()
        .build()?;
    Ok(runtime)
}

pub(super) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<Pending<T>> {
    let runtime = RUNTIME.get_or(OnceLock::new).get_or_init(new_runtime);
    let runtime = runtime.as_ref().map_err(Error::clone)?;
    let (sender, result) = mpsc::sync_channel(1);
    let spawned = runtime.spawn(async move {
        // Nobody may be waiting any longer.
        let _ = sender.send(work.await);
    });
    let handle = spawned.abort_handle();
    Ok(Pending {
        task: Some(Task { result, handle }),
        fork_epoch: fork::epoch(),
    })
}

/// Starts the work and waits for it. Fails if interrupted.
pub(super) fn block_on<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    spawn(work)?.wait()
}

impl<T> Pending<T> {
    fn is_inherited(&self) -> bool {
        self.fork_epoch != fork::epoch()
    }

    pub(super) fn wait(self) -> Result<T> {
        let task = match &self.task {
            Some(task) if !self.is_inherited() => task,
            _ => {
                return Err(Error::usage("this request was started before a fork")
                    .remedy("start it again in this process"));
            }
        };
        loop {
            match task.result.recv_timeout(interrupt::SLICE) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => interrupt::check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(storage_error("the request ended without a result"));
                }
            }
        }
    }

    /// Waits a limited time, even on a thread that has been interrupted. After that the work goes
    /// on with nobody waiting for it.
    pub(super) fn detach_after(mut self, limit: Duration) {
        if let Some(task) = self.task.take() {
            let _ = task.result.recv_timeout(limit);
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        match self.task.take() {
            Some(task) if !self.is_inherited() => task.handle.abort(),
            inherited => std::mem::forget(inherited),
        }
    }
}
