//! The account of `gcloud auth login`, which writes no application default credentials.

use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;

use super::oauth::AccessToken;
use crate::cloud::sign_in::command::run_command;
use crate::cloud::sign_in::http::{Http, parse_json};
use crate::cloud::sign_in::source::{Failure, Source, Token};

const PROGRAM: &str = if cfg!(windows) {
    "gcloud.cmd"
} else {
    "gcloud"
};
/// This gives the token of `auth print-access-token`, and also its expiry. Without `--min-expiry`
/// an early renewal would get the old token again.
const ARGUMENTS: [&str; 4] = [
    "config",
    "config-helper",
    "--format=json",
    "--min-expiry=20m",
];
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a token is used if gcloud was handed it, and so does not know its expiry.
const UNKNOWN_LIFETIME: Duration = Duration::from_mins(10);

pub(crate) struct Gcloud {
    /// Starting gcloud takes a second, which those who never logged in are spared.
    pub(crate) has_login: bool,
}

#[derive(Deserialize)]
struct Printed {
    credential: PrintedCredential,
}

#[derive(Deserialize)]
struct PrintedCredential {
    access_token: String,
    token_expiry: Option<String>,
}

#[async_trait]
impl Source for Gcloud {
    fn name(&self) -> String {
        "gcloud auth login".into()
    }

    async fn fetch(&self, _: &Http) -> Result<Token, Failure> {
        if !self.has_login {
            return Err(Failure::Absent("nobody has logged in".into()));
        }
        let mut command = Command::new(PROGRAM);
        command.args(ARGUMENTS);
        let Printed { credential } = parse_json(&run_command(command, TIMEOUT).await?)?;
        let token = match credential.token_expiry.as_deref() {
            None | Some("") => AccessToken::lasting(credential.access_token, UNKNOWN_LIFETIME),
            Some(expiry) => AccessToken::until(credential.access_token, expiry)?,
        };
        Ok(token.into())
    }
}
