//! A server's error response: what it said, whether it is transient, and what it means to the user.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use shardpack_runtime::{Error, ErrorExt, ErrorKind};

use super::rate_limit::rate_limit_wait;
use super::{hub_refusal, xml};
use crate::cloud::config::{Provider, Settings};
use crate::errors::storage_error;

/// Codes that are transient whatever status they come with, which may even be 200.
const TRANSIENT: [&str; 6] = [
    "ConditionalRequestConflict",
    "InternalError",
    "OperationAborted",
    "PriorRequestNotComplete",
    "RequestTimeout",
    "ServiceUnavailable",
];
const THROTTLING: [&str; 4] = [
    "OperationTimedOut",
    "RequestLimitExceeded",
    "SlowDown",
    "Throttling",
];
/// Codes which say that the credentials are good for no object at all.
const UNAUTHENTICATED: [&str; 7] = [
    "AuthenticationFailed",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidAuthenticationInfo",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
];

/// Its texts are not redacted yet.
pub(crate) struct ErrorResponse {
    status: StatusCode,
    pub(super) code: String,
    message: String,
    pub(crate) region: Option<String>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) rate_limit_wait: Option<Duration>,
    /// The other server that the request was sent on to, which got no `Authorization`.
    redirected_to: Option<String>,
}

impl ErrorResponse {
    pub(super) fn new(
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
        redirected_to: Option<String>,
    ) -> Self {
        let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
        // The other elements repeat the request, with its signature and token.
        let code = xml::text_of(body, "Code").or_else(|| header("x-ms-error-code"));
        let code = code.or_else(|| header("x-error-code"));
        let message = xml::text_of(body, "Message").or_else(|| header("x-error-message"));
        let message = message.unwrap_or_default();
        let region = header("x-amz-bucket-region").or_else(|| xml::text_of(body, "Region"));
        let retry_after = header(RETRY_AFTER.as_str()).and_then(|text| parse_retry_after(&text));
        Self {
            status,
            code: code.unwrap_or_default(),
            message: message.lines().next().unwrap_or_default().into(),
            region,
            retry_after,
            rate_limit_wait: rate_limit_wait(status, headers),
            redirected_to,
        }
    }

    /// Whether it is how S3 answers for a bucket in another region.
    pub(crate) fn is_misdirected(&self) -> bool {
        matches!(self.status.as_u16(), 301 | 307 | 400) || self.redirected_to.is_some()
    }

    pub(crate) fn is_throttling(&self) -> bool {
        matches!(self.status.as_u16(), 429 | 503) || THROTTLING.contains(&&*self.code)
    }

