//! The indexes of DALI and of `wids`.

use std::io::Write;

use serde_json::{Value, json};
use shardpack_format::manifest::{Compression, Shard};
use shardpack_format::{Member, ShardFormat, foreign, own_members};
use shardpack_reader_core::{Dataset, DatasetExt, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_storage::{Store, StoreExt};

use super::output::Output;
use crate::out_file::OutFile;

fn shards(dataset: &Dataset) -> impl Iterator<Item = &Shard> {
    dataset.catalog().manifest().splits[dataset.split()].shards()
}

fn check_readable(
    datasets: &[Dataset],
    reader: &str,
    reads_format: fn(ShardFormat) -> bool,
) -> Result<()> {
    for shard in datasets.iter().flat_map(shards) {
        if shard.compression != Compression::None || !reads_format(shard.format) {
            let path = printable(&shard.path);
            let error = Error::usage(format!("{reader} cannot read shards such as {path}"));
            let remedy = "make plain tar of them with `shardpack convert --format tar`";
            return Err(error.remedy(remedy));
        }
    }
    Ok(())
}

/// Writes an index for each shard, and returns their names.
pub(super) fn write_dali(datasets: &[Dataset], output: Output<'_>) -> Result<Vec<String>> {
    check_readable(datasets, "DALI", |_| true)?;
    let mut written = Vec::new();
    for dataset in datasets {
        let mut first = 0;
        for shard in shards(dataset) {
            let name = dali_index_name(&shard.path);
            let mut file = output.file_in_folder(name)?;
            let indices = Vec::from_iter(first..first + shard.samples as usize);
            let view = dataset.select(&indices)?;
            write_dali_index(&view, shard, &mut file)?;
            written.push(file.finish()?);
            first += view.len();
        }
    }
    Ok(written)
}

/// `x.tar` gets `x.idx`, which is DALI's own choice, and unlike `x.tar.idx` is not taken for a
/// shard.
fn dali_index_name(shard: &str) -> String {
    let stem = shard
        .strip_suffix(".tar")
        .or_else(|| shard.strip_suffix(".tfrecord"))
        .unwrap_or(shard);
    format!("{stem}.idx")
}

/// `view` has the samples of the shard.
fn write_dali_index(view: &Dataset, shard: &Shard, file: &mut OutFile) -> Result<()> {
    if shard.format == ShardFormat::Tar {
        writeln!(file, "v1.2 {}", shard.samples)?;
    }
    let mut samples = view.iter();
    for index in 0..view.len() {
        let (segment, position, _) = view.entry(index)?;
        let extent = segment.row(position)?.range();
        if shard.format != ShardFormat::Tar {
            writeln!(file, "{} {}", extent.start, extent.end - extent.start)?;
            continue;
        }
        let members = if shard.owned {
            own_members(&segment.key(position)?, &segment.fields(position)?)
        } else if let Some(sample) = samples.next() {
            foreign::members(sample?.extent()).map_err(Error::data)?
        } else {
            Vec::new()
        };
        let describe = |member| dali_columns(member, extent.start);
        let columns: Vec<String> = members.iter().map(describe).collect();
        writeln!(file, "{}", columns.join(" "))?;
    }
    Ok(())
}

fn dali_columns(member: &Member, sample_offset: u64) -> String {
    // Blanks part the columns. DALI only shows the name, and finds the member by its offset.
    let name = printable(&member.name).replace(char::is_whitespace, "_");
    let base_name = name.rsplit('/').next().unwrap_or_default();
    let (_, field) = base_name.split_once('.').unwrap_or_default();
    let offset = sample_offset + member.data.start as u64;
    format!("{field} {offset} {} {name}", member.data.len())
}

/// Writes one file if the location ends in `.json`, and otherwise a folder with one for each split.
pub(super) fn write_wids(datasets: &[Dataset], output: Output<'_>) -> Result<Vec<String>> {
    check_readable(datasets, "wids", |format| format == ShardFormat::Tar)?;
    let out = output.location;
    let is_file = output.is_json_file();
    if is_file && datasets.len() > 1 {
        return Err(Error::usage("an index of wids lists one split")
            .remedy("choose one with --split, or give a folder, to get an index for each"));
    }
    let mut written = Vec::new();
    for dataset in datasets {
        let catalog = dataset.catalog();
        let options = catalog.shard_store().options();
        let folder = if is_file {
            let (folder, _) = Store::of_file(out, options)?;
            folder
        } else {
            Store::with_options(out, options)?
        };
        let index = wids_index(dataset, &folder);
        let mut file = if is_file {
            output.file()?
        } else if datasets.len() > 1 {
            let name = format!("shardindex-{}.json", dataset.split());
            output.file_in_folder(name)?
        } else {
            output.file_in_folder("shardindex.json".into())?
        };
        writeln!(file, "{index:#}")?;
        written.push(file.finish()?);
    }
    Ok(written)
}

fn wids_index(dataset: &Dataset, index_folder: &Store) -> Value {
    let prefix = url_prefix(dataset.catalog().shard_store(), index_folder);
    let entry = |shard: &Shard| {
        json!({
            "url": format!("{prefix}{}", shard.path),
            "nsamples": shard.samples,
            "filesize": shard.bytes,
        })
    };
    json!({
        "__kind__": "wids-shard-index-v1",
        "wids_version": 1,
        "name": dataset.split(),
        "shardlist": Vec::from_iter(shards(dataset).map(entry)),
    })
}

/// What comes before a shard's path in its address.
fn url_prefix(shard_store: &Store, index_folder: &Store) -> String {
    // Addresses that count from the index's own folder stay right when both are moved.
    if let Some(relative) = index_folder.path_of(shard_store) {
        return String::from_utf8_lossy(&relative).into_owned();
    }
    let location = match shard_store.local_path() {
        Some(path) => path.to_string_lossy().into_owned(),
        None => shard_store.to_string(),
    };
    format!("{}/", location.trim_end_matches('/'))
}
