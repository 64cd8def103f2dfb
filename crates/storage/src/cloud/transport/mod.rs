//! HTTP beneath `object_store`, reporting to the current [`Trace`].

mod error_response;
mod http_client;
mod hub_refusal;
mod quota_project;
mod rate_limit;
mod redirects;
mod tls;
mod trace;
mod workarounds;

use std::convert::Infallible;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use reqwest::Url;
use shardpack_runtime::{Error, Result};

use self::quota_project::QuotaProject;
use super::config::Settings;
use super::xml;
use crate::errors::{root_cause, storage_error};

pub(super) use self::error_response::{ErrorResponse, no_bucket};
pub(super) use self::http_client::sign_in_clients;
pub(super) use self::hub_refusal::link_refused;
pub(super) use self::rate_limit::rate_limit_wait;
pub(super) use self::redirects::{MAX_REDIRECTS, Redirects, redirect_target};
pub(super) use self::trace::{Trace, WireError};

/// Uploads are handed over in pieces, each of which shows that the connection is alive.
const PIECE_BYTES: usize = 64 << 10;
const MAX_ERROR_BODY_BYTES: usize = 16 << 10;

/// Changes a request after `object_store` has made it.
pub(super) type RequestHook = Arc<dyn Fn(&mut HttpRequest) + Send + Sync>;

tokio::task_local! {
    pub(super) static REQUEST_HOOK: RequestHook;
    /// In its scope the keys of a listing reach `object_store` percent-encoded.
    pub(super) static ENCODED_KEYS: ();
}

/// A hook that changes nothing.
pub(super) fn no_hook() -> RequestHook {
    Arc::new(|_| ())
}

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) client: reqwest::Client,
    quota_project: Option<Arc<QuotaProject>>,
}

