//! Turns clap's complaints into messages that help, and that give away no secret.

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

/// Names the command that was meant, where the user has given another word for it.
pub(crate) fn with_synonym(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(given)) = error.get(ContextKind::InvalidSubcommand)
        && let Some(&(meant, _)) = SYNONYMS
            .iter()
            .find(|(_, others)| others.contains(&given.as_str()))
    {
        error.insert(
            ContextKind::SuggestedSubcommand,
            ContextValue::String(meant.into()),
        );
    }
    error
}

/// A message about the arguments repeats them, and a URL's query or password may be a secret.
pub(crate) fn without_secrets(message: String, args: &[OsString]) -> String {
    args.iter()
        .map(|arg| arg.to_string_lossy())
        .fold(message, |message, arg| {
            let rest = arg.split_once("://").map_or("", |(_, rest)| rest);
            let query = rest.split_once('?').map(|(_, query)| query);
            let password = rest
                .split('/')
                .next()
                .and_then(|host| host.rsplit_once('@')?.0.split_once(':'))
                .map(|(_, password)| password);
            let setting = arg.rsplit_once('=').filter(|(name, _)| {
                ["key", "secret", "token", "sig"]
                    .iter()
                    .any(|word| name.to_lowercase().contains(word))
            });
            let secrets = [query, password, setting.map(|(_, value)| value)]
                .into_iter()
                .flatten()
                .filter(|secret| secret.len() > 3);
            secrets.fold(message, |message, secret| {
                message.replace(secret, "<hidden>")
            })
        })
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
