//! The figures that are measured, whatever lies at the location.

use serde::Serialize;
use shardpack_runtime::{Error, ErrorExt};
use shardpack_storage::Store;

/// What lies at a location.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LocationKind {
    /// Loose files, each of which counts as a sample.
    Files,
    /// A packed dataset.
    Dataset,
}

/// The figures of one location.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Measurements {
    /// What lies there.
    pub holds: LocationKind,
    /// Whether it is a network mount or a URL.
    pub remote: bool,
    /// How many samples there are.
    pub samples: u64,
    /// Whether that number is estimated from some of the folders.
    pub samples_estimated: bool,
    /// The mean size of a sample.
    pub mean_sample_bytes: u64,
    /// The median time of the smallest request.
    pub latency_ms: f64,
    /// How often a file can be opened and a sample read from it, one at a time.
    pub opens_per_second: f64,
    /// The same with many in flight.
    pub parallel_opens_per_second: f64,
    /// How many were in flight.
    pub parallel_opens: usize,
    /// The bandwidth: of large ranges for a dataset, and of whole files otherwise.
    pub bytes_per_second: f64,
    /// How many bytes that figure rests on.
    pub measured_bytes: u64,
}

pub(super) fn nothing_to_read(store: &Store) -> Error {
    Error::usage("no file to read was found there")
        .at(store.to_string())
        .remedy("give a folder of images or a dataset")
}
