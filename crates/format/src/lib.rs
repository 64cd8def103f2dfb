//! The shardpack dataset format as bytes: shards, index and manifest. Nothing here does I/O.
//!
//! `format-spec/` in the repository is the specification. This crate serves the other shardpack
//! crates; programs that read datasets want `shardpack-reader`.
//!
//! ```
//! use shardpack_format::{Field, Record, ShardFormat, ShardFormatExt};
//!
//! let fields = [Field::new("txt", b"a caption")];
//! let mut extent = Vec::new();
//! ShardFormat::Tar.encode(&Record::new("cat/1", &fields), &mut extent);
//! assert_eq!(ShardFormat::Tar.fields(&extent)?[..], fields);
//! # Ok::<(), shardpack_format::Error>(())
//! ```

#![forbid(unsafe_code)]

mod checksum;
mod codec;
mod compression;
mod error;
mod example;
pub mod foreign;
pub mod index;
pub mod limits;
pub mod manifest;
pub mod names;
mod sample;
mod shard_format;
mod summary;
mod tar;
mod tfrecord;

pub use checksum::{content_hash, crc32, order_hash};
pub use codec::Codec;
pub use compression::Compression;
pub use error::Error;
pub use sample::{
    Field, Fields, LABEL_FIELD, LABELS_FIELD, MAIN_IMAGE_STEM, Record, RecordImage, image_field,
};
pub use shard_format::{ShardFormat, ShardFormatExt};
pub use summary::{SplitSummary, Summary};
pub use tar::{Member, own_key, own_members};
