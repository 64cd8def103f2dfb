//! Keeps the bytes of shards near, in memory or in a folder, as they are read.
//!
//! A file is cached in chunks, under the hash of its content, so a cache never has to be told that
//! a dataset has changed or moved. A full cache takes nothing more and gives up nothing that is in
//! use: an epoch reads every chunk once, so evicting the least recently used would evict each one
//! just before its turn, while keeping what is there saves the cache's whole size in every epoch.

mod arena;
mod file;
mod folder;
mod ledger;
mod memory;
mod users;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_runtime::{PerProcess, Result};

use self::file::{CachedFile, Fetching};
use crate::File;

const CHUNK_BYTES: u64 = 1 << 20;

/// Where a cache is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum CachePlace {
    /// In memory, which on Linux the processes that this one starts share with it.
    Memory,
    /// In a folder on a local disk, which processes can share.
    Folder(PathBuf),
}

/// A chunk of a file, by the hash of the file's content and its own number.
type Chunk<'a> = (&'a str, u64);

/// Holds chunks. It never fails: what it cannot give or take is read from the source.
trait Shelf: Send + Sync {
    /// Part of a chunk, if all its `bytes` are there.
    fn get(&self, chunk: Chunk<'_>, bytes: u64, part: std::ops::Range<u64>) -> Option<Bytes>;
    /// Whether another chunk is likely to be taken.
    fn has_room(&self, bytes: u64) -> bool;
    fn put(&self, chunk: Chunk<'_>, bytes: &[u8]);
    fn remove(&self, chunk: Chunk<'_>);
}

/// A cache for the files of one dataset. Clones share it.
#[derive(Clone)]
pub struct Cache {
    shelf: Arc<dyn Shelf>,
    fetching: Arc<PerProcess<Fetching>>,
}

impl Cache {
    /// A cache of up to `most_bytes`, by default half of what is free, for the files with these
    /// hashes and sizes. In a folder, other files' chunks make way for theirs unless some process is using them.
    ///
    /// A folder that cannot be used gives a warning, and a cache that stays empty.
    pub fn new<'a>(
        place: &CachePlace,
        most_bytes: Option<u64>,
        files: impl Iterator<Item = (&'a str, u64)>,
    ) -> Self {
        let shelf: Arc<dyn Shelf> = match place {
            CachePlace::Memory => Arc::new(memory::Memory::new(most_bytes, files)),
            CachePlace::Folder(path) => Arc::new(folder::Folder::new(
                path,
                most_bytes,
                files.map(|(hash, _)| hash),
            )),
        };
        Self {
            shelf,
            fetching: Arc::default(),
        }
    }

    /// The file with this hash and size, read through the cache. `open` is not called before a miss.
    pub fn file(
        &self,
        hash: &str,
        bytes: u64,
        open: impl Fn() -> Result<Arc<dyn File>> + Send + Sync + 'static,
    ) -> Arc<dyn File> {
        Arc::new(CachedFile::new(self.clone(), hash, bytes, Box::new(open)))
    }
}

#[cfg(test)]
mod tests;
