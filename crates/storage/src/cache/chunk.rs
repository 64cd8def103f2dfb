//! The pieces in which files are cached, and what holds them.

use std::ops::Range;

use bytes::Bytes;

/// The size of every chunk but a file's last.
pub(super) const CHUNK_BYTES: u64 = 1 << 20;

/// Names a chunk of a file.
#[derive(Clone, Copy)]
pub(super) struct ChunkId<'a> {
    /// The hash of the file's content.
    pub(super) hash: &'a str,
    pub(super) number: u64,
}

/// Holds chunks. It never fails: what it cannot give or take is read from the source.
pub(super) trait ChunkStore: Send + Sync {
    /// Part of a chunk, if all its `bytes` are there.
    fn get(&self, chunk: ChunkId<'_>, bytes: u64, part: Range<u64>) -> Option<Bytes>;

    /// Whether another chunk is likely to be taken.
    fn has_room(&self, bytes: u64) -> bool;

    fn put(&self, chunk: ChunkId<'_>, bytes: &[u8]);

    fn remove(&self, chunk: ChunkId<'_>);
}
