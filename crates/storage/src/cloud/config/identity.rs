//! Who we are to a store.

use std::net::IpAddr;
use std::sync::Arc;

use reqwest::Url;
use shardpack_runtime::Result;

use super::location::parse_endpoint;
use crate::cloud::sign_in::{Chain, Source};

/// Where all three clouds serve a machine's own credentials.
const METADATA_HOST: &str = "169.254.169.254";

pub(crate) enum Identity {
    /// The settings hold secrets that are used as they are.
    Configured,
    /// Tokens come from the first of these sources that has one.
    Chain(Arc<Chain>),
    Anonymous,
}

impl Identity {
    /// See [`Chain::is_required`]. Without a source, requests go unsigned.
    pub(super) fn chain(sources: Vec<Box<dyn Source>>, is_required: bool) -> Self {
        if sources.is_empty() {
            return Self::Anonymous;
        }
        Self::Chain(Arc::new(Chain::new(sources, is_required)))
    }
}

/// The metadata service to ask, if any. A store on this machine is an emulator, which has no use
/// for the machine's identity and should not be shown it.
pub(super) fn metadata_service(named: Option<&str>, endpoint: Option<&str>) -> Result<Option<Url>> {
    if let Some(service) = named {
        return parse_endpoint(service).map(Some);
    }
    if let Some(endpoint) = endpoint
        && is_loopback(&parse_endpoint(endpoint)?)
    {
        return Ok(None);
    }
    parse_endpoint(&format!("http://{METADATA_HOST}")).map(Some)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => host == "localhost",
    }
}
