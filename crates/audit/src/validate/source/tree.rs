//! The files of the tree that a dataset was packed from.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use shardpack_format::names;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result, lock};
use shardpack_source::{Listing, SourceFile};
use shardpack_storage::{Store, StoreExt};

use super::fate::Fate;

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

/// Each file of a tree by path, and what is known of it so far.
pub(super) struct Checklist<'a>(HashMap<&'a [u8], (&'a SourceFile, Mutex<Fate>)>);

impl<'a> Checklist<'a> {
    pub(super) fn new(tree: &'a Tree<'_>) -> Self {
        let files = tree.listing.files().chain(&tree.outside_files);
        let unmarked = |file: &'a SourceFile| (&*file.path, (file, Mutex::new(Fate::NotPacked)));
        Self(files.map(unmarked).collect())
    }

    /// Notes the fate of the file at a path, and returns the file if the tree has it.
    pub(super) fn mark(&self, path: &[u8], fate: Fate) -> Option<&'a SourceFile> {
        let (file, known) = self.0.get(path)?;
        let mut known = lock(known);
        *known = fate.max(*known);
        Some(file)
    }

    pub(super) fn fate(&self, path: &[u8]) -> Option<Fate> {
        self.0.get(path).map(|(_, fate)| *lock(fate))
    }

    /// Whether the dataset speaks of the file at all.
    pub(super) fn is_known(&self, path: &[u8]) -> bool {
        self.fate(path).is_some_and(|fate| fate != Fate::NotPacked)
    }

    /// In no order.
    pub(super) fn files(&self) -> impl Iterator<Item = (&'a SourceFile, Fate)> {
        self.0.values().map(|(file, fate)| (*file, *lock(fate)))
    }

    pub(super) fn files_with(&self, wanted: Fate) -> impl Iterator<Item = &'a SourceFile> {
        let matching = self.files().filter(move |&(_, fate)| fate == wanted);
        matching.map(|(file, _)| file)
    }
}
