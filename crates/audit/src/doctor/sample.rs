//! Chooses files from a tree of any size by listing a few folders at each depth.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::{Duration, Instant};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

use super::clock;

const FOLDERS_A_LEVEL: usize = 32;
const FILES_A_FOLDER: usize = 4096;
/// Links can make a tree endless.
const MAX_LEVELS: usize = 16;
const LEVEL_TIME: Duration = Duration::from_millis(500);
const TIME: Duration = Duration::from_secs(2);
/// A listing does not tell files from folders, and asking costs a request for each. So many names
/// with one extension are taken for files.
const SHARING_AN_EXTENSION: usize = 4;

#[derive(Default)]
pub(super) struct Sample {
    /// In random order.
    pub(super) paths: Vec<Vec<u8>>,
    /// How many files the whole tree has, if the folders left out are like those listed.
    pub(super) files: f64,
    pub(super) complete: bool,
}

pub(super) fn has_index(store: &Store) -> Result<bool> {
    Ok(store
        .names("")?
        .iter()
        .any(|name| name.ends_with(b".index")))
}

pub(super) fn sample(store: &Store) -> Result<Sample> {
    let (started, mut sample) = (
        Instant::now(),
        Sample {
            complete: true,
            ..Sample::default()
        },
    );
    // `weight` is the number of folders that each one listed at this depth stands for.
    let (mut level, mut weight) = (vec![Vec::new()], 1.0);
    for _ in 0..MAX_LEVELS {
        if level.is_empty() || started.elapsed() > TIME && !sample.paths.is_empty() {
            break;
        }
        let (found, lister) = (level.len(), store.clone());
        let chosen = choose(std::mem::take(&mut level), FOLDERS_A_LEVEL);
        let listed = clock::run(chosen, 8, LEVEL_TIME, move |path| {
            Ok((list(&lister, &path)?, path))
        })?
        .results;
        if listed.is_empty() {
            return Err(Error::new(ErrorKind::Storage, "listing one folder takes more than five seconds")
                .at(store.to_string())
                .remedy("a loader that lists the tree waits for that at every start, and a dataset needs no listing"));
        }
        sample.complete &= listed.len() == found;
        weight *= found as f64 / listed.len() as f64;
        for (names, path) in listed {
            let (files, others) = match names {
                Some(names) => sort_out(&path, names),
                None => (vec![path], Vec::new()),
            };
            sample.files += weight * files.len() as f64;
            sample.paths.extend(choose(files, FILES_A_FOLDER));
            level.extend(others);
        }
    }
    sample.complete &= level.is_empty();
    sample.paths = choose(sample.paths, usize::MAX);
    Ok(sample)
}

/// Up to `most` items in an order that differs on every run, so that one run seldom reads what the
/// last left in a cache.
pub(super) fn choose<T: Hash>(mut items: Vec<T>, most: usize) -> Vec<T> {
    let random = RandomState::new();
    items.sort_by_cached_key(|item| random.hash_one(item));
    items.truncate(most);
    items
}

/// The names in a folder, or `None` if it is a file.
fn list(store: &Store, path: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
    match store.names(path) {
        listed if path.is_empty() => listed.map(Some),
        // An object store has no empty folders, and lists nothing below a file.
        Ok(names) => {
            Ok(Some(names).filter(|names| !names.is_empty() || store.local_path().is_some()))
        }
        Err(error) => match error.kind() {
            ErrorKind::Usage => Ok(None),
            ErrorKind::NotFound | ErrorKind::Denied => Ok(Some(Vec::new())),
            _ => Err(error),
        },
    }
}

/// The paths of a folder's files, and of what may be folders. Hidden names are left out.
fn sort_out(folder: &[u8], names: Vec<Vec<u8>>) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
    let visible = || names.iter().filter(|name| !name.starts_with(b"."));
    let mut counts = HashMap::<_, usize>::new();
    visible()
        .filter_map(|name| extension(name))
        .for_each(|found| *counts.entry(found).or_default() += 1);
    let (files, others): (Vec<_>, Vec<_>) = visible().partition(|name| {
        extension(name).is_some_and(|found| counts[found] >= SHARING_AN_EXTENSION)
    });
    let path = |name: &Vec<u8>| {
        if folder.is_empty() {
            name.clone()
        } else {
            [folder, name].join(&b'/')
        }
    };
    (
        files.into_iter().map(path).collect(),
        others.into_iter().map(path).collect(),
    )
}

/// Digits after a dot, as in `2024.01`, are not one.
fn extension(name: &[u8]) -> Option<&[u8]> {
    let after = &name[name.iter().rposition(|&byte| byte == b'.')? + 1..];
    after
        .first()
        .is_some_and(u8::is_ascii_alphabetic)
        .then_some(after)
}
