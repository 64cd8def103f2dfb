//! A place that a dataset is written to: what is there already, and the protocol that changes it.
//!
//! Any run may pause at any step, and wake after others have come and gone. Three rules keep that
//! safe:
//!
//! 1. A name is [reserved](reserve) for one file's bytes before that file appears.
//! 2. The manifest is [replaced](commit) only if it is unchanged, and lists no name that was
//!    [retired](numbers).
//! 3. A file is [removed](sweep) only once its name is retired, or is [discarded](discard) by the
//!    one writer that could commit it.

pub(crate) mod claim;
mod commit;
mod discard;
mod errors;
mod numbers;
pub(crate) mod output;
mod reservations;
mod reserve;
mod run;
mod staging;
mod state;
mod sweep;
mod version1;
mod work;

use std::collections::{BTreeSet, HashMap, HashSet};

use shardpack_format::manifest::{Manifest, StoredFile};
use shardpack_format::names::{MANIFEST, Numbered, SPARE_MANIFEST, WORK_FOLDER};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};
use shardpack_storage::{Store, StoreExt};

use self::claim::{Claim, Job};
use self::errors::{CHOOSE_EMPTY_FOLDER, unknown_file};
use self::numbers::{Decided, Used};
use self::run::Role;
use self::state::State;
use self::sweep::Sweep;
use self::work::{Work, WorkFile};

pub(crate) use self::commit::Outcome;
pub(crate) use self::reserve::NewFile;
pub(crate) use self::run::Run;
pub(crate) use self::staging::Target;

/// A destination as it was at one moment.
pub(crate) struct Destination {
    pub(crate) store: Store,
    /// The dataset's manifest, or an empty one.
    pub(crate) manifest: Manifest,
    /// Those of unfinished runs.
    pub(crate) claims: Vec<Claim>,
    state: State,
    /// The names that are neither the dataset's nor any run's.
    others: HashSet<Vec<u8>>,
}

impl Destination {
    /// As [`Self::look`], after putting back a manifest that a run was replacing when it died.
    pub(crate) fn open(store: &Store) -> Result<Self> {
        let destination = Self::look(store)?;
        if let Some(catalog) = destination.catalog()
            && catalog.is_from_spare()
        {
            restore_manifest(store, catalog.manifest_bytes())?;
            return Self::look(store);
        }
        Ok(destination)
    }

    /// As [`Self::open`], or for a dry run as [`Self::look`].
    pub(crate) fn open_unless(store: &Store, dry_run: bool) -> Result<Self> {
        if dry_run {
            Self::look(store)
        } else {
            Self::open(store)
        }
    }

    /// Looks at the destination and changes nothing.
    pub(crate) fn look(store: &Store) -> Result<Self> {
        store.check_writable()?;
        // A file is recorded before it is written, and the manifest has it before the record goes.
        // Looking in this order, no other run's file can seem to be unknown.
        let mut others = list_names(store)?;
        let mut state = State::empty(store);
        if !others.is_empty() {
            state = state
                .refreshed()
                .map_err(|error| explain_bad_manifest(store, error))?;
        }
        let claims = Claim::read_all(&state)?;
        let manifest = state.manifest().cloned().unwrap_or_default();
        let known_paths = manifest.files().chain(state.recorded_paths());
        for path in known_paths.chain([MANIFEST]) {
            let top_name = path.split('/').next().unwrap_or(path);
            others.remove(top_name.as_bytes());
        }
        Ok(Self {
            store: store.clone(),
            manifest,
            claims,
            state,
            others,
        })
    }

    /// The dataset that is there.
    pub(crate) fn catalog(&self) -> Option<&Catalog> {
        self.state.catalog.as_ref()
    }

    pub(crate) fn work(&self) -> &Work {
        &self.state.work
    }

    /// The names that the dataset has used. New files are numbered after them.
    pub(crate) fn used(&self) -> Used {
        self.state.used_and_listed()
    }

    /// The number of the next generation, if its indexes are to keep their names whatever other
    /// runs have begun.
    pub(crate) fn next_generation(&self) -> u32 {
        let mut used = self.used();
        used.extend(self.state.recorded_paths());
        // A manifest that was lost has left its indexes behind.
        let others = self.others.iter();
        used.extend(others.filter_map(|name| str::from_utf8(name).ok()));
        let mut last = used.last_generation();
        for generation in &self.manifest.generations {
            last = last.max(generation.number);
        }
        last.saturating_add(1)
    }

    /// Whether an unfinished job may have left files that only a change of the dataset can remove.
    pub(crate) fn has_unfinished_files(&self) -> bool {
        let decided = Decided::by(&self.manifest);
        self.state.records().any(|(kind, names)| {
            let is_of_writer = matches!(kind, WorkFile::WriterName { .. });
            !is_of_writer && names.paths().any(|path| !decided.contains(path))
        })
    }

    /// Fails if the destination lies in the tree that is to be read.
    pub(crate) fn check_outside(store: &Store, source: &Store) -> Result<()> {
        if source.contains(store) {
            return Err(Error::usage(format!("it lies inside the source {source}"))
                .at(store.to_string())
                .remedy("choose a folder outside it"));
        }
        Ok(())
    }

    /// Fails if it holds something, but no dataset.
    pub(crate) fn check_unused(self) -> Result<Self> {
        // An empty volume or a fresh clone has such names, and is still meant as empty.
        let is_visible = |name: &&Vec<u8>| !name.starts_with(b".") && *name != b"lost+found";
        if self.catalog().is_none()
            && let Some(name) = self.others.iter().filter(is_visible).min()
        {
            let cause = format!("it holds something else, such as {}", printable(name));
            return Err(self.refuse(&cause).remedy(CHOOSE_EMPTY_FOLDER));
        }
        Ok(self)
    }

