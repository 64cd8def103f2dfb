use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};

use clap::ValueHint;
use shardpack_audit::{NotRestored, Severity, ValidateOptions, Verdict, validate};
use shardpack_runtime::format_size;
use shardpack_source::examples;
use shardpack_storage::Store;

use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

const MAX_FINDINGS_SHOWN: usize = 100;

/// Check every byte of a dataset, and exit with 1 if any is wrong
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack validate shards/
  shardpack validate shards/ --quick --strict --json
  shardpack validate shards/ --quick --fail-on split-leak,label-conflict
  shardpack validate shards/ --strict --ignore exif-rotation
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
    /// Make the findings with these codes errors, such as split-leak,label-conflict
    #[arg(long, value_name = "CODE,…")]
    fail_on: Vec<String>,
    /// Leave out the findings with these codes, also under --strict; damage cannot be left out
    #[arg(long, value_name = "CODE,…")]
    ignore: Vec<String>,
    /// Also compare with the folder or archive that was packed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    source: Option<OsString>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut options = ValidateOptions::default();
    options.split = args.dataset.split;
    options.quick = args.quick;
    options.strict = args.strict;
    options.fail_on = args.fail_on;
    options.ignore = args.ignore;
    options.decode = args.decode;
    if let Some(source) = &args.source {
        options.source = Some(console.store(source)?);
    }
    let store = console.store(&args.dataset.dataset)?;
    let verdict = validate(&store, &options, &console.progress())?;
    console.data_at_fault = !verdict.ok;
    console.show(&verdict, |verdict, out| {
        write_verdict(out, verdict, &store, &options)
    })
}

fn write_verdict(
    out: &mut dyn Write,
    verdict: &Verdict,
    store: &Store,
    options: &ValidateOptions,
) -> io::Result<()> {
    let (errors, warnings): (Vec<_>, Vec<_>) = verdict
        .findings
        .iter()
        .partition(|finding| finding.severity == Severity::Error);
    for finding in errors.iter().chain(&warnings).take(MAX_FINDINGS_SHOWN) {
        writeln!(out, "{finding}")?;
    }
    let more = verdict.findings.len().saturating_sub(MAX_FINDINGS_SHOWN);
    if more > 0 {
        writeln!(out, "and {more} more; --json lists them")?;
    }
    for (code, &findings) in &verdict.ignored {
        writeln!(out, "ignored [{code}] {}", count(findings, "finding"))?;
    }
    let errors = count(errors.len() as u64, "error");
    let warnings = count(warnings.len() as u64, "warning");
    if !verdict.ok {
        return writeln!(out, "{store} is not valid: {errors}, {warnings}.");
    }
    write!(out, "{store} is valid: {errors}, {warnings}. ")?;
    let checked = if options.quick {
        "the index and the sizes"
    } else {
        "every byte"
    };
    let samples = count(verdict.samples, "sample");
    let shards = count(verdict.shards as u64, "shard");
    let size = format_size(verdict.bytes);
    write!(out, "Checked {checked} of {samples} in {shards} ({size})")?;
    if options.source.is_some() {
        write!(out, ", and compared them with the source")?;
    }
    writeln!(out, ".")?;
    match &verdict.not_restored {
        Some(lost) => write_not_restored(out, lost, options),
        None => Ok(()),
    }
}

/// People delete their source on the strength of this.
fn write_not_restored(
    out: &mut dyn Write,
    lost: &[NotRestored],
    options: &ValidateOptions,
) -> io::Result<()> {
    if lost.is_empty() {
        let conclusion = if options.quick {
            "No shard was read, so run it without --quick before you delete the source."
        } else if options.split.is_some() {
            "`unpack` gives back every file of this split. The others were not checked."
        } else {
            "`unpack` gives back every file of the source."
        };
        return writeln!(out, "{conclusion}");
    }
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for NotRestored { path, reason, .. } in lost {
        by_reason.entry(reason).or_default().push(path);
    }
    let files = count(lost.len() as u64, "file");
    writeln!(out, "Deleting the source would lose {files} that `unpack` does not give back:")?;
    for (reason, paths) in by_reason {
        writeln!(out, "  {reason}: {}", examples(&paths))?;
    }
    Ok(())
}
