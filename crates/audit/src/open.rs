//! Opens a dataset, or shards that have no index as if they were one.

use shardpack_foreign::{IndexingOptions, Located, LoneIndex, Problem, index_shards, locate};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result};
use shardpack_storage::Store;

use crate::finding::Finding;

/// A dataset, with what was wrong with its shards if they had to be read to make it.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenedDataset {
    /// Shards that are damaged are not in it.
    pub catalog: Catalog,
    /// Empty for a dataset that has a manifest.
    pub findings: Vec<Finding>,
}

/// Opens a dataset, or else reads the shards at the location and indexes them in memory. Nothing is
/// written.
pub fn open_any(store: &Store, progress: &dyn Progress) -> Result<OpenedDataset> {
    let without_findings = |catalog| OpenedDataset {
        catalog,
        findings: Vec::new(),
    };
    let shards = match locate(store, LoneIndex::Refuse, progress) {
        Ok(Located::Dataset(catalog)) => return Ok(without_findings(catalog)),
        Ok(Located::Shards(shards)) if !shards.is_empty() => shards,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        // Opening says best why there is nothing.
        _ => return Catalog::open(store.clone()).map(without_findings),
    };
    let options = IndexingOptions {
        generation: 1,
        ..IndexingOptions::default()
    };
    let indexed = index_shards(shards, &options, progress)?;
    Ok(OpenedDataset {
        catalog: indexed.catalog()?,
        findings: indexed.problems.into_iter().map(to_finding).collect(),
    })
}

fn to_finding(problem: Problem) -> Finding {
    let mut finding = if problem.is_error {
        Finding::error(problem.code, problem.message)
    } else {
        Finding::warning(problem.code, problem.message)
    };
    finding.key = problem.key;
    finding.in_shard(&problem.shard)
}
