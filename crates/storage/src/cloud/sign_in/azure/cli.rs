//! The account that `az login` signed in to.

use std::path::MAIN_SEPARATOR_STR;
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;

use super::Principal;
use super::token::token_in;
use crate::cloud::sign_in::command::run_command;
use crate::cloud::sign_in::http::{Http, parse_json};
use crate::cloud::sign_in::source::{Failure, Token};

const PROGRAM: &str = if cfg!(windows) { "az.cmd" } else { "az" };
/// It is a large Python program, and all of a machine's ranks may start it at once.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct AzLogin;

#[async_trait]
impl Principal for AzLogin {
    fn name(&self) -> String {
        "az login".into()
    }

    async fn token(&self, resource: &str, _: &Http) -> Result<Token, Failure> {
        let mut command = Command::new(PROGRAM);
        command.args(["account", "get-access-token", "--output", "json"]);
        command.args(["--resource", resource]);
        command.env("AZURE_CORE_NO_COLOR", "true");
        // Python would take modules from the working folder, which may be somebody's dataset.
        command.current_dir(MAIN_SEPARATOR_STR);
        let printed = run_command(command, TIME_LIMIT).await?;
        token_in(&parse_json(&printed)?)
    }
}