impl Transport {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let quota_project = settings.quota_project.as_deref().map(QuotaProject::new);
        Ok(Self {
            client: http_client::store_client(settings)?,
            quota_project: quota_project.transpose()?.map(Arc::new),
        })
    }

    /// A GET or a HEAD for a web server. A token takes the place of the URL's user and password.
    pub(super) fn read_request(
        &self,
        method: Method,
        url: Url,
        range: Option<Range<u64>>,
        bearer_token: Option<&str>,
    ) -> Result<reqwest::Request, HttpError> {
        let mut request = self.client.request(method, url);
        // Without this a server is free to compress.
        request = request.header(ACCEPT_ENCODING, "identity");
        if let Some(range) = range {
            request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        let mut request = request.build().map_err(http_error)?;
        if let Some(token) = bearer_token {
            let value = HeaderValue::try_from(format!("Bearer {token}")).map_err(http_error)?;
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        Ok(request)
    }

    /// Makes one request. An error response is noted in the trace, and returned without its body.
    pub(super) async fn send(&self, request: reqwest::Request) -> Result<HttpResponse, HttpError> {
        self.send_with(request, Redirects::Follow).await
    }

    /// As [`Self::send`]. A redirect that is not followed counts as an error response.
    pub(super) async fn send_with(
        &self,
        request: reqwest::Request,
        redirects: Redirects,
    ) -> Result<HttpResponse, HttpError> {
        let trace = Trace::current();
        trace.begin_request();
        let url = request.url().clone();
        let is_ranged = request.headers().contains_key(RANGE);
        let reply = redirects::execute(&self.client, request, redirects).await;
        let reply = reply.map_err(|error| note_error(&trace, error))?;
        let Some(reply) = reply else {
            let error = storage_error("the request failed: too many redirects");
            return Err(note_unusable(&trace, error));
        };
        let origin = reply.url().origin();
        let redirected_to = (origin != url.origin()).then(|| origin.ascii_serialization());
        let (mut head, body) = http::Response::<reqwest::Body>::from(reply).into_parts();
        // rclone and emulators send the range that was asked for, but with the status of a whole
        // file.
        if is_ranged && head.status == StatusCode::OK && head.headers.contains_key(CONTENT_RANGE) {
            head.status = StatusCode::PARTIAL_CONTENT;
        }
        trace.note_activity();
        trace.state().status = Some(head.status.as_u16());
        let body = traced_response_body(body, &trace);
        let error_body = if head.status.is_success() {
            let unusable = |error| note_unusable(&trace, error);
            workarounds::check_encoding(&url, &head.headers).map_err(unusable)?;
            if !workarounds::may_fail_late(&url) {
                return Ok(HttpResponse::from_parts(head, body));
            }
            let content = body.bytes().await?;
            if !xml::has_element(&content, "Error") {
                workarounds::check_continuable(&content).map_err(unusable)?;
                return Ok(HttpResponse::from_parts(head, content.into()));
            }
            content
        } else {
            read_error_body(body).await
        };
        let response = ErrorResponse::new(head.status, &head.headers, &error_body, redirected_to);
        trace.state().error = Some(WireError::Response(response));
        if head.status.is_success() {
            head.status = StatusCode::INTERNAL_SERVER_ERROR;
        }
        Ok(HttpResponse::from_parts(head, Bytes::new().into()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Most requests have no hook.
        let _ = REQUEST_HOOK.try_with(|hook| hook(&mut request));
        if let Some(project) = &self.quota_project
            && let Some(charged) = project.charge(&request)
        {
            let reply = self.forward(charged).await?;
            if !project.was_refused() {
                return Ok(reply);
            }
        }
        self.forward(request).await
    }
}

impl Transport {
    /// Sends a request of `object_store`, and makes the reply one that it takes.
    async fn forward(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(http_error)?;
        let is_read = head.method.is_safe();
        let mut headers = head.headers;
        if !body.is_empty() || !is_read {
            headers.insert(CONTENT_LENGTH, body.content_length().into());
        }
        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = headers;
        *request.body_mut() = traced_request_body(body).await?;
        let mut reply = self.send(request).await?;
        if is_read {
            workarounds::repair_headers(reply.headers_mut());
        }
        if ENCODED_KEYS.try_get().is_ok() {
            let (head, body) = reply.into_parts();
            let listing = workarounds::encode_keys(&body.bytes().await?);
            reply = HttpResponse::from_parts(head, listing.into());
        }
        Ok(reply)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

/// `None` if the body is empty.
async fn traced_request_body(
    mut body: HttpRequestBody,
) -> Result<Option<reqwest::Body>, HttpError> {
    let mut pieces = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        pieces.extend(data.chunks(PIECE_BYTES).map(|piece| data.slice_ref(piece)));
    }
    if pieces.is_empty() {
        return Ok(None);
    }
    let trace = Trace::current();
    let mut sent = 0;
    let traced = pieces.into_iter().map(move |piece| {
        sent += piece.len() as u64;
        trace.note_progress(sent);
        Ok::<_, Infallible>(piece)
    });
    Ok(Some(reqwest::Body::wrap_stream(stream::iter(traced))))
}

fn traced_response_body(body: reqwest::Body, trace: &Trace) -> HttpResponseBody {
    let on_error = trace.clone();
    let on_frame = trace.clone();
    let body = body.map_err(move |error| note_error(&on_error, error));
    let body = body.map_frame(move |frame| {
        on_frame.note_activity();
        frame
    });
    HttpResponseBody::new(body)
}

/// As much as arrives, up to a limit.
async fn read_error_body(mut body: HttpResponseBody) -> Bytes {
    let mut content = Vec::new();
    while content.len() < MAX_ERROR_BODY_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        content.extend(frame.into_data().unwrap_or_default());
    }
    content.into()
}

fn note_error(trace: &Trace, error: reqwest::Error) -> HttpError {
    let error = error.without_url();
    let cause = root_cause(&error);
    let on_wire = if error.is_builder() || cause.contains("certificate") {
        WireError::Permanent(cause)
    } else if cause.contains("InvalidContentType") {
        WireError::NoTls
    } else if error.is_connect() {
        WireError::Unreachable(cause)
    } else {
        WireError::Disconnected(cause)
    };
    trace.state().error = Some(on_wire);
    http_error(error)
}

fn note_unusable(trace: &Trace, error: Error) -> HttpError {
    trace.state().error = Some(WireError::Unusable(error.clone()));
    http_error(error)
}

/// The kind does not matter, since `object_store` retries nothing.
fn http_error(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}
