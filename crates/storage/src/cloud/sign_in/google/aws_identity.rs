//! An AWS role as an external account. Its subject token is a signed `GetCallerIdentity` request,
//! which Google sends on to AWS.

use http::Method;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use serde_json::json;
use shardpack_runtime::to_text;

use crate::cloud::sign_in::http::{Http, parse_json, send};
use crate::cloud::sign_in::source::Failure;

/// The URLs are those of the instance's metadata service.
#[derive(Deserialize)]
pub(super) struct AwsIdentity {
    environment_id: String,
    regional_cred_verification_url: String,
    imdsv2_session_token_url: Option<String>,
    region_url: Option<String>,
    url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RoleKeys {
    access_key_id: String,
    secret_access_key: String,
    token: Option<String>,
}

impl AwsIdentity {
    /// Without `keys` or a `region`, it takes the instance's.
    pub(super) async fn subject_token(
        &self,
        audience: &str,
        keys: Option<&AwsCredential>,
        region: Option<&str>,
        http: &Http,
    ) -> Result<String, Failure> {
        if self.environment_id != "aws1" {
            return Err(Failure::Refused("its environment_id is not aws1".into()));
        }
        let region = match region {
            Some(region) => region.to_owned(),
            None => self.instance_region(http).await?,
        };
        let url = self
            .regional_cred_verification_url
            .replace("{region}", &region);
        let signed = match keys {
            Some(keys) => signed_request(&url, audience, keys, &region),
            None => signed_request(&url, audience, &self.instance_keys(http).await?, &region),
        };
        let reason = "no request to AWS can be made of its URL, the region and the keys";
        let signed = signed.ok_or_else(|| Failure::Refused(reason.into()))?;
        Ok(utf8_percent_encode(&signed, NON_ALPHANUMERIC).to_string())
    }

    async fn instance_region(&self, http: &Http) -> Result<String, Failure> {
        let reason = "it has no region_url, and AWS_REGION is not set";
        let url = self.region_url.as_ref();
        let url = url.ok_or_else(|| Failure::Refused(reason.into()))?;
        let mut zone = self.metadata(url, http).await?;
        // A zone is its region and a letter.
        zone.pop();
        Ok(zone)
    }

    async fn instance_keys(&self, http: &Http) -> Result<AwsCredential, Failure> {
        let reason = "it has no url for the instance's role, and AWS_ACCESS_KEY_ID is not set";
        let url = self.url.as_ref();
        let url = url.ok_or_else(|| Failure::Refused(reason.into()))?;
        let role = self.metadata(url, http).await?;
        let keys = self.metadata(&format!("{url}/{role}"), http).await?;
        let keys: RoleKeys = parse_json(keys.as_bytes())?;
        Ok(AwsCredential {
            key_id: keys.access_key_id,
            secret_key: keys.secret_access_key,
            token: keys.token,
        })
    }

    async fn metadata(&self, url: &str, http: &Http) -> Result<String, Failure> {
        let mut request = http.metadata.get(url);
        if let Some(session_url) = &self.imdsv2_session_token_url {
            let begin = http.metadata.put(session_url);
            let session = text(begin.header("X-aws-ec2-metadata-token-ttl-seconds", 300)).await?;
            request = request.header("X-aws-ec2-metadata-token", session);
        }
        text(request).await
    }
}

async fn text(request: RequestBuilder) -> Result<String, Failure> {
    let reply = send(request).await?;
    if !reply.status.is_success() {
        return Err(reply.failure("AWS's metadata service"));
    }
    Ok(to_text(&reply.body).trim().to_owned())
}

/// The request as the JSON that Google takes, or `None` if a part of it is malformed.
fn signed_request(url: &str, audience: &str, keys: &AwsCredential, region: &str) -> Option<String> {
    // `object_store` panics on what cannot stand in a header.
    let session_token = keys.token.as_deref().unwrap_or_default();
    let parts = [&keys.key_id, session_token, region];
    if parts.iter().any(|part| part.contains(char::is_control)) {
        return None;
    }
    let parsed = Url::parse(url).ok()?;
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.method_mut() = Method::POST;
    *request.uri_mut() = parsed.as_str().parse().ok()?;
    // Signing this keeps the request from being replayed to another pool.
    let target = audience.parse().ok()?;
    let unsigned = request.headers_mut();
    unsigned.insert("x-goog-cloud-target-resource", target);
    let signer = AwsAuthorizer::new(keys, "sts", region);
    signer.try_authorize(&mut request, None).ok()?;

    let mut headers = vec![json!({"key": "host", "value": parsed.authority()})];
    for (name, value) in request.headers() {
        let name = match name.as_str() {
            "authorization" => "Authorization",
            other => other,
        };
        headers.push(json!({"key": name, "value": value.to_str().ok()?}));
    }
    Some(json!({"url": url, "method": "POST", "headers": headers}).to_string())
}
