//! The bridge from blocking callers to Tokio.
//!
//! Work runs on the runtime's own threads while the caller waits on a channel, so the caller may
//! itself be inside another runtime.

use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, PerProcess, Result, interrupt};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use shardpack_runtime::fork;

static RUNTIME: PerProcess<OnceLock<Result<Runtime>>> = PerProcess::new();

/// Work that has been started. Dropping it cancels the work.
pub(super) struct Pending<T> {
    /// Taken only to be leaked in a forked child, where its locks may be held for ever.
    ends: Option<(Receiver<Result<T>>, AbortHandle)>,
    epoch: u64,
}

pub(super) fn start<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<Pending<T>> {
    let runtime = RUNTIME.get_or(OnceLock::new).get_or_init(|| {
        let threads = cores().min(16);
        Ok(Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("shardpack-net")
            .enable_all()
            .build()?)
    });
    let (sender, receiver) = mpsc::sync_channel(1);
    let task = runtime
        .as_ref()
        .map_err(Error::clone)?
        .spawn(async move { drop(sender.send(work.await)) });
    Ok(Pending {
        ends: Some((receiver, task.abort_handle())),
        epoch: fork::epoch(),
    })
}

impl<T> Pending<T> {
    pub(super) fn wait(self) -> Result<T> {
        let Some((receiver, _)) = self.ends.as_ref().filter(|_| self.epoch == fork::epoch()) else {
            return Err(Error::usage(
                "this request was started before a fork; start it again in this process",
            ));
        };
        loop {
            match receiver.recv_timeout(interrupt::SLICE) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => interrupt::check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(
                        ErrorKind::Storage,
                        "the request ended without a result",
                    ));
                }
            }
        }
    }

    /// Lets the work go on with nobody waiting for it.
    pub(super) fn detach(mut self) {
        self.ends = None;
    }

    /// Waits a limited time, even on a thread that has been interrupted.
    pub(super) fn linger(self, limit: std::time::Duration) {
        if let Some((receiver, _)) = &self.ends {
            let _ = receiver.recv_timeout(limit);
        }
        self.detach();
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        match self.ends.take() {
            Some((_, task)) if self.epoch == fork::epoch() => task.abort(),
            inherited => std::mem::forget(inherited),
        }
    }
}
