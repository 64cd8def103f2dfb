//! The attempts that an operation makes, with their deadlines and the pauses between them.

use std::future;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shardpack_runtime::{ErrorExt, Result};
use tokio::time::timeout;

use super::Session;
use super::signing::Signing;
use crate::Backoff;
use crate::cloud::client::Client;
use crate::cloud::config::{Provider, is_region};
use crate::cloud::failure::{AttemptError, Retryable, classify};
use crate::cloud::transport::{Trace, WireError};
use crate::errors::storage_error;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(4));
/// An endpoint that has never answered is more likely mistyped than restarting.
const RETRY_TIMEOUT_IF_NEVER_REACHED: Duration = Duration::from_secs(5);
/// The last attempt gets at least this long to answer.
const MIN_READ_TIMEOUT: Duration = Duration::from_millis(500);
/// The longest single wait. One that takes much longer shows that the process was stopped.
const MAX_WAIT: Duration = Duration::from_millis(250);
/// Other processes may use up a new quota before an operation has its turn.
const MAX_RATE_LIMIT_WAITS: u32 = 4;
const TIMED_OUT: &str = "the request timed out, as the server sent nothing";

/// Makes a request until it succeeds, fails for good or has made no progress for too long.
pub(crate) async fn retry<T, F>(
    session: &Session,
    trace: &Trace,
    request: impl Fn(Arc<Client>) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T, AttemptError>>,
{
    let mut attempts = Attempts::new(session, trace);
    loop {
        if let Some(result) = attempts.make(&request).await? {
            return Ok(result);
        }
    }
}

/// The steps of [`retry`], for a caller whose requests differ from one attempt to the next.
pub(crate) struct Attempts<'a> {
    session: &'a Session,
    trace: &'a Trace,
    backoff: Backoff,
    signing: Signing,
    has_changed_region: bool,
    rate_limit_waits: u32,
    /// The latest cause other than silence.
    earlier_cause: Option<String>,
}

impl<'a> Attempts<'a> {
    pub(crate) fn new(session: &'a Session, trace: &'a Trace) -> Self {
        Self {
            session,
            trace,
            backoff: BACKOFF,
            signing: Signing::default(),
            has_changed_region: false,
            rate_limit_waits: 0,
            earlier_cause: None,
        }
    }

    /// Gives `None`, after a pause, if the caller should try again.
    pub(crate) async fn make<T, F>(
        &mut self,
        request: impl FnOnce(Arc<Client>) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, AttemptError>>,
    {
        let Some(client) = self.client().await? else {
            return Ok(None);
        };
        let sign_in = self.session.sign_in().await?;
        let settings = &self.session.settings;
        let limiter = &self.session.limiter;
        let queued = Instant::now();
        let permit = limiter.acquire().await;
        // Waiting behind requests that succeed is no sign that the store is failing.
        if let Some(success) = limiter.last_success() {
            self.trace.state().last_progress += success.saturating_duration_since(queued);
        }
        let started = Instant::now();
        let is_signed = client.is_signed;
        self.trace.begin_request();
        // The futures of `object_store` are large, and nesting them would strain a thread's stack.
        let work = Box::pin(self.trace.scope(async { request(client).await }));
        let error = match self.with_read_timeout(started, work).await {
            Ok(result) => {
                limiter.note_success();
                sign_in.note_success(is_signed);
                return Ok(Some(result));
            }
            Err(error) => error,
        };

        let mut on_wire = self.trace.state().error.take();
        if let Some(region) = self.other_region(on_wire.as_ref()) {
            self.has_changed_region = true;
            self.session.move_to(region).await;
            return Ok(None);
        }
        if let Some(WireError::Response(response)) = &mut on_wire {
            self.signing.redact(response);
            if self.signing.has_another_way(response, sign_in, settings)? {
                return Ok(None);
            }
        }
        let failure = classify(error, on_wire, settings, is_signed)?;
        if failure.is_throttling {
            limiter.note_throttling();
        }
        drop(permit);
        if let Some(wait) = failure.rate_limit_wait {
            self.wait_for_quota(wait).await?;
            return Ok(None);
        }
        let pause = self.next_pause(started, &failure)?;
        self.sleep(pause).await;
        Ok(None)
    }

    /// The client for the next attempt. Gives `None`, after a pause, if signing in has to be tried
    /// again.
    async fn client(&mut self) -> Result<Option<Arc<Client>>> {
        let started = Instant::now();
        let settings = &self.session.settings;
        let sign_in = self.session.sign_in().await?;
        let error = match self.signing.prepare(sign_in, settings).await {
            Ok(is_signed) => {
                // A slow sign-in is no sign that the store is failing.
                self.trace.note_stopped(started.elapsed());
                return self.session.client(is_signed).await.map(Some);
            }
            Err(error) => error,
        };
        let failure = classify(error, None, settings, true)?;
        let pause = self.next_pause(Instant::now(), &failure)?;
        self.sleep(pause).await;
        Ok(None)
    }

    /// Fails once no byte has moved for the read timeout, or for what is left of the retry timeout.
    async fn with_read_timeout<T>(
        &self,
        started: Instant,
        work: impl Future<Output = Result<T, AttemptError>>,
    ) -> Result<T, AttemptError> {
        let mut work = pin!(work);
        while let Some(left) = self.time_to_answer(started) {
            if let Some(result) = self.wait_briefly(left, &mut work).await {
                return result;
            }
        }
        Err(AttemptError::Transient(TIMED_OUT.into()))
    }

    /// How much longer the attempt that began at `started` may stay silent, if at all.
    fn time_to_answer(&self, started: Instant) -> Option<Duration> {
        let settings = &self.session.settings;
        let state = self.trace.state();
        let stalled = started.saturating_duration_since(state.last_progress);
        let left = settings.retry_timeout.saturating_sub(stalled);
        let allowed = settings.read_timeout.min(left.max(MIN_READ_TIMEOUT));
        allowed.checked_sub(state.last_activity.elapsed())
    }

    /// The server has said when it will serve again, so this wait does not count as a stall.
    async fn wait_for_quota(&mut self, wait: Duration) -> Result<()> {
        if self.rate_limit_waits == MAX_RATE_LIMIT_WAITS {
            let cause = format!(
                "the server's rate limit was still reached after {MAX_RATE_LIMIT_WAITS} waits"
            );
            let remedy = "use fewer processes at once, or a token that has a higher limit";
            return Err(storage_error(cause).remedy(remedy));
        }
        self.rate_limit_waits += 1;
        {
            let mut state = self.trace.state();
            state.failed_attempts += 1;
            state.is_in_flight = false;
        }
        self.sleep(wait).await;
        self.trace.state().last_progress = Instant::now();
        Ok(())
    }

    async fn sleep(&self, pause: Duration) {
        let end = Instant::now() + pause;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.wait_briefly(left, future::pending::<()>()).await;
        }
    }

