//! A client for one bucket or web server, with credentials if there are any.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, IF_NONE_MATCH};
use http::{HeaderValue, Method};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::config::{Provider, Settings, WebFolder, partition_endpoint};
use super::failure::AttemptError;
use super::hub::Hub;
use super::sign_in::{Signer, TokenCache};
use super::transport::{RequestHook, Transport, no_hook};

pub(super) trait Bucket: ObjectStore + MultipartStore + PaginatedListStore {}
impl<T: ObjectStore + MultipartStore + PaginatedListStore> Bucket for T {}

pub(super) enum Remote {
    S3(AmazonS3),
    Google(GoogleCloudStorage),
    Azure(AzureContainer),
    Web(WebFolder),
    Hub(Hub),
}

pub(super) struct AzureContainer {
    store: MicrosoftAzure,
    account: String,
    url: String,
}

pub(super) struct Client {
    pub(super) remote: Remote,
    pub(super) transport: Transport,
    pub(super) is_signed: bool,
}

impl Client {
    /// `region` is the one that S3 said the bucket is in. Without `tokens`, a client that signs
    /// uses the fixed secrets of the settings.
    pub(super) fn new(
        settings: &Settings,
        transport: &Transport,
        region: Option<&str>,
        tokens: Option<&Arc<TokenCache>>,
        is_signed: bool,
    ) -> Result<Self> {
        let remote = Remote::new(settings, transport, region, tokens, is_signed)?;
        Ok(Self {
            remote,
            transport: transport.clone(),
            is_signed,
        })
    }

    pub(super) fn bucket(&self) -> Result<&dyn Bucket> {
        match &self.remote {
            Remote::S3(store) => Ok(store),
            Remote::Google(store) => Ok(store),
            Remote::Azure(azure) => Ok(&azure.store),
            Remote::Web(_) => Err(read_only()),
            Remote::Hub(_) => Err(hub_read_only()),
        }
    }

    pub(super) async fn delete(&self, key: &Path) -> Result<(), AttemptError> {
        let Remote::Azure(azure) = &self.remote else {
            return Ok(self.bucket()?.delete(key).await?);
        };
        // `object_store` would send a batch to the container, which a SAS for a folder does not
        // allow.
        let container = Url::parse(&azure.url).map_err(Error::usage)?;
        let url = url_below(&container, key);
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = Method::DELETE;
        *request.uri_mut() = url.as_str().parse().map_err(Error::usage)?;
        request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        if self.is_signed {
            let credential = azure.store.credentials().get_credential().await?;
            AzureAuthorizer::new(&credential, &azure.account).try_authorize(&mut request)?;
        }
        if self.transport.call(request).await?.status().is_success() {
            Ok(())
        } else {
            Err(AttemptError::Traced)
        }
    }

    /// Makes the request that completes a multipart upload fail if the object exists, which
    /// `object_store` has no way to ask for. GCS takes no such condition.
    pub(super) async fn only_if_absent(&self) -> Result<RequestHook, AttemptError> {
        match &self.remote {
            Remote::S3(_) => Ok(Arc::new(|request| {
                if query_contains(request, "uploadId=") {
                    require_absent(request);
                }
            })),
            Remote::Azure(azure) if self.is_signed => azure.only_if_absent().await,
            _ => Ok(no_hook()),
        }
    }
}

impl Remote {
    fn new(
        settings: &Settings,
        transport: &Transport,
        region: Option<&str>,
        tokens: Option<&Arc<TokenCache>>,
        is_signed: bool,
    ) -> Result<Self> {
        let unusable = |error: object_store::Error| {
            let reason = settings.secrets.redact(&error.to_string());
            Error::usage(format!("its settings cannot be used: {reason}"))
        };
        let no_retries = RetryConfig {
            max_retries: 0,
            ..RetryConfig::default()
        };
        // The three builders have these methods in common, but no trait.
        macro_rules! configured {
            ($builder:ty, $config:expr) => {{
                let mut builder = <$builder>::new();
                for (key, value) in $config {
                    builder = builder.with_config(*key, value);
                }
                if let Some(tokens) = tokens {
                    builder = builder.with_credentials(Signer::new(tokens));
                }
                builder
                    .with_http_connector(transport.clone())
                    .with_retry(no_retries)
                    .with_skip_signature(!is_signed)
            }};
        }
        let bucket = &settings.bucket;
        match &settings.provider {
            Provider::S3(config) => {
                let mut builder = configured!(AmazonS3Builder, config).with_bucket_name(bucket);
                if let Some(region) = region {
                    builder = builder.with_region(region);
                }
                if let Some(endpoint) = partition_endpoint(config, bucket, region) {
                    builder = builder.with_endpoint(endpoint);
                }
                Ok(Self::S3(builder.build().map_err(unusable)?))
            }
            Provider::Google(config) => {
                let mut builder = configured!(GoogleCloudStorageBuilder, config);
                // Without a token of some kind, `object_store` would look for credentials itself.
                if tokens.is_none() && !is_signed {
                    builder = builder.with_bearer_token("");
                }
                let store = builder.with_bucket_name(bucket).build();
                Ok(Self::Google(store.map_err(unusable)?))
            }
            Provider::Azure(azure) => {
                let config = azure.for_container(bucket)?;
                let endpoint = config[&AzureConfigKey::Endpoint].trim_end_matches('/');
                Ok(Self::Azure(AzureContainer {
                    store: configured!(MicrosoftAzureBuilder, &config)
                        .build()
                        .map_err(unusable)?,
                    account: config[&AzureConfigKey::AccountName].clone(),
                    url: format!("{endpoint}/{}", config[&AzureConfigKey::ContainerName]),
                }))
            }
            Provider::Web(folder) => Ok(Self::Web(folder.clone())),
            Provider::Hub(config) => Ok(Self::Hub(Hub::new(config, transport))),
        }
    }
}

impl AzureContainer {
    async fn only_if_absent(&self) -> Result<RequestHook, AttemptError> {
        let credential = self.store.credentials().get_credential().await?;
        let account = self.account.clone();
        Ok(Arc::new(move |request| {
            if !query_contains(request, "comp=blocklist") {
                return;
            }
            require_absent(request);
            // Only a signature by the account's key covers that header.
            if matches!(*credential, AzureCredential::AccessKey(_)) {
                request.headers_mut().remove(AUTHORIZATION);
                let _ = AzureAuthorizer::new(&credential, &account).try_authorize(request);
            }
        }))
    }
}

fn query_contains(request: &HttpRequest, text: &str) -> bool {
    request.uri().query().unwrap_or_default().contains(text)
}

fn require_absent(request: &mut HttpRequest) {
    let any = HeaderValue::from_static("*");
    request.headers_mut().insert(IF_NONE_MATCH, any);
}

pub(super) fn read_only() -> Error {
    Error::usage("a web server can only be read")
        .remedy("write to a folder or to an s3://, gs:// or az:// location")
}

pub(super) fn hub_read_only() -> Error {
    Error::usage("a dataset on the hub can only be read")
        .remedy("write to a folder, and upload that with `hf upload`")
}

/// The URL of a file in a folder, with the folder's query.
pub(super) fn url_below(folder: &Url, key: &Path) -> Url {
    let mut url = folder.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(key.as_ref().split('/'));
    }
    url
}
