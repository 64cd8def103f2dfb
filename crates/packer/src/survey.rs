//! Decides which faults in shards that have no index stop a run, and which are warnings.

use shardpack_foreign::{Problem, Survey};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_source::{Warning, new_warning};

/// Fails on the survey's errors, but for those that `skip_bad` excuses: a shard that is left out
/// whole.
pub(crate) fn accept(mut survey: Survey, skip_bad: bool) -> Result<Survey> {
    let is_about_keys = |problem: &Problem| matches!(problem.code, "apart" | "repeated-key");
    let has_samples = !survey.manifest.splits.is_empty();
    if skip_bad && has_samples {
        for problem in &mut survey.problems {
            if !is_about_keys(problem) {
                problem.is_error = false;
            }
        }
    }
    let remedy = if has_samples && !survey.problems.iter().any(is_about_keys) {
        "To go on without them, pass --skip-bad."
    } else {
        ""
    };
    Problem::refuse_any(&survey.problems, &survey.store, remedy)?;
    if !has_samples {
        return Err(Error::data("its shards hold no samples").at(survey.store.to_string()));
    }
    Ok(survey)
}

pub(crate) fn warning(problem: Problem) -> Warning {
    let message = format!("{}: {}", problem.shard, problem.message);
    new_warning(problem.code, printable(message))
}
