//! Lists a tree level by level, with many folders and many files of one folder in flight at once.
//!
//! Each folder is read once. On a mount every listing and every size is a round trip, which is why
//! a sequential walker does not do.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map, printable};

use super::mount::{Load, Watchdog};
use super::os::{self, Fault};
use super::{Local, patience};
use crate::backend::Filter;
use crate::{Entry, EntryKind};

const MAX_DEPTH: usize = 128;
/// Links that fan out to the same folders multiply the tree without forming a loop.
const MAX_VISITS: usize = 256;
/// Enough to occupy all threads, and few enough that the results take no memory to speak of.
const EXAMINED_AT_ONCE: usize = 1 << 16;

/// What is walked. The walk as a whole may take hours, so on a mount each of its calls is watched by itself.
#[derive(Clone, Copy)]
pub(super) enum Tree<'a> {
    Disk(&'a Local),
    Mount(&'a Arc<Local>, &'a Watchdog),
}

impl Tree<'_> {
    #[inline]
    pub(super) fn ask<T: Send + 'static>(
        self,
        load: Load,
        path: &[u8],
        call: impl FnOnce(&Local, &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Disk(local) => call(local, path),
            Self::Mount(local, watchdog) => {
                let (local, path) = (Arc::clone(local), path.to_vec());
                watchdog.run(load, move || call(&local, &path))
            }
        }
    }

    fn join(self, path: &[u8]) -> io::Result<PathBuf> {
        match self {
            Self::Disk(local) => local.root.join(path),
            Self::Mount(local, _) => local.root.join(path),
        }
    }
}

struct Folder {
    path: Vec<u8>,
    /// Where it and the folders on the way to it really are.
    real_paths: Vec<PathBuf>,
}

/// A folder's entries, sorted by name. An entry has no type if the listing gives none and it has gone since.
pub(super) fn read_folder(path: &Path) -> Result<Vec<(OsString, Option<fs::FileType>)>> {
    let child = |entry: fs::DirEntry| (entry.file_name(), entry.file_type().ok());
    let listed = patience::ask(|| fs::read_dir(path)?.map(|entry| entry.map(child)).collect());
    // Windows may say that the path was not found.
    let is_file = || cfg!(windows) && matches!(os::examine(path), Ok(EntryKind::File { .. }));
    let mut children: Vec<_> = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory || is_file() => {
            return Err(Error::usage("it is not a folder"));
        }
        listed => listed?,
    };
    children.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    // A share lists in pages, and may give a name twice if the folder changes between them.
    children.dedup_by(|(a, _), (b, _)| a == b);
    Ok(children)
}

/// Where a folder really is. Some of Windows' virtual drives cannot say.
fn real_path(folder: PathBuf) -> io::Result<PathBuf> {
    patience::ask(|| fs::canonicalize(&folder)).or_else(|error| {
        if cfg!(windows) {
            os::examine(&folder).map(|_| folder)
        } else {
            Err(error)
        }
    })
}

pub(super) fn walk(
    tree: Tree<'_>,
    threads: usize,
    wanted: Filter<'_>,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let real_root = tree.ask(Load::Read(0), b"", |local, root| {
        Ok(real_path(local.root.join(root)?)?)
    })?;
    let mut level = vec![Folder {
        path: Vec::new(),
        real_paths: vec![real_root],
    }];
    let mut visits: HashMap<PathBuf, usize> = HashMap::new();
    let mut entries = Vec::new();
    while !level.is_empty() {
        let listings = parallel_map(&level, threads, |folder| {
            match tree.ask(Load::Unsized, &folder.path, list) {
                Err(error) if !folder.path.is_empty() => unreadable(&folder.path, error).map(Err),
                listed => listed.map(Ok),
            }
        })?;
        let mut found = Vec::new();
        for (folder, listing) in level.iter().zip(listings) {
            let path = folder.path.clone();
            match listing {
                Ok(children) => {
                    progress.advance(children.len() as u64);
                    entries.extend((!path.is_empty()).then_some(Entry {
                        path,
                        kind: EntryKind::Folder,
                    }));
                    found.extend(children.into_iter().map(|child| (folder, child)));
                }
                Err(kind) => entries.push(Entry { path, kind }),
            }
        }
        let (mut next, mut found) = (Vec::new(), found.into_iter());
        while found.len() > 0 {
            let some: Vec<_> = found.by_ref().take(EXAMINED_AT_ONCE).collect();
            let examined = parallel_map(&some, threads, |(parent, (path, file_type))| {
                if !wanted(path) {
                    return Ok(Found::Leaf(EntryKind::Excluded));
                }
                examine(tree, parent, path, *file_type)
                    .or_else(|error| unreadable(path, error).map(Found::Leaf))
            })?;
            for ((parent, (path, _)), found) in some.into_iter().zip(examined) {
                match found {
                    Found::Leaf(kind) => entries.push(Entry { path, kind }),
                    Found::Folder(real) => {
                        check_limits(parent, &path, visits.entry(real.clone()).or_default())?;
                        next.push(Folder {
                            path,
                            real_paths: [parent.real_paths.as_slice(), &[real]].concat(),
                        });
                    }
                }
            }
        }
        drop(found);
        level = next;
    }
    Ok(entries)
}