    /// Whether the same request may succeed later. 507 is a full disk.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 500 | 502 | 504 | 506 | 508..)
            || self.is_throttling()
            || TRANSIENT.contains(&&*self.code)
    }

    /// Whether it says that the credentials are good for no object at all. S3 answers a HEAD whose
    /// token has expired with a bare 400.
    pub(crate) fn is_unauthenticated(&self) -> bool {
        matches!((self.status.as_u16(), &*self.code), (401, _) | (400, ""))
            || UNAUTHENTICATED.contains(&&*self.code)
    }

    /// Whether somebody else might have been let in.
    pub(crate) fn is_denial(&self, is_signed: bool) -> bool {
        match (self.status.as_u16(), self.code.as_str()) {
            (401 | 403, _) => true,
            // Azure hides a private container from strangers.
            (404, "ResourceNotFound") | (409, "PublicAccessNotPermitted") => !is_signed,
            _ => is_signed && self.is_unauthenticated(),
        }
    }

    /// Takes secrets that the settings do not know out of the message.
    pub(crate) fn hide(&mut self, secrets: &[&str]) {
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            self.message = self.message.replace(secret, "<hidden>");
        }
    }

    /// What the server said, safe to print.
    pub(crate) fn answer(&self, settings: &Settings) -> String {
        let mut details = vec![self.code.as_str(), self.message.trim_end_matches('.')];
        details.retain(|text| !text.is_empty());
        let mut details = details.join(": ");
        if let Some(token) = settings.hub().and_then(|hub| hub.token.read()) {
            details = details.replace(&token, "<hidden>");
        }
        let details = settings.secrets.redact(&details);
        if details.is_empty() {
            format!("the server answered {}", self.status)
        } else {
            format!("the server answered {} ({details})", self.status)
        }
    }

    /// [`ErrorKind::Denied`] is about one object, which a pack may be told to skip. What would
    /// strike every object, or can be mended, has another kind.
    pub(crate) fn explain(&self, settings: &Settings, is_signed: bool) -> Error {
        let answer = self.answer(settings);
        if let Some(hub) = settings.hub() {
            // A mirror may redirect to the hub itself.
            if self.redirected_to.is_some() && !hub_refusal::is_hubs_code(&self.code) {
                return hub_refusal::link_refused(&answer);
            }
            if let Some(error) =
                hub_refusal::explain(hub, self.status.as_u16(), &self.code, &answer)
            {
                return error;
            }
        }
        let because = |what: &str| format!("{what}: {answer}");
        let failed = |what: &str| storage_error(because(what));
        let loses_signature = is_signed && !settings.is_web() && self.redirected_to.is_some();
        match (self.status.as_u16(), self.code.as_str()) {
            (_, "NoSuchBucket" | "ContainerNotFound") => no_bucket(settings),
            (_, "InvalidObjectState" | "BlobArchived" | "BlobBeingRehydrated") => {
                let remedy = "restore it to a tier that can be read, and wait until that is done";
                failed("it is archived").remedy(remedy)
            }
            (_, "NoSuchUpload" | "InvalidBlockList") => {
                failed("the store has discarded the parts that were uploaded")
                    .remedy("run the command again")
            }
            (_, "RequestTimeTooSkewed") => {
                failed("this machine's clock is wrong").remedy("set the clock")
            }
            (_, "UserProjectMissing") => failed("its reader pays for it")
                .remedy("name the project that pays in GOOGLE_CLOUD_QUOTA_PROJECT"),
            (507, _) => {
                failed("the store is full").remedy("free some space and run the command again")
            }
            (401 | 403, _) if loses_signature => {
                let elsewhere = self.redirected_to.as_deref().unwrap_or_default();
                let what = format!(
                    "the request was redirected to {elsewhere}, where its signature does not hold"
                );
                failed(&what).remedy("set the endpoint and the region of the bucket itself")
            }
            _ if !is_signed && self.is_denial(is_signed) => {
                let cause = because("access was denied to a request without credentials");
                self.denied(cause, how_to_sign(&settings.provider), settings)
            }
            (status, code) if status == 401 || UNAUTHENTICATED.contains(&code) => {
                let remedy = "the key may be wrong, or the token may have expired";
                failed("access was denied").remedy(remedy)
            }
            (403, _) => {
                let remedy =
                    "the key may be wrong, the token may have expired, or it may not allow this";
                self.denied(because("access was denied"), remedy, settings)
            }
            (404 | 410, _) => Error::new(ErrorKind::NotFound, "it does not exist"),
            (304 | 412, _)
            | (409, "BlobAlreadyExists" | "PathAlreadyExists")
            | (_, "PreconditionFailed") => {
                Error::new(ErrorKind::AlreadyExists, "it exists already")
            }
            _ => storage_error(answer),
        }
    }

    fn denied(&self, cause: String, remedy: &str, settings: &Settings) -> Error {
        let error = Error::new(ErrorKind::Denied, cause).remedy(remedy);
        let may_be_missing = match self.code.as_str() {
            // A CDN in front of a bucket passes this on.
            "AccessDenied" => true,
            // The answer to a HEAD has no code.
            "" => matches!(settings.provider, Provider::S3(_) | Provider::Google(_)),
            _ => false,
        };
        if !may_be_missing {
            return error;
        }
        error.remedy("without the right to list the bucket, a missing file gets this answer too")
    }
}

fn how_to_sign(provider: &Provider) -> &'static str {
    match provider {
        Provider::S3(_) => "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        Provider::Azure(_) => {
            "run `az login`, add a SAS to the URL, or set AZURE_STORAGE_CONNECTION_STRING"
        }
        Provider::Google(_) => "run `gcloud auth login`, or set GOOGLE_APPLICATION_CREDENTIALS",
        Provider::Web(_) | Provider::Hub(_) => {
            "add a token or a user and password to the URL, or set the storage option bearer_token \
             (and endpoint, for a server that only a manifest names)"
        }
    }
}

pub(crate) fn no_bucket(settings: &Settings) -> Error {
    let what = match settings.provider {
        _ if settings.is_datastore() => "container of the datastore",
        Provider::Azure(_) => "container",
        _ => "bucket",
    };
    let cause = format!("the {what} {} does not exist", settings.bucket);
    let remedy = format!("check its name and the endpoint, or create the {what} first");
    Error::new(ErrorKind::NotFound, cause).remedy(remedy)
}

/// It is a number of seconds, or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?);
    date.duration_since(SystemTime::now()).ok()
}
