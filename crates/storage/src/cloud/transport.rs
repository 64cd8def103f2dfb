//! HTTP beneath `object_store`, reporting to the current [`Watch`].

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use http::StatusCode;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use object_store::{ClientConfigKey as Key, ClientOptions};
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, Url};
use shardpack_runtime::{Error, ErrorExt, Result};

use super::options::is_true;
use super::quirks;
use super::refusal::Refusal;
use super::settings::{Identity, METADATA_HOST, Settings};
use super::watch::{Trouble, Watch};
use crate::options::parse_time;

/// Uploads are handed over in pieces, each of which shows that the link is alive.
const PIECE_BYTES: usize = 64 << 10;
const MAX_REFUSAL_BYTES: usize = 16 << 10;

/// Changes a request after `object_store` has made it.
pub(super) type Amendment = Arc<dyn Fn(&mut HttpRequest) + Send + Sync>;

tokio::task_local! {
    pub(super) static AMENDMENT: Amendment;
}

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) client: reqwest::Client,
    /// For GCS, `object_store` falls back on the usual metadata address even if another was named.
    shuns_usual_metadata: bool,
}

impl Transport {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        // This fails if the program has chosen a provider, which then serves as well.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = match builder(settings)?.build() {
            // A machine without root certificates can still reach a plain endpoint.
            Err(_) if settings.address.starts_with("http://") => {
                builder(settings)?.tls_certs_only([]).build()
            }
            built => built,
        };
        let client = client.map_err(|error| unusable(settings, error))?;
        let shuns_usual_metadata = matches!(&settings.identity, Identity::Machine(url) if url.host_str() != Some(METADATA_HOST));
        Ok(Self {
            client,
            shuns_usual_metadata,
        })
    }

    /// Makes one request. A refusal is noted in the watch and also returned as a reply.
    pub(super) async fn send(&self, request: reqwest::Request) -> Result<HttpResponse, HttpError> {
        let watch = Watch::current();
        watch.begin();
        let (url, is_ranged) = (request.url().clone(), request.headers().contains_key(RANGE));
        let reply = self
            .client
            .execute(request)
            .await
            .map_err(|error| note(&watch, error))?;
        let redirected_to = (reply.url().origin() != url.origin())
            .then(|| reply.url().origin().ascii_serialization());
        let (mut head, body) = http::Response::<reqwest::Body>::from(reply).into_parts();
        // rclone and emulators send the range that was asked for, but with the status of a whole file.
        if is_ranged && head.status == StatusCode::OK && head.headers.contains_key(CONTENT_RANGE) {
            head.status = StatusCode::PARTIAL_CONTENT;
        }
        watch.hear();
        watch.seen().status = Some(head.status.as_u16());
        let body = watched(body, &watch);
        let content = if head.status.is_success() {
            let give_up = |error: Error| {
                watch.seen().trouble = Some(Trouble::Unusable(error.clone()));
                HttpError::new(HttpErrorKind::Unknown, error)
            };
            quirks::check_encoding(&url, &head.headers).map_err(give_up)?;
            if !quirks::may_fail_late(&url) {
                return Ok(HttpResponse::from_parts(head, body));
            }
            let content = body.bytes().await?;
            let text = String::from_utf8_lossy(&content);
            if !text.contains("<Error>") {
                quirks::check_continuable(&text).map_err(give_up)?;
                return Ok(HttpResponse::from_parts(head, content.into()));
            }
            content
        } else {
            start_of(body).await
        };
        let refusal = Refusal::new(
            head.status,
            &head.headers,
            &String::from_utf8_lossy(&content),
            redirected_to,
        );
        watch.seen().trouble = Some(Trouble::Refused(refusal));
        if head.status.is_success() {
            head.status = StatusCode::INTERNAL_SERVER_ERROR;
        }
        Ok(HttpResponse::from_parts(head, Bytes::new().into()))
    }
}

fn watched(body: reqwest::Body, watch: &Watch) -> HttpResponseBody {
    let (on_error, on_frame) = (watch.clone(), watch.clone());
    HttpResponseBody::new(body.map_err(move |error| note(&on_error, error)).map_frame(
        move |frame| {
            on_frame.hear();
            frame
        },
    ))
}

