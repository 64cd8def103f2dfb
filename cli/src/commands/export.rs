use std::ffi::OsString;

use clap::ValueHint;
use shardpack_audit::{ExportFormat, ExportOptions, export};

use super::choice::one_of;
use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

const FORMATS: [&str; 6] = ["parquet", "arrow|feather|ipc", "csv", "coco", "dali", "wids"];

/// Write the table of samples, their objects as COCO, or another reader's index
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack export shards/ samples.parquet
  shardpack export detection/ annotations/ --to coco
  shardpack export shards/ dali-index/ --to dali
  shardpack export shards/ train.json --to wids --split train")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// The file to write, or a folder for dali, and for coco or wids with a file for each split
    #[arg(value_hint = ValueHint::AnyPath)]
    out: OsString,
    /// What to write [default: what OUT ends in]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    #[arg(value_parser = one_of::<ExportFormat>(&FORMATS))]
    to: Option<ExportFormat>,
    /// Say what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    console.redirect_if_stdout(&args.out);
    let catalog = args.dataset.catalog(console)?;
    let mut options = ExportOptions::default();
    options.split = args.dataset.split;
    options.format = args.to;
    options.dry_run = args.dry_run;
    let exported = export(&catalog, &args.out, &options, &console.progress())?;
    console.show(&exported, |exported, out| {
        let samples = count(exported.samples, "sample");
        let first = exported.written.first().map_or("", String::as_str);
        let verb = if exported.dry_run {
            "Would export"
        } else {
            "Exported"
        };
        write!(out, "{verb} {samples} to {first}")?;
        let others = exported.written.len().saturating_sub(1);
        if others > 0 {
            write!(out, " and {}", count(others as u64, "more file"))?;
        }
        writeln!(out, ".")
    })
}
