//! Asking for an access token, and reading it from the many forms in which Azure gives one.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Local, NaiveDateTime};
use http::header::CONTENT_TYPE;
use reqwest::RequestBuilder;
use serde_json::Value;

use crate::cloud::sign_in::source::{Credential, Failure, Token};

/// For a token that does not say when it expires. Azure issues none for less.
const SHORTEST_LIFETIME: Duration = Duration::from_mins(10);

pub(super) fn with_form(request: RequestBuilder, fields: &[(&str, &str)]) -> RequestBuilder {
    let mut form = form_urlencoded::Serializer::new(String::new());
    request
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(form.extend_pairs(fields).finish())
}

/// The token in the JSON of Entra ID, of an identity service or of `az`.
pub(super) fn token_in(reply: &Value) -> Result<Token, Failure> {
    let names = ["access_token", "accessToken", "token"];
    let token = names.into_iter().find_map(|name| reply[name].as_str());
    match token {
        Some(token) if !token.is_empty() => Ok(bearer(token, expiry_in(reply))),
        _ => Err(Failure::Refused("its answer holds no token".into())),
    }
}

pub(super) fn bearer(token: &str, expires: Option<SystemTime>) -> Token {
    let credential = Credential::Bearer(token.into());
    match expires {
        Some(_) => Token {
            credential,
            expires,
        },
        None => Token::lasting(credential, SHORTEST_LIFETIME),
    }
}

/// The time comes before the lifetime, which a service that caches its answer does not count down.
fn expiry_in(reply: &Value) -> Option<SystemTime> {
    if let Some(since_epoch) = seconds(&reply["expires_on"]) {
        return UNIX_EPOCH.checked_add(since_epoch);
    }
    if let Some(lifetime) = seconds(&reply["expires_in"]) {
        return SystemTime::now().checked_add(lifetime);
    }
    let text = reply["expiresOn"].as_str()?;
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.into());
    }
    // Before version 2.54, `az` gave only the local time.
    let local = NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f").ok()?;
    Some(local.and_local_timezone(Local).earliest()?.into())
}

/// Some services write a number, and others a string.
pub(super) fn seconds(value: &Value) -> Option<Duration> {
    let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_expiry_is_read() {
        let time = UNIX_EPOCH + Duration::from_secs(1_900_000_000);
        let local = DateTime::<Local>::from(time).format("%Y-%m-%d %H:%M:%S%.6f");
        for reply in [
            json!({"access_token": "t", "expires_on": "1900000000", "expires_in": "5"}),
            json!({"access_token": "t", "expires_on": 1_900_000_000}),
            json!({"token": "t", "expiresOn": "2030-03-17T18:46:40+01:00"}),
            json!({"accessToken": "t", "expiresOn": local.to_string()}),
        ] {
            assert_eq!(token_in(&reply).unwrap().expires, Some(time), "{reply}");
        }
    }

    #[test]
    fn a_token_with_an_unreadable_expiry_is_renewed_soon() {
        for expiry in [json!("soon"), json!(-1), json!(1e300), json!(null)] {
            let token = token_in(&json!({"access_token": "t", "expires_on": expiry})).unwrap();
            assert!(token.expires.unwrap() <= SystemTime::now() + SHORTEST_LIFETIME);
        }
    }

    #[test]
    fn an_answer_without_a_token_is_refused() {
        for reply in [json!([]), json!("t"), json!({"access_token": ""})] {
            assert!(matches!(token_in(&reply), Err(Failure::Refused(_))));
        }
    }
}