/// As much of a refusal as arrives, up to a limit.
async fn start_of(mut body: HttpResponseBody) -> Bytes {
    let mut content = Vec::new();
    while content.len() < MAX_REFUSAL_BYTES
        && let Some(Ok(frame)) = body.frame().await
    {
        content.extend(frame.into_data().unwrap_or_default());
    }
    content.into()
}

fn builder(settings: &Settings) -> Result<ClientBuilder> {
    let get = |key| settings.http.get(&key).map(String::as_str);
    let is_on = |key| get(key).is_some_and(is_true);
    let time = |key: Key| {
        get(key)
            .map(|text| parse_time(key.as_ref(), text))
            .transpose()
    };
    let mut builder = ClientBuilder::new()
        .user_agent(get(Key::UserAgent).unwrap_or(concat!("shardpack/", env!("CARGO_PKG_VERSION"))))
        .connect_timeout(time(Key::ConnectTimeout)?.unwrap_or(Duration::from_secs(5)))
        // S3 closes a connection that has been idle for 20 s.
        .pool_idle_timeout(time(Key::PoolIdleTimeout)?.unwrap_or(Duration::from_secs(15)))
        .danger_accept_invalid_certs(is_on(Key::AllowInvalidCertificates))
        // After a redirect, that header would hand the query to another host.
        .referer(false)
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    // HTTP/2 would put all requests on one connection, and stores limit the speed of each.
    builder = if is_on(Key::Http2Only) {
        builder.http2_prior_knowledge()
    } else {
        builder.http1_only()
    };
    if let Some(limit) = time(Key::Timeout)? {
        builder = builder.timeout(limit);
    }
    if let Some(url) = get(Key::ProxyUrl) {
        let proxy = Proxy::all(url).map_err(|error| unusable(settings, error))?;
        builder =
            builder.proxy(proxy.no_proxy(get(Key::ProxyExcludes).and_then(NoProxy::from_string)));
    }
    let root = get(Key::ProxyCaCertificate).map(|pem| Certificate::from_pem(pem.as_bytes()));
    let root = root
        .transpose()
        .map_err(|error| unusable(settings, error))?;
    Ok(if is_on(Key::NoSystemCertificates) {
        builder.tls_certs_only(root)
    } else {
        builder.tls_certs_merge(root)
    })
}

fn unusable(settings: &Settings, error: reqwest::Error) -> Error {
    Error::usage(format!(
        "no HTTP client can be made: {}",
        settings.secrets.scrub(&root_cause(&error))
    ))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

fn note(watch: &Watch, error: reqwest::Error) -> HttpError {
    let error = error.without_url();
    let cause = root_cause(&error);
    watch.seen().trouble = Some(
        if error.is_builder() || error.is_redirect() || cause.contains("certificate") {
            Trouble::Hopeless(cause)
        } else if cause.contains("InvalidContentType") {
            Trouble::Hopeless(
                "the server does not speak TLS; use http://, or check the port".into(),
            )
        } else if error.is_connect() {
            Trouble::Unreachable(cause)
        } else {
            Trouble::Broken(cause)
        },
    );
    HttpError::new(HttpErrorKind::Unknown, error)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let _ = AMENDMENT.try_with(|amend| amend(&mut request));
        let (head, mut body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string())
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        if self.shuns_usual_metadata && url.host_str() == Some(METADATA_HOST) {
            return Err(HttpError::new(
                HttpErrorKind::Unknown,
                Error::usage("the metadata service failed"),
            ));
        }
        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        if !body.is_empty() || !request.method().is_safe() {
            request
                .headers_mut()
                .insert(CONTENT_LENGTH, body.content_length().into());
        }
        let mut pieces = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            pieces.extend(data.chunks(PIECE_BYTES).map(|piece| data.slice_ref(piece)));
        }
        if !pieces.is_empty() {
            let (watch, mut sent) = (Watch::current(), 0);
            *request.body_mut() = Some(reqwest::Body::wrap_stream(stream::iter(
                pieces.into_iter().map(move |piece| {
                    sent += piece.len() as u64;
                    watch.reach(sent);
                    Ok::<_, Infallible>(piece)
                }),
            )));
        }
        let is_read = request.method().is_safe();
        let mut reply = self.send(request).await?;
        if is_read {
            quirks::mend(reply.headers_mut());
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
