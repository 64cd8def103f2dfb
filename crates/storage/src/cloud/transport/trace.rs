//! What happened on the wire during one operation.
//!
//! `object_store` tells neither when bytes last moved nor, but in prose, what a server answered.
//! The transport beneath it notes both here, finding the trace through a task-local variable.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use shardpack_runtime::{Error, lock};

use super::error_response::ErrorResponse;

tokio::task_local! {
    static CURRENT: Trace;
}

/// Clones share what they note.
#[derive(Clone)]
pub(crate) struct Trace(Arc<Mutex<TraceState>>);

pub(crate) struct TraceState {
    /// When a byte last moved.
    pub(crate) last_activity: Instant,
    /// When the operation last got further than ever before.
    pub(crate) last_progress: Instant,
    furthest_bytes: u64,
    pub(crate) failed_attempts: u32,
    /// False while the operation waits for its turn or pauses between attempts.
    pub(crate) is_in_flight: bool,
    /// The status of the latest request's reply.
    pub(super) status: Option<u16>,
    /// What went wrong with the latest request.
    pub(crate) error: Option<WireError>,
}

/// How a request failed. Its texts are not redacted yet.
pub(crate) enum WireError {
    Unreachable(String),
    Disconnected(String),
    /// It would fail in the same way again.
    Permanent(String),
    /// The server answered a TLS handshake with something else.
    NoTls,
    /// The server reported success, but its reply cannot be used.
    Unusable(Error),
    Response(ErrorResponse),
}

impl Trace {
    pub(crate) fn new() -> Self {
        let now = Instant::now();
        let state = TraceState {
            last_activity: now,
            last_progress: now,
            furthest_bytes: 0,
            failed_attempts: 0,
            is_in_flight: false,
            status: None,
            error: None,
        };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(super) fn current() -> Self {
        CURRENT
            .try_with(Self::clone)
            .unwrap_or_else(|_| Self::new())
    }

    /// The work, whose requests report to this trace.
    pub(crate) fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, TraceState> {
        lock(&self.0)
    }

    /// The status of the latest request's reply.
    pub(crate) fn status(&self) -> Option<u16> {
        self.state().status
    }

    /// Whether the server refused the latest request with this code.
    pub(crate) fn has_code(&self, code: &str) -> bool {
        matches!(&self.state().error, Some(WireError::Response(response)) if response.code == code)
    }

    pub(crate) fn was_retried(&self) -> bool {
        self.state().failed_attempts > 0
    }

    /// How long no byte has moved, or `None` if no request is in flight.
    pub(crate) fn silence(&self) -> Option<Duration> {
        let state = self.state();
        state.is_in_flight.then(|| state.last_activity.elapsed())
    }

    /// Forgets the previous request.
    pub(crate) fn begin_request(&self) {
        let mut state = self.state();
        state.last_activity = Instant::now();
        state.status = None;
        state.error = None;
        state.is_in_flight = true;
    }

    pub(super) fn note_activity(&self) {
        self.state().last_activity = Instant::now();
    }

    /// The transfer has got this far. Moving the same bytes again is no progress.
    pub(crate) fn note_progress(&self, bytes: u64) {
        let mut state = self.state();
        let now = Instant::now();
        state.last_activity = now;
        if bytes > state.furthest_bytes {
            state.furthest_bytes = bytes;
            state.last_progress = now;
        }
    }

    /// This much time has passed while the process was stopped, and is not held against the
    /// operation.
    pub(crate) fn note_stopped(&self, time: Duration) {
        let mut state = self.state();
        state.last_progress = (state.last_progress + time).min(Instant::now());
    }
}
