//! Requests that carry the token to the hub alone, and that stop while its rate limit is reached.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use object_store::client::HttpResponse;
use reqwest::Url;
use shardpack_runtime::{lock, warning};

use crate::cloud::config::HubConfig;
use crate::cloud::failure::AttemptError;
use crate::cloud::transport::{Redirects, Transport, rate_limit_wait};

pub(super) struct Connection {
    pub(super) config: Arc<HubConfig>,
    transport: Transport,
    /// What the hub last accepted, which may be no token at all.
    token: Mutex<Option<String>>,
    limited_until: Mutex<Instant>,
}

impl Connection {
    pub(super) fn new(config: &Arc<HubConfig>, transport: &Transport) -> Self {
        Self {
            config: Arc::clone(config),
            transport: transport.clone(),
            token: Mutex::new(config.token.read()),
            limited_until: Mutex::new(Instant::now()),
        }
    }

    /// The URL on the hub that has these parts before and after the dataset's name.
    pub(super) fn url(&self, before: &[&str], after: &[&str]) -> Url {
        let mut url = self.config.endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(before);
            parts.extend(self.config.url.dataset.split('/'));
            parts.extend(after);
        }
        url
    }

    pub(super) fn is_hub(&self, url: &Url) -> bool {
        url.origin() == self.config.endpoint.origin()
    }

    /// Makes a request to any host, and follows its redirects.
    pub(super) async fn send(
        &self,
        method: Method,
        url: Url,
        range: Option<Range<u64>>,
    ) -> Result<HttpResponse, AttemptError> {
        if self.is_hub(&url) {
            return self.ask_hub(method, url, range, Redirects::Follow).await;
        }
        let request = self.transport.read_request(method, url, range, None)?;
        Ok(self.transport.send(request).await?)
    }

    /// A token that is refused may have been renewed since it was read. Failing that, a public
    /// dataset needs none.
    pub(super) async fn ask_hub(
        &self,
        method: Method,
        url: Url,
        range: Option<Range<u64>>,
        redirects: Redirects,
    ) -> Result<HttpResponse, AttemptError> {
        let now = Instant::now();
        let wait = lock(&self.limited_until).saturating_duration_since(now);
        if !wait.is_zero() {
            return Err(AttemptError::RateLimited(wait));
        }
        let transport = &self.transport;
        let mut token = lock(&self.token).clone();
        let mut refused = Vec::new();
        loop {
            let bearer = token.as_deref();
            let request =
                transport.read_request(method.clone(), url.clone(), range.clone(), bearer)?;
            let reply = transport.send_with(request, redirects).await?;
            if let Some(wait) = rate_limit_wait(reply.status(), reply.headers()) {
                self.note_limit(wait);
            } else if reply.status() == StatusCode::UNAUTHORIZED {
                refused.push(token);
                let mut others = [self.config.token.read(), None].into_iter();
                if let Some(other) = others.find(|other| !refused.contains(other)) {
                    token = other;
                    continue;
                }
            } else if !refused.is_empty() {
                *lock(&self.token) = token;
            }
            return Ok(reply);
        }
    }

    fn note_limit(&self, wait: Duration) {
        let now = Instant::now();
        let earlier = std::mem::replace(&mut *lock(&self.limited_until), now + wait);
        if earlier <= now {
            let dataset = &self.config.url.dataset;
            let seconds = wait.as_secs();
            warning::report(&format!(
                "{dataset}: the hub's rate limit is reached, so requests wait for {seconds} s"
            ));
        }
    }
}
