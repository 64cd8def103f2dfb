//! The role of an EC2 instance, from its metadata service.

use std::time::Duration;

use async_trait::async_trait;
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use reqwest::Url;
use serde::Deserialize;
use shardpack_runtime::to_text;

use super::Keys;
use crate::cloud::sign_in::http::{Http, Reply, is_listening, parse_json, send};
use crate::cloud::sign_in::source::{Failure, Source, Token};

const ROLES: &str = "latest/meta-data/iam/security-credentials/";
/// In a container the answer with the session token may never arrive, because of its hop limit. The
/// SDKs wait this long before they go on without.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Instance {
    pub(crate) service: Url,
    /// Whether it may be asked without a session token, which is IMDSv1.
    pub(crate) allows_v1: bool,
}

/// What the service says in place of keys, with the status 200.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Complaint {
    code: String,
    message: String,
}

#[async_trait]
impl Source for Instance {
    fn name(&self) -> String {
        "EC2 instance credentials".into()
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        if !is_listening(&self.service).await {
            return Err(Failure::Absent("no metadata service answers".into()));
        }
        let mut session = self.session_token(http, SHORT_WAIT).await.ok();
        if session.is_none() && !self.serves_v1(http).await {
            session = Some(self.session_token(http, LONG_WAIT).await?);
        }
        let session = session.as_deref();

        let roles = self.get(http, ROLES, session).await?;
        if roles.status == StatusCode::NOT_FOUND {
            return Err(Failure::Absent("the instance has no role".into()));
        }
        let path = format!("{ROLES}{}", text_of(&roles)?);
        let document = text_of(&self.get(http, &path, session).await?)?;
        if let Ok(keys) = parse_json::<Keys>(document.as_bytes()) {
            return keys.into_token();
        }
        let Complaint { code, message } = parse_json(document.as_bytes())?;
        Err(Failure::Refused(format!("{code}: {message}")))
    }
}

impl Instance {
    async fn session_token(&self, http: &Http, wait: Duration) -> Result<String, Failure> {
        let request = http
            .metadata
            .put(self.url("latest/api/token"))
            .header("x-aws-ec2-metadata-token-ttl-seconds", "600")
            .header(CONTENT_LENGTH, "0")
            .timeout(wait);
        match send(request).await {
            Ok(reply) => text_of(&reply),
            Err(Failure::Transient(reason)) => Err(Failure::Transient(format!(
                "{reason} (a container needs the instance's HttpPutResponseHopLimit to be 2)"
            ))),
            Err(failure) => Err(failure),
        }
    }

    async fn serves_v1(&self, http: &Http) -> bool {
        if !self.allows_v1 {
            return false;
        }
        let reply = self.get(http, ROLES, None).await;
        reply.is_ok_and(|reply| matches!(reply.status.as_u16(), 200 | 404))
    }

    async fn get(&self, http: &Http, path: &str, session: Option<&str>) -> Result<Reply, Failure> {
        let mut request = http.metadata.get(self.url(path)).timeout(LONG_WAIT);
        if let Some(token) = session {
            request = request.header("x-aws-ec2-metadata-token", token);
        }
        send(request).await
    }

    fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.service.as_str().trim_end_matches('/'))
    }
}

fn text_of(reply: &Reply) -> Result<String, Failure> {
    let text = to_text(&reply.body).trim().to_owned();
    match reply.status.as_u16() {
        200 if text.is_empty() => Err(Failure::Transient("its answer was empty".into())),
        200 => Ok(text),
        // A service that is restarting has forgotten its session tokens, or is away.
        401 | 410 => Err(Failure::Transient(reply.failure("").reason().into())),
        _ => Err(reply.failure("")),
    }
}
