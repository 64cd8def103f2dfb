use std::ffi::OsString;
use std::time::Instant;

use clap::ValueHint;
use shardpack_packer::{ConvertOptions, convert};

use super::pack_options::{Images, Labels, Output};
use super::pack_report::write_report;
use crate::console::{Console, Outcome};

/// Merge, filter, relabel, reshard, reshuffle or change the format of datasets
///
/// An input is a dataset, or shards with no index: tar, TFRecord, either of them compressed, or
/// Hugging Face's Parquet. Classes are united by name. The format stays that of the first input
/// unless --format is given. If an input has entry points, so has the result.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack convert shards/ records/ --format tfrecord
  shardpack convert monday/ tuesday/ merged/ --drop duplicates.txt
  shardpack convert ./parquet-files shards/ --max-side 512")]
#[command(
    mut_arg("format", |arg| arg.help("The shards' format [default: that of the first input]")),
    mut_arg("seed", |arg| arg.help("Choose the order of the samples")),
    mut_arg("split", |arg| arg.help("Only this split"))
)]
pub(crate) struct Args {
    /// The datasets, or folders or files of shards
    #[arg(required = true, value_name = "DATASET", value_hint = ValueHint::AnyPath)]
    inputs: Vec<OsString>,
    /// A new or empty folder, or a dataset to add splits to
    #[arg(value_hint = ValueHint::DirPath)]
    dest: OsString,
    /// Leave out the keys that this file lists, one a line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    drop: Option<OsString>,
    /// In shards with no index, key each sample by its shard and its number there
    #[arg(long)]
    number_keys: bool,
    /// Replace the dataset at DEST, or with --split that split, in one step
    #[arg(long)]
    overwrite: bool,
    /// How many reads to make at once [default: what suits the storage]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    images: Images,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut options = ConvertOptions::default();
    args.output.apply(&mut options.pack);
    args.labels.apply(&mut options.pack)?;
    args.images.apply(&mut options.pack);
    options.pack.overwrite = args.overwrite;
    options.pack.threads = args.threads;
    options.drop = args.drop;
    options.number_keys = args.number_keys;

    let started = Instant::now();
    let progress = console.progress();
    let destination = console.store(&args.dest)?;
    let mut inputs = Vec::new();
    for input in &args.inputs {
        inputs.push(console.store(input)?);
    }
    let report = convert(&inputs, &destination, &options, &progress)?;
    progress.finish(&report.warnings);
    console.show(&report, |report, out| {
        write_report(out, report, &destination, started.elapsed())
    })
}
