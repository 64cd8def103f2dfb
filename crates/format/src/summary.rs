//! A dataset in a few figures, as `--json` prints it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::manifest::{Manifest, Split};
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
        let first_shard = manifest.splits.values().flat_map(Split::shards).next();
        let is_sealed = !manifest.fingerprint.is_empty();
        let mut splits = BTreeMap::new();
        for (name, split) in &manifest.splits {
            splits.insert(name.clone(), SplitSummary::of(split));
        }
        Self {
            format: first_shard.map(|shard| shard.format).unwrap_or_default(),
            fingerprint: is_sealed.then(|| manifest.fingerprint.clone()),
            classes: manifest.classes.clone(),
            splits,
        }
    }
}

impl SplitSummary {
    fn of(split: &Split) -> Self {
        let mut samples = 0u64;
        let mut bytes = 0u64;
        let mut paths = Vec::new();
        for shard in split.shards() {
            samples = samples.saturating_add(shard.samples);
            bytes = bytes.saturating_add(shard.bytes);
            paths.push(shard.path.as_str());
        }
        Self {
            samples,
            bytes,
            shards: paths.len(),
            pattern: names::pattern(&paths),
        }
    }
}
