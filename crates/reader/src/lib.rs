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
//!
//! A location is a path, or with the feature `cloud` a URL such as `s3://bucket/shards`.
//!
//! # Errors
//!
//! Whatever reads may fail with [`ErrorKind::Data`] if the bytes are not those that were packed,
//! and with [`ErrorKind::Denied`] or [`ErrorKind::Storage`] if the storage fails. Each function
//! names its other failures.

#![forbid(unsafe_code)]

pub use shardpack_reader_core::{Bytes, Dataset, Options, Sample, Samples};
pub use shardpack_runtime::{Error, ErrorKind, Result};
pub use shardpack_storage::{CachePlace, StorageOptions};
