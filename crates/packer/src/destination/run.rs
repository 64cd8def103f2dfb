//! One run at a destination: a job, a part of one, or a `Writer`.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use shardpack_runtime::{Error, ErrorKind, Result, lock};
use shardpack_storage::{Store, StoreExt};

use super::claim::Claim;
use super::reservations::{Reservations, SharedNames};
use super::state::{Names, State};
use super::sweep::Sweep;

pub(super) enum Role {
    /// It writes what it has planned on the dataset as that was. A part works under the claim of
    /// the plan.
    Job(Claim),
    /// It cannot say beforehand what it will write, and others may commit meanwhile. So it makes no
    /// claim.
    Writer { split: String },
}

pub(crate) struct Run {
    pub(super) id: String,
    pub(super) role: Role,
    pub(super) began: State,
    /// The names that earlier runs have reserved.
    pub(super) inherited: SharedNames,
    /// For a part, the names that the plan has reserved. Parts use those with no record of their
    /// own.
    pub(super) planned: SharedNames,
    journal: Mutex<Journal>,
}

/// What a run has seen and done since it began.
pub(super) struct Journal {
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
        let all_records = began.records().map(|(_, names)| names);
        let inherited = Reservations::of(all_records).shared(&began);
        let planned = match &role {
            Role::Job(claim) => Reservations::of(began.records_of(&claim.run)).shared(&began),
            Role::Writer { .. } => SharedNames::default(),
        };
        let journal = Journal {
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
            journal: Mutex::new(journal),
        }
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn store(&self) -> &Store {
        &self.began.work.store
    }

    /// The lock is never held while storage is asked.
    pub(super) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    pub(super) fn latest(&self) -> State {
        self.journal().latest.clone()
    }

    pub(super) fn look_again(&self) -> Result<State> {
        let state = self.latest().refreshed()?;
        self.journal().latest = state.clone();
        Ok(state)
    }

    pub(super) fn remember(&self, paths: &[String]) {
        self.journal().paths.extend(paths.iter().cloned());
    }

    /// The name that a staged file has been given, if it has one by now.
    pub(super) fn name_of_staged(&self, location: &str) -> Option<String> {
        self.journal().staged.get(location)?.clone()
    }

    /// Stores a list of names, and returns the name of the record.
    pub(super) fn publish(&self, names: Names) -> Result<String> {
        let record = format!("names.{}.{}", self.id, self.store().unique_name());
        self.began.work.publish(&record, &names)?;
        // The next look need not read it back.
        let mut journal = self.journal();
        journal.latest.names.insert(record.clone(), Arc::new(names));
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
        result.map_err(|error| self.end_with(error))
    }

    /// Does what a job's failure calls for, and returns the error to report.
    pub(crate) fn end_with(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Interrupted {
            return error;
        }
        // Whatever else went wrong for a run that has been overtaken, that is why.
        let error = match self.check_held() {
            Err(lost) if lost.kind() == ErrorKind::AlreadyExists => lost,
            _ => error,
        };
        match self.clean_up_after(error.kind()) {
            Ok(()) => error,
            Err(later) => later,
        }
    }

    fn clean_up_after(&self, failure: ErrorKind) -> Result<()> {
        // Such a job cannot succeed as it is, so it must not stand in the way of a mended one.
        let is_permanent = matches!(failure, ErrorKind::Data | ErrorKind::Usage);
        if is_permanent {
            self.release()?;
        }
        // It may have written files after another run had retired their names and tidied up.
        if is_permanent || failure == ErrorKind::AlreadyExists {
            let sweep = Sweep {
                spares_jobs: is_permanent,
                ..self.sweep()
            };
            sweep.run(&self.latest())?;
        }
        Ok(())
    }

    /// Ends a job that has found nothing to commit.
    pub(crate) fn finish_unchanged(&self) -> Result<()> {
        self.release()?;
        let sweep = Sweep {
            is_finished: true,
            ..self.sweep()
        };
        sweep.run(&self.latest())
    }

    /// A sweep that takes over no other run's work.
    pub(super) fn sweep(&self) -> Sweep {
        let written = self.journal().paths.iter().cloned().collect();
        Sweep {
            run: self.id.clone(),
            written,
            ..Sweep::default()
        }
    }
}
