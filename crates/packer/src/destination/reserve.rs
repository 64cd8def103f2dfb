//! Reserves names, so that none is ever given to two different files.
//!
//! A run stores its reservation and then looks at everyone else's. Of two that want one name, at least
//! one sees the other, withdraws and tries the next name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use shardpack_format::names::{Numbered, Series, WORK_FOLDER};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Backoff, Store, StoreExt};

use super::claim::{changed, overtaken};
use super::numbers::Decided;
use super::run::{Role, Run};
use super::state::{Names, State};
use super::work::{inside, sync_if_there};

const MAX_ATTEMPTS: usize = 50;

/// A file that is about to be written.
#[derive(Debug, Clone)]
pub(crate) struct NewFile {
    /// Its name, unless a run that died or was overtaken has used that.
    pub(crate) path: String,
    /// Files with the same digest have the same bytes, so a run that resumes another takes its names.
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

/// The paths that runs have reserved, each with its digest if it may be shared.
pub(super) struct Taken<'a>(HashMap<&'a str, Option<&'a str>>);

impl<'a> Taken<'a> {
    pub(super) fn by(records: impl Iterator<Item = &'a Names>) -> Self {
        let mut taken = HashMap::new();
        for (path, digest) in records.flat_map(|names| &names.reserved) {
            let agreed = taken.entry(path.as_str()).or_insert(digest.as_deref());
            if *agreed != digest.as_deref() {
                *agreed = None;
            }
        }
        Self(taken)
    }

    fn allows(&self, path: &str, digest: Option<&str>) -> bool {
        self.0
            .get(path)
            .is_none_or(|theirs| digest.is_some() && *theirs == digest)
    }

    /// The names that can be shared and that no manifest has decided yet.
    pub(super) fn shared(&self, state: &State) -> Shared {
        let decided = state.manifest().map(Decided::by);
        let mut open: Vec<_> = self
            .0
            .iter()
            .filter_map(|(&path, &digest)| Some((path, digest?)))
            .collect();
        open.retain(|(path, _)| {
            !decided
                .as_ref()
                .is_some_and(|decided| decided.contains(path))
        });
        open.sort_unstable();
        Shared {
            by_digest: open
                .iter()
                .map(|&(path, digest)| (Shared::key(path, digest), path.into()))
                .collect(),
            paths: open.iter().map(|&(path, _)| path.into()).collect(),
        }
    }
}

/// Reserved names that a job may use too.
#[derive(Default)]
pub(super) struct Shared {
    by_digest: HashMap<(Option<Series>, String), String>,
    paths: HashSet<String>,
}

impl Shared {
    fn key(path: &str, digest: &str) -> (Option<Series>, String) {
        (Numbered::parse(path).map(|name| name.series), digest.into())
    }

    /// The name for a file with this digest, in the series of `path`.
    pub(super) fn get(&self, path: &str, digest: &str) -> Option<&String> {
        self.by_digest.get(&Self::key(path, digest))
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.paths.contains(path)
    }
}

impl Run {
    /// Returns a path for each wish. Nothing but this run's bytes will ever be written there.
    pub(super) fn reserve(&self, wishes: &[NewFile]) -> Result<Vec<String>> {
        if wishes.is_empty() {
            return Ok(Vec::new());
        }
        let is_first = !std::mem::replace(&mut self.memory().has_reserved, true);
        let mut state = self.latest();
        let mut backoff = Backoff::new(Duration::from_micros(200), Duration::from_secs(1));
        for _ in 0..MAX_ATTEMPTS {
            let paths = self.choose(&state, wishes)?;
            let digests = wishes
                .iter()
                .map(|wish| self.shares().then(|| wish.digest.clone()));
            let reserved: BTreeMap<_, _> = paths.iter().cloned().zip(digests).collect();
            let records = self.record(&reserved)?;
            state = self.look_again()?;
            let verdict = self.holds(&state, &records, &reserved, wishes);
            if matches!(verdict, Ok(true)) {
                // The work folder's own name must be durable too. A job's claim has seen to that.
                sync_if_there(self.store(), WORK_FOLDER)?;
                if is_first && !self.shares() {
                    self.store().sync_folder("")?;
                }
                self.remember(&paths);
                return Ok(paths);
            }
            records
                .iter()
                .try_for_each(|record| state.work.remove(record))?;
            verdict?;
            backoff.wait()?;
            state = self.look_again()?;
        }
        Err(overtaken(self.store()))
    }

    /// A writer removes its files when it is dropped, so nobody else may count on them.
    fn shares(&self) -> bool {
        matches!(self.role, Role::Job(_))
    }

    fn choose(&self, state: &State, wishes: &[NewFile]) -> Result<Vec<String>> {
        let taken = Taken::by(state.records().map(|(_, names)| names));
        let shared = if self.shares() {
            taken.shared(state)
        } else {
            Shared::default()
        };
        let mut used = state.used_and_listed();
        used.extend(state.recorded_paths());
        let choose = |wish: &NewFile| {
            if !wish.is_fixed {
                let earlier = shared.get(&wish.path, &wish.digest).cloned();
                return Ok(earlier.unwrap_or_else(|| used.take(&wish.path)));
            }
            if taken.allows(&wish.path, Some(&wish.digest)) {
                return Ok(wish.path.clone());
            }
            Err(
                Error::usage("an unfinished run has used this name for another file")
                    .at(self.store().describe(&wish.path))
                    .remedy("choose a new or empty folder"),
            )
        };
        wishes.iter().map(choose).collect()
    }

    /// Stores a reservation, and returns the names of its records.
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
        parallel_map(&records, store.concurrency(), |record| {
            store.write(inside(record), b"")
        })?;
        Ok(records)
    }

    /// Whether a reservation stands, in a state that was seen after it was stored.
    fn holds(
        &self,
        state: &State,
        own_records: &[String],
        reserved: &BTreeMap<String, Option<String>>,
        wishes: &[NewFile],
    ) -> Result<bool> {
        let store = self.store();
        if self.shares() && state.fingerprint() != self.began.fingerprint() {
            return Err(changed(store));
        }
        let others = state
            .names
            .iter()
            .filter(|(record, _)| own_records.binary_search(record).is_err());
        let taken = Taken::by(others.map(|(_, names)| &**names));
        let decided = state.manifest().map(Decided::by);
        let is_free = |(path, digest): (&String, &Option<String>)| {
            taken.allows(path, digest.as_deref())
                && !decided.as_ref().is_some_and(|it| it.contains(path))
        };
        if !reserved.iter().all(is_free) {
            return Ok(false);
        }
        // A job has seen that the names it wished for are free, and only a rename could replace a file.
        let wished: HashSet<&String> = wishes.iter().map(|wish| &wish.path).collect();
        let was_seen_free =
            |path: &String| self.shares() && !store.renames() && wished.contains(path);
        let is_unknown = |path: &&String| !taken.0.contains_key(path.as_str());
        let unknown: Vec<_> = reserved
            .keys()
            .filter(|path| !was_seen_free(path))
            .filter(is_unknown)
            .collect();
        parallel_map(&unknown, store.concurrency(), |path| {
            check_no_stranger(store, path)
        })?;
        Ok(true)
    }
}

fn check_no_stranger(store: &Store, path: &str) -> Result<()> {
    match store.check_creatable(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(super::stranger(store, path)),
        checked => checked,
    }
}
