//! The code behind `shardpack-reader`, and what shardpack's other crates need of it.
//!
//! That crate re-exports the promised types. The rest is promised to nobody: a [`Catalog`] of all
//! the splits, their indexes, and the traits that add methods to the promised types.
//!
//! ```no_run
//! use shardpack_reader_core::{Catalog, SampleExt};
//! use shardpack_storage::Store;
//!
//! let catalog = Catalog::open(Store::new("shards")?)?;
//! for (name, _) in catalog.splits(None)? {
//!     let first = catalog.dataset(Some(name))?.get(0)?;
//!     println!("{} has {} bytes", first.describe(), first.stored_bytes());
//! }
//! # Ok::<(), shardpack_runtime::Error>(())
//! ```

#![forbid(unsafe_code)]

// Each module uses only those above it.
mod damage;
mod key_suggestions;
mod message;
mod options;
mod spans;

mod index;

mod catalog;

mod split;

mod sample;

mod dataset;

mod iter;
mod snapshot;
mod take;

mod object_tables;

mod objects;

mod dataset_ext;
mod sample_ext;

#[cfg(test)]
mod tests;

pub use bytes::Bytes;
pub use catalog::Catalog;
pub use dataset::Dataset;
pub use dataset_ext::DatasetExt;
pub use index::SegmentIndex;
pub use iter::{Samples, SamplesExt};
pub use options::Options;
pub use sample::Sample;
pub use sample_ext::SampleExt;
pub use shardpack_format::Field;
pub use take::Read;
