//! Writes datasets: plain tar or TFRecord shards, with an index and a manifest beside them.
//!
//! | To | Use |
//! |---|---|
//! | pack a tree or an archive of images | [`pack()`], or [`pack_stores`] with progress and storage settings |
//! | write samples that a program makes | [`Writer`] |
//! | merge, filter, reshard or change the format | [`convert()`] |
//! | index other programs' shards where they lie | [`index()`] |
//! | drop or relabel samples in place | [`edit()`] |
//! | upload or download | [`copy()`], or [`copy_with`] to bring a copy up to date |
//!
//! ```no_run
//! let mut options = shardpack_packer::Options::default();
//! options.shard_size = 64 << 20;
//! options.source.holdout = vec!["val=0.1".into()];
//! let report = shardpack_packer::pack("images", "shards", &options)?;
//! for (name, split) in &report.summary.splits {
//!     println!("{name}: {} samples in {}", split.samples, split.pattern);
//! }
//! # Ok::<(), shardpack_packer::Error>(())
//! ```
//!
//! A location is a path, or with the feature `cloud` a URL such as `s3://bucket/shards`. Options
//! and reports may gain fields, so options begin as their `default()`. `shardpack-reader` reads the
//! result.
//!
//! # How a job runs
//!
//! 1. **Plan.** List the source, order the samples by a seeded hash of the key, and cut shards by
//!    size.
//! 2. **Build** each shard that an earlier run has not finished. It depends only on its part of the
//!    plan.
//! 3. **Commit.** Write the indexes and then the manifest, and remove the work files.
//!
//! The same source and options give the same bytes, whatever the number of threads.
//!
//! # Errors
//!
//! Each function lists its own failures by [`ErrorKind`]. Any job may also fail with
//! [`Denied`](ErrorKind::Denied) or [`Storage`](ErrorKind::Storage), and with
//! [`AlreadyExists`](ErrorKind::AlreadyExists) if another run overtakes it.
//!
//! Whatever fails, the destination holds the old dataset whole or the new one whole. Calling
//! [`pack()`], [`convert()`] or [`copy()`] again keeps the shards that were finished.

#![forbid(unsafe_code)]

// The jobs.
mod convert;
mod copy;
mod edit;
mod index;
mod pack;
mod writer;

// What they are made of. None of these uses a job.
mod bad_files;
mod build;
mod compatibility;
mod destination;
mod draft;
mod edits;
mod foreign_problems;
mod index_file;
mod kept;
mod key_list;
mod manifest_options;
mod options;
mod part;
mod plan;
mod report;
mod rewrite;
mod shard;

pub use convert::{ConvertOptions, convert};
pub use copy::{Copied, CopyOptions, copy, copy_with};
pub use edit::{EditOptions, Edited, edit};
pub use index::{IndexOptions, Indexed, index};
pub use options::{Check, ImageFormat, Options};
pub use pack::{pack, pack_stores};
pub use part::Part;
pub use report::{Example, Packed, Report};
pub use rewrite::{ChangedSample, Changes};
pub use shardpack_format::manifest::Skipped;
pub use shardpack_format::{ShardFormat, SplitSummary, Summary};
pub use shardpack_runtime::{Error, ErrorKind, Progress, Result, Unit};
pub use shardpack_source::{Options as SourceOptions, Warning};
pub use shardpack_storage::{StorageOptions, Store};
pub use writer::{Content, Label, Pixels, Writer, WriterOptions};
