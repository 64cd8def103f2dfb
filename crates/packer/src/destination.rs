//! A place that a dataset is written to: what is there already, claiming it, and the commit.

use std::collections::{BTreeSet, HashSet};

use shardpack_format::manifest::Manifest;
use shardpack_format::names::{self, MANIFEST, SPARE_MANIFEST, WORK_FOLDER};
use shardpack_reader::Catalog;
use shardpack_storage::{Error, ErrorKind, Result, Store, parallel_map, printable};

use crate::work::{Claim, Work, Written};

const ELSEWHERE: &str = "choose a new or empty folder";

pub(crate) struct Destination {
    pub(crate) store: Store,
    pub(crate) work: Work,
    /// The dataset that is there.
    pub(crate) catalog: Option<Catalog>,
    /// Its manifest, or an empty one.
    pub(crate) manifest: Manifest,
    /// What an unfinished run left, until this one has made its own.
    claim: Claim,
    /// The names that are neither the dataset's nor that run's.
    others: HashSet<Vec<u8>>,
}

impl Destination {
    /// Looks at the destination and changes nothing. Fails if it holds something other than a dataset.
    pub(crate) fn examine(store: &Store, source: &Store) -> Result<Self> {
        let refuse = |cause: String, remedy| Error::usage(cause).at(store.to_string()).remedy(remedy);
        store.check_writable()?;
        if source.contains(store) {
            return Err(refuse(format!("it lies inside the source {source}"), "choose a folder outside it"));
        }
        let mut others: HashSet<Vec<u8>> = match store.names("") {
            Err(error) if error.kind() == ErrorKind::NotFound && store.local_path().is_some() => {
                HashSet::new()
            }
            Err(error) if error.kind() == ErrorKind::Usage && store.local_path().is_some() => {
                return Err(error.remedy(ELSEWHERE));
            }
            names => names?.into_iter().collect(),
        };
        let catalog = match others.is_empty().then_some(Ok(None)).unwrap_or_else(|| Catalog::find(store)) {
            Err(error) if error.kind() == ErrorKind::Data => {
                return Err(refuse(format!("it holds a {MANIFEST} that cannot be read"), ELSEWHERE));
            }
            found => found?,
        };
        let manifest = catalog.as_ref().map(|catalog| catalog.manifest().clone()).unwrap_or_default();
        let work = Work::open(store, others.contains(WORK_FOLDER.as_bytes()))?;
        let claim = work.claim()?;
        for ours in manifest.files().chain(claim.files.iter().map(String::as_str)).chain([MANIFEST]) {
            others.remove(ours.as_bytes());
        }
        // An empty volume or a fresh clone has such names, and is still meant as empty.
        let visible = others.iter().filter(|name| !name.starts_with(b".") && *name != b"lost+found");
        if let (None, Some(name)) = (&catalog, visible.min()) {
            return Err(refuse(format!("it holds something else, such as {}", printable(name)), ELSEWHERE));
        }
        Ok(Self { store: store.clone(), work, catalog, manifest, claim, others })
    }

    pub(crate) fn refuse(&self, cause: String, remedy: &str) -> Error {
        Error::usage(cause).at(self.store.to_string()).remedy(remedy)
    }

    /// Fails if another job is unfinished here, or if something else has one of these names.
    pub(crate) fn admit(&self, job: &str, files: &[String]) -> Result<()> {
        if let Some(path) = files.iter().find(|path| self.others.contains(path.as_bytes())) {
            return Err(self.refuse(
                format!("it holds a {path} that is not part of its dataset"),
                "move that file away",
            ));
        }
        // A run after which the manifest has changed got as far as its commit.
        match self
            .claim
            .job
            .as_ref()
            .filter(|other| *other != job && self.claim.base == self.manifest.fingerprint)
        {
            Some(other) => Err(self.refuse(
                format!("another job is unfinished there: {other}"),
                "run that one again to finish it, or choose another folder",
            )),
            None => Ok(()),
        }
    }

    /// Records the files as ours, before any of them is written.
    pub(crate) fn claim(&mut self, job: String, files: Vec<String>) -> Result<()> {
        let files =
            BTreeSet::from_iter(files.into_iter().chain(self.claim.files.drain(..))).into_iter().collect();
        self.claim = Claim {
            number: self.claim.number + 1,
            job: Some(job),
            base: self.manifest.fingerprint.clone(),
            files,
        };
        self.work.put_claim(&self.claim)?;
        // The last run died while it replaced the manifest, and the spare is about to be needed again.
        if let Some(catalog) = self.catalog.as_ref().filter(|catalog| catalog.is_from_spare()) {
            self.store.remove(MANIFEST)?;
            self.store.write(MANIFEST, catalog.manifest_bytes())?;
        }
        Ok(())
    }

    /// Passes on the result of writing. A job that fails on its data cannot succeed as it is, so it
    /// gives up its claim rather than stand in the way of a mended one. Its finished files stay.
    pub(crate) fn release_if_hopeless<T>(&self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Data) {
            self.work.put_claim(&Claim { number: self.claim.number + 1, job: None, ..self.claim.clone() })?;
        }
        result
    }

    /// Makes the files a dataset by writing its manifest, and then tidies up.
    pub(crate) fn commit(&self, files: &[Written], manifest: &Manifest, manifest_bytes: &[u8]) -> Result<()> {
        self.work.check_claim(&self.claim)?;
        self.work.place(files)?;
        let expected = self.catalog.as_ref().map(Catalog::manifest_bytes);
        if expected != Some(manifest_bytes) {
            self.store.replace(MANIFEST, expected, manifest_bytes, SPARE_MANIFEST)?;
        }
        let kept: HashSet<&str> = manifest.files().collect();
        let mut unused: Vec<&String> = self.claim.files.iter().collect();
        unused.retain(|path| !kept.contains(path.as_str()) && names::is_inside(path.as_bytes()));
        parallel_map(&unused, self.store.concurrency(), |path| self.store.remove(path))?;
        self.work.clear()
    }
}
