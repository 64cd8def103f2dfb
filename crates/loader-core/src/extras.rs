//! The options that only a host can give, and that are not promised to Rust programs.

use serde::Deserialize;

/// They add to [`Options`](crate::Options). The default adds nothing.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Extras {
    /// Fields that become columns.
    pub fields: Vec<String>,
    /// Whether objects are a column, and with which parts.
    pub objects: Option<ObjectParts>,
    /// How a batch holds its images.
    pub stacking: Stacking,
    /// Heights and widths. If there are any, each batch has images of one of them.
    pub buckets: Vec<[u32; 2]>,
    /// Set if the host gives the indices of each batch.
    pub sampler: Option<SamplerKind>,
    /// The size of a shuffle's blocks, so that small datasets can test it.
    pub block_bytes: Option<u64>,
    /// The same for its window.
    pub window_bytes: Option<u64>,
}

/// What objects have besides boxes and classes.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct ObjectParts {
    /// Instance masks.
    pub masks: bool,
    /// Keypoints.
    pub keypoints: bool,
}

/// How a batch holds its images, and their masks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stacking {
    /// In one array. They must have one size.
    #[default]
    Stack,
    /// In one array, padded at the bottom and right to a multiple of this.
    PadTo(u32),
    /// Each in an array of its own.
    List,
}

/// What a host's sampler yields, which is also what a checkpoint counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SamplerKind {
    /// Single indices, which the host puts into batches.
    Samples,
    /// Whole batches.
    Batches,
}
