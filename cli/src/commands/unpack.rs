use std::ffi::OsString;

use clap::ValueHint;
use shardpack_audit::unpack;
use shardpack_runtime::format_size;

use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

/// Restore the packed files at their source paths, replacing none
///
/// After an interruption, the same command keeps the files that are there, and writes the rest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack unpack shards/ ./images
  shardpack unpack shards/ ./images --split val")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// The folder to write them in
    #[arg(value_hint = ValueHint::DirPath)]
    dir: OsString,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let folder = console.store(&args.dir)?;
    let catalog = args.dataset.catalog(console)?;
    let split = args.dataset.split.as_deref();
    let unpacked = unpack(&catalog, split, &folder, &console.progress())?;
    console.show(&unpacked, |unpacked, out| {
        let files = count(unpacked.files, "file");
        let size = format_size(unpacked.bytes);
        writeln!(out, "Unpacked {files} ({size}) into {folder}.")?;
        if unpacked.renamed > 0 {
            let renamed = count(unpacked.renamed, "file");
            writeln!(
                out,
                "This file system cannot hold every name, so {renamed} got another, as in a%3F.png \
                 for a?.png, or A~1f3a9c.png for an A.png beside a.png."
            )?;
        }
        Ok(())
    })
}
