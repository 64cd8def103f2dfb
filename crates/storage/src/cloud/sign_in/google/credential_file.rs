//! A file of application default credentials, whose `type` says how it becomes a token.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use shardpack_runtime::printable;

use super::external_account::{Environment, ExternalAccount};
use super::oauth::{self, AccessToken, USUAL_LIFETIME};
use crate::cloud::sign_in::http::{Http, parse_json};
use crate::cloud::sign_in::source::{Failure, Source, Token};

/// Like google-auth, we send a user's refresh token nowhere else, whatever the file says.
const USER_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// It is read for each renewal, so a run picks up a new login.
pub(crate) struct CredentialFile {
    path: PathBuf,
    environment: Environment,
    /// Nobody waits for this lock, since a fork may have left it held.
    rotation: Mutex<Option<Rotation>>,
}

/// A service has replaced the file's refresh token.
struct Rotation {
    in_file: String,
    current: String,
}

enum Account {
    /// The whole JSON, which `object_store` reads.
    Service(String),
    User(User),
    /// Somebody from another identity provider, after `gcloud auth application-default login`.
    WorkforceUser(User, String),
    External(Box<ExternalAccount>),
    Impersonated(Impersonation, Box<Account>),
}

#[derive(Deserialize)]
struct User {
    client_id: String,
    client_secret: String,
    refresh_token: String,
}

#[derive(Deserialize)]
struct Impersonation {
    service_account_impersonation_url: String,
    delegates: Option<Vec<String>>,
    source_credentials: Value,
}

impl Account {
    fn parse(json: &Value) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct TokenUrl {
            token_url: String,
        }

        match json["type"].as_str() {
            Some("service_account") => Ok(Self::Service(json.to_string())),
            Some("authorized_user") => Ok(Self::User(fields(json)?)),
            Some("external_account_authorized_user") => {
                let TokenUrl { token_url } = fields(json)?;
                Ok(Self::WorkforceUser(fields(json)?, token_url))
            }
            Some("external_account") => Ok(Self::External(fields(json)?)),
            Some("impersonated_service_account") => {
                let impersonation: Impersonation = fields(json)?;
                let caller = Self::parse(&impersonation.source_credentials)?;
                Ok(Self::Impersonated(impersonation, Box::new(caller)))
            }
            Some(other) => Err(Failure::Refused(format!(
                "its type {other:?} is not supported"
            ))),
            None => Err(Failure::Refused("it names no type of credentials".into())),
        }
    }
}

/// The parser's other complaints would repeat a value, which may be a secret.
fn fields<T: DeserializeOwned>(json: &Value) -> Result<T, Failure> {
    T::deserialize(json).map_err(|error| {
        let complaint = error.to_string();
        Failure::Refused(match complaint.strip_prefix("missing field ") {
            Some(field) => format!("it lacks the field {field}"),
            None => "one of its fields has the wrong form".into(),
        })
    })
}

impl CredentialFile {
    pub(crate) fn new(path: PathBuf, environment: Environment) -> Self {
        Self {
            path,
            environment,
            rotation: Mutex::default(),
        }
    }

    /// Fails if the file cannot be read or understood.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        Account::parse(&self.read()?).map(drop)
    }

    pub(crate) fn quota_project(&self) -> Option<String> {
        quota_project(&self.read().ok()?).map(String::from)
    }

    fn read(&self) -> Result<Value, Failure> {
        let bytes = std::fs::read(&self.path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Failure::Absent("it does not exist".into()),
            _ => Failure::Refused(format!("it cannot be read: {error}")),
        })?;
        parse_json(&bytes)
    }

    async fn token(&self, account: &Account, http: &Http) -> Result<AccessToken, Failure> {
        match account {
            Account::Service(json) => self_signed(json, http).await,
            Account::User(user) => self.refresh(user, None, http).await,
            Account::WorkforceUser(user, url) => self.refresh(user, Some(url), http).await,
            Account::External(external) => external.token(&self.environment, http).await,
            Account::Impersonated(impersonation, caller) => {
                let caller = Box::pin(self.token(caller, http)).await?;
                let url = &impersonation.service_account_impersonation_url;
                let mut post = http.service.post(url);
                if let Some(project) = quota_project(&impersonation.source_credentials) {
                    post = post.header("x-goog-user-project", project);
                }
                let delegates = impersonation.delegates.as_deref().unwrap_or_default();
                oauth::impersonate(post, &caller, delegates, USUAL_LIFETIME).await
            }
        }
    }

    /// A workforce pool's service wants the client in a header, and Google's own in the form.
    async fn refresh(
        &self,
        user: &User,
        workforce_url: Option<&str>,
        http: &Http,
    ) -> Result<AccessToken, Failure> {
        let rotated = self.rotated(&user.refresh_token);
        let refresh_token = rotated.as_ref().unwrap_or(&user.refresh_token);
        let mut form = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
        ];
        let mut post = http.service.post(workforce_url.unwrap_or(USER_TOKEN_URL));
        if workforce_url.is_some() {
            post = post.basic_auth(&user.client_id, Some(&user.client_secret));
        } else {
            form.push(("client_id", &user.client_id));
            form.push(("client_secret", &user.client_secret));
        }
        let mut granted = match oauth::grant(post, &form).await {
            Err(Failure::Refused(reason)) => {
                let remedy = "run `gcloud auth application-default login`";
                return Err(Failure::Refused(format!("{reason}, so {remedy}")));
            }
            granted => granted?,
        };
        if let Some(current) = granted.refresh_token.take()
            && let Ok(mut rotation) = self.rotation.try_lock()
        {
            let in_file = user.refresh_token.clone();
            *rotation = Some(Rotation { in_file, current });
        }
        Ok(granted.into())
    }

    fn rotated(&self, in_file: &str) -> Option<String> {
        let rotation = self.rotation.try_lock().ok()?;
        let rotation = rotation.as_ref()?;
        (rotation.in_file == in_file).then(|| rotation.current.clone())
    }
}

#[async_trait]
impl Source for CredentialFile {
    fn name(&self) -> String {
        format!("the file {}", printable(self.path.display().to_string()))
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        let account = Account::parse(&self.read()?)?;
        Ok(self.token(&account, http).await?.into())
    }
}

fn quota_project(json: &Value) -> Option<&str> {
    let project = json["quota_project_id"].as_str()?;
    (!project.is_empty()).then_some(project)
}

/// A service account signs its own token, with no request. `object_store` offers that only as part
/// of a client.
async fn self_signed(json: &str, http: &Http) -> Result<AccessToken, Failure> {
    #[derive(Debug)]
    struct Unused(reqwest::Client);

    impl HttpConnector for Unused {
        fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
            Ok(HttpClient::new(self.0.clone()))
        }
    }

    let unusable = |_| {
        let reason = "it lacks a client_email, a private_key_id or an RSA private_key in PEM";
        Failure::Refused(reason.into())
    };
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name("unused")
        .with_http_connector(Unused(http.service.clone()))
        .with_service_account_key(json);
    let client = builder.build().map_err(unusable)?;
    let signed = client.credentials().get_credential().await;
    let bearer = signed.map_err(unusable)?.bearer.clone();
    Ok(AccessToken::lasting(bearer, USUAL_LIFETIME))
}
