//! The project that Google charges for signed requests.
//!
//! gcloud writes one into a login unasked, and the user may have lost the right to it since. Only a
//! bucket whose reader pays needs one, so a project that is refused is left out from then on.

use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderValue;
use http::header::AUTHORIZATION;
use object_store::client::HttpRequest;
use shardpack_runtime::{Error, ErrorExt, Result, printable, warning};

use super::trace::Trace;

const REFUSALS: [&str; 3] = [
    "UserProjectAccessDenied",
    "UserProjectAccountProblem",
    "UserProjectInvalid",
];

pub(super) struct QuotaProject {
    name: HeaderValue,
    is_refused: AtomicBool,
}

impl QuotaProject {
    pub(super) fn new(name: &str) -> Result<Self> {
        let name = name.parse().map_err(|_| {
            Error::usage("the quota project holds a line break or another control character")
                .remedy("check GOOGLE_CLOUD_QUOTA_PROJECT, or the credentials' quota_project_id")
        })?;
        let is_refused = AtomicBool::new(false);
        Ok(Self { name, is_refused })
    }

    /// A copy of the request that names the project, if it should.
    pub(super) fn charge(&self, request: &HttpRequest) -> Option<HttpRequest> {
        let is_signed = request.headers().contains_key(AUTHORIZATION);
        if !is_signed || self.is_refused.load(Ordering::Relaxed) {
            return None;
        }
        let mut charged = request.clone();
        let headers = charged.headers_mut();
        headers.insert("x-goog-user-project", self.name.clone());
        Some(charged)
    }

    /// Whether the latest request failed because of the project.
    pub(super) fn was_refused(&self) -> bool {
        let trace = Trace::current();
        let Some(code) = REFUSALS.into_iter().find(|code| trace.has_code(code)) else {
            return false;
        };
        if !self.is_refused.swap(true, Ordering::Relaxed) {
            let name = printable(self.name.as_bytes());
            warning::report(&format!(
                "the quota project {name} was refused ({code}), so requests go without one"
            ));
        }
        true
    }
}
