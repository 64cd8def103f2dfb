//! The `shardpack` and `pack` commands, as a library so that the Python package can offer them too.
//!
//! Each command parses its arguments, calls one of the other crates and prints the result. The
//! commands are promised, but this library's API may change in any release.
//!
//! ```no_run
//! let exit_code = shardpack::run(["validate", "shards", "--json"].map(Into::into));
//! assert_eq!(exit_code, 0);
//! ```

#![forbid(unsafe_code)]

mod commands;
mod console;
mod progress;
mod text;
mod usage;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use shardpack_runtime::{Error, ErrorExt};

use crate::commands::{
    cat, completions, convert, copy, diff, doctor, edit, export, index, inspect, ls, mount, pack,
    unpack, validate,
};
use crate::console::{Console, ConsoleArgs, Outcome};

pub use progress::ProgressBar;

const AFTER_HELP: &str = "Examples:
  shardpack pack ./images shards/
  shardpack inspect shards/
  shardpack validate shards/
  shardpack copy shards/ s3://bucket/shards
  shardpack help convert

Exit codes: 0 fine, 1 the data is at fault, 2 wrong usage, 3 storage failed.";

/// Pack folders of small images into large standard shards; read and check them
#[derive(Parser)]
#[command(name = "shardpack", version, after_help = AFTER_HELP, max_term_width = 110)]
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
    Mount(mount::Args),
    Edit(edit::Args),
    Copy(copy::Args),
    Index(index::Args),
    Convert(Box<convert::Args>),
    Export(export::Args),
    Diff(diff::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

#[derive(Parser)]
#[command(
    name = "pack",
    version,
    arg_required_else_help = true,
    max_term_width = 110
)]
struct Pack {
    #[command(flatten)]
    args: pack::Args,
    #[command(flatten)]
    console: ConsoleArgs,
}

/// Runs `shardpack` with these arguments, and returns its exit code.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    parse_and_run("shardpack", args, |cli: Shardpack| {
        (cli.command, cli.console)
    })
}

/// Runs `pack` with these arguments, and returns its exit code.
pub fn run_pack(args: impl IntoIterator<Item = OsString>) -> u8 {
    parse_and_run("pack", args, |cli: Pack| {
        (Command::Pack(cli.args.into()), cli.console)
    })
}

fn parse_and_run<P: Parser>(
    name: &str,
    args: impl IntoIterator<Item = OsString>,
    into_parts: impl FnOnce(P) -> (Command, ConsoleArgs),
) -> u8 {
    let args: Vec<OsString> = [name.into()].into_iter().chain(args).collect();
    let (command, console_args) = match P::try_parse_from(&args) {
        Ok(cli) => into_parts(cli),
        Err(error) => return report_parse_error(error, &args),
    };
    let mut console = Console::new(console_args);
    let outcome = command.run(&mut console);
    console.finish(outcome)
}

/// Returns the exit code. To clap, a request for help or for the version is an error too.
fn report_parse_error(error: clap::Error, args: &[OsString]) -> u8 {
    let error = usage::with_synonym(error);
    let message = usage::without_secrets(error.to_string(), args);
    let had_secrets = message != error.to_string();
    let json = args.iter().any(|arg| arg == "--json");
    if error.use_stderr() && (json || had_secrets) {
        let console = Console::new(ConsoleArgs {
            json,
            quiet: true,
            storage_option: Vec::new(),
        });
        let error = Error::usage(message.trim_start_matches("error: ").trim_end());
        return console.finish(Err(error.into()));
    }
    let _ = error.print();
    error.exit_code() as u8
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
            Self::Mount(args) => mount::run(args, console),
            Self::Edit(args) => edit::run(args, console),
            Self::Copy(args) => copy::run(args, console),
            Self::Index(args) => index::run(args, console),
            Self::Convert(args) => convert::run(*args, console),
            Self::Export(args) => export::run(args, console),
            Self::Diff(args) => diff::run(args, console),
            Self::Doctor(args) => doctor::run(args, console),
            Self::Completions(args) => {
                completions::run(args, console, [Shardpack::command(), Pack::command()])
            }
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
