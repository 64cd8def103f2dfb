use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::ValueHint;
use shardpack_mount::{MountOptions, Mounted, mount};
use shardpack_runtime::{Error, ErrorExt, Result, format_size, parse_size, printable};
use shardpack_storage::{CachePlace, StoreExt};

use super::dataset_args::DatasetArgs;
use super::tree_args::TreeArgs;
use crate::console::{Console, Outcome};
use crate::text::count;

/// Show the packed files as a read-only folder, until interrupted or unmounted
///
/// The folder has what `unpack` would write, and each file is checked as it is read. It needs Linux
/// and FUSE. To unmount, press Ctrl-C or run `fusermount3 -u DIR`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack mount shards/ ./view
  shardpack mount shards/ ./view --by-label --split val
  shardpack mount az://container/shards ./view --cache ./cache")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// An empty folder to show them in
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,
    #[command(flatten)]
    tree: TreeArgs,
    /// Keep the shards' bytes as they are read: `memory`, or a folder on a local disk
    #[arg(long, value_name = "PLACE", value_hint = ValueHint::DirPath)]
    cache: Option<OsString>,
    /// The most that the cache holds, such as 50GB; by default half of what is free
    #[arg(long, value_name = "SIZE", requires = "cache", value_parser = parse_size)]
    cache_size: Option<u64>,
    /// Let other users read the files too, as Docker needs
    #[arg(long)]
    allow_other: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let location = args.dataset.dataset;
    let mut options = MountOptions::default();
    options.tree = args.tree.options(args.dataset.split);
    options.reading.storage_options = console.store(&location)?.options().clone();
    options.reading.cache = args.cache.map(cache_place).transpose()?;
    options.reading.cache_size = args.cache_size;
    options.allow_other = args.allow_other;

    let progress = console.progress();
    let mut shown = Ok(());
    mount(&location, &args.dir, &options, &progress, |mounted| {
        progress.finish(&mounted.warnings);
        shown = announce(mounted, console);
        Ok(())
    })?;
    shown
}

fn cache_place(place: OsString) -> Result<CachePlace> {
    if place == "memory" {
        return Ok(CachePlace::Memory);
    }
    if place.is_empty() || place.to_string_lossy().contains("://") {
        let cause = "--cache takes `memory` or a folder on a local disk";
        return Err(Error::usage(cause));
    }
    Ok(CachePlace::Folder(place.into()))
}

/// Scripts wait for this, so it must not stay in a buffer.
fn announce(mounted: &Mounted, console: &mut Console) -> Outcome {
    console.show(mounted, |mounted, out| {
        let files = count(mounted.files, "file");
        let size = format_size(mounted.bytes);
        let path = printable(&mounted.path);
        writeln!(out, "Mounted {files} ({size}) on {path}. Ctrl-C unmounts.")
    })?;
    Ok(console.out.flush()?)
}