    /// The result of `work`, if it comes within `limit` and [`MAX_WAIT`].
    async fn wait_briefly<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let began = Instant::now();
        let result = timeout(limit.min(MAX_WAIT), work).await.ok();
        if let Some(stopped) = began.elapsed().checked_sub(2 * MAX_WAIT) {
            self.trace.note_stopped(stopped);
        }
        result
    }

    /// The region that S3 says the bucket is in. An operation follows that only once.
    fn other_region(&self, on_wire: Option<&WireError>) -> Option<String> {
        let Some(WireError::Response(response)) = on_wire else {
            return None;
        };
        let is_s3 = matches!(self.session.settings.provider, Provider::S3(_));
        if self.has_changed_region || !is_s3 || !response.is_misdirected() {
            return None;
        }
        response.region.clone().filter(|region| is_region(region))
    }

    /// Fails if the time is up.
    fn next_pause(&mut self, started: Instant, failure: &Retryable) -> Result<Duration> {
        let settings = &self.session.settings;
        let was_never_reached =
            failure.is_unreachable && self.session.limiter.last_success().is_none();
        let mut retry_timeout = settings.retry_timeout;
        if was_never_reached {
            retry_timeout = retry_timeout.min(RETRY_TIMEOUT_IF_NEVER_REACHED);
        }
        let mut state = self.trace.state();
        state.failed_attempts += 1;
        state.is_in_flight = false;
        let stalled = state.last_progress.elapsed();
        let Some(left) = retry_timeout.checked_sub(stalled) else {
            let remedy = if was_never_reached {
                format!("check the network and the address {}", settings.address)
            } else {
                "try again later, or raise the storage option retry_timeout".into()
            };
            let seconds = stalled.as_secs_f64();
            let reason = self.reason(failure);
            let cause = format!("gave up after {seconds:.1} s without progress: {reason}");
            return Err(storage_error(cause).remedy(remedy));
        };
        if state.last_progress > started {
            self.backoff = BACKOFF;
        }
        if failure.cause != TIMED_OUT {
            self.earlier_cause = Some(failure.cause.clone());
        }
        let pause = self.backoff.next_pause() + failure.retry_after.min(left);
        Ok(pause.min(left))
    }

    /// The last attempt has little time, so its silence alone may hide what a slow server had said.
    fn reason(&self, last: &Retryable) -> String {
        match &self.earlier_cause {
            Some(earlier) if last.cause == TIMED_OUT => format!("{earlier}, and then {TIMED_OUT}"),
            _ => last.cause.clone(),
        }
    }
}
