//! IAM Identity Center: the token that `aws sso login` left behind is traded for a role's keys.
//!
//! The cached token is shared with the AWS tools and with our other processes. A refresh may use up
//! the refresh token, so the new one is written back, as those tools do.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use reqwest::Url;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shardpack_runtime::printable;
use tempfile::NamedTempFile;
use tokio::time::sleep;

use super::{hide, parse_time, reworded};
use crate::cloud::sign_in::http::{Http, parse_json, send};
use crate::cloud::sign_in::source::{Credential, Failure, Source, Token};

/// The keys outlive the token, so it only has to last for one request.
const REFRESH_MARGIN: Duration = Duration::from_mins(1);
/// How long another process, whose refresh came just before ours, gets to save its token.
const TIME_TO_SAVE: Duration = Duration::from_millis(500);

pub(crate) struct Sso {
    pub(crate) profile: String,
    pub(crate) account_id: String,
    pub(crate) role_name: String,
    pub(crate) cache_file: PathBuf,
    pub(crate) portal: Url,
    pub(crate) oidc: Url,
}

/// The content of the cache file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    access_token: String,
    expires_at: String,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refreshed {
    access_token: String,
    expires_in: u32,
    refresh_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PortalReply {
    role_credentials: RoleCredentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RoleCredentials {
    access_key_id: String,
    secret_access_key: String,
    session_token: String,
    /// In milliseconds since 1970.
    expiration: u64,
}

#[async_trait]
impl Source for Sso {
    fn name(&self) -> String {
        format!("SSO of the profile {}", printable(&self.profile))
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        let token = self.live_login(http).await?.access_token;
        let mut url = below(&self.portal, "federation/credentials");
        url.query_pairs_mut()
            .append_pair("role_name", &self.role_name)
            .append_pair("account_id", &self.account_id);
        let request = http.service.get(url);
        let reply = send(request.header("x-amz-sso_bearer_token", &token)).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            return Err(self.needs_login("the session has ended"));
        }
        let without_token = |failure| reworded(failure, |reason| hide(reason, &token));
        let reply: PortalReply = reply.json().map_err(without_token)?;
        let keys = reply.role_credentials;
        Ok(Token {
            expires: SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(keys.expiration)),
            credential: Credential::AwsKeys {
                access_key_id: keys.access_key_id,
                secret_access_key: keys.secret_access_key,
                session_token: Some(keys.session_token),
            },
        })
    }
}

impl Sso {
    /// The cache file's name, from that of the session, or else from the start URL.
    pub(crate) fn cache_name(session: &str) -> String {
        let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, session.as_bytes());
        let digits = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
        digits.collect::<String>() + ".json"
    }

    async fn live_login(&self, http: &Http) -> Result<Login, Failure> {
        let login = self.read_login()?;
        if login.lasts(REFRESH_MARGIN) {
            return Ok(login);
        }
        let failure = match self.refresh(&login, http).await {
            Ok(refreshed) => {
                // A folder that is mounted read-only must not keep the token from being used.
                let _ = refreshed.save(&self.cache_file);
                return Ok(refreshed);
            }
            Err(failure) => failure,
        };
        if login.lasts(Duration::ZERO) {
            return Ok(login);
        }
        if matches!(failure, Failure::Transient(_)) {
            return Err(failure);
        }
        sleep(TIME_TO_SAVE).await;
        let login = self.read_login()?;
        if login.lasts(Duration::ZERO) {
            return Ok(login);
        }
        Err(self.needs_login(&format!("the session has expired: {}", failure.reason())))
    }

    fn read_login(&self) -> Result<Login, Failure> {
        let path = self.cache_file.display();
        let bytes = match fs::read(&self.cache_file) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(self.needs_login("nobody has logged in"));
            }
            Err(error) => return Err(self.needs_login(&format!("{path} cannot be read: {error}"))),
        };
        parse_json(&bytes).map_err(|_| self.needs_login(&format!("{path} is damaged")))
    }

    async fn refresh(&self, login: &Login, http: &Http) -> Result<Login, Failure> {
        let member = |name| {
            let value = login.others.get(name).and_then(Value::as_str);
            value.ok_or_else(|| Failure::Refused("it cannot be refreshed".into()))
        };
        let (secret, refresh_token) = (member("clientSecret")?, member("refreshToken")?);
        let body = json!({
            "grantType": "refresh_token",
            "clientId": member("clientId")?,
            "clientSecret": secret,
            "refreshToken": refresh_token,
        });
        let request = http.service.post(below(&self.oidc, "token"));
        let request = request.header(CONTENT_TYPE, "application/json");
        let reply = send(request.body(body.to_string())).await?;
        // This service throttles with the status 400.
        if parse_json::<Value>(&reply.body).is_ok_and(|body| body["error"] == "slow_down") {
            return Err(Failure::Transient("the service asks to slow down".into()));
        }
        let without_secrets = |reason: &str| hide(&hide(reason, secret), refresh_token);
        let refreshed: Refreshed = reply
            .json()
            .map_err(|failure| reworded(failure, without_secrets))?;

        let expires = SystemTime::now() + Duration::from_secs(refreshed.expires_in.into());
        let mut login = login.clone();
        login.access_token = refreshed.access_token;
        login.expires_at = humantime::format_rfc3339_seconds(expires).to_string();
        if let Some(token) = refreshed.refresh_token {
            login.others.insert("refreshToken".into(), token.into());
        }
        Ok(login)
    }

    fn needs_login(&self, cause: &str) -> Failure {
        let profile = &self.profile;
        Failure::Refused(format!("{cause}; run `aws sso login --profile {profile}`"))
    }
}

impl Login {
    fn lasts(&self, time: Duration) -> bool {
        parse_time(&self.expires_at).is_ok_and(|expires| expires > SystemTime::now() + time)
    }

    /// Replaces the file in one step, by one that only its owner can read.
    fn save(&self, path: &Path) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        // Root in a container would otherwise take a mounted file away from its owner.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            fchown(&file, Some(fs::metadata(path)?.uid()), None)?;
        }
        file.write_all(&serde_json::to_vec(self)?)?;
        file.persist(path)?;
        Ok(())
    }
}

fn below(service: &Url, path: &str) -> Url {
    let mut url = service.clone();
    url.set_path(&format!("{}/{path}", service.path().trim_end_matches('/')));
    url
}
