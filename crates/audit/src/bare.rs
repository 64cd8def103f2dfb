//! Shards that have no index, looked at as a dataset.

use shardpack_foreign::{Located, LoneIndex, Problem, SurveyOptions, locate, survey};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result};
use shardpack_storage::Store;

use crate::Finding;

/// A dataset, with what was wrong with its shards if they had to be read to make it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Opened {
    /// Shards that are damaged are not in it.
    pub catalog: Catalog,
    /// Empty for a dataset that has a manifest.
    pub findings: Vec<Finding>,
}

/// Opens a dataset, or else reads the shards at the location and indexes them in memory. Nothing is written.
pub fn open_any(store: &Store, progress: &dyn Progress) -> Result<Opened> {
    let opened = |catalog| Opened {
        catalog,
        findings: Vec::new(),
    };
    let shards = match locate(store, LoneIndex::Refuse, progress) {
        Ok(Located::Dataset(catalog)) => return Ok(opened(catalog)),
        Ok(Located::Shards(shards)) if !shards.is_empty() => shards,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        // Opening says best why there is nothing.
        _ => return Catalog::open(store.clone()).map(opened),
    };
    let survey = survey(
        shards,
        &SurveyOptions {
            generation: 1,
            ..SurveyOptions::default()
        },
        progress,
    )?;
    let finding = |Problem {
                       is_error,
                       code,
                       shard,
                       key,
                       message,
                   }: Problem| Finding {
        key,
        ..if is_error {
            Finding::error(code, message)
        } else {
            Finding::warning(code, message)
        }
        .in_shard(&shard)
    };
    Ok(Opened {
        catalog: survey.catalog(),
        findings: survey.problems.into_iter().map(finding).collect(),
    })
}
