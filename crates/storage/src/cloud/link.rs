//! One process's connection to a store, and the attempts that an operation makes over it.

use std::future;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::aws::is_region;
use super::client::Client;
use super::fault::{Fault, Setback, judge};
use super::gate::Gate;
use super::settings::{Provider, Settings};
use super::stragglers::Stragglers;
use super::watch::{Trouble, Watch};
use crate::backoff::Backoff;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(4));
/// An endpoint that has never answered is more likely mistyped than restarting.
const PATIENCE_WITH_DEAD: Duration = Duration::from_secs(5);
/// The last attempt gets at least this long to answer.
const MIN_SILENCE: Duration = Duration::from_millis(500);
/// The longest single wait. One that takes much longer shows that the process was stopped.
const MAX_WAIT: Duration = Duration::from_millis(250);

pub(super) struct Link {
    pub(super) settings: Arc<Settings>,
    pub(super) stragglers: Stragglers,
    gate: Gate,
    /// The client once it is made, and the region that S3 has sent us to.
    client: Mutex<(Option<Arc<Client>>, Option<String>)>,
}

impl Link {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            stragglers: Stragglers::new(),
            gate: Gate::new(),
            client: Mutex::default(),
        }
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let (client, region) = &mut *self.client.lock().await;
        match client {
            Some(client) => Ok(Arc::clone(client)),
            None => Ok(Arc::clone(client.insert(Arc::new(
                Client::connect(&self.settings, region.as_deref()).await?,
            )))),
        }
    }

    async fn move_to(&self, region: String) {
        let mut client = self.client.lock().await;
        if client.1.as_ref() != Some(&region) {
            *client = (None, Some(region));
        }
    }

    pub(super) fn attempts(&self, watch: &Watch) -> Attempts<'_> {
        Attempts {
            link: self,
            watch: watch.clone(),
            backoff: BACKOFF,
            has_moved: false,
        }
    }

    /// Makes a request until it succeeds, fails for good or has made no progress for too long.
    pub(super) async fn persist<T, F>(
        &self,
        watch: &Watch,
        request: impl Fn(Arc<Client>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut attempts = self.attempts(watch);
        loop {
            if let Some(result) = attempts.make(&request).await? {
                return Ok(result);
            }
        }
    }
}

pub(super) struct Attempts<'a> {
    link: &'a Link,
    watch: Watch,
    backoff: Backoff,
    has_moved: bool,
}

impl Attempts<'_> {
    /// Gives `None`, after a pause, if the caller should try again.
    pub(super) async fn make<T, F>(
        &mut self,
        request: impl FnOnce(Arc<Client>) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let Link { settings, gate, .. } = self.link;
        let queued = Instant::now();
        let client = self.link.client().await?;
        let place = gate.enter().await;
        // Waiting behind requests that succeed is no sign of trouble.
        if let Some(success) = gate.last_success() {
            self.watch.seen().advanced += success.saturating_duration_since(queued);
        }
        let (started, is_signed) = (Instant::now(), client.is_signed);
        self.watch.begin();
        let mut has_credentials = false;
        // The futures of `object_store` are large, and nesting them would strain a thread's stack.
        let work = Box::pin(self.watch.over(async {
            client
                .refresh_credentials()
                .await
                .map_err(Fault::Credentials)?;
            has_credentials = true;
            request(client).await
        }));
        let fault = match self.unless_silent(started, work).await {
            Ok(result) => {
                gate.succeed();
                return Ok(Some(result));
            }
            Err(fault) => fault,
        };
        let trouble = self.watch.seen().trouble.take();
        if let Some(region) = self.other_region(trouble.as_ref()) {
            self.has_moved = true;
            self.link.move_to(region).await;
            return Ok(None);
        }
        let mut setback = judge(fault, trouble, settings, is_signed)?;
        if !has_credentials {
            let cause = format!(
                "the service that gives access tokens failed: {}",
                setback.cause
            );
            setback = Setback {
                cause,
                least_pause: setback.least_pause,
                ..Setback::default()
            };
        }
        if setback.is_throttling {
            gate.throttle();
        }
        drop(place);
        let end = Instant::now() + self.pause(started, setback)?;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.wait_briefly(left, future::pending::<()>()).await;
        }
        Ok(None)
    }

    /// The result of `work`, if it comes within `limit` and [`MAX_WAIT`].
    async fn wait_briefly<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let began = Instant::now();
        let result = timeout(limit.min(MAX_WAIT), work).await.ok();
        if let Some(stopped) = began.elapsed().checked_sub(2 * MAX_WAIT) {
            self.watch.excuse(stopped);
        }
        result
    }

    async fn unless_silent<T>(
        &self,
        started: Instant,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let Settings {
            silence, patience, ..
        } = *self.link.settings;
        let mut work = pin!(work);
        loop {
            let (heard, advanced) = {
                let seen = self.watch.seen();
                (seen.heard, seen.advanced)
            };
            let left = patience.saturating_sub(started.saturating_duration_since(advanced));
            let allowed = silence.min(left.max(MIN_SILENCE));
            let Some(wait) = allowed.checked_sub(heard.elapsed()) else {
                return Err(Fault::Passing(
                    "the request timed out, as the server sent nothing".into(),
                ));
            };
            if let Some(result) = self.wait_briefly(wait, &mut work).await {
                return result;
            }
        }
    }

    fn other_region(&self, trouble: Option<&Trouble>) -> Option<String> {
        let Some(Trouble::Refused(refusal)) = trouble else {
            return None;
        };
        let is_misdirected =
            matches!(refusal.status.as_u16(), 301 | 307 | 400) || refusal.redirected_to.is_some();
        let may_move = !self.has_moved && matches!(self.link.settings.provider, Provider::S3(_));
        refusal
            .region
            .clone()
            .filter(|region| may_move && is_misdirected && is_region(region))
    }

    /// Fails if the time is up.
    fn pause(&mut self, started: Instant, setback: Setback) -> Result<Duration> {
        let settings = &self.link.settings;
        let is_dead = setback.is_unreachable && self.link.gate.last_success().is_none();
        let patience = if is_dead {
            settings.patience.min(PATIENCE_WITH_DEAD)
        } else {
            settings.patience
        };
        let mut seen = self.watch.seen();
        seen.failed_attempts += 1;
        seen.is_in_flight = false;
        let stuck = seen.advanced.elapsed();
        let Some(left) = patience.checked_sub(stuck) else {
            let remedy = match is_dead {
                true => format!("check the network and the address {}", settings.address),
                false => "try again later, or raise the storage option retry_timeout".into(),
            };
            let cause = format!(
                "gave up after {:.1} s without progress: {}",
                stuck.as_secs_f64(),
                setback.cause
            );
            return Err(Error::new(ErrorKind::Storage, cause).remedy(remedy));
        };
        if seen.advanced > started {
            self.backoff = BACKOFF;
        }
        Ok((self.backoff.next_pause() + setback.least_pause.min(left)).min(left))
    }
}
