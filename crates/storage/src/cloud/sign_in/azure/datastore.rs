//! An Azure ML datastore: a name for a container, and often the secret that opens it.
//!
//! The Resource Manager tells both, so looking the container up is part of signing in. A store has
//! its token before it makes a request, and by then it knows where to send it.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use async_trait::async_trait;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;

use super::entra::{Application, Proof};
use super::{Principal, STORAGE};
use crate::cloud::sign_in::http::{Http, send};
use crate::cloud::sign_in::source::{Credential, Failure, Source, Token};

const API_VERSION: &str = "2024-10-01-preview";
/// Asks for a signature that lasts an hour in place of the account's key.
const SECRETS_REQUEST: &str = r#"{"expirableSecret": true, "expireAfterHours": 1}"#;

pub(crate) struct Datastore {
    name: String,
    /// The origin of the Resource Manager.
    manager: String,
    /// The URL of the workspace's datastores there.
    list: String,
    /// The URL of Entra ID, for a datastore that holds a service principal.
    authority: String,
    /// A forked worker inherits it.
    properties: OnceLock<Properties>,
}

/// Where a datastore's files lie. The workspace's owner wrote these, so they need checking.
pub(crate) struct Container<'a> {
    pub(crate) account: &'a str,
    /// Such as `core.windows.net`.
    pub(crate) domain: &'a str,
    pub(crate) name: &'a str,
}

#[derive(Deserialize)]
struct Resource {
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    datastore_type: String,
    account_name: Option<String>,
    endpoint: Option<String>,
    #[serde(alias = "filesystem")]
    container_name: Option<String>,
    #[serde(default)]
    credentials: Value,
}

impl Datastore {
    /// `workspace` is the workspace's path at the Resource Manager.
    pub(crate) fn new(name: &str, manager: String, workspace: &str, authority: String) -> Self {
        Self {
            name: name.into(),
            list: format!("{manager}{workspace}/datastores"),
            manager,
            authority,
            properties: OnceLock::new(),
        }
    }

    pub(crate) fn list_url(&self) -> &str {
        &self.list
    }

    /// It is known once a [`ForDatastore`] has given a token.
    pub(crate) fn container(&self) -> Option<Container<'_>> {
        let properties = self.properties.get()?;
        Some(Container {
            account: properties.account_name.as_deref().unwrap_or_default(),
            domain: properties.endpoint.as_deref().unwrap_or("core.windows.net"),
            name: properties.container_name.as_deref().unwrap_or_default(),
        })
    }

    fn url(&self, action: &str) -> String {
        format!(
            "{}/{}{action}?api-version={API_VERSION}",
            self.list, self.name
        )
    }

    async fn look_up(&self, bearer: &str, http: &Http) -> Result<&Properties, Failure> {
        if let Some(properties) = self.properties.get() {
            return Ok(properties);
        }
        let reply = send(http.service.get(self.url("")).bearer_auth(bearer)).await?;
        let Resource { properties } = reply.json()?;
        let kind = &properties.datastore_type;
        if kind != "AzureBlob" && kind != "AzureDataLakeGen2" {
            return Err(Failure::Refused(format!(
                "its type is {kind}, and only AzureBlob and AzureDataLakeGen2 can be opened; have \
                 the job mount it, and pass the path of the mount"
            )));
        }
        Ok(self.properties.get_or_init(|| properties))
    }

    /// A token from the datastore's own secret, if it has one that works and the caller may see.
    async fn own_token(&self, bearer: &str, http: &Http) -> Result<Option<Token>, Failure> {
        let properties = self.look_up(bearer, http).await?;
        if !properties.has_secret() {
            return Ok(None);
        }
        let request = http.service.post(self.url("/listSecrets"));
        let request = request.header(CONTENT_TYPE, "application/json");
        let reply = send(request.bearer_auth(bearer).body(SECRETS_REQUEST)).await?;
        let secrets: Value = match reply.json() {
            Ok(secrets) => secrets,
            Err(Failure::Refused(_)) => return Ok(None),
            Err(failure) => return Err(failure),
        };
        if let Some(application) = self.application(&properties.credentials, &secrets) {
            return application.token(STORAGE, http).await.map(Some);
        }
        if let Some(sas) = secrets["sasToken"].as_str() {
            let credential = Credential::AzureSas(sas.into());
            let expires = expiry_of(sas);
            let is_live = expires.is_none_or(|expires| expires > SystemTime::now());
            return Ok(is_live.then_some(Token {
                credential,
                expires,
            }));
        }
        Ok(secrets["key"].as_str().map(|key| Token {
            credential: Credential::AzureKey(key.into()),
            expires: None,
        }))
    }

    fn application(&self, credentials: &Value, secrets: &Value) -> Option<Application> {
        Some(Application {
            authority: self.authority.clone(),
            tenant_id: credentials["tenantId"].as_str()?.into(),
            client_id: credentials["clientId"].as_str()?.into(),
            proof: Proof::Secret(secrets["clientSecret"].as_str()?.into()),
            has_other_proof: false,
        })
    }

    fn named_in(&self, failure: Failure) -> Failure {
        failure.reworded(|reason| format!("the datastore {}: {reason}", self.name))
    }
}

impl Properties {
    fn has_secret(&self) -> bool {
        let kind = self.credentials["credentialsType"].as_str();
        matches!(kind, Some("AccountKey" | "Sas" | "ServicePrincipal"))
    }
}

/// Signs in with a datastore's secret, or else as the principal that asked for it.
pub(crate) struct ForDatastore {
    pub(crate) datastore: Arc<Datastore>,
    pub(crate) principal: Box<dyn Principal>,
}

#[async_trait]
impl Source for ForDatastore {
    fn name(&self) -> String {
        self.principal.name()
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        let datastore = &self.datastore;
        if datastore
            .properties
            .get()
            .is_none_or(Properties::has_secret)
        {
            let caller = self.principal.token(&datastore.manager, http).await?;
            let bearer = caller.credential.secrets().concat();
            match datastore.own_token(&bearer, http).await {
                Ok(Some(token)) => return Ok(token),
                Ok(None) => {}
                Err(failure) => return Err(datastore.named_in(failure.hiding(&bearer))),
            }
        }
        self.principal.token(STORAGE, http).await
    }
}

/// A signature that leaves its expiry to a stored policy has none of its own.
fn expiry_of(sas: &str) -> Option<SystemTime> {
    let mut fields = form_urlencoded::parse(sas.trim_start_matches('?').as_bytes());
    let (_, text) = fields.find(|(name, _)| name == "se")?;
    if let Ok(time) = DateTime::parse_from_rfc3339(&text) {
        return Some(time.into());
    }
    let time = match text.parse::<NaiveDate>() {
        Ok(day) => day.and_time(NaiveTime::MIN),
        Err(_) => NaiveDateTime::parse_from_str(&text, "%Y-%m-%dT%H:%MZ").ok()?,
    };
    Some(time.and_utc().into())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_signature_expires_at_a_second_a_minute_or_a_day() {
        for (sas, seconds) in [
            ("?se=1970-01-02T00%3A01%3A05Z&sig=x", 86_465),
            ("ske=1999-01-01&se=1970-01-02T00:01Z", 86_460),
            ("sv=1&se=1970-01-02", 86_400),
        ] {
            let expected = UNIX_EPOCH + Duration::from_secs(seconds);
            assert_eq!(expiry_of(sas), Some(expected), "{sas}");
        }
        assert_eq!(expiry_of("si=policy&sig=x"), None);
    }
}
