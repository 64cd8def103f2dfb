//! Results go to stdout and all else to stderr. Failures become exit codes here and nowhere else.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::json;
use shardpack_runtime::{Error, ErrorExt, ErrorKind};
use shardpack_storage::Store;

use crate::progress::ProgressBar;

const HEADING: &str = "Every command";
const STDOUT_PATHS: [&str; 3] = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];

#[derive(clap::Args)]
pub(crate) struct ConsoleArgs {
    /// Print the result as one JSON document
    #[arg(long, global = true, help_heading = HEADING)]
    pub(crate) json: bool,
    /// Show no progress
    #[arg(long, short, global = true, help_heading = HEADING)]
    pub(crate) quiet: bool,
    /// A setting for object stores, such as aws_region=eu-west-1; repeatable. Keep secrets in the
    /// environment
    #[arg(long, global = true, help_heading = HEADING, value_name = "KEY=VALUE")]
    pub(crate) storage_option: Vec<String>,
}

pub(crate) type Outcome = Result<(), Failure>;

pub(crate) enum Failure {
    Command(Error),
    Output(io::Error),
}

pub(crate) struct Console {
    pub(crate) json: bool,
    quiet: bool,
    storage_options: Vec<String>,
    pub(crate) out: BufWriter<Box<dyn Write>>,
    /// Set before the result is printed, so that it holds even if nobody reads that.
    pub(crate) data_at_fault: bool,
}

impl Console {
    pub(crate) fn new(args: ConsoleArgs) -> Self {
        Self {
            json: args.json,
            quiet: args.quiet,
            storage_options: args.storage_option,
            out: BufWriter::new(Box::new(io::stdout())),
            data_at_fault: false,
        }
    }

    /// The store at a location that the user gave.
    pub(crate) fn store(&self, location: &OsStr) -> Result<Store, Error> {
        // The argument is not repeated in the error, since it may be a secret.
        let pairs = self.storage_options.iter().map(|pair| pair.split_once('='));
        let options = pairs
            .collect::<Option<_>>()
            .ok_or_else(|| Error::usage("--storage-option takes KEY=VALUE"))?;
        Store::with_options(location, &options)
    }

    /// If a file is to be written to standard output, the result is printed to standard error, and
    /// not into it.
    pub(crate) fn redirect_if_stdout(&mut self, file: &OsStr) {
        if STDOUT_PATHS.iter().any(|path| file == *path) {
            self.out = BufWriter::new(Box::new(io::stderr()));
        }
    }

    pub(crate) fn progress(&self) -> ProgressBar {
        ProgressBar::new(self.quiet)
    }

    /// Prints a result, as JSON or in the words of `for_people`.
    pub(crate) fn show<T: Serialize>(
        &mut self,
        result: &T,
        for_people: impl FnOnce(&T, &mut dyn Write) -> io::Result<()>,
    ) -> Outcome {
        if self.json {
            return self.show_json(result);
        }
        Ok(for_people(result, &mut self.out)?)
    }

    pub(crate) fn show_json(&mut self, result: &impl Serialize) -> Outcome {
        serde_json::to_writer_pretty(&mut self.out, result).map_err(io::Error::from)?;
        Ok(writeln!(self.out)?)
    }

    /// Reports any failure, and returns the exit code.
    pub(crate) fn finish(mut self, outcome: Outcome) -> u8 {
        let flushed = self.out.flush().map_err(Failure::Output);
        match outcome.and(flushed) {
            Err(Failure::Command(error)) => self.report(&error),
            // A broken pipe is no failure: the reader has seen enough, as `head` has.
            Err(Failure::Output(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
                let error = Error::from(error).with_kind(ErrorKind::Storage);
                self.report(&error.at("standard output"))
            }
            _ => self.data_at_fault.into(),
        }
    }

    fn report(&self, error: &Error) -> u8 {
        let (code, kind) = match error.kind() {
            ErrorKind::Data => (1, "data"),
            ErrorKind::Usage | ErrorKind::NotFound | ErrorKind::AlreadyExists => (2, "usage"),
            _ => (3, "storage"),
        };
        let _ = writeln!(io::stderr(), "error: {error}");
        if self.json {
            let document = json!({"error": {"kind": kind, "message": error.to_string()}});
            let _ = writeln!(io::stdout(), "{document:#}");
        }
        code
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Command(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
