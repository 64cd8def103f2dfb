use std::ffi::OsString;

use clap::ValueHint;
use shardpack_audit::{Severity, ValidateOptions, validate};
use shardpack_runtime::format_size;

use super::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

const FINDINGS_SHOWN: usize = 100;

/// Check every byte of a dataset, and exit with 1 if any is wrong
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack validate shards/
  shardpack validate shards/ --quick --strict --json
  shardpack validate shards/ --source ./images   # before deleting the images")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// Check the manifest, the index and the shards' sizes, but read no shard
    #[arg(long)]
    quick: bool,
    /// Also decode every image
    #[arg(long)]
    decode: bool,
    /// Exit with 1 on warnings too, such as duplicates or an image in two splits
    #[arg(long)]
    strict: bool,
    /// Also compare with the folder or archive that was packed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    source: Option<OsString>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut options = ValidateOptions::default();
    options.split = args.dataset.split;
    options.quick = args.quick;
    options.strict = args.strict;
    options.decode = args.decode;
    options.source = args
        .source
        .map(|source| console.store(&source))
        .transpose()?;
    let store = console.store(&args.dataset.dataset)?;
    let verdict = validate(&store, &options, &console.progress())?;
    console.data_at_fault = !verdict.ok;
    console.show(&verdict, |verdict, out| {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            verdict.findings.iter().partition(|finding| finding.severity == Severity::Error);
        errors
            .iter()
            .chain(&warnings)
            .take(FINDINGS_SHOWN)
            .try_for_each(|finding| writeln!(out, "{finding}"))?;
        if let more @ 1.. = verdict.findings.len().saturating_sub(FINDINGS_SHOWN) {
            writeln!(out, "and {more} more; --json lists them")?;
        }
        let found =
            format!("{}, {}", count(errors.len() as u64, "error"), count(warnings.len() as u64, "warning"));
        if !verdict.ok {
            return writeln!(out, "{store} is not valid: {found}.");
        }
        let checked = if options.quick { "the index and the sizes" } else { "every byte" };
        let (samples, shards) = (count(verdict.samples, "sample"), count(verdict.shards as u64, "shard"));
        let compared = if options.source.is_some() { ", and compared them with the source" } else { "" };
        let bytes = format_size(verdict.bytes);
        writeln!(
            out,
            "{store} is valid: {found}. Checked {checked} of {samples} in {shards} ({bytes}){compared}."
        )
    })
}
