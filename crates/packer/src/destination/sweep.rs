//! Removes what is no longer needed. This is the only place that removes other runs' files.
//!
//! A run may pause for any time between looking and removing. So it removes only what can never be
//! needed again: files whose names are retired, and records whose names are all decided.

use std::collections::BTreeSet;

use shardpack_format::names;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Result, parallel_map};
use shardpack_storage::{Store, StoreExt};

use super::numbers::Decided;
use super::state::State;
use super::work::{WorkFile, inside, sync_if_there};

#[derive(Default)]
pub(super) struct Sweep {
    /// The run that sweeps.
    pub(super) run: String,
    /// Whether it has succeeded, so that it needs none of its records.
    pub(super) is_finished: bool,
    /// What it may have written in the dataset's folder. The records of those names may be gone.
    pub(super) written: Vec<String>,
    /// Claims and staged files that it has made needless.
    pub(super) taken_over: Vec<String>,
    /// Whether to leave jobs' receipts and staged files, even if no job is under way.
    pub(super) spares_jobs: bool,
}

impl Sweep {
    pub(super) fn run(&self, earlier: &State) -> Result<()> {
        let state = earlier.refreshed()?;
        let store = &state.work.store;
        if let Some(manifest) = state.manifest() {
            let decided = Decided::by(manifest);
            self.abort_uploads(&state, &decided)?;
            remove_durably(store, &self.retired_files(&state, &decided), "")?;
            // A claim must not outlast the record which says that its run has committed.
            remove_durably(store, &self.stale_work_files(&state), names::WORK_FOLDER)?;
            remove(store, &self.stale_records(&state, &decided))?;
        }
        state.work.remove_if_empty()
    }

    pub(super) fn is_own(&self, record: WorkFile<'_>) -> bool {
        record.owner() == Some(&self.run)
    }

    fn abort_uploads(&self, state: &State, decided: &Decided<'_>) -> Result<()> {
        let mut paths = BTreeSet::new();
        for (kind, names) in state.records() {
            if !self.is_own(kind) {
                let reserved = names.reserved.keys().map(String::as_str);
                paths.extend(reserved.filter(|path| decided.contains(path)));
            }
        }
        if paths.is_empty() {
            return Ok(());
        }
        state.work.store.abort_uploads(&Vec::from_iter(paths))
    }

    fn retired_files(&self, state: &State, decided: &Decided<'_>) -> BTreeSet<String> {
        let written = self.written.iter().map(String::as_str);
        let mut retired = BTreeSet::new();
        for path in state.recorded_paths().chain(written) {
            if decided.is_retired(path) && names::is_inside(path.as_bytes()) {
                retired.insert(path.into());
            }
        }
        retired
    }

    /// The paths of the work files that list no names and are of no more use.
    fn stale_work_files(&self, state: &State) -> BTreeSet<String> {
        let mut taken_over = BTreeSet::new();
        taken_over.extend(self.taken_over.iter().map(String::as_str));
        let mut open_claims = state.open_claims();
        open_claims.retain(|name| !taken_over.contains(name));
        let mut stale = BTreeSet::new();
        for (name, kind) in state.work.files() {
            let is_stale = match kind {
                WorkFile::Claim { .. } => !open_claims.contains(&name),
                WorkFile::Scratch => open_claims.is_empty() && !self.spares_jobs,
                WorkFile::WriterStaged { .. } => taken_over.contains(name),
                WorkFile::Manifest => !state.catalog.as_ref().is_some_and(Catalog::is_from_spare),
                WorkFile::Names { .. } | WorkFile::WriterName { .. } | WorkFile::Version1 => false,
            };
            if is_stale {
                stale.insert(inside(name));
            }
        }
        stale
    }

    /// The paths of the lists of names that are of no more use.
    fn stale_records(&self, state: &State, decided: &Decided<'_>) -> BTreeSet<String> {
        let mut stale = BTreeSet::new();
        for (record, names) in &state.names {
            let is_about_to_commit = names.from.as_deref() == Some(state.fingerprint());
            let is_decided =
                !is_about_to_commit && names.paths().all(|path| decided.contains(path));
            if is_decided || (self.is_finished && self.is_own(WorkFile::of(record))) {
                stale.insert(inside(record));
            }
        }
        stale
    }
}

pub(super) fn remove(store: &Store, paths: &BTreeSet<String>) -> Result<()> {
    let paths = Vec::from_iter(paths);
    parallel_map(&paths, store.concurrency(), |path| store.remove(path))?;
    Ok(())
}

pub(super) fn remove_durably(store: &Store, paths: &BTreeSet<String>, folder: &str) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    remove(store, paths)?;
    sync_if_there(store, folder)
}
