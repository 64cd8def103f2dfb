use std::ffi::OsString;
use std::path::Path;

use clap::ValueHint;
use shardpack_audit::{ExportFormat, export};

use super::DatasetArgs;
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
    #[arg(long, value_name = "parquet|arrow|csv|dali|wids")]
    to: Option<ExportFormat>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let ending = || {
        Path::new(&args.out)
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .split('?')
            .next()
            .unwrap_or_default()
            .parse()
    };
    let format = args.to.map_or_else(ending, Ok)?;
    let exported = export(&args.dataset.catalog(console)?, args.dataset.split.as_deref(), &args.out, format)?;
    console.show(&exported, |exported, out| {
        let others = exported.files.len().saturating_sub(1) as u64;
        let more = if others > 0 { format!(" and {}", count(others, "more file")) } else { String::new() };
        writeln!(
            out,
            "Exported {} to {}{more}.",
            count(exported.samples, "sample"),
            exported.files.first().map_or("", String::as_str)
        )
    })
}
