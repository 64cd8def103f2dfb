//! Keeps the bytes of shards near, in memory or in a folder, as they are read.
//!
//! A file is cached in chunks, under the hash of its content, so a cache never has to be told that
//! a dataset has changed or moved. A full cache takes nothing more and gives up nothing that is in
//! use: an epoch reads every chunk once, so evicting the least recently used would evict each one
//! just before its turn, while keeping what is there saves the cache's whole size in every epoch.

mod chunk;
mod file;
mod folder;
mod memory;

use std::path::PathBuf;
use std::sync::Arc;

use shardpack_runtime::{PerProcess, Result};

use self::chunk::ChunkStore;
use self::file::{CachedFile, InFlight};
use self::folder::FolderStore;
use self::memory::MemoryStore;
use crate::{File, FileSlot};

/// Where a cache is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum CachePlace {
    /// In memory, which on Linux the processes that this one starts share with it.
    Memory,
    /// In a folder on a local disk, which processes can share.
    Folder(PathBuf),
}

/// A cache for the files of one dataset. Clones share it.
#[derive(Clone)]
pub struct Cache {
    store: Arc<dyn ChunkStore>,
    in_flight: Arc<PerProcess<InFlight>>,
}

impl Cache {
    /// A cache of up to `max_bytes`, by default half of what is free, for the files with these
    /// hashes and sizes. In a folder, other files' chunks make way for theirs unless some process
    /// is using them.
    ///
    /// A folder that cannot be used gives a warning, and a cache that stays empty.
    pub fn new<'a>(
        place: &CachePlace,
        max_bytes: Option<u64>,
        files: impl Iterator<Item = (&'a str, u64)>,
    ) -> Self {
        let store: Arc<dyn ChunkStore> = match place {
            CachePlace::Memory => Arc::new(MemoryStore::new(max_bytes, files)),
            CachePlace::Folder(path) => {
                let hashes = files.map(|(hash, _)| hash);
                Arc::new(FolderStore::new(path, max_bytes, hashes))
            }
        };
        Self {
            store,
            in_flight: Arc::default(),
        }
    }

    /// The file with this hash and size, read through the cache. `open` is not called before a
    /// miss.
    pub fn file(
        &self,
        hash: &str,
        bytes: u64,
        open: impl Fn() -> Result<Arc<dyn File>> + Send + Sync + 'static,
    ) -> Arc<dyn File> {
        Arc::new(CachedFile {
            store: Arc::clone(&self.store),
            in_flight: Arc::clone(&self.in_flight),
            hash: hash.into(),
            bytes,
            open: Box::new(open),
            source: FileSlot::default(),
        })
    }
}

#[cfg(test)]
mod tests;
