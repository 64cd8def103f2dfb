//! Requests to the services that give tokens.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use reqwest::{Client, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::source::Failure;
use crate::errors::{HOW_TO_TRUST, UNKNOWN_ISSUER, root_cause};

/// A metadata service is a neighbour, so one that does not accept a connection at once is not
/// there.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// Neither client follows a redirect, which could carry a secret to another host.
#[derive(Clone)]
pub(crate) struct Http {
    /// For services on the internet. It goes through the user's proxy.
    pub(crate) service: Client,
    /// For a metadata service, which a proxy could not reach and must not see.
    pub(crate) metadata: Client,
}

/// A service's whole answer, of any status.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// Makes a request. Fails only if no whole answer comes.
pub(crate) async fn send(request: RequestBuilder) -> Result<Reply, Failure> {
    let mut response = request.send().await.map_err(no_answer)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(no_answer)? {
        body.extend(chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(Failure::Refused("its answer is longer than 1 MiB".into()));
        }
    }
    Ok(Reply {
        status: response.status(),
        headers: response.headers().clone(),
        body: body.into(),
    })
}

fn no_answer(error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = root_cause(&error);
    let reason = format!("the request failed: {cause}");
    if cause.contains(UNKNOWN_ISSUER) {
        Failure::Refused(format!("{reason}, so {HOW_TO_TRUST}"))
    } else if error.is_builder() || cause.contains("certificate") {
        Failure::Refused(reason)
    } else {
        Failure::Transient(reason)
    }
}

impl Reply {
    /// The failure that an error status stands for. `details` is what the body says about it.
    pub(crate) fn failure(&self, details: &str) -> Failure {
        let mut reason = format!("the service answered {}", self.status);
        if !details.is_empty() {
            reason += &format!(" ({details})");
        }
        match self.status.as_u16() {
            408 | 429 | 500.. => Failure::Transient(reason),
            _ => Failure::Refused(reason),
        }
    }

    /// The body of a success, or else the failure with the reason that OAuth services give.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        if !self.status.is_success() {
            return Err(self.failure(&self.error_description()));
        }
        parse_json(&self.body)
    }

    fn error_description(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let places = ["/error_description", "/error/message", "/message", "/error"];
        let description = places
            .into_iter()
            .find_map(|place| body.pointer(place)?.as_str());
        description.unwrap_or_default().into()
    }
}

/// The failure says no more than where, since the parser's own words may repeat a secret.
pub(crate) fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_json::from_str(&shardpack_runtime::to_text(bytes)).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        Failure::Refused(format!(
            "it gave other JSON than expected (line {line}, column {column})"
        ))
    })
}

/// Whether a metadata service at this URL accepts a connection.
pub(crate) async fn is_listening(service: &Url) -> bool {
    let host = service.host_str().unwrap_or_default();
    let port = service.port_or_known_default().unwrap_or(80);
    let connecting = TcpStream::connect(format!("{host}:{port}"));
    matches!(timeout(PROBE_TIMEOUT, connecting).await, Ok(Ok(_)))
}
