//! Identity federation: another provider's token, the subject token, is traded for one of Google's.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use object_store::aws::AwsCredential;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};
use shardpack_runtime::to_text;

use super::aws_identity::AwsIdentity;
use super::executable::Executable;
use super::oauth::{self, AccessToken, SCOPE, USUAL_LIFETIME};
use crate::cloud::sign_in::http::{Http, parse_json, send};
use crate::cloud::sign_in::source::Failure;

const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
/// All that a token needs if it only serves to impersonate.
const IAM_SCOPE: &str = "https://www.googleapis.com/auth/iam";

/// What external accounts take from the environment's variables.
pub(crate) struct Environment {
    pub(crate) allows_executables: bool,
    pub(crate) aws_region: Option<String>,
    pub(crate) aws_keys: Option<AwsCredential>,
}

#[derive(Deserialize)]
pub(super) struct ExternalAccount {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: Value,
    service_account_impersonation_url: Option<String>,
    service_account_impersonation: Option<Impersonation>,
    workforce_pool_user_project: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
}

#[derive(Deserialize)]
struct Impersonation {
    token_lifetime_seconds: Option<u64>,
}

/// Where the subject token comes from. The first that fits is meant.
#[derive(Deserialize)]
#[serde(untagged)]
enum SubjectSource {
    Aws(AwsIdentity),
    Executable {
        executable: Executable,
    },
    File {
        file: PathBuf,
        format: Option<Format>,
    },
    Url {
        url: String,
        headers: Option<HashMap<String, String>>,
        format: Option<Format>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    Text,
    Json { subject_token_field_name: String },
}

impl ExternalAccount {
    pub(super) async fn token(
        &self,
        environment: &Environment,
        http: &Http,
    ) -> Result<AccessToken, Failure> {
        let subject_token = self.subject_token(environment, http).await?;
        let Some(url) = &self.service_account_impersonation_url else {
            return self.exchange(&subject_token, SCOPE, http).await;
        };
        let caller = self.exchange(&subject_token, IAM_SCOPE, http).await?;
        let options = self.service_account_impersonation.as_ref();
        let seconds = options.and_then(|options| options.token_lifetime_seconds);
        let lifetime = seconds.map_or(USUAL_LIFETIME, Duration::from_secs);
        oauth::impersonate(http.service.post(url), &caller, &[], lifetime).await
    }

    async fn exchange(
        &self,
        subject_token: &str,
        scope: &str,
        http: &Http,
    ) -> Result<AccessToken, Failure> {
        let mut form = vec![
            ("grant_type", TOKEN_EXCHANGE),
            ("audience", &self.audience),
            ("scope", scope),
            ("requested_token_type", ACCESS_TOKEN),
            ("subject_token", subject_token),
            ("subject_token_type", &self.subject_token_type),
        ];
        let mut post = http.service.post(&self.token_url);
        let options;
        // A client belongs to a project already.
        if let Some(client) = &self.client_id {
            post = post.basic_auth(client, self.client_secret.as_ref());
        } else if let Some(project) = &self.workforce_pool_user_project {
            let json = json!({"userProject": project}).to_string();
            options = utf8_percent_encode(&json, NON_ALPHANUMERIC).to_string();
            form.push(("options", &options));
        }
        Ok(oauth::grant(post, &form).await?.into())
    }

    async fn subject_token(
        &self,
        environment: &Environment,
        http: &Http,
    ) -> Result<String, Failure> {
        let source = SubjectSource::deserialize(&self.credential_source).map_err(|_| {
            let reason = "its credential_source is no file, url, executable or AWS environment";
            Failure::Refused(reason.into())
        })?;
        match source {
            SubjectSource::Aws(aws) => {
                let keys = environment.aws_keys.as_ref();
                let region = environment.aws_region.as_deref();
                aws.subject_token(&self.audience, keys, region, http).await
            }
            SubjectSource::Executable { .. } if !environment.allows_executables => {
                let reason = "it runs a program, which GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES=1 \
                              has to allow";
                Err(Failure::Refused(reason.into()))
            }
            SubjectSource::Executable { executable } => {
                executable.subject_token(&self.executable_variables()).await
            }
            SubjectSource::File { file, format } => {
                let content = std::fs::read(&file).map_err(|error| {
                    Failure::Refused(format!("{} cannot be read: {error}", file.display()))
                })?;
                token_in(&content, format)
            }
            SubjectSource::Url {
                url,
                headers,
                format,
            } => {
                let is_direct = is_neighbour(&url);
                let client = if is_direct {
                    &http.metadata
                } else {
                    &http.service
                };
                let mut request = client.get(url);
                for (name, value) in headers.unwrap_or_default() {
                    request = request.header(name, value);
                }
                let reply = send(request).await?;
                if !reply.status.is_success() {
                    return Err(reply.failure("at the url of its credential_source"));
                }
                token_in(&reply.body, format)
            }
        }
    }

    /// What an executable is told about the token that it is to print.
    fn executable_variables(&self) -> Vec<(&str, &str)> {
        let mut variables = vec![
            ("GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE", self.audience.as_str()),
            (
                "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE",
                &self.subject_token_type,
            ),
            ("GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE", "0"),
            ("GOOGLE_EXTERNAL_ACCOUNT_REVOKE", "0"),
        ];
        if let Some(url) = &self.service_account_impersonation_url
            && let Some((_, action)) = url.rsplit_once('/')
            && let Some(email) = action.strip_suffix(":generateAccessToken")
        {
            variables.push(("GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL", email));
        }
        variables
    }
}

fn token_in(content: &[u8], format: Option<Format>) -> Result<String, Failure> {
    let token = match format {
        None | Some(Format::Text) => to_text(content).trim().to_owned(),
        Some(Format::Json {
            subject_token_field_name: field,
        }) => {
            let json: Value = parse_json(content)?;
            json[&field].as_str().unwrap_or_default().to_owned()
        }
    };
    if token.is_empty() {
        let reason = "its credential_source gave no token";
        return Err(Failure::Refused(reason.into()));
    }
    Ok(token)
}

/// Whether the URL is that of a metadata service, such as Azure's, which no proxy can reach.
fn is_neighbour(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else {
        return false;
    };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse() {
        Ok(IpAddr::V4(address)) => address.is_link_local() || address.is_loopback(),
        Ok(IpAddr::V6(address)) => address.is_loopback(),
        Err(_) => matches!(host, "localhost" | "metadata.google.internal"),
    }
}
