//! The settings of one store, whichever cloud it is on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::gcp::GoogleConfigKey;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::azure::AzureSettings;
use super::hub::HubConfig;
use super::identity::Identity;
use super::location::{Location, Service, parse_endpoint};
use super::secrets::Secrets;
use super::variables::{Config, Variables, is_true};
use super::web::{self, WebFolder};
use super::{aws, azure, google};
use crate::options::parse_time;

const DEFAULT_READ_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const CA_BUNDLE_VARIABLES: [&str; 3] = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"];

pub(crate) enum Provider {
    S3(Config<AmazonS3ConfigKey>),
    Azure(AzureSettings),
    Google(Config<GoogleConfigKey>),
    Web(WebFolder),
    Hub(Arc<HubConfig>),
}

pub(crate) struct Settings {
    pub(crate) provider: Provider,
    pub(crate) identity: Identity,
    pub(crate) bucket: String,
    /// The URL of the bucket, or of a web server's folder, with no secret and no `/` at its end.
    pub(crate) address: String,
    pub(crate) http: Config<ClientConfigKey>,
    /// Files of certificates to trust, beside those of the system.
    pub(crate) ca_bundles: Vec<PathBuf>,
    /// The project that Google charges for signed requests.
    pub(crate) quota_project: Option<String>,
    /// How long a request may go without a byte sent or received.
    pub(crate) read_timeout: Duration,
    /// How long an operation may go without progress, over all its attempts.
    pub(crate) retry_timeout: Duration,
    pub(crate) secrets: Secrets,
}

impl Settings {
    pub(crate) fn gather(
        location: &Location,
        options: &Variables,
        env: &Variables,
    ) -> Result<Self> {
        let (provider, mut identity) = Provider::gather(location, options, env)?;
        let by_name = provider.settings_by_name(options);
        let mut secrets = Secrets::default();
        for (name, value) in &by_name {
            check_one_line(name, value)?;
            secrets.add_setting(name, value);
            if name.ends_with("skip_signature") && is_true(value) {
                identity = Identity::Anonymous;
            }
        }
        if let Provider::Web(WebFolder { url, .. }) = &provider {
            secrets.add_query(url.query().unwrap_or_default());
            secrets.add(url.password().unwrap_or_default());
        }
        secrets.find_origin(options, env);
        let address = provider.address(&location.bucket)?;
        let read_timeout = match by_name.get("read_timeout") {
            Some(text) => parse_time("read_timeout", text)?,
            None => DEFAULT_READ_TIMEOUT,
        };
        let retry_timeout = match options.get("retry_timeout") {
            Some(text) => parse_time("retry_timeout", text)?,
            None => DEFAULT_RETRY_TIMEOUT,
        };
        let http = by_name
            .into_iter()
            .filter_map(|(name, value)| Some((name.parse().ok()?, value)))
            .collect();
        check_http_allowed(&address, &http)?;
        if let Provider::Azure(azure) = &provider {
            check_http_allowed(azure.storage_endpoint().unwrap_or_default(), &http)?;
        }
        let mut ca_bundles = Vec::new();
        for name in CA_BUNDLE_VARIABLES {
            ca_bundles.extend(env.get(name).map(PathBuf::from));
        }
        if let Provider::S3(_) = provider {
            ca_bundles.extend(aws::ca_bundle(options, env));
        }
        let quota_project = match &provider {
            Provider::Google(config) => google::quota_project(config, env),
            _ => None,
        };
        Ok(Self {
            provider,
            identity,
            bucket: location.bucket.clone(),
            address,
            http,
            ca_bundles,
            quota_project,
            read_timeout,
            retry_timeout,
            secrets,
        })
    }

    pub(crate) fn is_datastore(&self) -> bool {
        matches!(&self.provider, Provider::Azure(azure) if azure.datastore.is_some())
    }

    /// Whether its files are read by plain HTTP, as those of the hub are too.
    pub(crate) fn is_web(&self) -> bool {
        matches!(self.provider, Provider::Web(_) | Provider::Hub(_))
    }

