//! Packs a tree of images into shards, in three steps.
//!
//! 1. **Plan.** List the source, order the samples by a seeded hash of the key, and cut shards by size.
//! 2. **Build** each shard that has no receipt. A shard depends on nothing but its part of the plan.
//! 3. **Commit.** Write the indexes and then the manifest, and remove the work files.
//!
//! Until the manifest is written, nothing at the destination opens as a dataset. The same source
//! and options give the same bytes, whatever the number of threads.
//!
//! ```no_run
//! let mut options = shardpack_packer::Options::default();
//! options.shard_size = 64 << 20;
//! let report = shardpack_packer::pack("images", "shards", &options)?;
//! println!("{} samples", report.summary.splits["train"].samples);
//! # Ok::<(), shardpack_packer::Error>(())
//! ```

#![forbid(unsafe_code)]

mod build;
mod commit;
mod copy;
mod destination;
mod encode;
mod job;
mod options;
mod plan;
mod readers;
mod report;
mod shape;
mod tally;
mod work;

pub use copy::{Copied, copy};
pub use job::{pack, pack_stores};
pub use options::{Check, Options};
pub use report::{Packed, Report};
pub use shardpack_format::manifest::Skipped;
pub use shardpack_format::{ShardFormat, SplitSummary, Summary};
pub use shardpack_source::{Options as SourceOptions, Warning};
pub use shardpack_storage::{Error, ErrorKind, Progress, Result, StorageOptions, Store, Unit};
