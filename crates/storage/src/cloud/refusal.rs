//! A server's refusal: what it said, whether it will pass, and what it means to the user.

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use shardpack_runtime::{Error, ErrorExt, ErrorKind};

use super::settings::{Provider, Settings};

/// Codes that pass whatever status they come with, which may even be 200.
const PASSING: [&str; 6] = [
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

/// Its texts are not scrubbed yet.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    code: String,
    message: String,
    pub(super) region: Option<String>,
    pub(super) retry_after: Option<Duration>,
    /// The other server that the request was sent on to, which got no `Authorization`.
    pub(super) redirected_to: Option<String>,
}

impl Refusal {
    pub(super) fn new(
        status: StatusCode,
        headers: &HeaderMap,
        body: &str,
        redirected_to: Option<String>,
    ) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        // The other elements repeat the request, with its signature and token.
        Self {
            status,
            code: element(body, "Code")
                .or(header("x-ms-error-code"))
                .unwrap_or_default()
                .into(),
            message: element(body, "Message")
                .and_then(|text| text.lines().next())
                .unwrap_or_default()
                .into(),
            region: header("x-amz-bucket-region")
                .or(element(body, "Region"))
                .map(String::from),
            retry_after: header(RETRY_AFTER.as_str()).and_then(parse_retry_after),
            redirected_to,
        }
    }

    pub(super) fn is_throttling(&self) -> bool {
        matches!(self.status.as_u16(), 429 | 503) || THROTTLING.contains(&&*self.code)
    }

    /// Whether the same request may succeed later. 507 is a full disk.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 500 | 502 | 504 | 506 | 508..)
            || self.is_throttling()
            || PASSING.contains(&&*self.code)
    }

    /// What the server said, safe to print.
    pub(super) fn answer(&self, settings: &Settings) -> String {
        let details = [&self.code, self.message.trim_end_matches('.')]
            .into_iter()
            .filter(|text| !text.is_empty());
        match settings
            .secrets
            .scrub(&details.collect::<Vec<_>>().join(": "))
        {
            details if details.is_empty() => format!("the server answered {}", self.status),
            details => format!("the server answered {} ({details})", self.status),
        }
    }

    /// [`ErrorKind::Denied`] is about one object, which a pack may be told to skip. What would strike
    /// every object, or can be mended, has another kind.
    pub(super) fn explain(&self, settings: &Settings, is_signed: bool) -> Error {
        let answer = self.answer(settings);
        let failed = |what: &str, remedy: &str| {
            Error::new(ErrorKind::Storage, format!("{what}: {answer}")).remedy(remedy)
        };
        let is_web = matches!(settings.provider, Provider::Web(_));
        let elsewhere = self.redirected_to.as_deref().unwrap_or_default();
        match (self.status.as_u16(), self.code.as_str()) {
            (_, "NoSuchBucket" | "ContainerNotFound") => no_bucket(settings),
            (_, "InvalidObjectState" | "BlobArchived" | "BlobBeingRehydrated") => failed(
                "it is archived",
                "restore it to a tier that can be read, and wait until that is done",
            ),
            (_, "NoSuchUpload" | "InvalidBlockList") => failed(
                "the store has discarded the parts that were uploaded",
                "run the command again",
            ),
            (_, "RequestTimeTooSkewed") => failed("this machine's clock is wrong", "set the clock"),
            (507, _) => failed(
                "the store is full",
                "free some space and run the command again",
            ),
            (401 | 403, _) if is_signed && !is_web && !elsewhere.is_empty() => failed(
                &format!(
                    "the request was redirected to {elsewhere}, where its signature does not hold"
                ),
                "set the endpoint and the region of the bucket itself",
            ),
            // Azure hides a private container from strangers.
            (401 | 403, _) | (404, "ResourceNotFound") | (409, "PublicAccessNotPermitted")
                if !is_signed =>
            {
                let cause = format!("access was denied to a request without credentials: {answer}");
                self.denied(cause, how_to_sign(&settings.provider), settings)
            }
            (status, code) if status == 401 || UNAUTHENTICATED.contains(&code) => failed(
                "access was denied",
                "the key may be wrong, or the token may have expired",
            ),
            (403, _) => self.denied(
                format!("access was denied: {answer}"),
                "the key may be wrong, the token may have expired, or it may not allow this",
                settings,
            ),
            (404 | 410, _) => Error::new(ErrorKind::NotFound, "it does not exist"),
            (304 | 412, _)
            | (409, "BlobAlreadyExists" | "PathAlreadyExists")
            | (_, "PreconditionFailed") => {
                Error::new(ErrorKind::AlreadyExists, "it exists already")
            }
            _ => Error::new(ErrorKind::Storage, answer),
        }
    }

    fn denied(&self, cause: String, remedy: &str, settings: &Settings) -> Error {
        let error = Error::new(ErrorKind::Denied, cause).remedy(remedy);
        // A CDN in front of a bucket passes its answer on, and the answer to a HEAD has no code.
        let may_be_missing = self.code == "AccessDenied"
            || self.code.is_empty()
                && matches!(settings.provider, Provider::S3(_) | Provider::Google(_));
        match may_be_missing {
            true => error.remedy(
                "without the right to list the bucket, a missing file gets this answer too",
            ),
            false => error,
        }
    }
}

fn how_to_sign(provider: &Provider) -> &'static str {
    match provider {
        Provider::S3(_) => "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        Provider::Azure(_) => "add a SAS to the URL, or set AZURE_STORAGE_CONNECTION_STRING",
        Provider::Google(_) => "set GOOGLE_APPLICATION_CREDENTIALS",
        Provider::Web(_) => "add a token or a user and password to the URL",
    }
}

pub(super) fn no_bucket(settings: &Settings) -> Error {
    let what = if matches!(settings.provider, Provider::Azure(_)) {
        "container"
    } else {
        "bucket"
    };
    Error::new(
        ErrorKind::NotFound,
        format!("the {what} {} does not exist", settings.bucket),
    )
    .remedy(format!(
        "check its name and the endpoint, or create the {what} first"
    ))
}

/// It is a number of seconds, or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = chrono::DateTime::parse_from_rfc2822(text).ok()?;
        SystemTime::from(date)
            .duration_since(SystemTime::now())
            .ok()
    })
}

/// The text of the first element of this name, still escaped. It also serves a body that is cut short.
pub(super) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
