//! One run at a destination: a job, a part of one, or a `Writer`.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shardpack_runtime::{ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

use super::claim::Claim;
use super::reserve::{Shared, Taken};
use super::state::{Names, State};
use super::sweep::Sweep;
use super::work::WorkFile;

pub(super) enum Role {
    /// It writes what it has planned on the dataset as that was. A part works under the claim of the plan.
    Job(Claim),
    /// It cannot say beforehand what it will write, and others may commit meanwhile. So it makes no claim.
    Writer { split: String },
}

pub(crate) struct Run {
    pub(super) id: String,
    pub(super) role: Role,
    pub(super) began: State,
    /// The names that earlier runs have reserved.
    pub(super) inherited: Shared,
    /// For a part, the names that the plan has reserved. Parts use those with no record of their own.
    pub(super) planned: Shared,
    memory: Mutex<Memory>,
}

pub(super) struct Memory {
    latest: State,
    /// Whether it has begun to store a reservation.
    pub(super) has_reserved: bool,
    /// Every name in the dataset's folder that this run may have written.
    pub(super) paths: BTreeSet<String>,
    /// Its staged files, each with the name that it has been given since.
    pub(super) staged: HashMap<String, Option<String>>,
}

impl Run {
    pub(super) fn new(id: String, role: Role, began: State) -> Self {
        let inherited = Taken::by(began.records().map(|(_, names)| names)).shared(&began);
        let planned = match &role {
            Role::Job(claim) => {
                let own = began
                    .records()
                    .filter(|(kind, _)| *kind == WorkFile::Names { run: &claim.run });
                Taken::by(own.map(|(_, names)| names)).shared(&began)
            }
            Role::Writer { .. } => Shared::default(),
        };
        let memory = Memory {
            latest: began.clone(),
            has_reserved: false,
            paths: BTreeSet::new(),
            staged: HashMap::new(),
        };
        Self {
            id,
            role,
            began,
            inherited,
            planned,
            memory: Mutex::new(memory),
        }
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn store(&self) -> &Store {
        &self.began.work.store
    }

    /// The lock is never held while storage is asked.
    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn latest(&self) -> State {
        self.memory().latest.clone()
    }

    pub(super) fn look_again(&self) -> Result<State> {
        let state = self.latest().refreshed()?;
        self.memory().latest = state.clone();
        Ok(state)
    }

    pub(super) fn remember(&self, paths: &[String]) {
        self.memory().paths.extend(paths.iter().cloned());
    }

    /// Stores a list of names, and returns the name of the record.
    pub(super) fn publish(&self, names: Names) -> Result<String> {
        let record = format!("names.{}.{}", self.id, self.store().unique_name());
        self.began.work.publish(&record, &names)?;
        // The next look need not read it back.
        self.memory()
            .latest
            .names
            .insert(record.clone(), Arc::new(names));
        Ok(record)
    }

    /// Fails if another run has taken over this one's job.
    pub(super) fn check_held(&self) -> Result<()> {
        match &self.role {
            Role::Job(claim) => claim.check_held(&self.began.work),
            Role::Writer { .. } => Ok(()),
        }
    }

    /// Takes back the claim. Finished files stay, for a run that can use them.
    pub(crate) fn release(&self) -> Result<()> {
        match &self.role {
            Role::Job(claim) if claim.run == self.id => claim.withdraw(&self.began.work),
            _ => Ok(()),
        }
    }

    /// Passes on the result of a job's work, after doing what its failure calls for.
    pub(crate) fn end_if_failed<T>(&self, result: Result<T>) -> Result<T> {
        let error = match result {
            Err(error) if error.kind() != ErrorKind::Interrupted => error,
            other => return other,
        };
        // Whatever else went wrong for a run that has been overtaken, that is why.
        let error = match self.check_held() {
            Err(lost) if lost.kind() == ErrorKind::AlreadyExists => lost,
            _ => error,
        };
        // Such a job cannot succeed as it is, so it must not stand in the way of a mended one.
        let is_hopeless = matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage);
        if is_hopeless {
            self.release()?;
        }
        // It may have written files after another run had retired their names and tidied up.
        if is_hopeless || error.kind() == ErrorKind::AlreadyExists {
            Sweep {
                spares_jobs: is_hopeless,
                ..self.sweep()
            }
            .run(&self.latest())?;
        }
        Err(error)
    }

    /// Ends a job that has found nothing to commit.
    pub(crate) fn finish_unchanged(&self) -> Result<()> {
        self.release()?;
        Sweep {
            is_finished: true,
            ..self.sweep()
        }
        .run(&self.latest())
    }

    /// A sweep that takes over no other run's work.
    pub(super) fn sweep(&self) -> Sweep {
        let written = self.memory().paths.iter().cloned().collect();
        Sweep {
            run: self.id.clone(),
            written,
            ..Sweep::default()
        }
    }
}