fn check_limits(parent: &Folder, path: &[u8], visits: &mut usize) -> Result<()> {
    *visits += 1;
    let excess = if parent.real_paths.len() > MAX_DEPTH {
        format!("lies more than {MAX_DEPTH} folders deep; flatten the tree")
    } else if *visits > MAX_VISITS {
        format!("is reached through links more than {MAX_VISITS} times; remove the links")
    } else {
        return Ok(());
    };
    Err(Error::data(format!("{} {excess}", printable(path))))
}

/// A folder's entries by name. Sorting here, in parallel, leaves the last sort little to do.
fn list(local: &Local, folder: &[u8]) -> Result<Vec<(Vec<u8>, Option<fs::FileType>)>> {
    let children = read_folder(&local.root.join(folder)?)?;
    let separator: &[u8] = if folder.is_empty() { b"" } else { b"/" };
    Ok(children
        .iter()
        .map(|(name, kind)| ([folder, separator, name.as_encoded_bytes()].concat(), *kind))
        .collect())
}

enum Found {
    Leaf(EntryKind),
    Folder(PathBuf),
}

impl Found {
    fn problem(reason: impl Into<String>) -> Self {
        Self::Leaf(EntryKind::Unreadable(reason.into()))
    }
}

fn examine(
    tree: Tree<'_>,
    parent: &Folder,
    path: &[u8],
    file_type: Option<fs::FileType>,
) -> Result<Found> {
    if file_type.is_some_and(|found| found.is_dir())
        && let (Some(real), Some(name)) = (parent.real_paths.last(), tree.join(path)?.file_name())
    {
        return Ok(Found::Folder(real.join(name)));
    }
    let is_link = file_type.is_some_and(|found| found.is_symlink());
    match tree.ask(Load::Read(0), path, move |local, path| {
        follow(local, path, is_link)
    })? {
        Found::Folder(real)
            if parent
                .real_paths
                .iter()
                .any(|above| above.starts_with(&real)) =>
        {
            Ok(Found::problem(
                "it is a link to a folder above it, which makes a loop",
            ))
        }
        found => Ok(found),
    }
}

/// What a path leads to.
fn follow(local: &Local, path: &[u8], is_link: bool) -> Result<Found> {
    let is_missing = |error: &io::Error| {
        matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
        )
    };
    match patience::ask(|| local.root.examine(path)) {
        Err(error) if os::fault(&error) == Fault::LinkLoop => {
            Ok(Found::problem("it is a link in a loop of links"))
        }
        Err(error) if is_link && is_missing(&error) => {
            let target = printable(
                fs::read_link(local.root.join(path)?)?
                    .as_os_str()
                    .as_encoded_bytes(),
            );
            Ok(Found::problem(format!("it is a broken link to {target}")))
        }
        Ok(EntryKind::Folder) => Ok(Found::Folder(real_path(local.root.join(path)?)?)),
        kind => Ok(Found::Leaf(kind?)),
    }
}

/// Sorts what is wrong with one entry from a failure of the storage, which ends the walk.
fn unreadable(path: &[u8], error: Error) -> Result<EntryKind> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::Denied => {
            Ok(EntryKind::Unreadable(error.message().into()))
        }
        kind => Err(Error::new(
            kind,
            format!("{}: {}", printable(path), error.message()),
        )),
    }
}
