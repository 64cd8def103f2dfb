//! Chooses files from a tree of any size by listing a few folders at each depth.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

use super::clock;
use super::workload::{random_subset, shuffle};

const MAX_FOLDERS_PER_LEVEL: usize = 32;
const MAX_FILES_PER_FOLDER: usize = 4096;
/// Links can make a tree endless.
const MAX_LEVELS: usize = 16;
const THREADS: usize = 8;
const LEVEL_TIME: Duration = Duration::from_millis(500);
const TOTAL_TIME: Duration = Duration::from_secs(2);
/// A listing does not tell files from folders, and asking costs a request for each. So many names
/// with one extension are taken for files.
const MIN_NAMES_PER_EXTENSION: usize = 4;

pub(super) struct PartialListing {
    /// In random order.
    pub(super) paths: Vec<Vec<u8>>,
    /// How many files the whole tree has, if the folders left out are like those listed.
    pub(super) estimated_files: f64,
    pub(super) is_complete: bool,
}

/// The paths that the listing of one path gives.
#[derive(Default)]
struct Entries {
    files: Vec<Vec<u8>>,
    /// What may be folders.
    others: Vec<Vec<u8>>,
}

pub(super) fn list_some(store: &Store) -> Result<PartialListing> {
    let started = Instant::now();
    let mut listing = PartialListing {
        paths: Vec::new(),
        estimated_files: 0.0,
        is_complete: true,
    };
    let mut level = vec![Vec::new()];
    // The number of folders that each one listed at this depth stands for.
    let mut weight = 1.0;
    for _ in 0..MAX_LEVELS {
        let is_time_to_stop = started.elapsed() > TOTAL_TIME && !listing.paths.is_empty();
        if level.is_empty() || is_time_to_stop {
            break;
        }
        let folders = level.len();
        let listed = list_level(store, std::mem::take(&mut level))?;
        listing.is_complete &= listed.len() == folders;
        weight *= folders as f64 / listed.len() as f64;
        for Entries { files, others } in listed {
            listing.estimated_files += weight * files.len() as f64;
            let chosen = random_subset(files, MAX_FILES_PER_FOLDER);
            listing.paths.extend(chosen);
            level.extend(others);
        }
    }
    listing.is_complete &= level.is_empty();
    shuffle(&mut listing.paths);
    Ok(listing)
}

/// Lists as many of the paths as the time allows, and at least one.
fn list_level(store: &Store, paths: Vec<Vec<u8>>) -> Result<Vec<Entries>> {
    let chosen = random_subset(paths, MAX_FOLDERS_PER_LEVEL);
    let lister = store.clone();
    let list = move |path: Vec<u8>| Ok((names_in(&lister, &path)?, path));
    let listed = clock::run(chosen, THREADS, LEVEL_TIME, list)?.results;
    if listed.is_empty() {
        let cause = "listing one folder takes more than five seconds";
        let remedy = "a loader that lists the tree waits for that at every start, and a dataset \
                      needs no listing";
        let error = Error::new(ErrorKind::Storage, cause);
        return Err(error.at(store.to_string()).remedy(remedy));
    }
    let entries = |(names, path): (Option<Vec<_>>, Vec<u8>)| match names {
        Some(names) => classify(&path, &names),
        None => Entries {
            files: vec![path],
            others: Vec::new(),
        },
    };
    Ok(listed.into_iter().map(entries).collect())
}

/// The names in a folder, or `None` if it is a file.
fn names_in(store: &Store, path: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
    let listed = store.names(path);
    if path.is_empty() {
        return listed.map(Some);
    }
    match listed {
        // An object store has no empty folders, and lists nothing below a file.
        Ok(names) if names.is_empty() && store.local_path().is_none() => Ok(None),
        Ok(names) => Ok(Some(names)),
        Err(error) => match error.kind() {
            ErrorKind::Usage => Ok(None),
            ErrorKind::NotFound | ErrorKind::Denied => Ok(Some(Vec::new())),
            _ => Err(error),
        },
    }
}

/// Hidden names are left out.
fn classify(folder: &[u8], names: &[Vec<u8>]) -> Entries {
    let visible = || names.iter().filter(|name| !name.starts_with(b"."));
    let mut counts = HashMap::<_, usize>::new();
    for extension in visible().filter_map(|name| extension(name)) {
        *counts.entry(extension).or_default() += 1;
    }
    let is_common = |extension| counts[extension] >= MIN_NAMES_PER_EXTENSION;
    let mut entries = Entries::default();
    for name in visible() {
        let path = if folder.is_empty() {
            name.clone()
        } else {
            [folder, name].join(&b'/')
        };
        if extension(name).is_some_and(is_common) {
            entries.files.push(path);
        } else {
            entries.others.push(path);
        }
    }
    entries
}

/// Digits after a dot, as in `2024.01`, are not one.
fn extension(name: &[u8]) -> Option<&[u8]> {
    let dot = name.iter().rposition(|&byte| byte == b'.')?;
    let extension = &name[dot + 1..];
    let starts_with_letter = extension.first()?.is_ascii_alphabetic();
    starts_with_letter.then_some(extension)
}
