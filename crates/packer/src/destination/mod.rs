//! A place that a dataset is written to: what is there already, and the protocol that changes it.
//!
//! Any run may pause at any step, and wake after others have come and gone. Three rules keep that safe:
//!
//! 1. A name is [reserved](reserve) for one file's bytes before that file appears.
//! 2. The manifest is [replaced](commit) only if it is unchanged, and lists no name that was [retired](numbers).
//! 3. A file is [removed](sweep) only once its name is retired, or by the one writer that could commit it.

pub(crate) mod claim;
mod commit;
mod numbers;
pub(crate) mod output;
mod reserve;
mod run;
mod staging;
mod state;
mod sweep;
mod version1;
mod work;

use std::collections::HashSet;

use shardpack_format::manifest::Manifest;
use shardpack_format::names::{MANIFEST, Numbered, SPARE_MANIFEST, WORK_FOLDER};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};
use shardpack_storage::{Store, StoreExt};

use self::claim::{Claim, Job};
use self::numbers::{Decided, Used};
use self::run::Role;
use self::state::State;
use self::sweep::Sweep;
use self::work::{Work, WorkFile};

pub(crate) use self::commit::Outcome;
pub(crate) use self::reserve::NewFile;
pub(crate) use self::run::Run;
pub(crate) use self::staging::Target;

const ELSEWHERE: &str = "choose a new or empty folder";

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
        let Some(catalog) = destination
            .catalog()
            .filter(|catalog| catalog.is_from_spare())
        else {
            return Ok(destination);
        };
        restore_manifest(store, catalog.manifest_bytes())?;
        Self::look(store)
    }

    /// Looks at the destination and changes nothing.
    pub(crate) fn look(store: &Store) -> Result<Self> {
        store.check_writable()?;
        // A file is recorded before it is written, and the manifest has it before the record goes.
        // Looking in this order, no other run's file can seem a stranger's.
        let mut others: HashSet<Vec<u8>> = match store.names("") {
            Err(error) if error.kind() == ErrorKind::NotFound && !store.writes_whole() => {
                HashSet::new()
            }
            Err(error) if error.kind() == ErrorKind::Usage && !store.writes_whole() => {
                return Err(error.remedy(ELSEWHERE));
            }
            names => names?.into_iter().collect(),
        };
        let mut state = State::empty(store);
        if !others.is_empty() {
            state = state
                .refreshed()
                .map_err(|error| explain_bad_manifest(store, error))?;
        }
        let claims = Claim::read_all(&state)?;
        let manifest = state.manifest().cloned().unwrap_or_default();
        for ours in manifest
            .files()
            .chain(state.recorded_paths())
            .chain([MANIFEST])
        {
            others.remove(ours.split('/').next().unwrap_or(ours).as_bytes());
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

    /// The number of the next generation, if its indexes are to keep their names whatever other runs have begun.
    pub(crate) fn next_generation(&self) -> u32 {
        let mut used = self.used();
        used.extend(self.state.recorded_paths());
        // A manifest that was lost has left its indexes behind.
        used.extend(
            self.others
                .iter()
                .filter_map(|name| str::from_utf8(name).ok()),
        );
        let recorded = self
            .manifest
            .generations
            .iter()
            .map(|generation| generation.number);
        recorded
            .fold(used.last_generation(), u32::max)
            .saturating_add(1)
    }

    /// Whether an unfinished job may have left files that only a change of the dataset can remove.
    pub(crate) fn has_unfinished_files(&self) -> bool {
        let decided = Decided::by(&self.manifest);
        let of_jobs = self
            .state
            .records()
            .filter(|(kind, _)| !matches!(kind, WorkFile::WriterName { .. }));
        of_jobs
            .flat_map(|(_, names)| names.paths())
            .any(|path| !decided.contains(path))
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
        let visible = self
            .others
            .iter()
            .filter(|name| !name.starts_with(b".") && *name != b"lost+found");
        match visible.min().filter(|_| self.catalog().is_none()) {
            Some(name) => Err(self.refuse(
                format!("it holds something else, such as {}", printable(name)),
                ELSEWHERE,
            )),
            None => Ok(self),
        }
    }

    pub(crate) fn refuse(&self, cause: String, remedy: &str) -> Error {
        Error::usage(cause)
            .at(self.store.to_string())
            .remedy(remedy)
    }

    /// Fails if something else has one of these names.
    pub(crate) fn check_free(&self, files: &[String]) -> Result<()> {
        match files
            .iter()
            .find(|path| self.others.contains(path.as_bytes()))
        {
            Some(path) => Err(stranger(&self.store, path)),
            None => Ok(()),
        }
    }

    pub(crate) fn unfinished_jobs(&self) -> impl Iterator<Item = &Job> {
        self.claims.iter().filter_map(|claim| claim.job.as_ref())
    }

    /// Fails if a job is unfinished here, unless it is this one.
    pub(crate) fn admit(&self, job: &Job) -> Result<()> {
        let resumes = self.unfinished_jobs().any(|earlier| job.resumes(earlier));
        match self.unfinished_jobs().next().filter(|_| !resumes) {
            Some(Job { work, input, .. }) => Err(self.refuse(
                format!("another job is unfinished there: {work}, of {input}"),
                "run that one again to finish it, discard it with `pack --overwrite`, or choose another folder",
            )),
            None => Ok(()),
        }
    }

    /// Begins a job that is to write these files, in place of any that is unfinished.
    pub(crate) fn claim(&self, job: Option<Job>, files: &[String]) -> Result<Run> {
        self.check_free(files)?;
        let names = files.iter().filter_map(|path| Numbered::parse(path));
        let splits = names.map(|name| name.series.split().to_owned()).collect();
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
        Run::new(
            self.store.unique_name(),
            Role::Job(claim.clone()),
            self.state.clone(),
        )
    }

    /// Begins a writer's run. It leaves no trace until it has a file.
    pub(crate) fn begin_writer(&self, split: &str) -> Run {
        Run::new(
            self.store.unique_name(),
            Role::Writer {
                split: split.into(),
            },
            self.state.clone(),
        )
    }

    /// Stops the unfinished jobs. The next commit removes their files.
    pub(crate) fn discard_claims(&self) -> Result<()> {
        self.claims
            .iter()
            .try_for_each(|claim| self.work().remove(&claim.name()))
    }

    /// Leaves the dataset as it is, and clears what dead runs have left.
    pub(crate) fn keep(&self) -> Result<()> {
        if !self.others.contains(WORK_FOLDER.as_bytes()) {
            return Ok(());
        }
        Sweep {
            taken_over: self.claims.iter().map(Claim::name).collect(),
            ..Sweep::default()
        }
        .run(&self.state)
    }
}

fn stranger(store: &Store, path: &str) -> Error {
    Error::usage(format!("it holds a {path} that is not part of its dataset"))
        .at(store.to_string())
        .remedy("move that file away")
}

fn explain_bad_manifest(store: &Store, error: Error) -> Error {
    if error.kind() != ErrorKind::Data {
        return error;
    }
    let cause = error.cause();
    Error::usage(format!(
        "it holds a {MANIFEST} that cannot be read ({cause})"
    ))
    .at(store.to_string())
    .remedy(ELSEWHERE)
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
