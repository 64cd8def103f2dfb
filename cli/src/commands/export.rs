use std::ffi::OsString;

use clap::ValueHint;
use shardpack_audit::{ExportFormat, export};

use super::choice::one_of;
use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

const FORMATS: [&str; 5] = ["parquet", "arrow|feather|ipc", "csv", "dali", "wids"];

/// Write the table of samples, or another reader's index
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack export shards/ samples.parquet
  shardpack export shards/ dali-index/ --to dali
  shardpack export shards/ train.json --to wids --split train")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// The file to write, or for dali the folder
    #[arg(value_hint = ValueHint::AnyPath)]
    out: OsString,
    /// What to write [default: what OUT ends in]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    #[arg(value_parser = one_of::<ExportFormat>(&FORMATS))]
    to: Option<ExportFormat>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let format = match args.to {
        Some(format) => format,
        None => ExportFormat::of_location(&args.out)?,
    };
    console.redirect_if_stdout(&args.out);
    let catalog = args.dataset.catalog(console)?;
    let exported = export(&catalog, args.dataset.split.as_deref(), &args.out, format)?;
    console.show(&exported, |exported, out| {
        let samples = count(exported.samples, "sample");
        let first = exported.written.first().map_or("", String::as_str);
        write!(out, "Exported {samples} to {first}")?;
        let others = exported.written.len().saturating_sub(1);
        if others > 0 {
            write!(out, " and {}", count(others as u64, "more file"))?;
        }
        writeln!(out, ".")
    })
}
