//! Lists a tree level by level, with many folders and many files of one folder in flight at once.
//!
//! Each folder is read once. On a mount every listing and every size is a round trip, which is why
//! a sequential walker does not do.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io};

use super::Local;
use crate::backend::Filter;
use crate::{Entry, EntryKind, Error, ErrorKind, Progress, Result, parallel_map, printable};

const MOST_DEPTH: usize = 128;
/// Links that fan out to the same folders multiply the tree without forming a loop.
const MOST_VISITS: usize = 256;

struct Folder {
    path: Vec<u8>,
    /// Where it and the folders on the way to it really are.
    real_paths: Vec<PathBuf>,
}

pub(super) fn read_folder(path: &Path) -> Result<fs::ReadDir> {
    fs::read_dir(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotADirectory => Error::usage("it is not a folder"),
        _ => error.into(),
    })
}

pub(super) fn walk(
    local: &Local,
    threads: usize,
    wanted: Filter<'_>,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let mut level = vec![Folder { path: Vec::new(), real_paths: vec![fs::canonicalize(&local.root)?] }];
    let mut visits: HashMap<PathBuf, usize> = HashMap::new();
    let mut entries = Vec::new();
    while !level.is_empty() {
        let listings = parallel_map(&level, threads, |folder| match list(local, folder) {
            Err(error) if !folder.path.is_empty() => unreadable(&folder.path, error).map(Err),
            listed => listed.map(Ok),
        })?;
        let mut found = Vec::new();
        for (folder, listing) in level.iter().zip(listings) {
            let path = folder.path.clone();
            match listing {
                Ok(children) => {
                    entries.extend((!path.is_empty()).then_some(Entry { path, kind: EntryKind::Folder }));
                    found.extend(children.into_iter().map(|child| (folder, child)));
                }
                Err(kind) => entries.push(Entry { path, kind }),
            }
        }
        let examined = parallel_map(&found, threads, |(parent, (path, file_type))| {
            progress.advance(1);
            if !wanted(path) {
                return Ok(Found::Leaf(EntryKind::Excluded));
            }
            examine(local, parent, path, *file_type).or_else(|error| unreadable(path, error).map(Found::Leaf))
        })?;
        let mut next = Vec::new();
        for ((parent, (path, _)), found) in found.into_iter().zip(examined) {
            match found {
                Found::Leaf(kind) => entries.push(Entry { path, kind }),
                Found::Folder(real) => {
                    check_limits(parent, &path, visits.entry(real.clone()).or_default())?;
                    next.push(Folder { path, real_paths: [parent.real_paths.as_slice(), &[real]].concat() });
                }
            }
        }
        level = next;
    }
    Ok(entries)
}

fn check_limits(parent: &Folder, path: &[u8], visits: &mut usize) -> Result<()> {
    *visits += 1;
    let excess = if parent.real_paths.len() > MOST_DEPTH {
        format!("lies more than {MOST_DEPTH} folders deep; flatten the tree")
    } else if *visits > MOST_VISITS {
        format!("is reached through links more than {MOST_VISITS} times; remove the links")
    } else {
        return Ok(());
    };
    Err(Error::data(format!("{} {excess}", printable(path))))
}

fn list(local: &Local, folder: &Folder) -> Result<Vec<(Vec<u8>, fs::FileType)>> {
    let separator: &[u8] = if folder.path.is_empty() { b"" } else { b"/" };
    let child = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        Ok(([&folder.path, separator, entry.file_name().as_encoded_bytes()].concat(), entry.file_type()?))
    };
    read_folder(&local.full(&folder.path))?.map(child).collect()
}

enum Found {
    Leaf(EntryKind),
    Folder(PathBuf),
}

fn examine(local: &Local, parent: &Folder, path: &[u8], file_type: fs::FileType) -> Result<Found> {
    let full = local.full(path);
    if let (true, Some(real), Some(name)) = (file_type.is_dir(), parent.real_paths.last(), full.file_name()) {
        return Ok(Found::Folder(real.join(name)));
    }
    let problem = |reason: &str| Ok(Found::Leaf(EntryKind::Unreadable(reason.into())));
    let metadata = match fs::metadata(&full) {
        Err(error) if file_type.is_symlink() && error.raw_os_error() == Some(libc::ELOOP) => {
            return problem("it is a link in a loop of links");
        }
        Err(error)
            if file_type.is_symlink()
                && matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            let target = printable(fs::read_link(&full)?.as_os_str().as_encoded_bytes());
            return problem(&format!("it is a broken link to {target}"));
        }
        other => other?,
    };
    if metadata.is_file() {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let stamp = modified.unwrap_or_default().as_nanos() as u64;
        return Ok(Found::Leaf(EntryKind::File { bytes: metadata.len(), stamp }));
    }
    if !metadata.is_dir() {
        return problem("it is not a regular file");
    }
    let real = fs::canonicalize(&full)?;
    if parent.real_paths.iter().any(|above| above.starts_with(&real)) {
        return problem("it is a link to a folder above it, which makes a loop");
    }
    Ok(Found::Folder(real))
}

/// Sorts what is wrong with one entry from a failure of the storage, which ends the walk.
fn unreadable(path: &[u8], error: Error) -> Result<EntryKind> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::Denied => Ok(EntryKind::Unreadable(error.cause().into())),
        kind => Err(Error::new(kind, format!("{}: {}", printable(path), error.cause()))),
    }
}
