//! How a dataset is opened.

use shardpack_storage::{CachePlace, StorageOptions};

/// The settings of [`Dataset::open_with`](crate::Dataset::open_with), which are the arguments of
/// Python's `open`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// By default the only one, or else `train`.
    pub split: Option<String>,
    /// Where to keep the shards' bytes as they are read.
    pub cache: Option<CachePlace>,
    /// The most bytes that the cache holds; by default half of what is free.
    pub cache_size: Option<u64>,
    /// Settings for an object store.
    pub storage_options: StorageOptions,
}
