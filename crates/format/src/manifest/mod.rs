//! `manifest.json`: what a dataset consists of, sealed by a hash of its own bytes.

mod fingerprint;
mod json;
mod objects;
mod schema;

pub use json::FORMAT_VERSION;
pub use objects::{Category, CategoryId, Keypoints, ObjectTable};
pub use schema::{
    Edit, Generation, IndexFile, Input, KeptFile, Manifest, Segment, Shard, Skipped, Split,
    StoredFile, new_skipped,
};

pub use crate::compression::Compression;
