//! Who we are to a store.

use std::net::IpAddr;

use reqwest::Url;
use shardpack_runtime::Result;

use super::location::parse_endpoint;

/// Where all three clouds serve a machine's own credentials.
pub(crate) const METADATA_HOST: &str = "169.254.169.254";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// The settings hold credentials, or say where to get them.
    Configured,
    /// The machine's, if the metadata service at this URL has one, and otherwise none.
    Machine(Url),
    Anonymous,
}

impl Identity {
    /// For a store that was given no credentials. One on this machine is an emulator, which has no
    /// use for the machine's identity and should not be shown it.
    pub(super) fn of_machine(named_service: Option<&str>, endpoint: Option<&str>) -> Result<Self> {
        if let Some(service) = named_service {
            return parse_endpoint(service).map(Self::Machine);
        }
        if let Some(endpoint) = endpoint
            && is_loopback(&parse_endpoint(endpoint)?)
        {
            return Ok(Self::Anonymous);
        }
        parse_endpoint(&format!("http://{METADATA_HOST}")).map(Self::Machine)
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => host == "localhost",
    }
}
