//! How to write.

use shardpack_format::ShardFormat;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::destination::Destination;
use crate::draft::{ManifestDraft, WriteRequest};
use crate::options::{DEFAULT_SHARD_BYTES, MAX_THREADS, Mode, check_split_name};

/// How to write. The fields are the Python writer's arguments.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WriterOptions {
    /// The split that gets the samples.
    pub split: String,
    /// The class names. Without them, names become classes as they come, and numbers stand for
    /// themselves.
    pub classes: Option<Vec<String>>,
    /// The shards' container: by default that of the dataset that is added to, or else tar.
    pub format: Option<ShardFormat>,
    /// The most bytes in a shard, unless one sample alone is larger.
    pub shard_size: u64,
    /// Compress each sample.
    pub zstd: bool,
    /// As [`Options::entry_points`](crate::Options::entry_points).
    pub entry_points: bool,
    /// The quality of JPEGs that are made of pixels, from 1 to 100.
    pub quality: u8,
    /// Add to the split if it exists.
    pub append: bool,
    /// Replace the split if it exists, and discard any unfinished pack.
    pub overwrite: bool,
    /// The most threads that encode, from 1 to 1024; by default one for each core.
    pub threads: Option<usize>,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            split: "train".into(),
            classes: None,
            format: None,
            shard_size: DEFAULT_SHARD_BYTES,
            zstd: false,
            entry_points: false,
            quality: 90,
            append: false,
            overwrite: false,
            threads: None,
        }
    }
}

impl WriterOptions {
    pub(super) fn check(&self) -> Result<()> {
        check_split_name(&self.split)?;
        let cause = if self.shard_size == 0 {
            "shard_size must be at least 1".into()
        } else if let Some(threads) = self.threads
            && !(1..=MAX_THREADS).contains(&threads)
        {
            format!("threads must be from 1 to {MAX_THREADS}")
        } else if !(1..=100).contains(&self.quality) {
            format!("quality must be from 1 to 100, not {}", self.quality)
        } else if self.append && self.overwrite {
            "choose only one of append and overwrite".into()
        } else {
            return Ok(());
        };
        Err(Error::usage(cause))
    }

    pub(super) fn draft(
        &self,
        destination: &Destination,
        multi_label: bool,
    ) -> Result<ManifestDraft> {
        let mode = if self.overwrite {
            Mode::ReplaceSplits
        } else {
            Mode::Append
        };
        let request = WriteRequest {
            mode,
            splits: &[&self.split],
            format: self.format,
            zstd: self.zstd,
            entry_points: self.entry_points,
            multi_label,
            mixed: false,
        };
        ManifestDraft::new(destination, &request)
    }
}
