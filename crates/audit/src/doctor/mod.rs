//! Measures a location for a few seconds, and says what limits training there. Nothing is written.
//!
//! `loose_files` and `shards` choose what to read and read it against the `clock`. `conclude` turns
//! their `measurements` into words without touching storage.

mod clock;
mod conclude;
mod listing;
mod loose_files;
mod measurements;
mod shards;
mod workload;

use serde::Serialize;
use shardpack_reader_core::Catalog;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{ErrorKind, Result};
use shardpack_storage::{SignInReport, Store, StoreExt};

pub use self::conclude::{Bottleneck, Conclusion, MeasurementWarning};
pub use self::measurements::{LocationKind, Measurements};

/// What `doctor --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The location, without any secret.
    pub location: String,
    /// Who the measured reads were made as, unless they were in the file system.
    pub sign_in: Option<SignInReport>,
    /// What was measured.
    #[serde(flatten)]
    pub measurements: Measurements,
    /// What follows from it.
    #[serde(flatten)]
    pub conclusion: Conclusion,
}

/// Examines a dataset, or else a folder of loose files.
///
/// Fails if there is nothing to read, if a read fails, or if the storage is too slow to measure.
pub fn doctor(store: &Store) -> Result<Diagnosis> {
    let catalog = match Catalog::find(store) {
        // A tree of loose files may have a `manifest.json` of its own.
        Err(error) if error.kind() == ErrorKind::Data && !has_index(store)? => None,
        found => found?,
    };
    let (measurements, measured) = match &catalog {
        Some(catalog) => (shards::measure(catalog)?, catalog.shard_store()),
        None => (loose_files::measure(store)?, store),
    };
    let conclusion = conclude::conclude(&measurements, cores());
    Ok(Diagnosis {
        location: store.to_string(),
        sign_in: measured.sign_in()?,
        measurements,
        conclusion,
    })
}

fn has_index(store: &Store) -> Result<bool> {
    let names = store.names("")?;
    Ok(names.iter().any(|name| name.ends_with(b".index")))
}
