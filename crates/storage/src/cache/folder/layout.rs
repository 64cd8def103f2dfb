//! Where things lie in a cache's folder, and how they are found.
//!
//! ```text
//! shardpack-cache/
//!   ledger           the changes to the bytes held
//!   users/<id>       the hashes that one open dataset has pinned
//!   unfinished-<id>  a chunk that is being written
//!   <hash>/<number>  a chunk, renamed into place once it is whole
//! ```
//!
//! Another process may remove anything here at any moment, so what has gone is passed over.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::{DirEntry, WalkDir};

use crate::cache::chunk::ChunkId;

const ROOT: &str = "shardpack-cache";
const UNFINISHED: &str = "unfinished";

pub(super) struct Layout {
    pub(super) root: PathBuf,
}

impl Layout {
    /// The cache in the folder that the user has named.
    pub(super) fn new(folder: &Path) -> Self {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        Self {
            root: folder.join(ROOT),
        }
    }

    pub(super) fn usage_log(&self) -> PathBuf {
        self.root.join("ledger")
    }

    pub(super) fn pins(&self) -> PathBuf {
        self.root.join("users")
    }

    pub(super) fn chunk(&self, chunk: ChunkId<'_>) -> Option<PathBuf> {
        let shard = self.root.join(shard_name(chunk.hash)?);
        Some(shard.join(chunk.number.to_string()))
    }

    /// A path that no other writer uses.
    pub(super) fn new_unfinished_chunk(&self) -> PathBuf {
        let id = RandomState::new().hash_one(std::process::id());
        self.root.join(format!("{UNFINISHED}-{id:016x}"))
    }

    pub(super) fn unfinished_chunks(&self) -> io::Result<Vec<PathBuf>> {
        let mut chunks = children(&self.root)?;
        chunks.retain(|path| file_name(path).starts_with(UNFINISHED));
        Ok(chunks)
    }

    /// The folders of all cached files.
    pub(super) fn shards(&self) -> io::Result<Vec<PathBuf>> {
        let mut shards = children(&self.root)?;
        shards.retain(|path| is_shard(path));
        Ok(shards)
    }

    /// The size of all chunks. The unfinished ones come first, so that one which is moved into
    /// place meanwhile is not missed.
    pub(super) fn count_bytes(&self) -> io::Result<u64> {
        let mut bytes = 0;
        for chunk in self.unfinished_chunks()? {
            bytes += file_bytes(&chunk)?;
        }
        let shards_and_chunks = WalkDir::new(&self.root)
            .min_depth(1)
            .max_depth(2)
            .follow_links(true)
            .into_iter()
            .filter_entry(|entry| entry.depth() == 2 || is_shard(entry.path()));
        for entry in shards_and_chunks {
            if let Some(entry) = if_listed(entry)?
                && entry.depth() == 2
            {
                bytes += file_bytes(entry.path())?;
            }
        }
        Ok(bytes)
    }
}

/// The name of a file's folder. A hash comes from a manifest, so it is not trusted to be one.
pub(super) fn shard_name(hash: &str) -> Option<&str> {
    hash.get(..32)
        .filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_shard(path: &Path) -> bool {
    shard_name(file_name(path)).is_some()
}

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn file_bytes(path: &Path) -> io::Result<u64> {
    let metadata = if_present(fs::metadata(path))?;
    Ok(metadata.map_or(0, |metadata| metadata.len()))
}

/// What lies directly in a folder.
pub(super) fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).max_depth(1) {
        if let Some(entry) = if_listed(entry)? {
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

/// `None` for what has gone, and for a link back to a folder above, which holds no chunks.
fn if_listed(entry: Result<DirEntry, walkdir::Error>) -> io::Result<Option<DirEntry>> {
    // The text of walkdir's own error leaves out the cause.
    match entry.map_err(walkdir::Error::into_io_error) {
        Ok(entry) => Ok(Some(entry)),
        Err(Some(error)) => if_present(Err(error)),
        Err(None) => Ok(None),
    }
}

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_chunks_count_and_a_missing_folder_is_empty() {
        let folder = tempfile::tempdir().unwrap();
        let layout = Layout::new(folder.path());
        assert_eq!(layout.count_bytes().unwrap(), 0);

        let shard = layout.root.join("a".repeat(32));
        fs::create_dir_all(&shard).unwrap();
        fs::create_dir(layout.pins()).unwrap();
        for (path, bytes) in [
            (shard.join("0"), 1),
            (shard.join("1"), 2),
            (layout.new_unfinished_chunk(), 4),
            (layout.usage_log(), 8),
            (layout.pins().join("list"), 16),
        ] {
            fs::write(path, vec![0; bytes]).unwrap();
        }
        assert_eq!(layout.count_bytes().unwrap(), 7);
        assert_eq!(layout.shards().unwrap(), [shard]);
    }
}
