use std::ffi::OsString;
use std::time::Instant;

use clap::ValueHint;
use shardpack_packer::{Options, Part, pack_stores};
use shardpack_storage::StoreExt;

use super::pack_options::{Files, Images, Labels, Output};
use super::pack_report::{write_next_step, write_part, write_repairs, write_report};
use crate::console::{Console, Outcome};

/// Pack a folder of images into a few large shards
///
/// Folders give the classes, and top folders such as train, val and test give the splits. COCO,
/// VOC, YOLO and other known layouts are recognised. A .json, .txt or .cls file with an image's
/// stem becomes a field of its sample. The source is never changed. After an interruption, the same
/// command goes on where it was.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pack ./images shards/
  pack ./images shards/ --dry-run
  pack photos.zip shards/ --labels labels.csv --holdout val=0.1 --max-side 512
  pack ./images s3://bucket/shards --with mask=./masks
  pack ./images shards/ --append
  pack ./images shards/ --sync")]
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
    /// Make the dataset match the source: add, remove, replace and relabel
    #[arg(long, help_heading = "Running")]
    sync: bool,
    /// With --sync, take an image whose size is as it was for unchanged, and do not open it
    #[arg(long, help_heading = "Running")]
    trust_sizes: bool,
    /// With --sync, go on though much would be removed, or an option for labels is left out
    #[arg(long, help_heading = "Running")]
    force: bool,
    /// Replace the dataset, or with --split that split, in one step
    #[arg(long, help_heading = "Running")]
    overwrite: bool,
    /// Rebuild the dataset's damaged and missing files
    #[arg(long, help_heading = "Running")]
    repair: bool,
    /// Say what would be packed; write nothing, and open no image unless with --sync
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
    args.labels.apply(&mut options)?;
    args.images.apply(&mut options);
    options.append = args.append;
    options.sync = args.sync;
    options.trust_sizes = args.trust_sizes;
    options.force = args.force;
    options.overwrite = args.overwrite;
    options.repair = args.repair;
    options.dry_run = args.dry_run;
    options.plan_only = args.plan_only;
    options.part = args.part;
    options.threads = args.threads;

    let started = Instant::now();
    let progress = console.progress();
    let source = console.store(&args.source)?;
    let destination = console.store(&args.dest)?;
    let report = pack_stores(&source, &destination, &options, &progress)?;
    progress.finish(&report.warnings);
    // A URL may hold a secret.
    let location = if destination.local_path().is_some() {
        args.dest
    } else {
        destination.to_string().into()
    };
    console.show(&report, |report, out| {
        if options.repair {
            return write_repairs(out, report, &destination);
        }
        if let Some(part) = options.part {
            return write_part(out, report, part);
        }
        write_report(out, report, &destination, started.elapsed())?;
        write_next_step(out, report, &location)
    })
}
