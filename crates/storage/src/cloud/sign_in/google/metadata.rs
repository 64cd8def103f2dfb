//! The service account of a machine or a pod on Google Cloud.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::Url;

use super::oauth::{AccessToken, Granted};
use crate::cloud::sign_in::http::{Http, is_listening, send};
use crate::cloud::sign_in::source::{Failure, Source, Token};

const TOKEN_PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/token";
/// A new pod gets no answer for some seconds. google-auth waits as long.
const START_UP: Duration = Duration::from_secs(10);

pub(crate) struct MetadataServer {
    url: Url,
    is_named: bool,
    silent_since: OnceLock<Instant>,
}

impl MetadataServer {
    /// `is_named` says that a variable gave its address.
    pub(crate) fn new(mut url: Url, is_named: bool) -> Self {
        url.set_path(TOKEN_PATH);
        Self {
            url,
            is_named,
            silent_since: OnceLock::new(),
        }
    }

    /// A server that stays silent must not keep the later sources from being asked.
    fn silence(&self, reason: String) -> Failure {
        if self.silent_since.get_or_init(Instant::now).elapsed() < START_UP {
            Failure::Transient(reason)
        } else {
            Failure::Absent(reason)
        }
    }
}

#[async_trait]
impl Source for MetadataServer {
    fn name(&self) -> String {
        "the machine's service account".into()
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        if !is_listening(&self.url).await {
            let reason = "no metadata server answers".into();
            if self.is_named || runs_on_google_cloud() {
                return Err(self.silence(reason));
            }
            return Err(Failure::Absent(reason));
        }
        let request = http.metadata.get(self.url.clone());
        let reply = match send(request.header("Metadata-Flavor", "Google")).await {
            Err(Failure::Transient(reason)) => return Err(self.silence(reason)),
            reply => reply?,
        };
        match reply.json::<Granted>() {
            Ok(granted) => Ok(AccessToken::from(granted).into()),
            // The other clouds' services have the same address.
            Err(Failure::Refused(_)) if !reply.headers.contains_key("Metadata-Flavor") => {
                let reason = "the metadata server is not Google's";
                Err(Failure::Absent(reason.into()))
            }
            Err(_) if reply.status == 404 => Err(Failure::Absent("the machine has none".into())),
            Err(failure) => Err(failure),
        }
    }
}

fn runs_on_google_cloud() -> bool {
    let product = std::fs::read_to_string("/sys/class/dmi/id/product_name");
    product.is_ok_and(|name| name.starts_with("Google"))
}
