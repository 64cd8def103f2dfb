//! Why an attempt failed, and whether another may succeed.

use std::time::Duration;

use object_store::client::HttpError;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::config::Settings;
use super::transport::WireError;
use crate::errors::{HOW_TO_TRUST, UNKNOWN_ISSUER, storage_error};

/// How an attempt failed.
pub(super) enum AttemptError {
    /// Nothing is to be gained by another attempt.
    Fatal(Error),
    /// Another attempt may succeed.
    Transient(String),
    /// No request was made, since the server takes none for this long.
    RateLimited(Duration),
    /// The trace says why.
    Traced,
    /// `object_store` failed; the trace says why if that was on the wire.
    Store(object_store::Error),
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<object_store::Error> for AttemptError {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<HttpError> for AttemptError {
    fn from(_: HttpError) -> Self {
        Self::Traced
    }
}

/// A failure that is worth another attempt.
pub(super) struct Retryable {
    pub(super) cause: String,
    pub(super) is_throttling: bool,
    pub(super) is_unreachable: bool,
    /// How long the server has asked us to wait.
    pub(super) retry_after: Duration,
    /// How long it is until a quota of requests that is used up starts anew.
    pub(super) rate_limit_wait: Option<Duration>,
}

impl Retryable {
    fn new(cause: String) -> Self {
        Self {
            cause,
            is_throttling: false,
            is_unreachable: false,
            retry_after: Duration::ZERO,
            rate_limit_wait: None,
        }
    }
}

/// Fails if another attempt would be of no use.
pub(super) fn classify(
    error: AttemptError,
    on_wire: Option<WireError>,
    settings: &Settings,
    is_signed: bool,
) -> Result<Retryable> {
    let redact = |text: &dyn ToString| settings.secrets.redact(&text.to_string());
    match (error, on_wire) {
        (AttemptError::Fatal(error), _) => Err(error),
        (AttemptError::Transient(cause), _) => Ok(Retryable::new(cause)),
        (AttemptError::RateLimited(wait), _) => Ok(Retryable {
            rate_limit_wait: Some(wait),
            ..Retryable::new("the rate limit is reached".into())
        }),
        (_, Some(WireError::Disconnected(cause))) => {
            let cause = format!("the connection broke: {}", redact(&cause));
            Ok(Retryable::new(cause))
        }
        (_, Some(WireError::Unreachable(cause))) => {
            let cause = format!("no connection could be made: {}", redact(&cause));
            Ok(Retryable {
                is_unreachable: true,
                ..Retryable::new(cause)
            })
        }
        (_, Some(WireError::Permanent(cause))) if cause.contains(UNKNOWN_ISSUER) => {
            let cause = format!("the request failed: {}", redact(&cause));
            Err(storage_error(cause).remedy(HOW_TO_TRUST))
        }
        (_, Some(WireError::Permanent(cause))) => Err(storage_error(format!(
            "the request failed: {}",
            redact(&cause)
        ))),
        (_, Some(WireError::NoTls)) => {
            let cause = "the request failed: the server does not speak TLS";
            Err(storage_error(cause).remedy("use http://, or check the port"))
        }
        (_, Some(WireError::Unusable(error))) => Err(error),
        (_, Some(WireError::Response(response))) if response.is_transient() => Ok(Retryable {
            is_throttling: response.is_throttling(),
            retry_after: response.retry_after.unwrap_or_default(),
            rate_limit_wait: response.rate_limit_wait,
            ..Retryable::new(response.answer(settings))
        }),
        (_, Some(WireError::Response(response))) => Err(response.explain(settings, is_signed)),
        (AttemptError::Store(error), None) => Err(storage_error(redact(&error))),
        (AttemptError::Traced, None) => Err(storage_error("the request could not be made")),
    }
}
