//! What the runs at a destination have recorded, and what they have committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardpack_format::manifest::Manifest;
use shardpack_format::names::MANIFEST;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Result, parallel_map};
use shardpack_storage::{Store, StoreExt};

use super::numbers::Used;
use super::version1;
use super::work::{Work, WorkFile};

/// Files of the dataset that one run may write or remove. Any file that it lists is ours.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Names {
    /// The paths that it has reserved. Runs that give the same digest for one write the same bytes
    /// there. With no digest, it is for this run alone.
    pub(crate) reserved: BTreeMap<String, Option<String>>,
    /// For a commit, the fingerprints before and after, and the paths that it takes out of the
    /// dataset.
    pub(crate) from: Option<String>,
    pub(crate) to: Option<String>,
    pub(crate) dropped: Vec<String>,
}

impl Names {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.reserved
            .keys()
            .chain(&self.dropped)
            .map(String::as_str)
    }

    fn exclusive(paths: Vec<String>) -> Self {
        let mut names = Self::default();
        for path in paths {
            names.reserved.insert(path, None);
        }
        names
    }
}

/// One look at a destination.
///
/// The records are read before the manifest. A record goes only once a manifest has decided its
/// names, so every name that was reserved before the look is in one or the other.
#[derive(Clone)]
pub(crate) struct State {
    pub(crate) work: Work,
    /// By the name of the record. One that could not be read lists nothing.
    pub(crate) names: BTreeMap<String, Arc<Names>>,
    pub(crate) catalog: Option<Catalog>,
}

impl State {
    pub(crate) fn empty(store: &Store) -> Self {
        Self {
            work: Work::empty(store),
            names: BTreeMap::new(),
            catalog: None,
        }
    }

    /// Looks again. Records never change, so only new ones are read.
    pub(crate) fn refreshed(&self) -> Result<Self> {
        let work = Work::list(&self.work.store)?;
        let names = self.read_names(&work)?;
        // Finding nothing takes three requests on a mount, and one is enough where no spare is
        // listed.
        let has_spare = work.files().any(|(_, kind)| kind == WorkFile::Manifest);
        let may_exist = self.catalog.is_some() || has_spare || work.store.writes_whole();
        let exists = may_exist || work.store.size(MANIFEST)?.is_some();
        let catalog = if exists {
            Catalog::find(&work.store)?
        } else {
            None
        };
        Ok(Self {
            work,
            names,
            catalog,
        })
    }

    fn read_names(&self, work: &Work) -> Result<BTreeMap<String, Arc<Names>>> {
        let mut all = BTreeMap::new();
        let mut unread = Vec::new();
        for (record, kind) in work.files() {
            if let Some(known) = self.names.get(record) {
                all.insert(record.to_owned(), Arc::clone(known));
            } else if let WorkFile::WriterName { path, .. } = kind {
                let names = Names::exclusive(vec![path.into()]);
                all.insert(record.to_owned(), Arc::new(names));
            } else if matches!(kind, WorkFile::Names { .. } | WorkFile::Version1) {
                unread.push((record, kind));
            }
        }
        let read = parallel_map(&unread, work.store.concurrency(), |&(record, kind)| {
            let names = match kind {
                WorkFile::Version1 => version1::paths(work, record)?.map(Names::exclusive),
                _ => work.read_published(record)?,
            };
            Ok((record.to_owned(), Arc::new(names.unwrap_or_default())))
        })?;
        all.extend(read);
        Ok(all)
    }

    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        self.catalog.as_ref().map(Catalog::manifest)
    }

    /// It is empty if there is no dataset.
    pub(crate) fn fingerprint(&self) -> &str {
        self.manifest().map_or("", |manifest| &manifest.fingerprint)
    }

    /// The names that a new file cannot have because of the dataset, also those of other programs'
    /// shards.
    pub(crate) fn used_and_listed(&self) -> Used {
        let Some(manifest) = self.manifest() else {
            return Used::default();
        };
        let mut used = Used::of(manifest);
        used.extend(manifest.files());
        used
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = (WorkFile<'_>, &Names)> {
        self.names
            .iter()
            .map(|(record, names)| (WorkFile::of(record), &**names))
    }

    /// The lists of names that one run has published.
    pub(crate) fn records_of(&self, run: &str) -> impl Iterator<Item = &Names> {
        self.records()
            .filter(move |(kind, _)| *kind == WorkFile::Names { run })
            .map(|(_, names)| names)
    }

    pub(crate) fn recorded_paths(&self) -> impl Iterator<Item = &str> {
        self.names.values().flat_map(|names| names.paths())
    }

    /// The claims' names, less those of runs whose commit is the dataset.
    pub(crate) fn open_claims(&self) -> Vec<&str> {
        let is_committed = |names: &Names| names.to.as_deref() == Some(self.fingerprint());
        let mut open = Vec::new();
        for (name, kind) in self.work.files() {
            if let WorkFile::Claim { run } = kind
                && !self.records_of(run).any(is_committed)
            {
                open.push(name);
            }
        }
        open
    }
}
