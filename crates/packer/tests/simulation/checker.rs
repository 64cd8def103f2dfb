//! What must hold after every operation, and when all runs have ended.

use std::collections::{BTreeMap, HashMap, HashSet};

use shardpack_format::manifest::Manifest;
use shardpack_format::names::{MANIFEST, SPARE_MANIFEST};
use shardpack_packer::{ErrorKind, Result};

use crate::faulty::{Faulty, Medium, Seen};
use crate::jobs::{Fingerprint, Job};

type Files<'a> = BTreeMap<&'a str, Seen<'a>>;
type Checked<T = ()> = std::result::Result<T, String>;

pub struct Checker {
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

impl Checker {
    pub fn new(
        faulty: &Faulty,
        medium: Medium,
        jobs: Vec<Job>,
        damaged: Option<&'static str>,
    ) -> Self {
        let mut checker = Self {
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
        checker.check_files(None);
        checker
    }

    pub fn note_kill(&mut self, run: usize) {
        self.killed.insert(run);
    }

    /// Checks the store, which only `run` can have changed since the last check.
    pub fn check(&mut self, run: usize) {
        let commits = self.fingerprints.len();
        self.began_after.entry(run).or_insert(commits);
        let changes = self.faulty.changes();
        if changes != self.changes_checked {
            self.changes_checked = changes;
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
            let who = match run {
                Some(run) => format!("{:?}", self.jobs[run]),
                None => "the last overwrite".into(),
            };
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
        let Some((id, manifest)) = self.new_manifest(files)? else {
            return Ok(());
        };
        let replaced = self.committed.replace((id, manifest.clone()));
        let (_, before) = replaced.unwrap_or_default();
        let is_change = before.fingerprint != manifest.fingerprint;
        if is_change && !self.fingerprints.insert(manifest.fingerprint.clone()) {
            return Err("has brought back an earlier dataset".into());
        }
        for file in manifest.stored_files() {
            let listed = self.listed_hashes.entry(file.path.into());
            if listed.or_insert_with(|| file.blake3.into()) != file.blake3 {
                return Err(format!("has committed other bytes as {}", file.path));
            }
        }
        for (name, split) in &before.splits {
            let now = manifest.splits.get(name);
            let shards: Vec<_> = now.iter().flat_map(|split| split.shards()).collect();
            let is_kept = split.shards().all(|shard| shards.contains(&shard));
            if !is_kept && run.is_some_and(|run| !self.jobs[run].may_replace(name)) {
                return Err(format!("has lost samples of {name}"));
            }
        }
        Ok(())
    }

    /// The manifest that readers get now, with the id of its content, unless that is the one they
    /// got before.
    fn new_manifest(&self, files: &Files<'_>) -> Checked<Option<(usize, Manifest)>> {
        let current_id = self.committed.as_ref().map(|(id, _)| *id);
        for path in [MANIFEST, SPARE_MANIFEST] {
            let Some(file) = files.get(path) else {
                continue;
            };
            if current_id == Some(file.id) {
                return Ok(None);
            }
            if let Ok(manifest) = Manifest::parse(file.bytes) {
                return Ok(Some((file.id, manifest)));
            }
        }
        match current_id {
            Some(_) => Err("has removed the manifest".into()),
            None => Ok(None),
        }
    }

    fn check_committed_files(&mut self, files: &Files<'_>) -> Checked {
        let Some((_, manifest)) = &self.committed else {
            return Ok(());
        };
        for file in manifest.stored_files() {
            let seen = files.get(file.path);
            let is_whole = seen.is_some_and(|seen| hash(&mut self.hashes, seen) == file.blake3);
            if self.damaged == Some(file.path) {
                if is_whole {
                    self.damaged = None;
                }
            } else if seen.is_none() {
                return Err(format!("has removed the committed {}", file.path));
            } else if !is_whole {
                return Err(format!("has rewritten the committed {}", file.path));
            }
        }
        Ok(())
    }

    /// No name is used again for other bytes.
    fn check_names(&mut self, run: Option<usize>, files: &Files<'_>) -> Checked {
        let exists = |path: &str| files.contains_key(path);
        if run.is_some_and(|run| self.jobs[run].is_writer()) {
            // A writer that takes back its own files gives up their names.
            self.stored
                .retain(|path, (_, owner)| *owner != run || exists(path));
        }
        // Twins cannot be told apart, so one that wakes late may leave its own bytes under a
        // retired name.
        let has_twins =
            self.jobs.contains(&Job::OverwriteTwin) && self.medium == Medium::ObjectStore;
        let late_run = run.filter(|run| self.began_after[run] < self.fingerprints.len());
        self.late.retain(|path, _| exists(path));
        for (&path, seen) in files {
            if path.starts_with('.') || path == MANIFEST {
                continue;
            }
            let is_new = self.shown.insert(seen.id);
            if is_new && let Some(run) = late_run {
                self.late.insert(path.into(), run);
            }
            if seen.bytes == b"damaged" {
                continue;
            }
            let found = hash(&mut self.hashes, seen);
            let stored = self.stored.entry(path.into());
            let (first, _) = stored.or_insert_with(|| (found.into(), run));
            if first != found && !has_twins {
                return Err(format!("has used the name {path} again"));
            }
        }
        Ok(())
    }

    /// A run that wakes after it was overtaken removes what it then writes, unless it is killed
    /// first.
    fn check_tidy(&self, files: &Files<'_>) -> Checked {
        let mut listed = HashSet::from([MANIFEST]);
        if let Some((_, manifest)) = &self.committed {
            listed.extend(manifest.files());
        }
        for &path in files.keys() {
            let late_run = self.late.get(path);
            if listed.contains(path) || late_run.is_some_and(|run| self.killed.contains(run)) {
                continue;
            }
            if path.starts_with('.') {
                return Err("has left a work file".into());
            }
            return Err(format!("has left {path}"));
        }
        Ok(())
    }
}

fn hash<'a>(known: &'a mut HashMap<(usize, usize), String>, file: &Seen<'_>) -> &'a str {
    known
        .entry((file.id, file.bytes.len()))
        .or_insert_with(|| blake3::hash(file.bytes).to_string())
}
