//! The files of the tree that a dataset was packed from.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result};
use shardpack_source::{Listing, SourceFile};
use shardpack_storage::{Store, StoreExt};

pub(crate) struct Tree<'a> {
    pub(super) catalog: &'a Catalog,
    /// The source, and then the folders beside it that fields came from.
    pub(super) stores: Vec<Store>,
    pub(super) listing: Listing,
    pub(super) outside_files: Vec<SourceFile>,
    /// The names of those folders that are not to be found.
    pub(super) lost_folders: Vec<&'a str>,
}

/// Each file of the tree by path, and whether the dataset has it.
pub(super) type Files<'a> = HashMap<&'a [u8], (&'a SourceFile, AtomicBool)>;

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
            lost_folders: Vec::new(),
        };
        let names: HashSet<&String> = catalog
            .manifest()
            .generations
            .iter()
            .flat_map(|generation| &generation.outside)
            .collect();
        for name in names
            .into_iter()
            .filter(|name| shardpack_format::names::is_inside(name.as_bytes()))
            .take(usize::from(u8::MAX))
        {
            let store = source.beside(name)?;
            match Listing::new(&store, store.concurrency(), progress) {
                Err(error) if error.kind() == ErrorKind::NotFound => tree.lost_folders.push(name),
                listing => tree
                    .outside_files
                    .extend(listing?.moved_to(name.as_bytes(), tree.stores.len() as u8)),
            }
            tree.stores.push(store);
        }
        Ok(tree)
    }
}

/// The tree's file at a path, which is noted as being in the dataset.
pub(super) fn mark<'a>(files: &Files<'a>, path: &[u8]) -> Option<&'a SourceFile> {
    let (file, packed) = files.get(path)?;
    packed.store(true, Ordering::Relaxed);
    Some(file)
}
