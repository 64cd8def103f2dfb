//! What must hold after every operation, and when all runs have ended.

use std::collections::{BTreeMap, HashMap, HashSet};

use shardpack_format::manifest::Manifest;
use shardpack_format::names::{MANIFEST, SPARE_MANIFEST};
use shardpack_packer::{ErrorKind, Result};

use crate::faulty::{Faulty, Medium, Seen};
use crate::jobs::{Fingerprint, Job};

type Files<'a> = BTreeMap<&'a str, Seen<'a>>;
type Checked = std::result::Result<(), String>;

pub struct Watch {
    pub jobs: Vec<Job>,
    /// The first fault that each check has found, so that an early one hides no worse one.
    pub faults: BTreeMap<&'static str, String>,
    faulty: Faulty,
    medium: Medium,
    changes_checked: usize,
    /// The manifest that readers get, with the id of its content.
    committed: Option<(usize, Manifest)>,
    fingerprints: HashSet<String>,
    /// The hash that manifests have given each name.
    listed_hashes: HashMap<String, String>,
    /// The hash of what has been under each name, and the run that put it there.
    stored: HashMap<String, (String, Option<usize>)>,
    /// Hashes by the id and the size of a content.
    hashes: HashMap<(usize, usize), String>,
    /// A file that was damaged from the start, until it is whole.
    damaged: Option<&'static str>,
    /// For each run that has begun, how many commits there had been by then.
    began_after: HashMap<usize, usize>,
    killed: HashSet<usize>,
    /// The ids of the contents that have appeared outside the work folder.
    shown: HashSet<usize>,
    /// Files that appeared after another run's commit, with the run that wrote each.
    late: HashMap<String, usize>,
}

impl Watch {
    pub fn new(
        faulty: &Faulty,
        medium: Medium,
        jobs: Vec<Job>,
        damaged: Option<&'static str>,
    ) -> Self {
        let mut watch = Self {
            jobs,
            faults: BTreeMap::new(),
            faulty: faulty.clone(),
            medium,
            changes_checked: faulty.changes(),
            committed: None,
            fingerprints: HashSet::new(),
            listed_hashes: HashMap::new(),
            stored: HashMap::new(),
            hashes: HashMap::new(),
            damaged,
            began_after: HashMap::new(),
            killed: HashSet::new(),
            shown: HashSet::new(),
            late: HashMap::new(),
        };
        watch.check_files(None);
        watch
    }

    pub fn note_kill(&mut self, run: usize) {
        self.killed.insert(run);
    }

    /// Checks the store, which only `run` can have changed since the last check.
    pub fn check(&mut self, run: usize) {
        self.began_after
            .entry(run)
            .or_insert(self.fingerprints.len());
        let changes = self.faulty.changes();
        if std::mem::replace(&mut self.changes_checked, changes) != changes {
            self.check_files(Some(run));
        }
    }

    /// A run that says it has succeeded must have left a dataset that was committed.
    pub fn check_result(&mut self, run: usize, result: &Result<Fingerprint>) {
        let checked = match result {
            Ok(Some(fingerprint)) if !self.fingerprints.contains(fingerprint) => {
                Err("has succeeded with a dataset that was never committed".into())
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                Err(format!("has ended in {error}"))
            }
            _ => Ok(()),
        };
        self.note("results", Some(run), checked);
    }

    /// Whatever has happened, an overwrite must succeed and clear it all away.
    pub fn check_recovery(&mut self, overwritten: Result<Fingerprint>) {
        self.check_files(None);
        let checked = match overwritten {
            Ok(_) => self.faulty.inspect(|files| self.check_tidy(files)),
            Err(error) => Err(format!("has failed: {error}")),
        };
        self.note("recovery", None, checked);
    }

    fn note(&mut self, check: &'static str, run: Option<usize>, checked: Checked) {
        if let Err(what) = checked {
            let who = run.map_or("the last overwrite".into(), |run| {
                format!("{:?}", self.jobs[run])
            });
            self.faults.entry(check).or_insert(format!("{who} {what}"));
        }
    }

    fn check_files(&mut self, run: Option<usize>) {
        self.faulty.clone().inspect(|files| {
            let checked = self.check_commit(run, files);
            self.note("commits", run, checked);
            let checked = self.check_committed_files(files);
            self.note("damage", run, checked);
            // On a blob mount a file shows while it is written, and a torn one is written again.
            if self.medium != Medium::BlobMount {
                let checked = self.check_names(run, files);
                self.note("names", run, checked);
            }
        });
    }

