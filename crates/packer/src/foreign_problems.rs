//! Decides which faults in shards that have no index stop a run, and which are warnings.

use shardpack_foreign::{IndexedShards, Problem};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_source::{Warning, new_warning};

/// Fails on the errors, but for those that `skip_bad` excuses: a shard that is left out
/// whole.
pub(crate) fn accept(mut indexed: IndexedShards, skip_bad: bool) -> Result<IndexedShards> {
    let is_about_keys = |problem: &Problem| matches!(problem.code, "apart" | "repeated-key");
    let has_samples = !indexed.manifest.splits.is_empty();
    if skip_bad && has_samples {
        for problem in &mut indexed.problems {
            if !is_about_keys(problem) {
                problem.is_error = false;
            }
        }
    }
    let remedy = if has_samples && !indexed.problems.iter().any(is_about_keys) {
        "To go on without them, pass --skip-bad."
    } else {
        ""
    };
    Problem::refuse_any(&indexed.problems, &indexed.store, remedy)?;
    if !has_samples {
        return Err(Error::data("its shards hold no samples").at(indexed.store.to_string()));
    }
    Ok(indexed)
}

pub(crate) fn warning(problem: Problem) -> Warning {
    let message = format!("{}: {}", problem.shard, problem.message);
    new_warning(problem.code, printable(message))
}
