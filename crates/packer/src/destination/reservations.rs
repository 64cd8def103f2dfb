//! Which names the runs at a destination have reserved, and which of them a job may share.

use std::collections::{HashMap, HashSet};

use shardpack_format::names::{Numbered, Series};

use super::numbers::Decided;
use super::state::{Names, State};

pub(super) struct Reservations<'a> {
    /// Each reserved path, with its digest if it may be shared.
    digests: HashMap<&'a str, Option<&'a str>>,
}

impl<'a> Reservations<'a> {
    pub(super) fn of(records: impl Iterator<Item = &'a Names>) -> Self {
        let mut digests = HashMap::new();
        for (path, digest) in records.flat_map(|names| &names.reserved) {
            let agreed = digests.entry(path.as_str()).or_insert(digest.as_deref());
            if *agreed != digest.as_deref() {
                *agreed = None;
            }
        }
        Self { digests }
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.digests.contains_key(path)
    }

    /// Whether the path is free, or is reserved for this very digest.
    pub(super) fn allows(&self, path: &str, digest: Option<&str>) -> bool {
        match self.digests.get(path) {
            Some(&theirs) => digest.is_some() && theirs == digest,
            None => true,
        }
    }

    /// The names that can be shared and that no manifest has decided yet.
    pub(super) fn shared(&self, state: &State) -> SharedNames {
        let decided = state.manifest().map(Decided::by);
        let is_decided = |path| decided.as_ref().is_some_and(|names| names.contains(path));
        let mut shared = SharedNames::default();
        for (&path, &digest) in &self.digests {
            if let Some(digest) = digest
                && !is_decided(path)
            {
                shared.insert(path, digest);
            }
        }
        shared
    }
}

/// Reserved names that a job may use too.
#[derive(Default)]
pub(super) struct SharedNames {
    by_digest: HashMap<(Option<Series>, String), String>,
    paths: HashSet<String>,
}

impl SharedNames {
    fn key(path: &str, digest: &str) -> (Option<Series>, String) {
        let series = Numbered::parse(path).map(|name| name.series);
        (series, digest.into())
    }

    /// Of several names for one digest the greatest counts, so that all runs choose the same.
    fn insert(&mut self, path: &str, digest: &str) {
        let chosen = self.by_digest.entry(Self::key(path, digest)).or_default();
        if path > chosen.as_str() {
            *chosen = path.into();
        }
        self.paths.insert(path.into());
    }

    /// The name for a file with this digest, in the series of `path`.
    pub(super) fn get(&self, path: &str, digest: &str) -> Option<&String> {
        self.by_digest.get(&Self::key(path, digest))
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.paths.contains(path)
    }
}