    /// A dataset never vanishes, and a commit loses only what its job is to replace.
    fn check_commit(&mut self, run: Option<usize>, files: &Files<'_>) -> Checked {
        let current_id = self.committed.as_ref().map(|(id, _)| *id);
        let mut candidates = [MANIFEST, SPARE_MANIFEST]
            .into_iter()
            .filter_map(|path| files.get(path));
        let found = candidates.find_map(|file| match current_id == Some(file.id) {
            true => Some(None),
            false => Some(Some((file.id, Manifest::parse(file.bytes).ok()?))),
        });
        let (id, manifest) = match found {
            None if current_id.is_some() => return Err("has removed the manifest".into()),
            None | Some(None) => return Ok(()),
            Some(Some(new)) => new,
        };
        let before = self
            .committed
            .replace((id, manifest.clone()))
            .map(|(_, before)| before)
            .unwrap_or_default();
        if before.fingerprint != manifest.fingerprint
            && !self.fingerprints.insert(manifest.fingerprint.clone())
        {
            return Err("has brought back an earlier dataset".into());
        }
        for file in manifest.stored_files() {
            if self
                .listed_hashes
                .entry(file.path.into())
                .or_insert_with(|| file.blake3.into())
                != file.blake3
            {
                return Err(format!("has committed other bytes as {}", file.path));
            }
        }
        for (name, split) in &before.splits {
            let shards: Vec<_> = manifest
                .splits
                .get(name)
                .iter()
                .flat_map(|split| split.shards())
                .collect();
            let is_kept = split.shards().all(|shard| shards.contains(&shard));
            if !is_kept && run.is_some_and(|run| !self.jobs[run].may_replace(name)) {
                return Err(format!("has lost samples of {name}"));
            }
        }
        Ok(())
    }

    fn check_committed_files(&mut self, files: &Files<'_>) -> Checked {
        let Some((_, manifest)) = &self.committed else {
            return Ok(());
        };
        for file in manifest.stored_files() {
            let found = files
                .get(file.path)
                .map(|seen| hash(&mut self.hashes, seen));
            let is_whole = found.is_some_and(|found| found == file.blake3);
            match (is_whole, self.damaged == Some(file.path)) {
                (true, true) => self.damaged = None,
                (true, false) | (false, true) => {}
                (false, false) if found.is_none() => {
                    return Err(format!("has removed the committed {}", file.path));
                }
                (false, false) => return Err(format!("has rewritten the committed {}", file.path)),
            }
        }
        Ok(())
    }

    /// No name is used again for other bytes.
    fn check_names(&mut self, run: Option<usize>, files: &Files<'_>) -> Checked {
        // A writer that takes back its own files gives up their names.
        let is_writer = run.is_some_and(|run| self.jobs[run].is_writer());
        self.stored.retain(|path, (_, owner)| {
            !is_writer || *owner != run || files.contains_key(path.as_str())
        });
        // Twins cannot be told apart, so one that wakes late may leave its own bytes under a retired name.
        let has_twins =
            self.jobs.contains(&Job::OverwriteTwin) && self.medium == Medium::ObjectStore;
        let late_run = run.filter(|run| self.began_after[run] < self.fingerprints.len());
        self.late
            .retain(|path, _| files.contains_key(path.as_str()));
        for (&path, seen) in files
            .iter()
            .filter(|(path, _)| !path.starts_with('.') && **path != MANIFEST)
        {
            if self.shown.insert(seen.id) {
                self.late.extend(late_run.map(|run| (path.into(), run)));
            }
            if seen.bytes == b"damaged" {
                continue;
            }
            let found = hash(&mut self.hashes, seen);
            let (first, _) = self
                .stored
                .entry(path.into())
                .or_insert_with(|| (found.into(), run));
            if first != found && !has_twins {
                return Err(format!("has used the name {path} again"));
            }
        }
        Ok(())
    }

    /// A run that wakes after it was overtaken removes what it then writes, unless it is killed first.
    fn check_tidy(&self, files: &Files<'_>) -> Checked {
        let listed: HashSet<&str> = self
            .committed
            .iter()
            .flat_map(|(_, manifest)| manifest.files())
            .collect();
        let is_excused = |path: &str| {
            self.late
                .get(path)
                .is_some_and(|run| self.killed.contains(run))
        };
        match files
            .keys()
            .find(|&&path| path != MANIFEST && !listed.contains(path) && !is_excused(path))
        {
            Some(path) if path.starts_with('.') => Err("has left a work file".into()),
            Some(path) => Err(format!("has left {path}")),
            None => Ok(()),
        }
    }
}

fn hash<'a>(known: &'a mut HashMap<(usize, usize), String>, file: &Seen<'_>) -> &'a str {
    known
        .entry((file.id, file.bytes.len()))
        .or_insert_with(|| blake3::hash(file.bytes).to_string())
}
