//! Shards that have been found, but not yet read.

use shardpack_storage::Store;

use crate::Problem;
use crate::file_kind::FileKind;

/// The shards at a location.
pub struct Shards {
    /// The folder that they lie in or below.
    pub store: Store,
    pub(crate) files: Vec<ShardFile>,
    /// What shows from their names and first bytes.
    pub(crate) problems: Vec<Problem>,
    /// The names of their classes, where the files say.
    pub(crate) classes: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct ShardFile {
    pub(crate) path: String,
    pub(crate) split: String,
    pub(crate) bytes: u64,
    pub(crate) kind: FileKind,
}

impl Shards {
    /// Whether nothing there is or claims to be a shard.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.problems.is_empty()
    }
}

pub(crate) fn total_bytes(files: &[ShardFile]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}
