//! How a run that will not commit takes back its own files.

use std::collections::BTreeSet;

use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;

use super::numbers::Decided;
use super::run::Run;
use super::sweep::{Sweep, remove, remove_durably};
use super::work::{WorkFile, inside};

impl Run {
    /// Removes all that a writer has written and not committed. Its names were for it alone.
    pub(crate) fn discard(&self) -> Result<()> {
        let mut staged = BTreeSet::new();
        let mut paths = {
            let journal = self.journal();
            if journal.staged.is_empty() && !journal.has_reserved {
                return Ok(());
            }
            staged.extend(journal.staged.keys().cloned());
            journal.paths.clone()
        };
        let store = self.store();
        let state = self.look_again()?;
        if let Some(manifest) = state.manifest() {
            for listed in manifest.files() {
                paths.remove(listed);
            }
        }
        remove(store, &staged)?;
        remove_durably(store, &paths, "")?;

        let sweep = Sweep {
            spares_jobs: true,
            ..self.sweep()
        };
        let mut reservations = BTreeSet::new();
        for (name, kind) in state.work.files() {
            if matches!(kind, WorkFile::WriterName { .. }) && sweep.is_own(kind) {
                reservations.insert(inside(name));
            }
        }
        remove(store, &reservations)?;
        sweep.run(&state)
    }

    /// How many files [`Self::discard`] would remove.
    pub(crate) fn files_begun(&self) -> usize {
        let journal = self.journal();
        journal.paths.len() + journal.staged.len()
    }

    /// Ends a part. A writer's commit may have retired its names, and tidied up before the files
    /// came.
    pub(crate) fn finish_part(&self) -> Result<()> {
        self.check_held()?;
        let Some(catalog) = Catalog::find(self.store())? else {
            return Ok(());
        };
        let decided = Decided::by(catalog.manifest());
        let mut late = self.journal().paths.clone();
        late.retain(|path| decided.is_retired(path));
        remove(self.store(), &late)
    }
}
