//! Makes the HTTP client that the settings describe.

use std::time::Duration;

use object_store::ClientConfigKey as Key;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::cloud::config::{Settings, is_true};
use crate::cloud::sign_in::Http;
use crate::errors::root_cause;
use crate::options::parse_time;

const USER_AGENT: &str = concat!("shardpack/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// S3 closes a connection that has been idle for 20 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a service that gives tokens may take to answer.
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(15);

/// The client for the store itself, whose redirects [`super::redirects`] follows.
pub(super) fn store_client(settings: &Settings) -> Result<Client> {
    build(settings, |builder| builder.redirect(Policy::none()))
}

/// The clients for the services that give tokens.
pub(crate) fn sign_in_clients(settings: &Settings) -> Result<Http> {
    let for_tokens = |builder: ClientBuilder| {
        let builder = builder.http1_only().redirect(Policy::none());
        builder.timeout(SIGN_IN_TIMEOUT)
    };
    Ok(Http {
        service: build(settings, for_tokens)?,
        metadata: build(settings, |builder| for_tokens(builder).no_proxy())?,
    })
}

fn build(settings: &Settings, adjust: impl Fn(ClientBuilder) -> ClientBuilder) -> Result<Client> {
    // This fails if the program has chosen a provider, which then serves as well.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = match adjust(builder(settings)?).build() {
        // A machine without root certificates can still reach a plain endpoint.
        Err(_) if settings.address.starts_with("http://") => {
            adjust(builder(settings)?).tls_certs_only([]).build()
        }
        built => built,
    };
    client.map_err(|error| unusable(settings, &error))
}

fn builder(settings: &Settings) -> Result<ClientBuilder> {
    let get = |key| settings.http.get(&key).map(String::as_str);
    let is_on = |key| get(key).is_some_and(is_true);
    let time = |key: Key| match get(key) {
        Some(text) => parse_time(key.as_ref(), text).map(Some),
        None => Ok(None),
    };
    let unusable = |error| unusable(settings, &error);
    let mut builder = ClientBuilder::new()
        .user_agent(get(Key::UserAgent).unwrap_or(USER_AGENT))
        .connect_timeout(time(Key::ConnectTimeout)?.unwrap_or(CONNECT_TIMEOUT))
        .pool_idle_timeout(time(Key::PoolIdleTimeout)?.unwrap_or(IDLE_TIMEOUT))
        .danger_accept_invalid_certs(is_on(Key::AllowInvalidCertificates))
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
        let proxy = Proxy::all(url).map_err(unusable)?;
        let excluded = get(Key::ProxyExcludes).and_then(NoProxy::from_string);
        builder = builder.proxy(proxy.no_proxy(excluded));
    }
    let root = match get(Key::ProxyCaCertificate) {
        Some(pem) => Some(Certificate::from_pem(pem.as_bytes()).map_err(unusable)?),
        None => None,
    };
    if is_on(Key::NoSystemCertificates) {
        Ok(builder.tls_certs_only(root))
    } else {
        Ok(builder.tls_certs_merge(root))
    }
}

fn unusable(settings: &Settings, error: &reqwest::Error) -> Error {
    let reason = settings.secrets.redact(&root_cause(error));
    Error::usage(format!("no HTTP client can be made: {reason}"))
}
