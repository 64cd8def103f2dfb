//! What a mount is asked for, and what it says once it is ready.

use serde::Serialize;
use shardpack_audit::TreeOptions;
use shardpack_reader_core::Options;
use shardpack_source::Warning;

/// What to mount, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MountOptions {
    /// Which files, and at which paths.
    pub tree: TreeOptions,
    /// The cache and the storage's settings. The split is that of [`Self::tree`].
    pub reading: Options,
    /// Let other users than this one read the files, root included.
    pub allow_other: bool,
}

/// What `mount --json` prints once the files can be read.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Mounted {
    /// The folder's full path.
    pub path: String,
    /// How many samples it shows.
    pub samples: u64,
    /// How many files it shows.
    pub files: u64,
    /// Their size together.
    pub bytes: u64,
    /// Where the files do not agree with the dataset, or with the source.
    pub warnings: Vec<Warning>,
}
