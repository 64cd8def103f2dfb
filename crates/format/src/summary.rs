//! A dataset in a few figures, as `--json` prints it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::manifest::{Manifest, Shard};
use crate::{ShardFormat, names};

/// What the manifest alone says of a dataset.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The format of the shards.
    pub format: ShardFormat,
    /// The hash that identifies the dataset; `None` for one that is only planned.
    pub fingerprint: Option<String>,
    /// Class names; a label is a position in this list.
    pub classes: Vec<String>,
    /// The splits by name.
    pub splits: BTreeMap<String, SplitSummary>,
}

/// What the manifest alone says of a split.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SplitSummary {
    /// How many samples it has.
    pub samples: u64,
    /// The size of its shards together.
    pub bytes: u64,
    /// How many shards it has.
    pub shards: usize,
    /// A brace pattern for its shards, as `webdataset` takes it.
    pub pattern: String,
}

impl From<&Manifest> for Summary {
    fn from(manifest: &Manifest) -> Self {
        let first_shard = manifest
            .splits
            .values()
            .flat_map(|split| split.shards())
            .next();
        let format = first_shard.map(|shard| shard.format).unwrap_or_default();
        let splits = manifest.splits.iter().map(|(name, split)| {
            let total = |of: fn(&Shard) -> u64| split.shards().map(of).fold(0, u64::saturating_add);
            let paths: Vec<&str> = split.shards().map(|shard| shard.path.as_str()).collect();
            let summary = SplitSummary {
                samples: total(|shard| shard.samples),
                bytes: total(|shard| shard.bytes),
                shards: paths.len(),
                pattern: names::pattern(&paths),
            };
            (name.clone(), summary)
        });
        Self {
            format,
            fingerprint: Some(manifest.fingerprint.clone()).filter(|hash| !hash.is_empty()),
            classes: manifest.classes.clone(),
            splits: splits.collect(),
        }
    }
}
