//! Turns clap's errors into messages that help, and that give away no secret.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue};

/// What other tools call our commands. Spelling alone would not lead from one to the other.
const SYNONYMS: [(&str, &[&str]); 8] = [
    ("pack", &["create", "build", "make"]),
    ("inspect", &["info", "show", "stats", "describe"]),
    ("validate", &["check", "verify", "test"]),
    ("ls", &["list", "keys"]),
    ("cat", &["get", "read"]),
    ("unpack", &["extract", "restore"]),
    ("copy", &["cp", "upload", "download", "sync"]),
    ("convert", &["merge", "reshard", "shuffle", "filter"]),
];

/// The value of a setting is a secret if its name has one of these in it.
const SECRET_WORDS: [&str; 4] = ["key", "secret", "token", "sig"];
/// A shorter text would be found all over a message.
const MIN_SECRET_BYTES: usize = 4;

/// Names the command that was meant, where the user has given another word for it.
pub(crate) fn with_synonym(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(given)) = error.get(ContextKind::InvalidSubcommand)
        && let Some(command) = command_meant_by(given)
    {
        let suggestion = ContextValue::String(command.into());
        error.insert(ContextKind::SuggestedSubcommand, suggestion);
    }
    error
}

fn command_meant_by(word: &str) -> Option<&'static str> {
    let (command, _) = SYNONYMS.iter().find(|(_, words)| words.contains(&word))?;
    Some(command)
}

/// A message about the arguments repeats them, and a URL's query or password may be a secret.
pub(crate) fn without_secrets(mut message: String, args: &[OsString]) -> String {
    for arg in args {
        let arg = arg.to_string_lossy();
        let secrets = [url_query(&arg), url_password(&arg), secret_setting(&arg)];
        for secret in secrets.into_iter().flatten() {
            if secret.len() >= MIN_SECRET_BYTES {
                message = message.replace(secret, "<hidden>");
            }
        }
    }
    message
}

fn url_query(arg: &str) -> Option<&str> {
    let (_, rest) = arg.split_once("://")?;
    let (_, query) = rest.split_once('?')?;
    Some(query)
}

fn url_password(arg: &str) -> Option<&str> {
    let (_, rest) = arg.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (user_info, _) = authority.rsplit_once('@')?;
    let (_, password) = user_info.split_once(':')?;
    Some(password)
}

fn secret_setting(arg: &str) -> Option<&str> {
    let (name, value) = arg.rsplit_once('=')?;
    let name = name.to_lowercase();
    let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
    is_secret.then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(arg: &str) -> String {
        without_secrets(arg.into(), &[arg.into()])
    }

    #[test]
    fn queries_passwords_and_secret_settings_are_hidden() {
        assert_eq!(shown("az://box/a?sv=1&se=2"), "az://box/a?<hidden>");
        assert_eq!(
            shown("https://me:p@ss:word@host/a"),
            "https://me:<hidden>@host/a"
        );
        assert_eq!(
            shown("--option=AWS_Token=abcd"),
            "--option=AWS_Token=<hidden>"
        );
    }

    #[test]
    fn other_arguments_are_repeated() {
        for arg in [
            "what?.jpeg",
            "https://host/a:long@b",
            "aws_region=eu-west-1",
            "key=abc",
        ] {
            assert_eq!(shown(arg), arg);
        }
    }

    #[test]
    fn another_word_for_a_command_leads_to_it() {
        let command = clap::Command::new("shardpack").subcommand(clap::Command::new("unpack"));
        let error = command
            .try_get_matches_from(["shardpack", "extract"])
            .unwrap_err();
        assert!(with_synonym(error).to_string().contains("'unpack'"));
    }
}
