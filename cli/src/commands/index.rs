use std::ffi::OsString;

use clap::ValueHint;
use shardpack_packer::{IndexOptions, index};

use crate::console::{Console, Outcome};
use crate::text::write_summary;

/// Index WebDataset or TFRecord shards where they lie, rebuild a lost index, or add entry points
///
/// The shards are read once and never changed. Their names give the splits. Afterwards sp.open, the
/// loader and every command work on them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack index /data/imagenet-wds
  shardpack index s3://bucket/tfrecords --out ./index
  shardpack index 'https://example.org/train-{000..146}.tar' --out ./index")]
pub(crate) struct Args {
    /// The folder of shards, as a path or URL; or one shard, or several with braces
    #[arg(value_hint = ValueHint::DirPath)]
    folder: OsString,
    /// Write the manifest and the index here, and open the dataset from here
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<OsString>,
    /// Key each sample by its shard and its number there, for shards whose own keys repeat
    #[arg(long)]
    number_keys: bool,
    /// Leave out damaged shards, and accept gaps in their numbers
    #[arg(long)]
    skip_bad: bool,
    /// Keep entry points into the JPEGs in the index, so that random crops decode faster from the
    /// first epoch on; this also adds them to a packed dataset [default: if the dataset has them]
    #[arg(long)]
    entry_points: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let folder = console.store(&args.folder)?;
    let progress = console.progress();
    let mut options = IndexOptions::default();
    options.out = args.out.map(|out| console.store(&out)).transpose()?;
    options.number_keys = args.number_keys;
    options.skip_bad = args.skip_bad;
    options.entry_points = args.entry_points;
    let indexed = index(&folder, &options, &progress)?;
    progress.finish(&indexed.warnings);
    console.show(&indexed, |indexed, out| {
        let place = &indexed.location;
        if indexed.written.is_empty() {
            writeln!(out, "Nothing to do: the index of {place} is up to date.")?;
        } else {
            writeln!(out, "Indexed {folder}. Open it as {place}.")?;
        }
        write_summary(out, &indexed.summary)
    })
}
