//! A client for one bucket or web server, with credentials if there are any.

use std::sync::Arc;
use std::time::Duration;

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
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::fault::Fault;
use super::settings::{Identity, Provider, Settings};
use super::transport::{Amendment, Transport};
use super::watch::Watch;

/// A metadata service is a neighbour, so one that does not accept a connection at once is not there.
const PROBE_CONNECT: Duration = Duration::from_millis(500);
const PROBE_ANSWER: Duration = Duration::from_secs(3);

pub(super) trait Bucket: ObjectStore + MultipartStore + PaginatedListStore {}
impl<T: ObjectStore + MultipartStore + PaginatedListStore> Bucket for T {}

pub(super) enum Remote {
    S3(AmazonS3),
    Google(GoogleCloudStorage),
    Azure {
        store: MicrosoftAzure,
        account: String,
        container_url: String,
    },
    Web(Url),
}

pub(super) struct Client {
    pub(super) remote: Remote,
    pub(super) transport: Transport,
    pub(super) is_signed: bool,
}

impl Client {
    /// `region` is the one that S3 said the bucket is in.
    pub(super) async fn connect(settings: &Settings, region: Option<&str>) -> Result<Self> {
        let transport = Transport::new(settings)?;
        let build = |is_signed| match remote(settings, &transport, region, is_signed) {
            Ok(remote) => Ok(Self {
                remote,
                transport: transport.clone(),
                is_signed,
            }),
            Err(error) => {
                let cause = settings.secrets.scrub(&error.to_string());
                Err(Error::usage(format!(
                    "its settings cannot be used: {cause}"
                )))
            }
        };
        match &settings.identity {
            Identity::Machine(service) if is_listening(service).await => {
                let client = build(true)?;
                if timeout(PROBE_ANSWER, client.finds_identity()).await == Ok(true) {
                    Ok(client)
                } else {
                    build(false)
                }
            }
            identity => build(*identity == Identity::Given),
        }
    }

    async fn finds_identity(&self) -> bool {
        let watch = Watch::new();
        while watch.over(self.refresh_credentials()).await.is_err() {
            // The service throttles when all of a machine's ranks start together.
            if !matches!(watch.seen().status, Some(429 | 500..)) {
                return false;
            }
            sleep(Duration::from_millis(300)).await;
        }
        true
    }

    /// Makes a request only if a token is near the expiry that was stated for it.
    pub(super) async fn refresh_credentials(&self) -> object_store::Result<()> {
        match &self.remote {
            Remote::S3(store) if self.is_signed => {
                store.credentials().get_credential().await.map(drop)
            }
            Remote::Google(store) if self.is_signed => {
                store.credentials().get_credential().await.map(drop)
            }
            Remote::Azure { store, .. } if self.is_signed => {
                store.credentials().get_credential().await.map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn bucket(&self) -> Result<&dyn Bucket> {
        match &self.remote {
            Remote::S3(store) => Ok(store),
            Remote::Google(store) => Ok(store),
            Remote::Azure { store, .. } => Ok(store),
            Remote::Web(_) => Err(read_only()),
        }
    }

    pub(super) async fn delete(&self, key: &Path) -> Result<(), Fault> {
        let Remote::Azure {
            store,
            account,
            container_url,
        } = &self.remote
        else {
            return Ok(self.bucket()?.delete(key).await?);
        };
        // `object_store` would send a batch to the container, which a SAS for a folder does not allow.
        let url = Url::parse(container_url).map_err(Error::usage)?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = Method::DELETE;
        *request.uri_mut() = below(&url, key).as_str().parse().map_err(Error::usage)?;
        request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        if self.is_signed {
            let credential = store.credentials().get_credential().await?;
            AzureAuthorizer::new(&credential, account).try_authorize(&mut request)?;
        }
        if self.transport.call(request).await?.status().is_success() {
            Ok(())
        } else {
            Err(Fault::Noted)
        }
    }

    /// Makes the request that completes an upload in parts fail if the object exists, which
    /// `object_store` has no way to ask for. GCS takes no such condition.
    pub(super) async fn only_if_absent(&self) -> Result<Amendment, Fault> {
        let (mark, signer) = match &self.remote {
            Remote::S3(_) => ("uploadId=", None),
            Remote::Azure { store, account, .. } if self.is_signed => (
                "comp=blocklist",
                Some((store.credentials().get_credential().await?, account.clone())),
            ),
            _ => return Ok(Arc::new(|_| ())),
        };
        Ok(Arc::new(move |request| {
            if !request
                .uri()
                .query()
                .is_some_and(|query| query.contains(mark))
            {
                return;
            }
            request
                .headers_mut()
                .insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
            // Only a signature by Azure's account key covers this header.
            if let Some((credential, account)) = &signer
                && matches!(**credential, AzureCredential::AccessKey(_))
            {
                request.headers_mut().remove(AUTHORIZATION);
                let _ = AzureAuthorizer::new(credential, account).try_authorize(request);
            }
        }))
    }
}

pub(super) fn read_only() -> Error {
    Error::usage("a web server can only be read")
        .remedy("write to a folder or to an s3://, gs:// or az:// location")
}

/// The URL of a file in a folder, with the folder's query.
pub(super) fn below(folder: &Url, key: &Path) -> Url {
    let mut url = folder.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(key.as_ref().split('/'));
    }
    url
}

async fn is_listening(service: &Url) -> bool {
    let address = format!(
        "{}:{}",
        service.host_str().unwrap_or_default(),
        service.port_or_known_default().unwrap_or(80)
    );
    matches!(
        timeout(PROBE_CONNECT, TcpStream::connect(address)).await,
        Ok(Ok(_))
    )
}

fn remote(
    settings: &Settings,
    transport: &Transport,
    region: Option<&str>,
    is_signed: bool,
) -> object_store::Result<Remote> {
    macro_rules! configured {
        ($builder:ty, $layer:expr) => {
            $layer
                .iter()
                .fold(<$builder>::new(), |builder, (key, value)| {
                    builder.with_config(*key, value)
                })
                .with_http_connector(transport.clone())
                .with_retry(RetryConfig {
                    max_retries: 0,
                    ..RetryConfig::default()
                })
                .with_skip_signature(!is_signed)
        };
    }
    let bucket = &settings.bucket;
    Ok(match &settings.provider {
        Provider::S3(layer) => {
            let builder = configured!(AmazonS3Builder, layer).with_bucket_name(bucket);
            Remote::S3(
                region
                    .into_iter()
                    .fold(builder, AmazonS3Builder::with_region)
                    .build()?,
            )
        }
        Provider::Google(layer) => Remote::Google(
            configured!(GoogleCloudStorageBuilder, layer)
                .with_bucket_name(bucket)
                .build()?,
        ),
        Provider::Azure(layer) => Remote::Azure {
            store: configured!(MicrosoftAzureBuilder, layer)
                .with_container_name(bucket)
                .build()?,
            account: layer[&AzureConfigKey::AccountName].clone(),
            container_url: settings.address.clone(),
        },
        Provider::Web(url) => Remote::Web(url.clone()),
    })
}
