//! The session of a notebook in Microsoft Fabric.

use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use reqwest::Url;
use serde_json::Value;
use shardpack_runtime::to_text;

use super::Principal;
use super::token::{bearer, seconds};
use crate::cloud::sign_in::http::{Http, send};
use crate::cloud::sign_in::source::{Failure, Token};

pub(crate) struct FabricSession {
    pub(crate) token_service: Url,
    pub(crate) workload_host: String,
    pub(crate) session_token: String,
    pub(crate) cluster: String,
}

#[async_trait]
impl Principal for FabricSession {
    fn name(&self) -> String {
        "the Fabric session".into()
    }

    async fn token(&self, resource: &str, http: &Http) -> Result<Token, Failure> {
        let mut url = self.token_service.clone();
        url.query_pairs_mut().append_pair("resource", resource);
        let request = http
            .service
            .get(url)
            .header("x-ms-partner-token", &self.session_token)
            .header("x-ms-cluster-identifier", &self.cluster)
            .header("x-ms-workload-resource-moniker", &self.cluster)
            .header("x-ms-proxy-host", &self.workload_host);
        let reply = send(request).await?;
        if !reply.status.is_success() {
            return Err(reply.failure(""));
        }
        let token = to_text(&reply.body);
        Ok(bearer(token.trim(), expiry_of(&token)))
    }
}

/// The answer is a bare JSON Web Token, so only its claims say how long it lasts.
fn expiry_of(token: &str) -> Option<SystemTime> {
    let claims = BASE64.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    UNIX_EPOCH.checked_add(seconds(&claims["exp"])?)
}
