//! A program that prints an external account's subject token.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;

use crate::cloud::sign_in::command::run_command;
use crate::cloud::sign_in::http::parse_json;
use crate::cloud::sign_in::source::Failure;

const USUAL_TIMEOUT_MILLIS: u64 = 30_000;
const MAX_TIMEOUT_MILLIS: u64 = 120_000;

#[derive(Deserialize)]
pub(super) struct Executable {
    command: String,
    timeout_millis: Option<u64>,
    /// Where the program keeps its latest response.
    output_file: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Response {
    version: u32,
    success: bool,
    id_token: Option<String>,
    saml_response: Option<String>,
    /// Seconds since 1970.
    expiration_time: Option<f64>,
    message: Option<String>,
}

impl Executable {
    pub(super) async fn subject_token(
        &self,
        variables: &[(&str, &str)],
    ) -> Result<String, Failure> {
        if let Some(kept) = self.kept_response()
            && kept.expiration_time.is_some()
            && let Ok(token) = kept.into_token()
        {
            return Ok(token);
        }
        let words = shlex::split(&self.command).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else {
            let reason = "its executable's command is empty, or has an unclosed quote";
            return Err(Failure::Refused(reason.into()));
        };
        let mut command = Command::new(program);
        command.args(arguments).envs(variables.iter().copied());
        if let Some(file) = &self.output_file {
            command.env("GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE", file);
        }
        let millis = self.timeout_millis.unwrap_or(USUAL_TIMEOUT_MILLIS);
        let limit = Duration::from_millis(millis.min(MAX_TIMEOUT_MILLIS));
        let printed = match run_command(command, limit).await {
            // The file names this identity, so no other may take its place.
            Err(Failure::Absent(reason)) => return Err(Failure::Refused(reason)),
            printed => printed?,
        };
        if printed.is_empty()
            && let Some(kept) = self.kept_response()
        {
            return kept.into_token();
        }
        parse_json::<Response>(&printed)?.into_token()
    }

    fn kept_response(&self) -> Option<Response> {
        let content = std::fs::read(self.output_file.as_ref()?).ok()?;
        parse_json(&content).ok()
    }
}

impl Response {
    fn into_token(self) -> Result<String, Failure> {
        let refused = |what: &str| Failure::Refused(format!("its executable {what}"));
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default().as_secs_f64();
        if self.version != 1 {
            return Err(refused("answers in another version than 1"));
        }
        if !self.success {
            let message = self.message.unwrap_or_default();
            return Err(refused(&format!("failed: {message}")));
        }
        if self.expiration_time.is_some_and(|expiry| expiry < now) {
            return Err(refused("gave an expired token"));
        }
        let token = self.id_token.or(self.saml_response);
        token.ok_or_else(|| refused("gave no token"))
    }
}
