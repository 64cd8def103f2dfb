//! Whether a location is a dataset or only shards, and the mistakes that could pass for shards.

use shardpack_format::names::{MANIFEST, WORK_FOLDER};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result};
use shardpack_storage::{EntryKind, Store, StoreExt};

use crate::find::find;
use crate::shards::Shards;

/// So many folders below a location are looked at for a dataset, since each look is a request.
const MAX_FOLDERS: usize = 32;

/// What there is to read at a location.
pub enum Located {
    /// It has a manifest.
    Dataset(Catalog),
    /// It has none. There may be no shards either.
    Shards(Shards),
}

/// What to make of shards that have an index of ours beside them, but no manifest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoneIndex {
    /// The dataset is damaged.
    Refuse,
    /// They are bare shards, from which a new dataset can be made.
    Ignore,
}

/// Opens the dataset at a location, or else finds the shards there.
///
/// Fails for what a pack or a copy has left unfinished, and for a path that is a dataset's manifest
/// or a folder above it. Read as bare shards, those would seem whole without any check against
/// their hashes.
pub fn locate(location: &Store, lone_index: LoneIndex, progress: &dyn Progress) -> Result<Located> {
    if is_manifest(location)? {
        let error = Error::usage("it is a manifest").at(location.to_string());
        return Err(error.remedy("give the folder that it lies in"));
    }
    if let Some(catalog) = Catalog::find(location)? {
        return Ok(Located::Dataset(catalog));
    }
    let is_unfinished = match lone_index {
        LoneIndex::Refuse => is_work_or_index,
        LoneIndex::Ignore => is_work,
    };
    if holds(location, "", is_unfinished)? {
        return Catalog::open(location.clone()).map(Located::Dataset);
    }
    let shards = find(location, progress)?;
    if let Some(folder) = dataset_below(&shards)? {
        let error = Error::usage("it is not a dataset, but has one below it");
        let remedy = format!("did you mean {}?", shards.store.describe(folder));
        return Err(error.at(location.to_string()).remedy(remedy));
    }
    Ok(Located::Shards(shards))
}

/// A folder in which some of these shards lie, and which shows signs of a dataset.
fn dataset_below(shards: &Shards) -> Result<Option<&str>> {
    let mut folders = Vec::new();
    for file in &shards.files {
        if let Some((folder, _)) = file.path.rsplit_once('/') {
            folders.push(folder);
        }
    }
    folders.dedup();
    for folder in folders.into_iter().take(MAX_FOLDERS) {
        if holds(&shards.store, folder, is_work_or_index)? {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

fn is_manifest(location: &Store) -> Result<bool> {
    let Ok((folder, name)) = Store::of_file(location.location(), location.options()) else {
        return Ok(false);
    };
    if name != MANIFEST.as_bytes() {
        return Ok(false);
    }
    let kind = folder.examine(MANIFEST)?;
    Ok(matches!(kind, Some(EntryKind::File { .. })))
}

fn holds(store: &Store, folder: &str, is_wanted: impl Fn(&[u8]) -> bool) -> Result<bool> {
    match store.names(folder) {
        Ok(names) => Ok(names.iter().any(|name| is_wanted(name))),
        Err(error) => match error.kind() {
            // Shards that are named can be read without a listing. Where one is needed, its refusal
            // is reported then.
            ErrorKind::NotFound | ErrorKind::Usage | ErrorKind::Denied => Ok(false),
            _ => Err(error),
        },
    }
}

fn is_work_or_index(name: &[u8]) -> bool {
    is_work(name) || is_index(name)
}

fn is_work(name: &[u8]) -> bool {
    name == WORK_FOLDER.as_bytes()
}

/// This is a surer sign of a dataset than `manifest.json`, which other programs write too.
fn is_index(name: &[u8]) -> bool {
    name.ends_with(b".index") && name.windows(2).any(|pair| pair == b"-g")
}

#[cfg(test)]
mod tests;
