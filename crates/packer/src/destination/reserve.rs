//! Reserves names, so that none is ever given to two different files.
//!
//! A run stores its reservation and then looks at everyone else's. Of two that want one name, at
//! least one sees the other, withdraws and tries the next name.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use shardpack_format::names::WORK_FOLDER;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Backoff, Store, StoreExt};

use super::errors::{CHOOSE_EMPTY_FOLDER, changed, overtaken, unknown_file};
use super::numbers::Decided;
use super::reservations::{Reservations, SharedNames};
use super::run::{Role, Run};
use super::state::{Names, State};
use super::work::{inside, sync_if_there};

const MAX_ATTEMPTS: usize = 50;

/// A file that is about to be written.
#[derive(Debug, Clone)]
pub(crate) struct NewFile {
    /// Its preferred name, which it gets unless a run that died or was overtaken has used that.
    pub(crate) path: String,
    /// Files with the same digest have the same bytes, so a run that resumes another takes its
    /// names.
    pub(crate) digest: String,
    /// Whether no other name will do.
    pub(crate) is_fixed: bool,
}

impl NewFile {
    pub(crate) fn new(path: &str, digest: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            digest: digest.into(),
            is_fixed: false,
        }
    }

    pub(crate) fn fixed(path: &str, digest: impl Into<String>) -> Self {
        Self {
            is_fixed: true,
            ..Self::new(path, digest)
        }
    }
}

impl Run {
    /// Returns a path for each file. Nothing but this run's bytes will ever be written there.
    pub(super) fn reserve(&self, files: &[NewFile]) -> Result<Vec<String>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let is_first = !std::mem::replace(&mut self.journal().has_reserved, true);
        let mut state = self.latest();
        let mut backoff = Backoff::new(Duration::from_micros(200), Duration::from_secs(1));
        for _ in 0..MAX_ATTEMPTS {
            let paths = self.choose(&state, files)?;
            let mut reserved = BTreeMap::new();
            for (path, file) in paths.iter().zip(files) {
                let digest = self.shares_names().then(|| file.digest.clone());
                reserved.insert(path.clone(), digest);
            }
            let records = self.record(&reserved)?;
            state = self.look_again()?;
            let holds = self.holds(&state, &records, &reserved, files);
            if matches!(holds, Ok(true)) {
                // The work folder's own name must be durable too. A job's claim has seen to that.
                sync_if_there(self.store(), WORK_FOLDER)?;
                if is_first && !self.shares_names() {
                    self.store().sync_folder("")?;
                }
                self.remember(&paths);
                return Ok(paths);
            }
            for record in &records {
                state.work.remove(record)?;
            }
            holds?;
            backoff.wait()?;
            state = self.look_again()?;
        }
        Err(overtaken(self.store()))
    }

    /// A writer removes its files when it is dropped, so nobody else may count on them.
    fn shares_names(&self) -> bool {
        matches!(self.role, Role::Job(_))
    }

    fn choose(&self, state: &State, files: &[NewFile]) -> Result<Vec<String>> {
        let reservations = Reservations::of(state.records().map(|(_, names)| names));
        let shared = if self.shares_names() {
            reservations.shared(state)
        } else {
            SharedNames::default()
        };
        let mut used = state.used_and_listed();
        used.extend(state.recorded_paths());
        let mut paths = Vec::with_capacity(files.len());
        for file in files {
            let path = if !file.is_fixed {
                let earlier = shared.get(&file.path, &file.digest).cloned();
                earlier.unwrap_or_else(|| used.take(&file.path))
            } else if reservations.allows(&file.path, Some(&file.digest)) {
                file.path.clone()
            } else {
                let cause = "an unfinished run has used this name for another file";
                let place = self.store().describe(&file.path);
                return Err(Error::usage(cause).at(place).remedy(CHOOSE_EMPTY_FOLDER));
            };
            paths.push(path);
        }
        Ok(paths)
    }

    /// Stores a reservation, and returns the names of its records, sorted.
    fn record(&self, reserved: &BTreeMap<String, Option<String>>) -> Result<Vec<String>> {
        let Role::Writer { split } = &self.role else {
            let names = Names {
                reserved: reserved.clone(),
                ..Names::default()
            };
            return Ok(vec![self.publish(names)?]);
        };
        // These need no reading, so writers of other splits lose no time on them.
        let records: Vec<_> = reserved
            .keys()
            .map(|path| format!("writer.{split}.{}.{path}", self.id))
            .collect();
        let store = self.store();
        let write_empty = |record: &String| store.write(inside(record), b"");
        parallel_map(&records, store.concurrency(), write_empty)?;
        Ok(records)
    }

    /// Whether a reservation stands, in a state that was seen after it was stored.
    fn holds(
        &self,
        state: &State,
        own_records: &[String],
        reserved: &BTreeMap<String, Option<String>>,
        files: &[NewFile],
    ) -> Result<bool> {
        let store = self.store();
        if self.shares_names() && state.fingerprint() != self.began.fingerprint() {
            return Err(changed(store));
        }
        let is_own = |record: &String| own_records.binary_search(record).is_ok();
        let other_records = state.names.iter().filter(|(record, _)| !is_own(record));
        let others = Reservations::of(other_records.map(|(_, names)| &**names));
        let decided = state.manifest().map(Decided::by);
        for (path, digest) in reserved {
            let is_decided = decided.as_ref().is_some_and(|names| names.contains(path));
            if is_decided || !others.allows(path, digest.as_deref()) {
                return Ok(false);
            }
        }
        // A job has seen that its preferred names are free, and only a rename could replace a file.
        let preferred: HashSet<&str> = files.iter().map(|file| file.path.as_str()).collect();
        let was_seen_free =
            |path: &str| self.shares_names() && !store.renames() && preferred.contains(path);
        let unchecked: Vec<&String> = reserved
            .keys()
            .filter(|path| !was_seen_free(path) && !others.contains(path))
            .collect();
        parallel_map(&unchecked, store.concurrency(), |path| {
            check_absent(store, path)
        })?;
        Ok(true)
    }
}

fn check_absent(store: &Store, path: &str) -> Result<()> {
    match store.check_creatable(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(unknown_file(store, path)),
        checked => checked,
    }
}
