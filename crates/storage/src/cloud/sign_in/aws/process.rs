//! Programs that print keys: a profile's `credential_process`, and the `aws` command.

use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use shardpack_runtime::printable;

use super::{Keys, reworded};
use crate::cloud::sign_in::command::run_command;
use crate::cloud::sign_in::http::{Http, parse_json};
use crate::cloud::sign_in::source::{Failure, Source, Token};

/// The program may wait for the user to unlock a vault or to type a code.
const TIME_LIMIT: Duration = Duration::from_mins(2);

pub(crate) struct Process {
    name: String,
    program: String,
    /// They may hold a secret, and are never shown.
    arguments: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Header {
    version: u32,
}

impl Process {
    /// `None` if the line has an open quote or no word. No shell runs it.
    pub(crate) fn of_line(profile: &str, line: &str) -> Option<Self> {
        let mut words = if cfg!(windows) {
            // There a backslash belongs to a path.
            shlex::split(&line.replace('\\', r"\\"))?.into_iter()
        } else {
            shlex::split(line)?.into_iter()
        };
        Some(Self {
            name: format!("credential_process of the profile {}", printable(profile)),
            program: words.next()?,
            arguments: words.collect(),
        })
    }

    /// Leaves a profile to the `aws` command, which keeps the sessions that a person has to start.
    pub(crate) fn of_aws_command(profile: &str) -> Self {
        let words = ["configure", "export-credentials", "--format=process"];
        let mut arguments = Vec::from(words.map(String::from));
        arguments.push(format!("--profile={profile}"));
        Self {
            name: format!("aws (version 2) with the profile {}", printable(profile)),
            program: "aws".into(),
            arguments,
        }
    }
}

#[async_trait]
impl Source for Process {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn fetch(&self, _: &Http) -> Result<Token, Failure> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        let printed = run_command(command, TIME_LIMIT).await;
        // The profile names this program, so no other identity may take its place.
        let printed = printed.map_err(|failure| reworded(failure, str::to_owned))?;
        let Header { version } = parse_json(&printed)?;
        if version != 1 {
            let reason = format!("it printed Version {version}, and only 1 is known");
            return Err(Failure::Refused(reason));
        }
        parse_json::<Keys>(&printed)?.into_token()
    }
}
