//! The requests that end in an access token, and what their answers have in common.

use std::time::{Duration, SystemTime};

use reqwest::RequestBuilder;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;

use crate::cloud::sign_in::http::send;
use crate::cloud::sign_in::source::{Credential, Failure, Token};

pub(super) const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
pub(super) const USUAL_LIFETIME: Duration = Duration::from_hours(1);

pub(super) struct AccessToken {
    pub(super) bearer: String,
    pub(super) expires: Option<SystemTime>,
}

impl AccessToken {
    pub(super) fn lasting(bearer: String, lifetime: Duration) -> Self {
        let expires = SystemTime::now().checked_add(lifetime);
        Self { bearer, expires }
    }

    /// `expiry` is in the form of RFC 3339.
    pub(super) fn until(bearer: String, expiry: &str) -> Result<Self, Failure> {
        let expires = chrono::DateTime::parse_from_rfc3339(expiry)
            .map_err(|_| Failure::Refused("its token's expiry is no date".into()))?;
        let expires = Some(expires.into());
        Ok(Self { bearer, expires })
    }
}

impl From<AccessToken> for Token {
    fn from(token: AccessToken) -> Self {
        Self {
            credential: Credential::Bearer(token.bearer),
            expires: token.expires,
        }
    }
}

/// The answer of an OAuth service.
#[derive(Deserialize)]
pub(super) struct Granted {
    access_token: String,
    /// Seconds, which some services write as a string.
    #[serde(default)]
    expires_in: serde_json::Value,
    pub(super) refresh_token: Option<String>,
}

impl From<Granted> for AccessToken {
    fn from(granted: Granted) -> Self {
        let as_text = || granted.expires_in.as_str()?.parse().ok();
        let seconds = granted.expires_in.as_u64().or_else(as_text);
        let lifetime = seconds.map_or(USUAL_LIFETIME, Duration::from_secs);
        Self::lasting(granted.access_token, lifetime)
    }
}

/// Posts a form to an OAuth service.
pub(super) async fn grant(
    post: RequestBuilder,
    fields: &[(&str, &str)],
) -> Result<Granted, Failure> {
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields)
        .finish();
    let post = post.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let granted = send(post.body(form)).await?.json();
    // A service may repeat what it refuses.
    granted.map_err(|failure| hide_secrets(failure, fields))
}

fn hide_secrets(mut failure: Failure, fields: &[(&str, &str)]) -> Failure {
    let (Failure::Absent(reason) | Failure::Refused(reason) | Failure::Transient(reason)) =
        &mut failure;
    for (name, value) in fields {
        let is_secret = name.ends_with("_token") || name.ends_with("_secret");
        if is_secret && !value.is_empty() {
            *reason = reason.replace(value, "<hidden>");
        }
    }
    failure
}

/// Trades a token for one of a service account. `post` goes to its `:generateAccessToken`.
pub(super) async fn impersonate(
    post: RequestBuilder,
    caller: &AccessToken,
    delegates: &[String],
    lifetime: Duration,
) -> Result<AccessToken, Failure> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Generated {
        access_token: String,
        expire_time: String,
    }

    let lifetime = format!("{}s", lifetime.as_secs());
    let body = json!({"scope": [SCOPE], "delegates": delegates, "lifetime": lifetime});
    let post = post.bearer_auth(&caller.bearer);
    let post = post.header(CONTENT_TYPE, "application/json");
    let generated = send(post.body(body.to_string())).await?.json();
    let sent = [("access_token", caller.bearer.as_str())];
    let generated: Generated = generated.map_err(|failure| hide_secrets(failure, &sent))?;
    AccessToken::until(generated.access_token, &generated.expire_time)
}
