use std::ffi::OsString;

use clap::ValueHint;
use shardpack_audit::{UnpackOptions, unpack};
use shardpack_runtime::format_size;

use super::dataset_args::DatasetArgs;
use super::tree_args::TreeArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

/// Restore the packed files at their source paths, replacing none
///
/// Tables, COCO files and the like come back with the samples. After an interruption, the same
/// command keeps the files that are there, and writes the rest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack unpack shards/ ./images
  shardpack unpack shards/ ./images --split val
  shardpack unpack shards/ ./sorted --by-label --class cat --class dog")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// The folder to write them in
    #[arg(value_hint = ValueHint::DirPath)]
    dir: OsString,
    #[command(flatten)]
    tree: TreeArgs,
    /// Say what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let folder = console.store(&args.dir)?;
    let catalog = args.dataset.catalog(console)?;
    let mut options = UnpackOptions::default();
    options.tree = args.tree.options(args.dataset.split);
    options.dry_run = args.dry_run;
    let progress = console.progress();
    let unpacked = unpack(&catalog, &folder, &options, &progress)?;
    progress.finish(&unpacked.warnings);
    console.show(&unpacked, |unpacked, out| {
        let files = count(unpacked.files, "file");
        let size = format_size(unpacked.bytes);
        let verb = if unpacked.dry_run {
            "Would unpack"
        } else {
            "Unpacked"
        };
        writeln!(out, "{verb} {files} ({size}) into {folder}.")?;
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
