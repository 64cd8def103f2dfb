//! Lists a tree level by level, with many folders and many files of one folder in flight at once.
//!
//! Each folder is read once. On a mount every listing and every size is a round trip, which is why
//! a sequential walker such as `walkdir` does not do.

use std::collections::HashMap;
use std::fs::FileType;
use std::path::PathBuf;

use shardpack_runtime::memory::drain_releasing;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map, printable};

use super::tree::{Child, Target, Tree};
use crate::{Entry, EntryKind, Filter};

const MAX_DEPTH: usize = 128;
/// Links that fan out to the same folders multiply the tree without forming a loop.
const MAX_VISITS: usize = 256;
/// Enough to occupy all threads, and few enough that the results take no memory to speak of.
const EXAMINED_AT_ONCE: usize = 1 << 16;

struct Folder {
    path: Vec<u8>,
    /// Where it and the folders on the way to it really are.
    real_paths: Vec<PathBuf>,
}

enum Listing {
    Children(Vec<Child>),
    Unreadable(EntryKind),
}

struct Walk<'a, T> {
    tree: &'a T,
    threads: usize,
    wanted: Filter<'a>,
    progress: &'a dyn Progress,
    /// How often each folder has been reached, by its real path.
    visits: HashMap<PathBuf, usize>,
    entries: Vec<Entry>,
}

pub(super) fn walk(
    tree: &impl Tree,
    threads: usize,
    wanted: Filter<'_>,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let mut level = vec![Folder {
        path: Vec::new(),
        real_paths: vec![tree.real_root()?],
    }];
    let mut walk = Walk {
        tree,
        threads,
        wanted,
        progress,
        visits: HashMap::new(),
        entries: Vec::new(),
    };
    while !level.is_empty() {
        let children = walk.list_all(&level)?;
        level = walk.examine_all(children)?;
    }
    Ok(walk.entries)
}

impl<T: Tree> Walk<'_, T> {
    /// Records the folders, and returns what is in them.
    fn list_all<'f>(&mut self, folders: &'f [Folder]) -> Result<Vec<(&'f Folder, Child)>> {
        let tree = self.tree;
        let listings = parallel_map(folders, self.threads, |folder| list(tree, &folder.path))?;
        let mut found = Vec::new();
        for (folder, listing) in folders.iter().zip(listings) {
            let kind = match listing {
                Listing::Children(children) => {
                    self.progress.advance(children.len() as u64);
                    found.extend(drain_releasing(children).map(|child| (folder, child)));
                    EntryKind::Folder
                }
                Listing::Unreadable(kind) => kind,
            };
            if !folder.path.is_empty() {
                let path = folder.path.clone();
                self.entries.push(Entry { path, kind });
            }
        }
        Ok(found)
    }

    /// Records the children that are no folders, and returns the others.
    fn examine_all(&mut self, children: Vec<(&Folder, Child)>) -> Result<Vec<Folder>> {
        let tree = self.tree;
        let wanted = self.wanted;
        let mut folders = Vec::new();
        let mut children = drain_releasing(children);
        while children.len() > 0 {
            let batch: Vec<_> = children.by_ref().take(EXAMINED_AT_ONCE).collect();
            let targets = parallel_map(&batch, self.threads, |(parent, child)| {
                if !wanted(&child.path) {
                    return Ok(Target::Leaf(EntryKind::Excluded));
                }
                match examine(tree, parent, child) {
                    Err(error) => unreadable(&child.path, error).map(Target::Leaf),
                    target => target,
                }
            })?;
            for ((parent, Child { path, .. }), target) in batch.into_iter().zip(targets) {
                match target {
                    Target::Leaf(kind) => self.entries.push(Entry { path, kind }),
                    Target::Folder(real_path) => folders.push(self.enter(parent, path, real_path)?),
                }
            }
        }
        Ok(folders)
    }

    /// Fails if the folder is past one of the limits.
    fn enter(&mut self, parent: &Folder, path: Vec<u8>, real_path: PathBuf) -> Result<Folder> {
        let visits = self.visits.entry(real_path.clone()).or_default();
        *visits += 1;
        if parent.real_paths.len() > MAX_DEPTH {
            let name = printable(&path);
            let cause = format!("{name} lies more than {MAX_DEPTH} folders deep");
            return Err(Error::data(cause).remedy("flatten the tree"));
        }
        if *visits > MAX_VISITS {
            let name = printable(&path);
            let cause = format!("{name} is reached through links more than {MAX_VISITS} times");
            return Err(Error::data(cause).remedy("remove the links"));
        }
        let real_paths = [parent.real_paths.as_slice(), &[real_path]].concat();
        Ok(Folder { path, real_paths })
    }
}

fn list(tree: &impl Tree, folder: &[u8]) -> Result<Listing> {
    match tree.list(folder) {
        Ok(children) => Ok(Listing::Children(children)),
        Err(error) if folder.is_empty() => Err(error),
        Err(error) => unreadable(folder, error).map(Listing::Unreadable),
    }
}

fn examine(tree: &impl Tree, parent: &Folder, child: &Child) -> Result<Target> {
    // A true folder lies where its parent does, so there is nothing to ask.
    if child.file_type.as_ref().is_some_and(FileType::is_dir)
        && let Some(real_parent) = parent.real_paths.last()
        && let Some(name) = tree.root().join(&child.path)?.file_name()
    {
        return Ok(Target::Folder(real_parent.join(name)));
    }
    let is_link = child.file_type.as_ref().is_some_and(FileType::is_symlink);
    let target = tree.follow(&child.path, is_link)?;
    if let Target::Folder(real) = &target
        && parent.real_paths.iter().any(|path| path.starts_with(real))
    {
        let reason = "it is a link to a folder above it, which makes a loop";
        return Ok(Target::unreadable(reason));
    }
    Ok(target)
}

/// Sorts what is wrong with one entry from a failure of the storage, which ends the walk.
fn unreadable(path: &[u8], error: Error) -> Result<EntryKind> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::Denied => Ok(EntryKind::Unreadable(error.message())),
        _ => Err(error.inside(path)),
    }
}
