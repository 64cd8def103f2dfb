//! Why an attempt failed, and whether another may succeed.

use std::time::Duration;

use object_store::client::HttpError;
use shardpack_runtime::{Error, ErrorExt, ErrorKind};

use super::settings::Settings;
use super::watch::Trouble;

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
    let passing = |cause| Setback {
        cause,
        ..Setback::default()
    };
    let failed = |cause| Err(Error::new(ErrorKind::Storage, cause));
    let no_token = |cause| {
        Err(Error::new(
            ErrorKind::Storage,
            format!("no access token could be had: {cause}"),
        )
        .remedy("check the credentials"))
    };
    match (fault, trouble) {
        (Fault::Final(error), _) => Err(error),
        (Fault::Passing(cause), _) => Ok(passing(cause)),
        (_, Some(Trouble::Broken(cause))) => {
            Ok(passing(format!("the connection broke: {}", scrub(&cause))))
        }
        (_, Some(Trouble::Unreachable(cause))) => Ok(Setback {
            is_unreachable: true,
            ..passing(format!("no connection could be made: {}", scrub(&cause)))
        }),
        (_, Some(Trouble::Hopeless(cause))) => {
            failed(format!("the request failed: {}", scrub(&cause)))
        }
        (_, Some(Trouble::Unusable(error))) => Err(error),
        (_, Some(Trouble::Refused(refusal))) if refusal.is_passing() => Ok(Setback {
            is_throttling: refusal.is_throttling(),
            least_pause: refusal.retry_after.unwrap_or_default(),
            ..passing(refusal.answer(settings))
        }),
        (Fault::Credentials(_), Some(Trouble::Refused(refusal))) => {
            no_token(refusal.answer(settings))
        }
        (_, Some(Trouble::Refused(refusal))) => Err(refusal.explain(settings, is_signed)),
        (Fault::Credentials(error), None) => no_token(scrub(&error.to_string())),
        (Fault::Store(object_store::Error::InvalidPath { source }), None) => {
            Err(Error::data(format!(
                "it holds an object whose name is no path: {}",
                scrub(&source.to_string())
            ))
            .remedy("rename or remove that object"))
        }
        (Fault::Store(error), None) => failed(scrub(&error.to_string())),
        (Fault::Noted, None) => failed("the request could not be made".into()),
    }
}
