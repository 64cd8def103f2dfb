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
use super::run::Run;
use super::state::{Names, State};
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
        let (store, work) = (&state.work.store, &state.work);
        if let Some(manifest) = state.manifest() {
            let decided = Decided::by(manifest);
            self.abort_uploads(&state, &decided)?;
            let paths = state
                .recorded_paths()
                .chain(self.written.iter().map(String::as_str));
            let retired =
                paths.filter(|path| decided.is_retired(path) && names::is_inside(path.as_bytes()));
            remove_durably(store, retired.map(String::from).collect(), "")?;
            // A claim must not outlast the record which says that its run has committed.
            remove_durably(store, self.litter(&state), names::WORK_FOLDER)?;
            remove(store, &self.needless_records(&state, &decided))?;
        }
        work.remove_if_empty()
    }

    fn is_own(&self, record: WorkFile<'_>) -> bool {
        record.owner() == Some(&self.run)
    }

    fn abort_uploads(&self, state: &State, decided: &Decided<'_>) -> Result<()> {
        let others = state.records().filter(|&(kind, _)| !self.is_own(kind));
        let reserved = others.flat_map(|(_, names)| names.reserved.keys().map(String::as_str));
        let paths: BTreeSet<&str> = reserved.filter(|path| decided.contains(path)).collect();
        if paths.is_empty() {
            Ok(())
        } else {
            state.work.store.abort_uploads(&Vec::from_iter(paths))
        }
    }

    /// The paths of the work files that list no names and are of no more use.
    fn litter(&self, state: &State) -> BTreeSet<String> {
        let taken_over: BTreeSet<&str> = self.taken_over.iter().map(String::as_str).collect();
        let mut open_claims = state.open_claims();
        open_claims.retain(|name| !taken_over.contains(name));
        let is_litter = |&(name, kind): &(&str, WorkFile<'_>)| match kind {
            WorkFile::Claim { .. } => !open_claims.contains(&name),
            WorkFile::Scratch => open_claims.is_empty() && !self.spares_jobs,
            WorkFile::WriterStaged { .. } => taken_over.contains(name),
            WorkFile::Manifest => !state.catalog.as_ref().is_some_and(Catalog::is_from_spare),
            WorkFile::Names { .. } | WorkFile::WriterName { .. } | WorkFile::Version1 => false,
        };
        state
            .work
            .files()
            .filter(is_litter)
            .map(|(name, _)| inside(name))
            .collect()
    }

    fn needless_records(&self, state: &State, decided: &Decided<'_>) -> BTreeSet<String> {
        let is_needless = |record: &str, names: &Names| {
            let is_about_to_commit = names.from.as_deref() == Some(state.fingerprint());
            let is_decided =
                !is_about_to_commit && names.paths().all(|path| decided.contains(path));
            is_decided || self.is_finished && self.is_own(WorkFile::of(record))
        };
        let needless = state
            .names
            .iter()
            .filter(|(record, names)| is_needless(record, names));
        needless.map(|(record, _)| inside(record)).collect()
    }
}

impl Run {
    /// Removes all that a writer has written and not committed. Its names were for it alone.
    pub(crate) fn discard(&self) -> Result<()> {
        let (mut paths, staged) = {
            let memory = self.memory();
            (
                memory.paths.clone(),
                BTreeSet::from_iter(memory.staged.keys().cloned()),
            )
        };
        if staged.is_empty() && !self.memory().has_reserved {
            return Ok(());
        }
        let (store, state) = (self.store(), self.look_again()?);
        for listed in state
            .manifest()
            .into_iter()
            .flat_map(|manifest| manifest.files())
        {
            paths.remove(listed);
        }
        remove(store, &staged)?;
        remove_durably(store, paths, "")?;
        let sweep = Sweep {
            spares_jobs: true,
            ..self.sweep()
        };
        let reservations = state
            .work
            .files()
            .filter(|&(_, kind)| matches!(kind, WorkFile::WriterName { .. }) && sweep.is_own(kind));
        remove(store, &reservations.map(|(name, _)| inside(name)).collect())?;
        sweep.run(&state)
    }

    /// Ends a part. A writer's commit may have retired its names, and tidied up before the files came.
    pub(crate) fn finish_part(&self) -> Result<()> {
        self.check_held()?;
        let Some(catalog) = Catalog::find(self.store())? else {
            return Ok(());
        };
        let decided = Decided::by(catalog.manifest());
        let mut late = self.memory().paths.clone();
        late.retain(|path| decided.is_retired(path));
        remove(self.store(), &late)
    }

    /// How many files [`Self::discard`] would remove.
    pub(crate) fn files_begun(&self) -> usize {
        let memory = self.memory();
        memory.paths.len() + memory.staged.len()
    }
}

fn remove(store: &Store, paths: &BTreeSet<String>) -> Result<()> {
    parallel_map(&Vec::from_iter(paths), store.concurrency(), |path| {
        store.remove(path)
    })
    .map(drop)
}

fn remove_durably(store: &Store, paths: BTreeSet<String>, folder: &str) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    remove(store, &paths)?;
    sync_if_there(store, folder)
}
