//! Reads which files an unfinished run of version 1 may have left, so that the next commit removes
//! them.

use serde::Deserialize;
use shardpack_runtime::Result;
use shardpack_storage::StoreExt;

use super::output::Written;
use super::work::{Work, decode};

/// The record `plan-<number>`. It is bincode, so the fields that are not needed must be read too.
#[derive(Deserialize)]
struct Plan {
    _number: u32,
    _job: Option<(String, String, u64, u64)>,
    files: Vec<String>,
    commit: Option<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    _fingerprints: (String, String),
    _manifest: Vec<u8>,
    files: Vec<Written>,
}

pub(super) fn paths(work: &Work, name: &str) -> Result<Option<Vec<String>>> {
    let record = work.read_framed(name)?;
    let Some(plan) = record.and_then(|record| decode::<Plan>(&record.body)) else {
        return Ok(None);
    };
    let mut planned = plan.files;
    if let Some(commit) = plan.commit {
        planned.extend(commit.files.into_iter().map(|file| file.path));
    }
    let mut paths = Vec::new();
    for path in planned {
        // Where files are staged, a name was not used until the file was moved there.
        if !work.store.renames() || work.store.examine(&path)?.is_some() {
            paths.push(path);
        }
    }
    Ok(Some(paths))
}
