//! What an indexing tells its caller.

use serde::Serialize;
use shardpack_format::Summary;
use shardpack_format::manifest::Manifest;
use shardpack_source::Warning;
use shardpack_storage::Store;

/// What `index --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Indexed {
    /// The dataset.
    #[serde(flatten)]
    pub summary: Summary,
    /// Where to open it.
    pub location: String,
    /// The indexes that were written: none if those that were there are right.
    pub written: Vec<String>,
    /// What may not be as the user expects.
    pub warnings: Vec<Warning>,
}

impl Indexed {
    pub(super) fn new(
        manifest: &Manifest,
        store: &Store,
        written: Vec<String>,
        warnings: Vec<Warning>,
    ) -> Self {
        Self {
            summary: manifest.into(),
            location: store.to_string(),
            written,
            warnings,
        }
    }
}
