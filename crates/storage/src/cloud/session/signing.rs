//! Whether an attempt is signed, and what to try after the store has denied one.
//!
//! An identity that was merely found, such as a login of last month, must not stand between the
//! user and a public bucket. So where sign-in is optional, a request that is denied is repeated the
//! other way, and the way that worked is kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use shardpack_runtime::{Error, ErrorExt, Result};
use tokio::time::{Instant, timeout_at};

use crate::cloud::config::{Identity, Settings};
use crate::cloud::failure::AttemptError;
use crate::cloud::sign_in::{Answer, Grant, NoToken, TokenCache};
use crate::cloud::transport::{ErrorResponse, sign_in_clients};
use crate::errors::storage_error;
use crate::{SignInReport, TriedSource};

/// How long the first requests wait for an optional sign-in before they try without.
const PATIENCE: Duration = Duration::from_millis(900);
/// How often one operation may blame a denial on a token that expired on the way.
const MAX_OUTDATED_TOKENS: u32 = 5;

/// What a session knows about signing.
pub(super) struct SignIn {
    pub(super) tokens: Option<Arc<TokenCache>>,
    end_of_patience: Instant,
    /// The latest request that succeeded was unsigned.
    is_public: AtomicBool,
}

impl SignIn {
    pub(super) fn start(settings: &Settings) -> Result<Self> {
        let mut tokens = None;
        if let Identity::Chain(chain) = &settings.identity {
            let cache = TokenCache::start(Arc::clone(chain), sign_in_clients(settings)?);
            tokens = Some(Arc::new(cache));
        }
        Ok(Self {
            tokens,
            end_of_patience: Instant::now() + PATIENCE,
            is_public: AtomicBool::new(false),
        })
    }

    pub(super) fn note_success(&self, is_signed: bool) {
        self.is_public.store(!is_signed, Ordering::Relaxed);
    }

    pub(super) async fn report(&self, settings: &Settings) -> SignInReport {
        let Some(tokens) = &self.tokens else {
            return SignInReport {
                source: fixed_source(settings),
                tried: Vec::new(),
            };
        };
        let report = tokens.report().await;
        let mut tried = redacted(&report.answers, tokens, settings);
        let mut source = report.in_use;
        if let Some(unused) = source.take_if(|_| self.is_public.load(Ordering::Relaxed)) {
            tried.push(TriedSource {
                source: unused,
                answer: "it gave a token, but the store is read without one".into(),
            });
        }
        SignInReport { source, tried }
    }
}

/// Where the credentials of a store without a chain come from, if it has any.
fn fixed_source(settings: &Settings) -> Option<String> {
    if let Some(hub) = settings.hub() {
        return hub.token.read().map(|_| hub.token.to_string());
    }
    matches!(settings.identity, Identity::Configured).then(|| settings.secrets.origin())
}

/// The sources' answers, safe to print. One about a renewal may repeat the token.
fn redacted(answers: &[Answer], tokens: &TokenCache, settings: &Settings) -> Vec<TriedSource> {
    let mut tried = Vec::new();
    for Answer { source, failure } in answers {
        let mut reason = failure.reason().to_owned();
        if let Some(grant) = tokens.newest() {
            for secret in grant.token.credential.secrets() {
                reason = reason.replace(secret, "<hidden>");
            }
        }
        tried.push(TriedSource {
            source: source.clone(),
            answer: settings.secrets.redact(&reason),
        });
    }
    tried
}

/// What one operation has tried.
#[derive(Default)]
pub(super) struct Signing {
    /// The token of the latest attempt.
    grant: Option<Arc<Grant>>,
    outdated_tokens: u32,
    has_rejected_token: bool,
    signed_denial: Option<Error>,
    unsigned_denial: Option<Error>,
}

impl Signing {
    /// Whether the next attempt is signed. It waits for a token if one is needed.
    pub(super) async fn prepare(
        &mut self,
        sign_in: &SignIn,
        settings: &Settings,
    ) -> Result<bool, AttemptError> {
        let Some(tokens) = &sign_in.tokens else {
            return Ok(!matches!(settings.identity, Identity::Anonymous));
        };
        self.grant = if tokens.is_required() || self.unsigned_denial.is_some() {
            let token = tokens.token().await;
            Some(token.map_err(|no_token| self.explain(&no_token, tokens, settings))?)
        } else if self.signed_denial.is_some() || sign_in.is_public.load(Ordering::Relaxed) {
            None
        } else if tokens.newest().is_some() {
            tokens.token().await.ok()
        } else {
            let token = timeout_at(sign_in.end_of_patience, tokens.token()).await;
            token.ok().and_then(Result::ok)
        };
        Ok(self.grant.is_some())
    }

    fn explain(
        &self,
        no_token: &NoToken,
        tokens: &TokenCache,
        settings: &Settings,
    ) -> AttemptError {
        let mut answers = Vec::new();
        for TriedSource { source, answer } in redacted(&no_token.answers, tokens, settings) {
            answers.push(format!("{source}: {answer}"));
        }
        let cause = format!("signing in failed [{}]", answers.join("; "));
        if no_token.is_transient {
            return AttemptError::Transient(cause);
        }
        AttemptError::Fatal(match &self.unsigned_denial {
            Some(denial) => denial.clone().remedy(cause),
            None if settings.is_datastore() => storage_error(cause)
                .remedy("check the path, and that this identity may read the workspace"),
            None => storage_error(cause).remedy(
                "sign in again, or for a public bucket set the storage option skip_signature=true",
            ),
        })
    }

    /// Takes the token out of what a server said, in case it repeats it.
    pub(super) fn redact(&self, response: &mut ErrorResponse) {
        if let Some(grant) = &self.grant {
            response.hide(&grant.token.credential.secrets());
        }
    }

    /// Whether the request is worth repeating with another token, or with none. Fails if it has
    /// been denied both ways.
    pub(super) fn has_another_way(
        &mut self,
        response: &ErrorResponse,
        sign_in: &SignIn,
        settings: &Settings,
    ) -> Result<bool> {
        let is_signed = self.grant.is_some();
        let Some(tokens) = &sign_in.tokens else {
            return Ok(false);
        };
        if !response.is_denial(is_signed) {
            return Ok(false);
        }
        if let Some(grant) = &self.grant
            && grant.token.expires.is_some()
        {
            if tokens.is_outdated(grant) && self.outdated_tokens < MAX_OUTDATED_TOKENS {
                self.outdated_tokens += 1;
                return Ok(true);
            }
            if response.is_unauthenticated() && !self.has_rejected_token {
                self.has_rejected_token = true;
                tokens.reject(grant);
                return Ok(true);
            }
        }
        if tokens.is_required() {
            return Ok(false);
        }
        let denial = Some(response.explain(settings, is_signed));
        if is_signed {
            self.signed_denial = denial;
        } else {
            self.unsigned_denial = denial;
        }
        match (&self.signed_denial, &self.unsigned_denial) {
            (Some(denial), Some(_)) => Err(denial.clone()),
            _ => Ok(true),
        }
    }
}
