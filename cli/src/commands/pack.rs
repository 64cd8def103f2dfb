use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use clap::ValueHint;
use shardpack_packer::{Example, Options, Part, Report, pack_stores};
use shardpack_storage::{Store, format_size, printable};

use super::pack_options::{Files, Images, Labels, Output};
use crate::console::{Console, Outcome};
use crate::text::{count, write_skipped, write_summary};

/// Pack a folder of images into a few large shards
///
/// Folders give the classes, and top folders such as train, val and test give the splits. COCO, VOC, YOLO and
/// other known layouts are recognised. A .json, .txt or .cls file with an image's stem becomes a field of its
/// sample. The source is never changed. After an interruption, the same command goes on where it was.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pack ./images shards/
  pack ./images shards/ --dry-run
  pack photos.zip shards/ --labels labels.csv --holdout val=0.1 --max-side 512
  pack ./images s3://bucket/shards --with mask=./masks
  pack ./images shards/ --append")]
pub(crate) struct Args {
    /// The folder of images, or a .tar, .tar.gz or .zip of one, as a path or URL
    #[arg(value_hint = ValueHint::AnyPath)]
    source: OsString,
    /// A new or empty folder, or a dataset to add to
    #[arg(value_hint = ValueHint::DirPath)]
    dest: OsString,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    images: Images,

    /// Add the files that the dataset does not have yet
    #[arg(long, help_heading = "Running")]
    append: bool,
    /// Replace the dataset, or with --split that split, in one step
    #[arg(long, help_heading = "Running")]
    overwrite: bool,
    /// Rebuild the dataset's damaged and missing files
    #[arg(long, help_heading = "Running")]
    repair: bool,
    /// Say what would be packed; open no image and write nothing
    #[arg(long, help_heading = "Running")]
    dry_run: bool,
    /// Write only the plan, for --part to build and a last plain pack to commit
    #[arg(long, help_heading = "Running")]
    plan_only: bool,
    /// Build one part of that plan, with I from 0; give the same options again
    #[arg(long, help_heading = "Running", value_name = "I/N")]
    part: Option<Part>,
    /// How many files to read at once [default: what suits the storage]
    #[arg(long, help_heading = "Running", value_name = "N")]
    threads: Option<usize>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let mut options = Options::default();
    args.output.apply(&mut options);
    args.files.apply(&mut options);
    args.labels.apply(&mut options);
    args.images.apply(&mut options);
    (options.append, options.overwrite, options.repair) = (args.append, args.overwrite, args.repair);
    (options.plan_only, options.part) = (args.plan_only, args.part);
    (options.dry_run, options.threads) = (args.dry_run, args.threads);

    let (started, progress) = (Instant::now(), console.progress());
    let (source, destination) = (console.store(&args.source)?, console.store(&args.dest)?);
    let report = pack_stores(&source, &destination, &options, &progress)?;
    report.warnings.iter().for_each(|warning| progress.warn(&warning.message));
    drop(progress);
    // A URL may hold a secret.
    let location =
        if destination.local_path().is_some() { args.dest } else { destination.to_string().into() };
    console.show(&report, |report, out| {
        if options.repair {
            return write_repairs(out, report, &destination);
        }
        if let Some(part) = options.part {
            return write_part(out, report, part);
        }
        write_report(out, report, &destination, started.elapsed())?;
        match report {
            Report { dry_run: true, .. } => Ok(()),
            Report { plan_only: true, unchanged: false, .. } => {
                writeln!(out, "Run this again with --part I/N in place of --plan-only, for each I from 0, and last with neither.")
            }
            _ => write_how_to_read(out, report, &location),
        }
    })
}

pub(super) fn write_report(
    out: &mut dyn Write,
    report: &Report,
    destination: &Store,
    time: Duration,
) -> io::Result<()> {
    let (samples, present) = (count(report.packed.samples, "sample"), count(report.present, "sample"));
    if report.unchanged {
        writeln!(out, "Nothing to do: {destination} is up to date, with {present} already packed.")?;
    } else if report.plan_only {
        writeln!(out, "Planned {samples} for {destination}. No image was opened or checked.")?;
    } else if report.dry_run {
        writeln!(out, "Would pack {samples} into {destination}. No image was opened or checked.")?;
    } else {
        let seconds = time.as_secs_f64();
        let rate = format_size((report.packed.bytes as f64 / seconds) as u64);
        writeln!(out, "Packed {samples} into {destination} in {seconds:.1} s, {rate}/s.")?;
    }
    if report.present > 0 && !report.unchanged {
        writeln!(out, "It had {present} of the source already.")?;
    }
    if report.resumed_shards > 0 {
        writeln!(out, "Resumed: kept {} from an earlier run.", count(report.resumed_shards as u64, "shard"))?;
    }
    write_summary(out, &report.summary)?;
    if !report.examples.is_empty() {
        writeln!(
            out,
            "Found {} (--layout {}), with samples such as:",
            printable(&report.description),
            report.layout
        )?;
    }
    for Example { split, key, classes, files, made, .. } in &report.examples {
        let label = if classes.is_empty() { "no label".into() } else { classes.join(", ") };
        writeln!(
            out,
            "  {}",
            printable(format!("{split} {key} ({label}): {}", [&files[..], made].concat().join(" + ")))
        )?;
    }
    write_skipped(out, &report.skipped_counts, &report.skipped)
}

fn write_part(out: &mut dyn Write, report: &Report, part: Part) -> io::Result<()> {
    if report.unchanged {
        return writeln!(out, "Nothing to do: no plan is waiting, and the dataset is packed.");
    }
    let (shards, samples) =
        (count(report.packed.shards as u64, "shard"), count(report.packed.samples, "sample"));
    writeln!(
        out,
        "Part {part} is ready: {shards} with {samples}, {} of them from an earlier run.",
        report.resumed_shards
    )?;
    write_skipped(out, &report.skipped_counts, &report.skipped)
}

fn write_repairs(out: &mut dyn Write, report: &Report, destination: &Store) -> io::Result<()> {
    if report.unchanged {
        return writeln!(
            out,
            "Nothing to repair: every file of {destination} has the hash that the manifest has."
        );
    }
    let verb = if report.dry_run { "Would rebuild" } else { "Rebuilt" };
    writeln!(out, "{verb} {} of {destination}:", count(report.repaired.len() as u64, "file"))?;
    report.repaired.iter().try_for_each(|path| writeln!(out, "  {}", printable(path)))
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
