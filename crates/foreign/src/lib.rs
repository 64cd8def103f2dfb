//! Shards that have no index: finds them, walks them, and indexes them in memory. Nothing here
//! writes to them.
//!
//! [`find`] lists the shards at a location. [`stage`] makes plain local copies of those that are
//! compressed, remote or Parquet. [`index_shards`] reads each with [`walk`], and makes the manifest
//! and the indexes.
//!
//! This crate serves the other shardpack crates. Programs want `shardpack_packer::index`.
//!
//! ```
//! use shardpack_foreign::{Problem, IndexingOptions, find, index_shards};
//! use shardpack_storage::{Store, StoreExt};
//!
//! # let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../format-spec/golden/foreign-tar");
//! let shards = find(&Store::new(folder)?, &())?;
//! let indexed = index_shards(shards, &IndexingOptions::default(), &())?;
//! Problem::refuse_any(&indexed.problems, &indexed.store, "download them again")?;
//! let dataset = indexed.catalog()?.dataset(Some("train"))?;
//! assert_eq!(dataset.key(0)?, "cat/1");
//! # Ok::<(), shardpack_runtime::Error>(())
//! ```

#![forbid(unsafe_code)]

mod braces;
mod duplicates;
mod entry_point_finder;
mod features;
mod file_kind;
mod file_names;
mod find;
#[cfg(test)]
mod fixtures;
mod hashing_reader;
mod indexing;
mod labels;
mod locate;
mod naming;
mod numbering;
#[cfg(feature = "parquet")]
mod parquet;
mod problem;
mod scan;
mod shards;
mod splits;
mod stage;
mod walk;

pub use entry_point_finder::{EntryPointFinder, EntryPointSearch};
pub use find::find;
pub use indexing::{IndexedShards, IndexingOptions, index_shards};
pub use locate::{Located, LoneIndex, locate};
pub use problem::Problem;
pub use shards::Shards;
pub use stage::stage;
pub use walk::{Extent, WalkSummary, walk};
