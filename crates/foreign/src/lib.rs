//! Shards that have no index: finds them, walks them, and indexes them in memory. Nothing here writes to them.
//!
//! This crate serves the other shardpack crates. Programs want `shardpack_packer::index`.

#![forbid(unsafe_code)]

mod braces;
mod clashes;
mod find;
#[cfg(test)]
mod fixtures;
mod locate;
mod meaning;
mod numbering;
#[cfg(feature = "parquet")]
mod parquet;
mod problem;
mod scan;
mod stage;
mod survey;
mod walk;
mod window;

pub use find::{Shards, find};
pub use locate::{Located, LoneIndex, locate};
pub use problem::Problem;
pub use stage::stage;
pub use survey::{Survey, SurveyOptions, survey};
pub use walk::{Extent, Walked, walk};
