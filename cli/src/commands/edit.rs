use std::ffi::OsString;

use clap::ValueHint;
use shardpack_packer::{EditOptions, edit};

use super::pack_report::write_changes;
use crate::console::{Console, Outcome};
use crate::text::{count, write_summary};

/// Drop or relabel samples in place, with no source at hand
///
/// Only the shards that hold them are written again, and the dataset switches in one step. Edits
/// are recorded, so that pack --append, --sync and --repair do not undo them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack edit shards/ --drop duplicates.txt
  shardpack edit shards/ --labels corrections.csv --dry-run
  shardpack edit shards/ --clear")]
pub(crate) struct Args {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    dataset: OsString,
    /// Drop the keys that this file lists, one a line or in a column called key
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    drop: Option<OsString>,
    /// Relabel by this table of keys and classes, such as export's; other samples stay as they are
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    labels: Option<OsString>,
    /// Only this split
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// The encoding of those files, such as shift_jis [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Forget the earlier edits, so that the next pack --sync undoes them
    #[arg(long)]
    clear: bool,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut options = EditOptions::default();
    let dataset;
    Args {
        dataset,
        drop: options.drop,
        labels: options.labels,
        split: options.split,
        encoding: options.encoding,
        clear: options.clear,
        dry_run: options.dry_run,
    } = args;
    let store = console.store(&dataset)?;
    let progress = console.progress();
    let edited = edit(&store, &options, &progress)?;
    progress.finish(&edited.warnings);
    console.show(&edited, |edited, out| {
        if edited.unchanged {
            writeln!(out, "Nothing to do: {store} is so already.")?;
        } else {
            write_changes(out, &edited.changes, &store, edited.dry_run)?;
        }
        writeln!(
            out,
            "It has {} on record.",
            count(edited.recorded_edits as u64, "edit")
        )?;
        write_summary(out, &edited.summary)
    })
}
