//! Pins, which keep the files of open datasets from being evicted.
//!
//! A list names the files of one dataset, and each process that has the dataset open holds a shared
//! lock on it. The locks only tell who is alive: nobody ever waits for one.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read, Write};
use std::path::Path;

use super::layout::if_present;

/// An attempt fails only if another process is removing that very list.
const MAX_ATTEMPTS: usize = 100;

/// Pins the files with these names, by a list in the folder `lists`, until the result is dropped.
pub(super) fn pin(lists: &Path, names: &[&str]) -> io::Result<File> {
    fs::create_dir_all(lists)?;
    let list = names.join("\n");
    let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(&list);
    for attempt in 0..MAX_ATTEMPTS {
        let path = lists.join(format!("{id:016x}-{attempt}"));
        let mut file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        // On Windows another process's shared lock forbids writing.
        if file.metadata()?.len() != list.len() as u64 {
            file.write_all(list.as_bytes())?;
        }
        if is_granted(file.try_lock_shared())? && path.exists() {
            return Ok(file);
        }
    }
    Err(io::ErrorKind::ResourceBusy.into())
}

/// The names of the files that are pinned. It removes the lists that nobody holds.
pub(super) fn pinned_names(lists: &Path) -> io::Result<HashSet<String>> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(lists)? {
        let path = entry?.path();
        let Some(mut file) = if_present(File::open(&path))? else {
            continue;
        };
        if is_granted(file.try_lock())? {
            if_present(fs::remove_file(&path))?;
            continue;
        }
        // If this is refused, the holder is no dataset but a process that is removing the list.
        if is_granted(file.try_lock_shared())? {
            let mut list = String::new();
            file.read_to_string(&mut list)?;
            names.extend(list.lines().map(str::to_owned));
        }
    }
    Ok(names)
}

fn is_granted(lock: Result<(), TryLockError>) -> io::Result<bool> {
    match lock {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