    /// Fails unless a manifest can follow the dataset's with the names that it has: it must give no
    /// name to other bytes, and must know of every name that has been used here.
    pub(crate) fn check_precedes(&self, next: &Manifest) -> Result<()> {
        let hashes: HashMap<&str, &str> = self
            .manifest
            .stored_files()
            .map(|file| (file.path, file.blake3))
            .collect();
        let decided = Decided::by(&self.manifest);
        let is_reused = |file: &StoredFile<'_>| match hashes.get(file.path) {
            Some(hash) => *hash != file.blake3,
            None => decided.contains(file.path),
        };
        let used_next = Used::of(next);
        let mut used_here = self
            .manifest
            .own_files()
            .chain(self.manifest.retired.iter().map(String::as_str));
        let sign = if let Some(path) = used_here.find(|path| !used_next.contains(path)) {
            format!("it has got as far as {}, and that has not", printable(path))
        } else if let Some(file) = next.stored_files().find(is_reused) {
            format!(
                "the name {} cannot be given to that one's file",
                printable(file.path)
            )
        } else {
            return Ok(());
        };
        let cause = format!("it holds no earlier state of the dataset that is copied: {sign}");
        Err(self.refuse(&cause).remedy(
            "if it is the later one, copy the other way; else choose a new or empty folder",
        ))
    }

    /// A usage error whose place is the destination.
    pub(crate) fn refuse(&self, cause: &str) -> Error {
        Error::usage(cause).at(self.store.to_string())
    }

    /// Fails if something else has one of these names.
    pub(crate) fn check_free(&self, files: &[String]) -> Result<()> {
        for path in files {
            if self.others.contains(path.as_bytes()) {
                return Err(unknown_file(&self.store, path));
            }
        }
        Ok(())
    }

    pub(crate) fn unfinished_jobs(&self) -> impl Iterator<Item = &Job> {
        self.claims.iter().filter_map(|claim| claim.job.as_ref())
    }

    /// Fails if a job is unfinished here, unless it is this one.
    pub(crate) fn admit(&self, job: &Job) -> Result<()> {
        let resumes = self.unfinished_jobs().any(|earlier| job.resumes(earlier));
        if !resumes && let Some(Job { work, input, .. }) = self.unfinished_jobs().next() {
            let cause = format!("another job is unfinished there: {work}, of {input}");
            let remedy = "run that one again to finish it, discard it with `pack --overwrite`, \
                          or choose another folder";
            return Err(self.refuse(&cause).remedy(remedy));
        }
        Ok(())
    }

    /// Begins a job that is to write these files, in place of any that is unfinished.
    pub(crate) fn claim(&self, job: Option<Job>, files: &[String]) -> Result<Run> {
        self.check_free(files)?;
        let mut splits = BTreeSet::new();
        for name in files.iter().filter_map(|path| Numbered::parse(path)) {
            splits.insert(name.series.split().to_owned());
        }
        let claim = Claim {
            run: self.store.unique_name(),
            job,
            splits,
        };
        let state = claim.replace(&self.state)?;
        Ok(Run::new(claim.run.clone(), Role::Job(claim), state))
    }

    /// Begins a part of the job that has this claim.
    pub(crate) fn join(&self, claim: &Claim) -> Run {
        let role = Role::Job(claim.clone());
        Run::new(self.store.unique_name(), role, self.state.clone())
    }

    /// Begins a writer's run. It leaves no trace until it has a file.
    pub(crate) fn begin_writer(&self, split: &str) -> Run {
        let role = Role::Writer {
            split: split.into(),
        };
        Run::new(self.store.unique_name(), role, self.state.clone())
    }

    /// Stops the unfinished jobs. The next commit removes their files.
    pub(crate) fn discard_claims(&self) -> Result<()> {
        for claim in &self.claims {
            self.work().remove(&claim.name())?;
        }
        Ok(())
    }

    /// Leaves the dataset as it is, and clears what dead runs have left.
    pub(crate) fn keep(&self) -> Result<()> {
        if !self.others.contains(WORK_FOLDER.as_bytes()) {
            return Ok(());
        }
        let sweep = Sweep {
            taken_over: self.claims.iter().map(Claim::name).collect(),
            ..Sweep::default()
        };
        sweep.run(&self.state)
    }
}

fn list_names(store: &Store) -> Result<HashSet<Vec<u8>>> {
    match store.names("") {
        Ok(names) => Ok(names.into_iter().collect()),
        Err(error) if store.writes_whole() => Err(error),
        Err(error) => match error.kind() {
            ErrorKind::NotFound => Ok(HashSet::new()),
            ErrorKind::Usage => Err(error.remedy(CHOOSE_EMPTY_FOLDER)),
            _ => Err(error),
        },
    }
}

fn explain_bad_manifest(store: &Store, error: Error) -> Error {
    if error.kind() != ErrorKind::Data {
        return error;
    }
    let reason = error.cause();
    let cause = format!("it holds a {MANIFEST} that cannot be read ({reason})");
    Error::usage(cause)
        .at(store.to_string())
        .remedy(CHOOSE_EMPTY_FOLDER)
}

fn restore_manifest(store: &Store, bytes: &[u8]) -> Result<()> {
    if store.renames() {
        // Version 1 left the spare. If another run has put a manifest there by now, that stays.
        return match store.replace(MANIFEST, None, bytes, SPARE_MANIFEST) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            replaced => replaced,
        };
    }
    store.sync_folder(WORK_FOLDER)?;
    let mut sink = store.overwrite(MANIFEST)?;
    sink.write(bytes)?;
    sink.finish()?;
    store.sync_folder("")
}
