//! What happened on the wire during one operation.
//!
//! `object_store` tells neither when bytes last moved nor, but in prose, what a server answered. The
//! transport beneath it notes both here, finding the watch through a task-local variable.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use shardpack_runtime::{Error, lock};

use super::refusal::Refusal;

tokio::task_local! {
    static CURRENT: Watch;
}

#[derive(Clone)]
pub(super) struct Watch(Arc<Mutex<Seen>>);

pub(super) struct Seen {
    /// When a byte last moved.
    pub(super) heard: Instant,
    /// When the operation last got further than ever before.
    pub(super) advanced: Instant,
    furthest_bytes: u64,
    pub(super) failed_attempts: u32,
    /// False while the operation waits for its turn or pauses between attempts.
    pub(super) is_in_flight: bool,
    /// The status of the latest request's reply.
    pub(super) status: Option<u16>,
    /// What went wrong with the latest request.
    pub(super) trouble: Option<Trouble>,
}

/// Its texts are not scrubbed yet.
pub(super) enum Trouble {
    Unreachable(String),
    Broken(String),
    /// It would fail in the same way again.
    Hopeless(String),
    /// The server reported success, but its reply cannot be used.
    Unusable(Error),
    Refused(Refusal),
}

impl Watch {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        let seen = Seen {
            heard: now,
            advanced: now,
            furthest_bytes: 0,
            failed_attempts: 0,
            is_in_flight: false,
            status: None,
            trouble: None,
        };
        Self(Arc::new(Mutex::new(seen)))
    }

    pub(super) fn current() -> Self {
        CURRENT
            .try_with(Self::clone)
            .unwrap_or_else(|_| Self::new())
    }

    pub(super) fn over<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    pub(super) fn seen(&self) -> MutexGuard<'_, Seen> {
        lock(&self.0)
    }

    pub(super) fn hear(&self) {
        self.seen().heard = Instant::now();
    }

    /// This much time has passed while the process was stopped, and is not held against the operation.
    pub(super) fn excuse(&self, time: Duration) {
        let mut seen = self.seen();
        seen.advanced = (seen.advanced + time).min(Instant::now());
    }

    /// Forgets the previous request.
    pub(super) fn begin(&self) {
        let mut seen = self.seen();
        (seen.heard, seen.status, seen.trouble, seen.is_in_flight) =
            (Instant::now(), None, None, true);
    }

    /// The transfer has got this far. Moving the same bytes again is no progress.
    pub(super) fn reach(&self, bytes: u64) {
        let mut seen = self.seen();
        seen.heard = Instant::now();
        if bytes > seen.furthest_bytes {
            (seen.furthest_bytes, seen.advanced) = (bytes, seen.heard);
        }
    }
}
