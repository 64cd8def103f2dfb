//! Why an attempt failed, whether another may succeed, and what to tell the user.

use std::time::Duration;

use object_store::client::HttpError;

use super::settings::{Provider, Settings};
use super::watch::{Refusal, Trouble};
use crate::{Error, ErrorKind};

/// How an attempt failed.
pub(super) enum Fault {
    /// Nothing is to be gained by another attempt.
    Final(Error),
    /// Another attempt may succeed.
    Passing(String),
    /// The watch knows why.
    Noted,
    /// `object_store` failed; the watch knows why if the fault was on the wire.
    Store(object_store::Error),
    /// The same, while it fetched a token.
    Credentials(object_store::Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<HttpError> for Fault {
    fn from(_: HttpError) -> Self {
        Self::Noted
    }
}

/// A failure that is worth another attempt.
#[derive(Default)]
pub(super) struct Setback {
    pub(super) cause: String,
    pub(super) is_throttling: bool,
    pub(super) is_unreachable: bool,
    pub(super) least_pause: Duration,
}

/// Fails if another attempt would be of no use.
pub(super) fn judge(
    fault: Fault,
    trouble: Option<Trouble>,
    settings: &Settings,
    is_signed: bool,
) -> Result<Setback, Error> {
    let scrub = |text: &str| settings.secrets.scrub(text);
    let passing = |cause| Setback { cause, ..Setback::default() };
    let failed = |cause| Err(Error::new(ErrorKind::Storage, cause));
    let no_token = |cause| {
        Err(Error::new(ErrorKind::Denied, format!("no access token could be had: {cause}"))
            .remedy("check the credentials"))
    };
    match (fault, trouble) {
        (Fault::Final(error), _) => Err(error),
        (Fault::Passing(cause), _) => Ok(passing(cause)),
        (_, Some(Trouble::Broken(cause))) => Ok(passing(format!("the connection broke: {}", scrub(&cause)))),
        (_, Some(Trouble::Unreachable(cause))) => Ok(Setback {
            is_unreachable: true,
            ..passing(format!("no connection could be made: {}", scrub(&cause)))
        }),
        (_, Some(Trouble::Hopeless(cause))) => failed(format!("the request failed: {}", scrub(&cause))),
        (fault, Some(Trouble::Refused(refusal))) => {
            let Refusal { status, code, message, .. } = &refusal;
            let details =
                [code.as_str(), message.trim_end_matches('.')].into_iter().filter(|text| !text.is_empty());
            let details = scrub(&details.collect::<Vec<_>>().join(": "));
            let answer = format!("the server answered {status}");
            let answer = if details.is_empty() { answer } else { format!("{answer} ({details})") };
            match (status.as_u16(), code.as_str()) {
                (408 | 429 | 500 | 502..=504 | 506.., _)
                | (_, "RequestTimeout" | "ConditionalRequestConflict" | "OperationAborted") => Ok(Setback {
                    is_throttling: matches!(status.as_u16(), 429 | 503) || code == "OperationTimedOut",
                    least_pause: refusal.retry_after.unwrap_or_default(),
                    ..passing(answer)
                }),
                _ if matches!(fault, Fault::Credentials(_)) => no_token(answer),
                _ => Err(explain(&refusal, answer, settings, is_signed)),
            }
        }
        (Fault::Credentials(error), None) => no_token(scrub(&error.to_string())),
        (Fault::Store(object_store::Error::InvalidPath { source }), None) => Err(Error::data(format!(
            "it holds an object whose name is no path: {}",
            scrub(&source.to_string())
        ))
        .remedy("rename or remove that object")),
        (Fault::Store(error), None) => match error.to_string() {
            // S3 may report a failure in the body of a reply that began as a success.
            text if text.contains("InternalError") || text.contains("SlowDown") => {
                Ok(passing("the server reported an internal error".into()))
            }
            text => failed(scrub(&text)),
        },
        (Fault::Noted, None) => failed("the request could not be made".into()),
    }
}

fn explain(refusal: &Refusal, answer: String, settings: &Settings, is_signed: bool) -> Error {
    match (refusal.status.as_u16(), refusal.code.as_str()) {
        (_, "NoSuchBucket" | "ContainerNotFound") => no_bucket(settings),
        // Azure hides a private container from strangers.
        (401 | 403, _) | (404, "ResourceNotFound") | (409, "PublicAccessNotPermitted") if !is_signed => {
            let remedy = match settings.provider {
                Provider::S3(_) => "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
                Provider::Azure(_) => "add a SAS to the URL, or set AZURE_STORAGE_CONNECTION_STRING",
                Provider::Google(_) => "set GOOGLE_APPLICATION_CREDENTIALS",
                Provider::Web(_) => "add a token or a user and password to the URL",
            };
            Error::new(
                ErrorKind::Denied,
                format!("access was denied to a request without credentials: {answer}"),
            )
            .remedy(remedy)
        }
        (401 | 403, _)
        | (400, "ExpiredToken" | "InvalidToken" | "TokenRefreshRequired" | "InvalidAuthenticationInfo") => {
            Error::new(ErrorKind::Denied, format!("access was denied: {answer}"))
                .remedy("the key may be wrong, the token may have expired, or it may not allow this")
        }
        (404 | 410, _) => Error::new(ErrorKind::NotFound, "it does not exist"),
        (304 | 412, _) | (409, "BlobAlreadyExists" | "PathAlreadyExists") => {
            Error::new(ErrorKind::AlreadyExists, "it exists already")
        }
        _ => Error::new(ErrorKind::Storage, answer),
    }
}

pub(super) fn no_bucket(settings: &Settings) -> Error {
    let what = if matches!(settings.provider, Provider::Azure(_)) { "container" } else { "bucket" };
    Error::new(ErrorKind::NotFound, format!("the {what} {} does not exist", settings.bucket))
        .remedy(format!("check its name and the endpoint, or create the {what} first"))
}
