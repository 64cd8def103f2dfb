//! Decides which faults in shards that have no index stop a run, and which are warnings.

use shardpack_foreign::{Problem, Survey};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_source::{Warning, new_warning};

/// Fails on the survey's errors, but for those that `skip_bad` excuses: a shard that is left out whole.
pub(crate) fn accept(mut survey: Survey, skip_bad: bool) -> Result<Survey> {
    let is_of_keys = |problem: &Problem| matches!(problem.code, "apart" | "repeated-key");
    let can_skip = !survey.manifest.splits.is_empty();
    survey
        .problems
        .iter_mut()
        .filter(|problem| skip_bad && can_skip && !is_of_keys(problem))
        .for_each(|problem| problem.is_error = false);
    let remedy = if can_skip && !survey.problems.iter().any(is_of_keys) {
        "To go on without them, pass --skip-bad."
    } else {
        ""
    };
    Problem::refuse_any(&survey.problems, &survey.store, remedy)?;
    if can_skip {
        Ok(survey)
    } else {
        Err(Error::data("its shards hold no samples").at(survey.store.to_string()))
    }
}

pub(crate) fn warning(problem: Problem) -> Warning {
    new_warning(
        problem.code,
        printable(format!("{}: {}", problem.shard, problem.message)),
    )
}
