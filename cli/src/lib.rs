//! The `shardpack` and `pack` commands, as a library so that the Python package can offer them too.
//!
//! Each command parses its arguments, calls one of the other crates and prints the result.

#![forbid(unsafe_code)]

mod commands;
mod console;
mod progress;
mod text;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
pub use progress::ProgressBar;
use shardpack_storage::Error;

use crate::commands::{
    cat, completions, convert, copy, diff, doctor, export, index, inspect, ls, pack, unpack, validate,
};
use crate::console::{Console, ConsoleArgs, Outcome};

const EXIT_CODES: &str = "Exit codes: 0 fine, 1 the data is at fault, 2 wrong usage, 3 storage failed.";

/// Packs folders of small images into a few large standard shards, and reads and checks them.
#[derive(Parser)]
#[command(name = "shardpack", version, after_help = EXIT_CODES, max_term_width = 110)]
struct Shardpack {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    console: ConsoleArgs,
}

#[derive(Subcommand)]
enum Command {
    Pack(Box<pack::Args>),
    Inspect(inspect::Args),
    Validate(validate::Args),
    Ls(ls::Args),
    Cat(cat::Args),
    Unpack(unpack::Args),
    Copy(copy::Args),
    Index(index::Args),
    Convert(Box<convert::Args>),
    Export(export::Args),
    Diff(diff::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

#[derive(Parser)]
#[command(name = "pack", version, arg_required_else_help = true, max_term_width = 110)]
struct Pack {
    #[command(flatten)]
    console: ConsoleArgs,
    #[command(flatten)]
    args: pack::Args,
}

/// Runs `shardpack` with these arguments, and returns its exit code.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    parse_and_run("shardpack", args, |cli: Shardpack| (cli.command, cli.console))
}

/// Runs `pack` with these arguments, and returns its exit code.
pub fn run_pack(args: impl IntoIterator<Item = OsString>) -> u8 {
    parse_and_run("pack", args, |cli: Pack| (Command::Pack(cli.args.into()), cli.console))
}

fn parse_and_run<P: Parser>(
    name: &str,
    args: impl IntoIterator<Item = OsString>,
    into_parts: impl FnOnce(P) -> (Command, ConsoleArgs),
) -> u8 {
    let args: Vec<OsString> = [name.into()].into_iter().chain(args).collect();
    match P::try_parse_from(&args) {
        Ok(cli) => {
            let (command, console) = into_parts(cli);
            let mut console = Console::new(console);
            let outcome = command.run(&mut console);
            console.finish(outcome)
        }
        Err(error) => {
            let (message, as_json) =
                (without_secrets(error.to_string(), &args), args.iter().any(|arg| arg == "--json"));
            if error.use_stderr() && (as_json || message != error.to_string()) {
                let failure = Error::usage(message.trim_start_matches("error: ").trim_end());
                return Console::new(ConsoleArgs { json: as_json, quiet: true, storage_option: Vec::new() })
                    .finish(Err(failure.into()));
            }
            let _ = error.print();
            error.exit_code() as u8
        }
    }
}

/// A message about the arguments repeats them, and a URL's query or password may be a secret.
fn without_secrets(message: String, args: &[OsString]) -> String {
    args.iter().map(|arg| arg.to_string_lossy()).fold(message, |message, arg| {
        let rest = arg.split_once("://").map_or("", |(_, rest)| rest);
        let query = rest.split_once('?').map(|(_, query)| query);
        let password = rest
            .split('/')
            .next()
            .and_then(|host| host.rsplit_once('@')?.0.split_once(':'))
            .map(|(_, password)| password);
        let setting = arg.rsplit_once('=').filter(|(name, _)| {
            ["key", "secret", "token", "sig"].iter().any(|word| name.to_lowercase().contains(word))
        });
        let secrets = [query, password, setting.map(|(_, value)| value)]
            .into_iter()
            .flatten()
            .filter(|secret| secret.len() > 3);
        secrets.fold(message, |message, secret| message.replace(secret, "<hidden>"))
    })
}

impl Command {
    fn run(self, console: &mut Console) -> Outcome {
        match self {
            Self::Pack(args) => pack::run(*args, console),
            Self::Inspect(args) => inspect::run(args, console),
            Self::Validate(args) => validate::run(args, console),
            Self::Ls(args) => ls::run(args, console),
            Self::Cat(args) => cat::run(args, console),
            Self::Unpack(args) => unpack::run(args, console),
            Self::Copy(args) => copy::run(args, console),
            Self::Index(args) => index::run(args, console),
            Self::Convert(args) => convert::run(*args, console),
            Self::Export(args) => export::run(args, console),
            Self::Diff(args) => diff::run(args, console),
            Self::Doctor(args) => doctor::run(args, console),
            Self::Completions(args) => completions::run(args, console),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_are_consistent() {
        super::Shardpack::command().debug_assert();
        super::Pack::command().debug_assert();
    }
}
