//! Measures a location for a few seconds, and says what limits training there. Nothing is written.
//!
//! `sample` chooses what to read, `measure` reads it against the `clock`, and `conclude` turns the
//! figures into words without touching storage.

mod clock;
mod conclude;
mod measure;
mod sample;

pub use conclude::{Bottleneck, Caveat, Conclusion};
pub use measure::{Holds, Measurements};
use serde::Serialize;
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;
use shardpack_runtime::limits::cores;
use shardpack_storage::Store;

/// What `doctor --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The location, without any secret.
    pub location: String,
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
    let measurements = match Catalog::find(store) {
        Ok(Some(catalog)) => measure::dataset(&catalog)?,
        Ok(None) => measure::loose_files(store)?,
        // A tree of loose files may have a `manifest.json` of its own.
        Err(error) if error.kind() == crate::ErrorKind::Data && !sample::has_index(store)? => {
            measure::loose_files(store)?
        }
        Err(error) => return Err(error),
    };
    let conclusion = conclude::conclude(&measurements, cores());
    Ok(Diagnosis {
        location: store.to_string(),
        measurements,
        conclusion,
    })
}
