//! What a shard is made of: checked images, encoded samples, and counts of both. Nothing here reads
//! a file.

pub(crate) mod images;
pub(crate) mod json_type;
pub(crate) mod origin;
pub(crate) mod piece;
pub(crate) mod stats;
