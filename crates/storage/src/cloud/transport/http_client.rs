//! Makes the HTTP client that the settings describe.

use std::time::Duration;

use object_store::ClientConfigKey as Key;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, NoProxy, Proxy};
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::tls::Trust;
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
    let http2_only = settings.http.get(&Key::Http2Only);
    let is_http2 = http2_only.is_some_and(|value| is_true(value));
    let client = builder(settings, is_http2)?
        .redirect(Policy::none())
        .build();
    client.map_err(|error| unusable(settings, &error))
}

/// The clients for the services that give tokens.
pub(crate) fn sign_in_clients(settings: &Settings) -> Result<Http> {
    let for_tokens = || -> Result<ClientBuilder> {
        let builder = builder(settings, false)?.redirect(Policy::none());
        Ok(builder.timeout(SIGN_IN_TIMEOUT))
    };
    let unusable = |error| unusable(settings, &error);
    Ok(Http {
        service: for_tokens()?.build().map_err(unusable)?,
        metadata: for_tokens()?.no_proxy().build().map_err(unusable)?,
    })
}

fn builder(settings: &Settings, is_http2: bool) -> Result<ClientBuilder> {
    // This fails if the program has chosen a provider, which then serves as well.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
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
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    // HTTP/2 would put all requests on one connection, and stores limit the speed of each.
    builder = if is_http2 {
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
    if is_on(Key::AllowInvalidCertificates) {
        return Ok(builder.tls_danger_accept_invalid_certs(true));
    }
    Ok(builder.tls_backend_preconfigured(tls_config(settings, is_http2)?))
}

fn tls_config(settings: &Settings, is_http2: bool) -> Result<ClientConfig> {
    let get = |key| settings.http.get(&key).map(String::as_str);
    let pem = get(Key::ProxyCaCertificate).unwrap_or_default();
    let certificates: Result<_, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let mut trust = Trust {
        trusts_system: !get(Key::NoSystemCertificates).is_some_and(is_true),
        bundles: Vec::new(),
        certificates: certificates.map_err(|error| unusable(settings, &error))?,
    };
    if trust.trusts_system {
        trust.bundles.clone_from(&settings.ca_bundles);
    }
    let config = trust.into_config();
    let mut config = config.map_err(|error| unusable(settings, &error))?;
    let protocol = if is_http2 { "h2" } else { "http/1.1" };
    config.alpn_protocols = vec![protocol.into()];
    Ok(config)
}

fn unusable(settings: &Settings, error: &dyn std::error::Error) -> Error {
    let reason = settings.secrets.redact(&root_cause(error));
    Error::usage(format!("no HTTP client can be made: {reason}"))
}
