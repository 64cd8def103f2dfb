//! The indexes of DALI and of `wids`.

use std::ffi::OsStr;
use std::io::Write;

use serde_json::json;
use shardpack_format::manifest::{Compression, Shard};
use shardpack_format::{Member, ShardFormat, foreign, own_members};
use shardpack_reader_core::{Dataset, DatasetExt, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_storage::{Store, StoreExt};

use crate::out_file::OutFile;

fn shards(dataset: &Dataset) -> impl Iterator<Item = &Shard> {
    dataset.catalog().manifest().splits[dataset.split()].shards()
}

fn check(datasets: &[Dataset], reader: &str, takes_tfrecord: bool) -> Result<()> {
    let is_unfit = |shard: &&Shard| {
        shard.compression != Compression::None
            || shard.format != ShardFormat::Tar && !takes_tfrecord
    };
    match datasets.iter().flat_map(shards).find(is_unfit) {
        Some(shard) => Err(Error::usage(format!(
            "{reader} cannot read shards such as {}",
            printable(&shard.path)
        ))
        .remedy("make plain tar of them with `shardpack convert --format tar`")),
        None => Ok(()),
    }
}

/// `x.tar` gets `x.idx`, which is DALI's own choice, and unlike `x.tar.idx` is not taken for a shard.
pub(super) fn dali(datasets: &[Dataset], folder: &Store) -> Result<Vec<String>> {
    check(datasets, "DALI", true)?;
    let mut files = Vec::new();
    for dataset in datasets {
        let mut first = 0;
        for shard in shards(dataset) {
            let name = format!(
                "{}.idx",
                [".tar", ".tfrecord"]
                    .iter()
                    .find_map(|end| shard.path.strip_suffix(end))
                    .unwrap_or(&shard.path)
            );
            let mut file = OutFile::create(dataset.catalog(), folder.clone(), name.into())?;
            let part = dataset.select(&Vec::from_iter(first..first + shard.samples as usize))?;
            write_dali(&part, shard, &mut file)?;
            files.push(file.finish()?);
            first += part.len();
        }
    }
    Ok(files)
}

fn write_dali(part: &Dataset, shard: &Shard, file: &mut OutFile) -> Result<()> {
    if shard.format == ShardFormat::Tar {
        writeln!(file, "v1.2 {}", shard.samples)?;
    }
    let mut samples = part.iter();
    for index in 0..part.len() {
        let (segment, within, _) = part.entry(index)?;
        let extent = segment.row(within)?.range();
        let members = match shard.format {
            ShardFormat::Tar if shard.owned => {
                own_members(&segment.key(within)?, &segment.fields(within)?)
            }
            ShardFormat::Tar => samples
                .next()
                .transpose()?
                .map_or(Ok(Vec::new()), |sample| foreign::members(sample.extent()))
                .map_err(Error::data)?,
            _ => {
                writeln!(file, "{} {}", extent.start, extent.end - extent.start)?;
                continue;
            }
        };
        let describe = |Member { name, data }: &Member| {
            // Blanks part the columns. DALI only shows the name, and finds the member by its offset.
            let name = printable(name).replace(char::is_whitespace, "_");
            let field = name
                .rsplit('/')
                .next()
                .and_then(|base| base.split_once('.'))
                .map_or("", |(_, field)| field);
            format!(
                "{field} {} {} {name}",
                extent.start + data.start as u64,
                data.len()
            )
        };
        writeln!(
            file,
            "{}",
            members.iter().map(describe).collect::<Vec<_>>().join(" ")
        )?;
    }
    Ok(())
}

/// One file if `out` ends in `.json`, and otherwise a folder with one for each split.
pub(super) fn wids(datasets: &[Dataset], out: &OsStr) -> Result<Vec<String>> {
    check(datasets, "wids", false)?;
    let is_file = out
        .as_encoded_bytes()
        .split(|&byte| byte == b'?')
        .next()
        .is_some_and(|path| path.ends_with(b".json"));
    if is_file && datasets.len() > 1 {
        return Err(Error::usage("an index of wids lists one split")
            .remedy("choose one with --split, or give a folder, to get an index for each"));
    }
    let write = |dataset: &Dataset| {
        let (catalog, store) = (dataset.catalog(), dataset.catalog().shard_store());
        let name = if datasets.len() > 1 {
            format!("shardindex-{}.json", dataset.split())
        } else {
            "shardindex.json".into()
        };
        let folder = if is_file {
            Store::of_file(out, store.options())?.0
        } else {
            Store::with_options(out, store.options())?
        };
        // Addresses that count from the index's own folder stay right when both are moved.
        let base = folder
            .path_of(store)
            .map(|path| String::from_utf8_lossy(&path).into_owned());
        let base = base.unwrap_or_else(|| {
            store
                .local_path()
                .map_or_else(|| store.to_string(), |path| path.to_string_lossy().into())
                .trim_end_matches('/')
                .to_owned()
                + "/"
        });
        let entry = |Shard {
                         path,
                         samples,
                         bytes,
                         ..
                     }: &Shard| json!({"url": format!("{base}{path}"), "nsamples": samples, "filesize": bytes});
        let index = json!({
            "__kind__": "wids-shard-index-v1",
            "wids_version": 1,
            "name": dataset.split(),
            "shardlist": Vec::from_iter(shards(dataset).map(entry)),
        });
        let mut file = if is_file {
            OutFile::at(catalog, out)?
        } else {
            OutFile::create(catalog, folder, name.into())?
        };
        writeln!(file, "{index:#}")?;
        file.finish()
    };
    datasets.iter().map(write).collect()
}
