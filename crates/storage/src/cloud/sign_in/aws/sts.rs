//! Roles that the Security Token Service lets us assume, for other keys or for a web identity.

use async_trait::async_trait;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;
use reqwest::Url;
use shardpack_runtime::printable;

use super::{Keys, hide, read_token, reworded};
use crate::cloud::sign_in::http::{Http, Reply, send};
use crate::cloud::sign_in::signer::FromCredential;
use crate::cloud::sign_in::source::{Failure, Source, Token};
use crate::cloud::xml;

const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");
/// The errors with the status 400 that pass.
const TRANSIENT: [&str; 4] = [
    "Throttling",
    "ThrottlingException",
    "RequestLimitExceeded",
    "IDPCommunicationError",
];

pub(crate) struct Role {
    pub(crate) arn: String,
    pub(crate) session_name: String,
    pub(crate) sts: Url,
}

/// A role that is assumed with the keys of another source, which may be a role too.
pub(crate) struct AssumedRole {
    pub(crate) role: Role,
    pub(crate) source: Box<dyn Source>,
    pub(crate) region: String,
    pub(crate) external_id: Option<String>,
    pub(crate) duration_seconds: Option<String>,
}

/// A role that is assumed with an OpenID Connect token, such as that of a Kubernetes pod.
pub(crate) struct WebIdentity {
    pub(crate) role: Role,
    pub(crate) token_file: String,
}

#[async_trait]
impl Source for AssumedRole {
    fn name(&self) -> String {
        format!("the role {}", printable(&self.role.arn))
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        let of_source = |reason: &str| format!("{}: {reason}", self.source.name());
        let source = self.source.fetch(http).await;
        let source = source.map_err(|failure| reworded(failure, of_source))?;

        let mut fields = Vec::new();
        if let Some(id) = &self.external_id {
            fields.push(("ExternalId", id.as_str()));
        }
        if let Some(seconds) = &self.duration_seconds {
            fields.push(("DurationSeconds", seconds));
        }
        let form = self.role.form("AssumeRole", &fields);
        let Some(headers) = self.signed_headers(&form, &source) else {
            let reason = of_source("no request can be signed with its keys");
            return Err(Failure::Refused(reason));
        };
        let request = http.service.post(self.role.sts.clone());
        let reply = send(request.headers(headers).body(form)).await?;
        keys_in(&reply, &source.credential.secrets())
    }
}

impl AssumedRole {
    fn signed_headers(&self, form: &str, source: &Token) -> Option<HeaderMap> {
        if !source.credential.is_one_line() {
            return None;
        }
        let keys = AwsCredential::convert(source.credential.clone())?;
        let mut request = HttpRequest::new(form.to_owned().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.role.sts.as_str().parse().ok()?;
        request.headers_mut().insert(CONTENT_TYPE, FORM);
        let authorizer = AwsAuthorizer::new(&keys, "sts", &self.region);
        authorizer.try_authorize(&mut request, None).ok()?;
        Some(request.into_parts().0.headers)
    }
}

#[async_trait]
impl Source for WebIdentity {
    fn name(&self) -> String {
        format!("web identity for {}", printable(&self.role.arn))
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        let token = read_token(&self.token_file)?;
        let fields = [("WebIdentityToken", token.as_str())];
        let form = self.role.form("AssumeRoleWithWebIdentity", &fields);
        let request = http.service.post(self.role.sts.clone());
        let reply = send(request.header(CONTENT_TYPE, FORM).body(form)).await?;
        keys_in(&reply, &[&token])
    }
}

impl Role {
    fn form(&self, action: &str, fields: &[(&str, &str)]) -> String {
        // A form is written as a query is.
        let mut url = self.sts.clone();
        url.query_pairs_mut()
            .clear()
            .append_pair("Action", action)
            .append_pair("Version", "2011-06-15")
            .append_pair("RoleArn", &self.arn)
            .append_pair("RoleSessionName", &self.session_name)
            .extend_pairs(fields);
        url.query().unwrap_or_default().into()
    }
}

/// `sent` are the secrets that the request held.
fn keys_in(reply: &Reply, sent: &[&str]) -> Result<Token, Failure> {
    let text = |name| xml::text_of(&reply.body, name);
    if reply.status.is_success() {
        let keys = Keys {
            access_key_id: text("AccessKeyId").unwrap_or_default(),
            secret_access_key: text("SecretAccessKey").unwrap_or_default(),
            session_token: text("SessionToken"),
            expiration: text("Expiration"),
        };
        return keys.into_token();
    }
    let code = text("Code").unwrap_or_default();
    let mut details = code.clone();
    if let Some(message) = text("Message") {
        details += &format!(": {message}");
    }
    for secret in sent {
        details = hide(&details, secret);
    }
    let is_sts = xml::has_element(&reply.body, "ErrorResponse");
    let lacks_action = matches!(reply.status.as_u16(), ..408 | 501);
    let failure = reply.failure(&details);
    if !is_sts && lacks_action {
        let reason = failure.reason();
        Err(Failure::Absent(format!("its endpoint is no STS: {reason}")))
    } else if TRANSIENT.contains(&code.as_str()) {
        Err(Failure::Transient(failure.reason().into()))
    } else {
        Err(failure)
    }
}
