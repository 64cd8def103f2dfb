//! All that is needed to reach a store, gathered without a request.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::location::{Location, Service};
use super::options::{Layer, Variables, is_true};
use super::scrub::Secrets;
use super::{aws, azure, google};
use crate::options::parse_time;

/// Where all three clouds serve a machine's own credentials.
pub(super) const METADATA_HOST: &str = "169.254.169.254";

pub(super) enum Provider {
    S3(Layer<AmazonS3ConfigKey>),
    Azure(Layer<AzureConfigKey>),
    Google(Layer<GoogleConfigKey>),
    Web(Url),
}

/// Who we are to the store.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Identity {
    /// The settings hold credentials, or say where to get them.
    Given,
    /// The machine's, if the metadata service at this URL has one, and otherwise nobody.
    Machine(Url),
    Nobody,
}

impl Identity {
    /// For a store that was given no credentials. One on this machine is an emulator, which has no
    /// use for the machine's identity and should not be shown it.
    pub(super) fn of_machine(named_service: Option<&str>, endpoint: Option<&str>) -> Result<Self> {
        let is_loopback = |url: Url| {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            host == "localhost"
                || host
                    .parse::<IpAddr>()
                    .is_ok_and(|address| address.is_loopback())
        };
        match named_service {
            Some(service) => parse_endpoint(service).map(Self::Machine),
            None if endpoint
                .map(parse_endpoint)
                .transpose()?
                .is_some_and(is_loopback) =>
            {
                Ok(Self::Nobody)
            }
            None => parse_endpoint(&format!("http://{METADATA_HOST}")).map(Self::Machine),
        }
    }
}

fn parse_endpoint(text: &str) -> Result<Url> {
    let is_plain =
        |url: &Url| ["http", "https"].contains(&url.scheme()) && text.parse::<http::Uri>().is_ok();
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::usage("an endpoint in the settings is not a URL")
            .remedy("write it as https://HOST[:PORT]")
    })
}

/// `object_store` panics on a value that cannot stand in a header.
fn check_one_line(name: &str, value: &str) -> Result<()> {
    let is_document = name.ends_with("service_account_key") || name.ends_with("certificate");
    if !is_document && value.contains(char::is_control) {
        return Err(Error::usage(format!(
            "the setting {name} holds a line break or another control character"
        ))
        .remedy("set it again, as one line"));
    }
    Ok(())
}

pub(super) struct Settings {
    pub(super) provider: Provider,
    pub(super) identity: Identity,
    pub(super) bucket: String,
    /// The URL of the bucket, or of a web server's folder, with no secret and no `/` at its end.
    pub(super) address: String,
    pub(super) http: Layer<ClientConfigKey>,
    /// How long a request may go without a byte sent or received.
    pub(super) silence: Duration,
    /// How long an operation may go without progress, over all its attempts.
    pub(super) patience: Duration,
    pub(super) secrets: Secrets,
}

impl Settings {
    pub(super) fn gather(
        location: &Location,
        options: &Variables,
        env: &Variables,
    ) -> Result<Self> {
        let mut secrets = Secrets::default();
        let mut all = HashMap::new();
        let mut note = |name: &str, value: &String| {
            secrets.add_setting(name, value);
            all.insert(name.to_string(), value.clone());
        };
        let (provider, identity, endpoint) = match &location.service {
            Service::S3 => {
                let (layer, identity) = aws::gather(options, env)?;
                layer
                    .iter()
                    .for_each(|(key, value)| note(key.as_ref(), value));
                let endpoint = layer.get(&AmazonS3ConfigKey::Endpoint).cloned();
                (
                    Provider::S3(layer),
                    identity,
                    endpoint.unwrap_or("https://s3.amazonaws.com".into()),
                )
            }
            Service::Azure { account, sas } => {
                let (layer, identity) =
                    azure::gather(account.as_ref(), sas.as_deref(), options, env)?;
                layer
                    .iter()
                    .for_each(|(key, value)| note(key.as_ref(), value));
                let endpoint = layer[&AzureConfigKey::Endpoint].clone();
                (Provider::Azure(layer), identity, endpoint)
            }
            Service::Google => {
                let (layer, identity) = google::gather(options, env)?;
                layer
                    .iter()
                    .for_each(|(key, value)| note(key.as_ref(), value));
                let endpoint = layer.get(&GoogleConfigKey::BaseUrl).cloned();
                (
                    Provider::Google(layer),
                    identity,
                    endpoint.unwrap_or("https://storage.googleapis.com".into()),
                )
            }
            Service::Web(url) => {
                options
                    .layer::<ClientConfigKey>("")
                    .iter()
                    .for_each(|(key, value)| note(key.as_ref(), value));
                secrets.add_query(url.query().unwrap_or_default());
                secrets.add(url.password().unwrap_or_default());
                let has_secret = url.query().is_some() || !url.username().is_empty();
                let identity = if has_secret {
                    Identity::Given
                } else {
                    Identity::Nobody
                };
                (
                    Provider::Web(url.clone()),
                    identity,
                    url.origin().ascii_serialization(),
                )
            }
        };
        all.iter()
            .try_for_each(|(name, value)| check_one_line(name, value))?;
        let endpoint = parse_endpoint(&endpoint)?;
        let folder = if let Provider::Web(url) = &provider {
            url.path()
        } else {
            endpoint.path()
        };
        let origin = endpoint.origin().ascii_serialization();
        let address = format!(
            "{origin}{}/{}",
            folder.trim_end_matches('/'),
            location.bucket
        );
        let unsigned = all
            .iter()
            .any(|(name, value)| name.ends_with("skip_signature") && is_true(value));
        let time = |key, text: Option<&str>, seconds| {
            text.map_or(Ok(Duration::from_secs(seconds)), |text| {
                parse_time(key, text)
            })
        };
        Ok(Self {
            provider,
            identity: if unsigned { Identity::Nobody } else { identity },
            bucket: location.bucket.clone(),
            address: address.trim_end_matches('/').into(),
            silence: time(
                "read_timeout",
                all.get("read_timeout").map(String::as_str),
                20,
            )?,
            patience: time("retry_timeout", options.get("retry_timeout"), 60)?,
            http: all
                .into_iter()
                .filter_map(|(name, value)| Some((name.parse().ok()?, value)))
                .collect(),
            secrets,
        })
    }
}
