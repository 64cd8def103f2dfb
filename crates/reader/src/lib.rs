//! Reads shardpack datasets: by position, by key, many at once, or in sequence.
//!
//! Opening reads the manifest and the head of the index, and lists nothing. Every read checks the
//! sample's checksum. A [`Dataset`] can be shared among threads and survives a fork.
//!
//! ```no_run
//! use shardpack_reader::Dataset;
//!
//! let dataset = Dataset::open("shards")?;
//! println!("{:?}", dataset.get_by_key("cat/1")?.label()?);
//! for sample in dataset.iter() {
//!     let sample = sample?;
//!     println!("{}: {} bytes", sample.key()?, sample.image()?.len());
//! }
//! # Ok::<(), shardpack_reader::Error>(())
//! ```

#![forbid(unsafe_code)]

mod catalog;
mod dataset;
mod handles;
mod index;
mod iter;
mod sample;
mod spans;
mod split;

pub use bytes::Bytes;
pub use catalog::Catalog;
pub use dataset::{Dataset, Read};
pub use index::SegmentIndex;
pub use iter::Samples;
pub use sample::Sample;
pub use shardpack_format::Field;
pub use shardpack_storage::{CachePlace, Error, ErrorKind, Result, StorageOptions, Store};
