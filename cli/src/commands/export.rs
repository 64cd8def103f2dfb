use std::ffi::OsString;

use clap::ValueHint;
use shardpack_audit::{ExportFormat, export};

use super::DatasetArgs;
use super::choice::one_of;
use crate::console::{Console, Outcome};
use crate::text::count;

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
    #[arg(value_parser = one_of::<ExportFormat>(&["parquet", "arrow|feather|ipc", "csv", "dali", "wids"]))]
    to: Option<ExportFormat>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let format = args
        .to
        .map_or_else(|| ExportFormat::of_location(&args.out), Ok)?;
    console.make_way_for(&args.out);
    let exported = export(
        &args.dataset.catalog(console)?,
        args.dataset.split.as_deref(),
        &args.out,
        format,
    )?;
    console.show(&exported, |exported, out| {
        let others = exported.written.len().saturating_sub(1) as u64;
        let more = if others > 0 {
            format!(" and {}", count(others, "more file"))
        } else {
            String::new()
        };
        writeln!(
            out,
            "Exported {} to {}{more}.",
            count(exported.samples, "sample"),
            exported.written.first().map_or("", String::as_str)
        )
    })
}
