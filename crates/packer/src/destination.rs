//! What is at the destination already, and whether a pack may go there.

use std::collections::HashSet;

use shardpack_format::manifest::Manifest;
use shardpack_format::names;
use shardpack_reader::Catalog;
use shardpack_storage::{Error, ErrorKind, Result, Store, printable};

use crate::plan::Plan;
use crate::tally::Tally;
use crate::work::{Claim, FOLDER, Work};

const ELSEWHERE: &str = "choose a new or empty folder";

pub(crate) struct Destination {
    pub(crate) store: Store,
    pub(crate) work: Work,
    catalog: Option<Catalog>,
    /// That of the dataset which is there; empty if there is none.
    pub(crate) manifest: Manifest,
    /// What an unfinished run left.
    claim: Option<Claim>,
    /// The names that are neither the dataset's nor that run's.
    others: HashSet<Vec<u8>>,
}

impl Destination {
    /// Looks at the destination and changes nothing.
    pub(crate) fn examine(store: Store, source: &Store) -> Result<Self> {
        let refuse = |cause: String, remedy| Error::usage(cause).at(store.to_string()).remedy(remedy);
        if source.contains(&store) {
            return Err(refuse(format!("it lies inside the source {source}"), "choose a folder outside it"));
        }
        let mut others: HashSet<Vec<u8>> = match store.names("") {
            Err(error) if error.kind() == ErrorKind::NotFound => HashSet::new(),
            Err(error) if error.kind() == ErrorKind::Usage => return Err(error.remedy(ELSEWHERE)),
            names => names?.into_iter().collect(),
        };
        let catalog = match Catalog::find(&store) {
            Err(error) if error.kind() == ErrorKind::Data => {
                return Err(refuse(format!("it holds a {} that cannot be read", names::MANIFEST), ELSEWHERE));
            }
            found => found?,
        };
        let manifest = catalog.as_ref().map(|catalog| catalog.manifest().clone());
        let work = Work::new(&store);
        let claim = work.claim()?;
        let claimed = claim.iter().flat_map(|claim| &claim.files).map(String::as_str);
        for ours in manifest.iter().flat_map(Manifest::files).chain(claimed).chain([names::MANIFEST, FOLDER])
        {
            others.remove(ours.as_bytes());
        }
        // An empty volume or a fresh clone has such names, and is still meant as empty.
        let visible = others.iter().filter(|name| !name.starts_with(b".") && *name != b"lost+found");
        if let (None, Some(name)) = (&manifest, visible.min()) {
            return Err(refuse(format!("it holds something else, such as {}", printable(name)), ELSEWHERE));
        }
        Ok(Self { store, work, catalog, manifest: manifest.unwrap_or_default(), claim, others })
    }

    /// Fails unless the plan only adds to what is there. `job` tells a rerun from another pack.
    pub(crate) fn admit(&self, plan: &Plan, job: &str) -> Result<()> {
        let refuse =
            |cause: String, remedy: &str| Err(Error::usage(cause).at(self.store.to_string()).remedy(remedy));
        if let Some(split) = plan.splits.iter().find(|split| self.manifest.splits.contains_key(&split.name)) {
            let remedy = "choose another folder, or name a new split with --split";
            return refuse(format!("it holds a dataset with the split {} already", split.name), remedy);
        }
        let mut shards = self.manifest.splits.values().flat_map(|split| split.shards());
        if let Some(shard) = shards.find(|shard| shard.format != plan.format()) {
            return refuse(
                format!("it holds {} shards", shard.format),
                &format!("pass --format {}", shard.format),
            );
        }
        if let Some(path) = plan.files().into_iter().find(|path| self.others.contains(path.as_bytes())) {
            return refuse(
                format!("it holds a {path} that is not part of its dataset"),
                "move that file away",
            );
        }
        match &self.claim {
            Some(claim) if claim.job != job && !self.is_committed(claim) => refuse(
                format!("another pack is unfinished there, of {}", claim.job),
                "run that one again to finish it, or choose another folder",
            ),
            _ => Ok(()),
        }
    }

    /// The fields of the splits that are there already. A damaged split is for `validate` to report.
    pub(crate) fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        for segment in self.manifest.splits.values().flat_map(|split| &split.segments) {
            if let Some(Ok(fields)) = self.catalog.as_ref().map(|catalog| catalog.index(segment)?.fields(0)) {
                tally.add_split(
                    &fields.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(),
                    segment.samples(),
                );
            }
        }
        tally
    }

    /// Records the plan's files as ours, before any of them is written.
    pub(crate) fn claim(&self, plan: &Plan, job: String) -> Result<()> {
        // A run that died while committing has moved some files into place.
        let committed: HashSet<&str> = self.manifest.files().collect();
        for path in self.claim.iter().flat_map(|claim| &claim.files) {
            if !committed.contains(path.as_str()) && names::is_inside(path.as_bytes()) {
                self.store.remove(path)?;
            }
        }
        self.work.set_claim(&Claim { job, files: plan.files() })
    }

    /// Whether the run died with nothing left to do but tidy up.
    fn is_committed(&self, claim: &Claim) -> bool {
        self.manifest.files().any(|path| claim.files.last().is_some_and(|last| last == path))
    }
}
