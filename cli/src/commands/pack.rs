use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use clap::ValueHint;
use shardpack_packer::{Check, Options, Report, ShardFormat, pack_stores};
use shardpack_storage::{Store, format_size, parse_size};

use crate::console::{Console, Outcome};
use crate::text::{count, write_skipped, write_summary};

/// Pack a folder of images into a few large shards
///
/// Folders give the classes, and top folders such as train, val and test give the splits. A .json, .txt
/// or .cls file with an image's stem becomes a field of its sample. The source is never changed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pack ./images shards/
  pack ./images shards/ --dry-run
  pack ./images shards/ --format tfrecord --shard-size 1GB
  pack ./more-images shards/ --split val")]
pub(crate) struct Args {
    /// The folder of images, as a path or URL
    #[arg(value_hint = ValueHint::DirPath)]
    source: OsString,
    /// A new or empty folder, or a dataset to add splits to
    #[arg(value_hint = ValueHint::DirPath)]
    dest: OsString,

    /// The shards' format
    #[arg(long, help_heading = "Output", default_value_t, value_name = "tar|tfrecord")]
    format: ShardFormat,
    /// The most in one shard, such as 1GB or 500000
    #[arg(long, help_heading = "Output", default_value = "256MiB", value_name = "SIZE", value_parser = parse_size)]
    shard_size: u64,
    /// Chooses the order of the samples
    #[arg(long, help_heading = "Output", default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Store the samples in the order of their keys
    #[arg(long, help_heading = "Output")]
    no_shuffle: bool,
    /// The split's name [default: train]; with split folders, the one to pack
    #[arg(long, help_heading = "Output", value_name = "NAME")]
    split: Option<String>,

    /// Give no sample a label
    #[arg(long, help_heading = "Labels")]
    no_labels: bool,

    /// Read each image's header and end, or decode all of it
    #[arg(long, help_heading = "Images", default_value = "header", value_name = "header|full")]
    check: Check,
    /// Leave out and report bad files, where they would stop the pack
    #[arg(long, help_heading = "Images")]
    skip_bad: bool,

    /// Say what would be packed; open no image and write nothing
    #[arg(long, help_heading = "Running")]
    dry_run: bool,
    /// How many files to read at once [default: what suits the storage]
    #[arg(long, help_heading = "Running", value_name = "N")]
    threads: Option<usize>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut options = Options::default();
    options.source.split = args.split;
    options.source.no_labels = args.no_labels;
    options.format = args.format;
    options.shard_size = args.shard_size;
    options.seed = args.seed;
    options.no_shuffle = args.no_shuffle;
    options.check = args.check;
    options.skip_bad = args.skip_bad;
    options.dry_run = args.dry_run;
    options.threads = args.threads;

    let (started, progress) = (Instant::now(), console.progress());
    let (source, destination) = (console.store(&args.source)?, console.store(&args.dest)?);
    let report = pack_stores(&source, &destination, &options, &progress)?;
    report.warnings.iter().for_each(|warning| progress.warn(&warning.message));
    drop(progress);
    // A URL may hold a secret.
    let location =
        if destination.local_path().is_some() { args.dest } else { destination.to_string().into() };
    console.show(&report, |report, out| {
        write_report(out, report, &destination, started.elapsed())?;
        if report.dry_run { Ok(()) } else { write_how_to_read(out, report, &location) }
    })
}

fn write_report(out: &mut dyn Write, report: &Report, destination: &Store, time: Duration) -> io::Result<()> {
    let (samples, layout) = (count(report.packed.samples, "sample"), &report.layout);
    if report.dry_run {
        writeln!(out, "Would pack {samples} ({layout}) into {destination}. No image was opened or checked.")?;
    } else {
        let seconds = time.as_secs_f64();
        let rate = format_size((report.packed.bytes as f64 / seconds) as u64);
        writeln!(out, "Packed {samples} ({layout}) into {destination} in {seconds:.1} s, {rate}/s.")?;
    }
    write_summary(out, &report.summary)?;
    write_skipped(out, &report.skipped_counts, &report.skipped)
}

fn write_how_to_read(out: &mut dyn Write, report: &Report, destination: &OsStr) -> io::Result<()> {
    let splits = &report.packed.splits;
    let split = match splits.first() {
        Some(split) if report.summary.splits.len() > 1 && !splits.iter().any(|name| name == "train") => {
            format!(", split=\"{split}\"")
        }
        _ => String::new(),
    };
    let location = python_string(destination);
    writeln!(out, "Read it in Python:\n  import shardpack as sp\n  ds = sp.open({location}{split})")
}

/// A literal that Python reads as this path, and that is safe to print.
fn python_string(path: &OsStr) -> String {
    let mut literal = String::from('"');
    for chunk in path.as_encoded_bytes().utf8_chunks() {
        literal.extend(chunk.valid().chars().map(|c| match c {
            '"' | '\\' => format!("\\{c}"),
            _ if c.is_control() => format!("\\x{:02x}", u32::from(c)),
            _ => c.into(),
        }));
        literal.extend(chunk.invalid().iter().map(|byte| format!("\\udc{byte:02x}")));
    }
    literal + "\""
}