    pub(crate) fn hub(&self) -> Option<&HubConfig> {
        match &self.provider {
            Provider::Hub(config) => Some(config),
            _ => None,
        }
    }
}

impl Provider {
    fn gather(
        location: &Location,
        options: &Variables,
        env: &Variables,
    ) -> Result<(Self, Identity)> {
        match &location.service {
            Service::S3 => {
                let (config, identity) = aws::gather(&location.bucket, options, env)?;
                Ok((Self::S3(config), identity))
            }
            Service::Azure { account, sas } => {
                let (config, identity) =
                    azure::gather(account.as_ref(), sas.as_deref(), options, env)?;
                Ok((Self::Azure(config), identity))
            }
            Service::Datastore(workspace) => {
                let (config, identity) =
                    azure::gather_datastore(&location.bucket, workspace.as_ref(), options, env)?;
                Ok((Self::Azure(config), identity))
            }
            Service::Google => {
                let (config, identity) = google::gather(options, env)?;
                Ok((Self::Google(config), identity))
            }
            Service::Web(url) => {
                let (folder, identity) = web::gather(url, options);
                Ok((Self::Web(folder), identity))
            }
            // Its client adds the token, since only some of its requests go to the hub.
            Service::Hub(url) => {
                let config = HubConfig::gather(url, options, env)?;
                Ok((Self::Hub(Arc::new(config)), Identity::Anonymous))
            }
        }
    }

    /// Its settings under `object_store`'s names. A web server has only its token and those of the
    /// HTTP client.
    fn settings_by_name(&self, options: &Variables) -> HashMap<String, String> {
        match self {
            Self::S3(config) => by_name(config),
            Self::Azure(azure) => by_name(&azure.config),
            Self::Google(config) => by_name(config),
            Self::Web(_) | Self::Hub(_) => {
                let mut settings = by_name(&options.config::<ClientConfigKey>(""));
                if let Some(token) = options.get("bearer_token") {
                    settings.insert("bearer_token".into(), token.into());
                }
                settings
            }
        }
    }

    fn endpoint(&self) -> Result<Url> {
        match self {
            Self::S3(config) => parse_endpoint(&aws::endpoint(config)),
            Self::Azure(azure) => parse_endpoint(azure.endpoint()),
            Self::Google(config) => parse_endpoint(google::endpoint(config)),
            Self::Web(web) => parse_endpoint(&web.url.origin().ascii_serialization()),
            Self::Hub(config) => Ok(config.endpoint.clone()),
        }
    }

    fn address(&self, bucket: &str) -> Result<String> {
        let endpoint = self.endpoint()?;
        let origin = endpoint.origin().ascii_serialization();
        let folder = match self {
            Self::Web(web) => web.url.path(),
            _ => endpoint.path(),
        };
        let bucket = match self {
            Self::S3(config) if aws::is_bucket_endpoint(config) => "",
            _ => bucket,
        };
        let address = format!("{origin}{}/{bucket}", folder.trim_end_matches('/'));
        Ok(address.trim_end_matches('/').into())
    }
}

fn by_name<K: AsRef<str>>(config: &Config<K>) -> HashMap<String, String> {
    config
        .iter()
        .map(|(key, value)| (key.as_ref().to_owned(), value.clone()))
        .collect()
}

/// `object_store` panics on a value that cannot stand in a header.
fn check_one_line(name: &str, value: &str) -> Result<()> {
    let is_document = name.ends_with("service_account_key") || name.ends_with("certificate");
    if !is_document && value.contains(char::is_control) {
        let cause = format!("the setting {name} holds a line break or another control character");
        return Err(Error::usage(cause).remedy("set it again, as one line"));
    }
    Ok(())
}

fn check_http_allowed(address: &str, http: &Config<ClientConfigKey>) -> Result<()> {
    let allow_http = http.get(&ClientConfigKey::AllowHttp);
    if address.starts_with("http://") && allow_http.is_some_and(|value| !is_true(value)) {
        return Err(Error::usage(
            "its endpoint is plain http, and allow_http is off",
        ));
    }
    Ok(())
}
