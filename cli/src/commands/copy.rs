use std::ffi::OsString;
use std::time::Instant;

use clap::ValueHint;
use shardpack_packer::{CopyOptions, copy_with};
use shardpack_runtime::format_size;

use crate::console::{Console, Outcome};
use crate::text::{count, write_summary};

/// Upload or download a dataset: parallel, checked and resumable
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack copy shards/ s3://bucket/shards
  shardpack copy az://container/shards /scratch/shards
  shardpack copy shards/ s3://bucket/shards --sync")]
pub(crate) struct Args {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    from: OsString,
    /// A new or empty folder, or one that an earlier copy did not finish
    #[arg(value_hint = ValueHint::DirPath)]
    to: OsString,
    /// Bring an earlier state of the dataset up to date, moving only the files that it lacks
    #[arg(long)]
    sync: bool,
    /// Say what would be copied, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let started = Instant::now();
    let to = console.store(&args.to)?;
    let from = console.store(&args.from)?;
    let mut options = CopyOptions::default();
    options.sync = args.sync;
    options.dry_run = args.dry_run;
    let copied = copy_with(&from, &to, &options, &console.progress())?;
    console.show(&copied, |copied, out| {
        if copied.copied_files == 0 {
            writeln!(out, "{to} has all of it already.")?;
            return write_summary(out, &copied.summary);
        }
        let files = count(copied.copied_files as u64, "file");
        let size = format_size(copied.copied_bytes);
        if copied.dry_run {
            writeln!(
                out,
                "Would copy {files} ({size}) to {to}, and remove {}.",
                copied.removed_files
            )?;
            return write_summary(out, &copied.summary);
        }
        let seconds = started.elapsed().as_secs_f64();
        let rate = format_size((copied.copied_bytes as f64 / seconds) as u64);
        write!(
            out,
            "Copied {files} ({size}) to {to} in {seconds:.1} s, {rate}/s"
        )?;
        match copied.kept_files {
            0 => writeln!(out, ".")?,
            kept => writeln!(out, "; kept {} from before.", count(kept as u64, "file"))?,
        }
        write_summary(out, &copied.summary)
    })
}
