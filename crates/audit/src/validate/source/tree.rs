//! The files of the tree that a dataset was packed from.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use shardpack_format::names;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result};
use shardpack_source::{Listing, SourceFile};
use shardpack_storage::{Store, StoreExt};

/// A [`SourceFile`] has one byte for the number of its folder.
const MAX_OUTSIDE_FOLDERS: usize = u8::MAX as usize;

pub(crate) struct Tree<'a> {
    pub(super) catalog: &'a Catalog,
    /// The source, and then the folders beside it that fields came from.
    stores: Vec<Store>,
    pub(super) listing: Listing,
    outside_files: Vec<SourceFile>,
    /// The names of those folders that are not to be found.
    pub(super) missing_folders: Vec<&'a str>,
}

impl<'a> Tree<'a> {
    pub(crate) fn list(
        source: &Store,
        catalog: &'a Catalog,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let store = shardpack_source::open_tree(source, progress)?;
        let listing = Listing::new(&store, store.concurrency(), progress)?;
        let mut tree = Self {
            catalog,
            stores: vec![store],
            listing,
            outside_files: Vec::new(),
            missing_folders: Vec::new(),
        };
        let generations = catalog.manifest().generations.iter();
        let mut folders: HashSet<&String> = generations.flat_map(|run| &run.outside).collect();
        folders.retain(|name| names::is_inside(name.as_bytes()));
        for name in folders.into_iter().take(MAX_OUTSIDE_FOLDERS) {
            let store = source.beside(name)?;
            match Listing::new(&store, store.concurrency(), progress) {
                Ok(listing) => {
                    let files = listing.moved_to(name.as_bytes(), tree.stores.len() as u8);
                    tree.outside_files.extend(files);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    tree.missing_folders.push(name);
                }
                Err(error) => return Err(error),
            }
            tree.stores.push(store);
        }
        Ok(tree)
    }

    /// The source itself.
    pub(super) fn root(&self) -> &Store {
        &self.stores[0]
    }

    pub(super) fn store_of(&self, file: &SourceFile) -> &Store {
        &self.stores[usize::from(file.folder)]
    }

    pub(super) fn is_in_missing_folder(&self, path: &[u8]) -> bool {
        self.missing_folders.iter().any(|folder| {
            let rest = path.strip_prefix(folder.as_bytes());
            rest.is_some_and(|rest| rest.starts_with(b"/"))
        })
    }
}

/// Each file of a tree by path, and whether the dataset is known to have it.
pub(super) struct Checklist<'a>(HashMap<&'a [u8], (&'a SourceFile, AtomicBool)>);

impl<'a> Checklist<'a> {
    pub(super) fn new(tree: &'a Tree<'_>) -> Self {
        let files = tree.listing.files().chain(&tree.outside_files);
        let unmarked = |file: &'a SourceFile| (&*file.path, (file, AtomicBool::new(false)));
        Self(files.map(unmarked).collect())
    }

    /// Notes that the dataset has the file at a path, and returns it if the tree has it too.
    pub(super) fn mark_packed(&self, path: &[u8]) -> Option<&'a SourceFile> {
        let (file, is_packed) = self.0.get(path)?;
        is_packed.store(true, Ordering::Relaxed);
        Some(file)
    }

    pub(super) fn is_packed(&self, path: &[u8]) -> bool {
        let entry = self.0.get(path);
        entry.is_some_and(|(_, is_packed)| is_packed.load(Ordering::Relaxed))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().copied()
    }
}
