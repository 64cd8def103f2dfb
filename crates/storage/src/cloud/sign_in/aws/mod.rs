//! The ways to get keys for AWS.

mod container;
mod instance;
mod process;
mod sso;
mod sts;

use std::time::SystemTime;

use async_trait::async_trait;
use chrono::{DateTime, FixedOffset};
use serde::Deserialize;

use super::http::Http;
use super::source::{Credential, Failure, Source, Token};

pub(crate) use self::container::{Authorization, Container};
pub(crate) use self::instance::Instance;
pub(crate) use self::process::Process;
pub(crate) use self::sso::Sso;
pub(crate) use self::sts::{AssumedRole, Role, WebIdentity};

/// Keys as a program, a container or an instance hands them out.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Keys {
    pub(crate) access_key_id: String,
    pub(crate) secret_access_key: String,
    #[serde(alias = "Token")]
    pub(crate) session_token: Option<String>,
    pub(crate) expiration: Option<String>,
}

impl Keys {
    fn into_token(self) -> Result<Token, Failure> {
        if self.access_key_id.is_empty() || self.secret_access_key.is_empty() {
            return Err(Failure::Refused("it gave empty keys".into()));
        }
        let expiration = self.expiration.filter(|text| !text.is_empty());
        Ok(Token {
            expires: expiration.as_deref().map(parse_time).transpose()?,
            credential: Credential::AwsKeys {
                access_key_id: self.access_key_id,
                secret_access_key: self.secret_access_key,
                session_token: self.session_token.filter(|token| !token.is_empty()),
            },
        })
    }
}

/// Keys that the settings hold, where a source is called for.
#[async_trait]
impl Source for Keys {
    fn name(&self) -> String {
        "fixed keys".into()
    }

    async fn fetch(&self, _: &Http) -> Result<Token, Failure> {
        self.clone().into_token()
    }
}

/// A source whose refusal lets the next one be asked.
pub(crate) struct Optional(pub(crate) Box<dyn Source>);

#[async_trait]
impl Source for Optional {
    fn name(&self) -> String {
        self.0.name()
    }

    async fn fetch(&self, http: &Http) -> Result<Token, Failure> {
        match self.0.fetch(http).await {
            Err(Failure::Refused(reason)) => Err(Failure::Absent(reason)),
            outcome => outcome,
        }
    }
}

fn parse_time(text: &str) -> Result<SystemTime, Failure> {
    match text.parse::<DateTime<FixedOffset>>() {
        Ok(time) => Ok(time.into()),
        Err(_) => Err(Failure::Refused(
            "the time of expiry is not written like 2030-01-31T12:00:00Z".into(),
        )),
    }
}

/// A token in a file, which is read each time because its issuer replaces it.
fn read_token(path: &str) -> Result<String, Failure> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(shardpack_runtime::to_text(&bytes).trim().into()),
        Err(error) => Err(Failure::Refused(format!("{path} cannot be read: {error}"))),
    }
}

/// The same kind of failure in other words. A source that was named may not be absent.
fn reworded(failure: Failure, reword: impl Fn(&str) -> String) -> Failure {
    let reason = reword(failure.reason());
    match failure {
        Failure::Transient(_) => Failure::Transient(reason),
        Failure::Absent(_) | Failure::Refused(_) => Failure::Refused(reason),
    }
}

/// Takes a secret out of what a service said, in case it repeats what it was sent.
fn hide(text: &str, secret: &str) -> String {
    if secret.is_empty() {
        return text.into();
    }
    text.replace(secret, "<hidden>")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn times_are_read_as_the_tools_write_them() {
        let expected = SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000);
        for text in [
            "2030-01-01T00:00:00Z",
            "2030-01-01T00:00:00UTC",
            "2030-01-01T00:00:00.000+00:00",
            "2030-01-01 01:00:00+0100",
        ] {
            assert_eq!(parse_time(text).unwrap(), expected, "{text}");
        }
        assert!(parse_time("tomorrow").is_err());
    }
}
