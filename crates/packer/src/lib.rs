//! Packs a tree of images into shards, in three steps.
//!
//! 1. **Plan.** List the source, order the samples by a seeded hash of the key, and cut shards by size.
//! 2. **Build** each shard that has no receipt. A shard depends on nothing but its part of the plan.
//! 3. **Commit.** Write the indexes and then the manifest, and remove the work files.
//!
//! Whatever fails, the destination holds the old dataset whole or the new one whole. The same source
//! and options give the same bytes, whatever the number of threads. A [`Writer`] takes samples from a
//! program in place of a tree.
//!
//! ```no_run
//! let mut options = shardpack_packer::Options::default();
//! options.shard_size = 64 << 20;
//! let report = shardpack_packer::pack("images", "shards", &options)?;
//! println!("{} samples", report.summary.splits["train"].samples);
//! # Ok::<(), shardpack_packer::Error>(())
//! ```

#![forbid(unsafe_code)]

mod append;
mod build;
mod claim;
mod commit;
mod convert;
mod copy;
mod destination;
mod edition;
mod encode;
mod images;
mod index;
mod job;
mod options;
mod parts;
mod piece;
mod plan;
mod readers;
mod repair;
mod report;
mod rerun;
mod shape;
mod staging;
mod tally;
mod work;
mod writer;

pub use convert::convert;
pub use copy::{Copied, copy};
pub use index::{IndexOptions, Indexed, index};
pub use job::{pack, pack_stores};
pub use options::{Check, ImageFormat, Options};
pub use parts::Part;
pub use report::{Example, Packed, Report};
pub use shardpack_format::manifest::Skipped;
pub use shardpack_format::{ShardFormat, SplitSummary, Summary};
pub use shardpack_image::{ValueData, Values};
pub use shardpack_source::{Options as SourceOptions, Warning};
pub use shardpack_storage::{Error, ErrorKind, Progress, Result, StorageOptions, Store, Unit};
pub use writer::{Content, Label, Writer, WriterOptions};
