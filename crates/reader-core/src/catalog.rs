//! A dataset's manifest, and the way from it to each split.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_format::manifest::{Manifest, Segment, Shard, Split as SplitRecord};
use shardpack_format::{Error as FormatError, limits, names};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};
use shardpack_storage::{CachePlace, Store, StoreExt};

use crate::split::Split;
use crate::{Dataset, Options, SegmentIndex, index};

/// So many shards are looked for, to tell a missing one from a store that is gone.
const MAX_SHARDS_PROBED: usize = 8;

/// All splits of a dataset, as its manifest described them when it was opened. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Catalog {
    store: Store,
    shard_store: Store,
    found: Arc<Found>,
    cache: Option<(CachePlace, Option<u64>)>,
    /// The split that is read through it, if it is a dataset's. A change to the others is none of its business.
    open_split: Option<Arc<str>>,
}

#[derive(Debug)]
struct Found {
    manifest: Manifest,
    bytes: Vec<u8>,
    from_spare: bool,
    /// For shards that have no index on storage, the indexes by path.
    indexes: Option<BTreeMap<String, Bytes>>,
}

impl Catalog {
    /// Reads the manifest. Fails if there is none, or it is damaged.
    pub fn open(store: Store) -> Result<Self> {
        Self::find(&store)?.ok_or_else(|| explain_absence(&store))
    }

    /// As [`Self::open`], with the cache and the storage's settings that the options have.
    pub fn open_with(location: &OsStr, options: &Options) -> Result<Self> {
        if options.cache.is_none() && options.cache_size.is_some() {
            return Err(Error::usage("cache_size needs a cache")
                .remedy("give one in memory or in a folder"));
        }
        let catalog = Self::open(Store::with_options(location, &options.storage_options)?)?;
        Ok(match &options.cache {
            Some(place) => catalog.with_cache(place.clone(), options.cache_size),
            None => catalog,
        })
    }

    fn new(store: &Store, shard_store: Store, found: Found) -> Self {
        Self {
            store: store.clone(),
            shard_store,
            found: Arc::new(found),
            cache: None,
            open_split: None,
        }
    }

    /// As [`Self::open`], but gives `None` if there is no manifest.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        let read = |path| {
            let Some(bytes) = store.read(path, limits::MANIFEST_BYTES)? else {
                return Ok(None);
            };
            let manifest = Manifest::parse(&bytes)
                .map_err(|error| rejected(error, store.describe(path), RESTORE_MANIFEST))?;
            Ok(Some(Found {
                manifest,
                bytes,
                from_spare: path == names::SPARE_MANIFEST,
                indexes: None,
            }))
        };
        let is_lost = |found: &Result<Option<Found>>| match found {
            Ok(found) => found.is_none(),
            Err(error) => error.kind() == ErrorKind::Data,
        };
        let mut found = read(names::MANIFEST);
        if is_lost(&found) && !store.writes_whole() {
            // A writer removes the spare once the manifest is whole, so one of these two finds it.
            found = Some(read(names::SPARE_MANIFEST))
                .filter(|spare| !is_lost(spare))
                .unwrap_or_else(|| read(names::MANIFEST));
        }
        let Some(found) = found? else { return Ok(None) };
        let elsewhere = found
            .manifest
            .shard_location
            .as_ref()
            .map(|location| Store::with_options(location, store.options()));
        let shard_store = elsewhere.transpose()?.unwrap_or_else(|| store.clone());
        Ok(Some(Self::new(store, shard_store, found)))
    }

    /// A dataset of shards whose manifest and indexes exist only in memory.
    pub fn in_memory(
        store: &Store,
        mut manifest: Manifest,
        indexes: BTreeMap<String, Bytes>,
    ) -> Self {
        let found = Found {
            bytes: manifest.seal(),
            manifest,
            from_spare: false,
            indexes: Some(indexes),
        };
        Self::new(store, store.clone(), found)
    }

    /// The same files as another manifest describes them, which has no stored bytes.
    pub(crate) fn with_manifest(&self, manifest: Manifest) -> Self {
        let found = Found {
            manifest,
            bytes: Vec::new(),
            from_spare: false,
            indexes: self.found.indexes.clone(),
        };
        Self {
            found: Arc::new(found),
            ..self.clone()
        }
    }

    /// The same dataset, read from a copy of its shards.
    #[must_use]
    pub fn with_shard_store(self, shard_store: Store) -> Self {
        Self {
            shard_store,
            ..self
        }
    }

    /// Whether its indexes are files.
    pub fn is_indexed(&self) -> bool {
        self.found.indexes.is_none()
    }

    /// Where its shards lie: as a rule, where it does.
    pub fn shard_store(&self) -> &Store {
        &self.shard_store
    }

    /// Makes the datasets opened from here keep what they read of their shards, up to `most_bytes`
    /// or by default half of what is free.
    #[must_use]
    pub fn with_cache(self, place: CachePlace, most_bytes: Option<u64>) -> Self {
        Self {
            cache: Some((place, most_bytes)),
            ..self
        }
    }

    /// What [`Self::with_cache`] was given.
    pub fn cache(&self) -> Option<&(CachePlace, Option<u64>)> {
        self.cache.as_ref()
    }

    /// Where the dataset lies.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.found.manifest
    }

    /// The manifest as it is stored.
    pub fn manifest_bytes(&self) -> &[u8] {
        &self.found.bytes
    }

    /// Whether the manifest was read from the copy that a writer on a blob mount keeps for a moment.
    pub fn is_from_spare(&self) -> bool {
        self.found.from_spare
    }

    /// The named split, or all of them for `None`. Fails if there is no such split.
    pub fn splits(&self, name: Option<&str>) -> Result<Vec<(&str, &SplitRecord)>> {
        let all = self
            .manifest()
            .splits
            .iter()
            .map(|(name, split)| (name.as_str(), split));
        let chosen: Vec<_> = all
            .filter(|(found, _)| name.is_none_or(|name| name == *found))
            .collect();
        match name {
            Some(name) if chosen.is_empty() => {
                let known = self.manifest().splits.keys().map(String::as_str);
                Err(self
                    .choose(format!("it has no split {name:?}"))
                    .suggest(name, known))
            }
            _ => Ok(chosen),
        }
    }

    /// Opens a split. `None` stands for the only one, or else `train`.
    pub fn dataset(&self, split: Option<&str>) -> Result<Dataset> {
        let chosen = match self.splits(split)?.as_slice() {
            &[only] => Some(only),
            several => several.iter().copied().find(|(name, _)| *name == "train"),
        };
        let (name, record) =
            chosen.ok_or_else(|| self.choose("it has several splits and none is train".into()))?;
        let catalog = Self {
            open_split: Some(name.into()),
            ..self.clone()
        };
        Ok(Dataset::whole(Split::open(catalog, name, record)?))
    }

    /// Opens the index of one of the manifest's segments.
    pub fn index(&self, segment: &Segment) -> Result<SegmentIndex> {
        index::open(
            &self.store,
            segment,
            self.found
                .indexes
                .as_ref()
                .and_then(|all| all.get(&segment.index.path)),
        )
        .map_err(|error| self.explain(error))
    }

    /// Says what it means that one of the dataset's files is missing or not as the manifest has it.
    pub fn explain(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Data) {
            return error;
        }
        if let Err(loss) = self.check_manifest() {
            return loss;
        }
        let remedies: BTreeSet<&str> = self
            .open_segments()
            .map(|segment| self.remedy(segment))
            .collect();
        let remedy = match Vec::from_iter(remedies)[..] {
            [only] => only,
            _ => "run `shardpack validate`, which says how to restore it",
        };
        error.with_kind(ErrorKind::Data).remedy(remedy)
    }

    /// How to get a damaged or missing file of this segment back. Only what was packed from files can be repaired.
    pub fn remedy(&self, segment: &Segment) -> &'static str {
        let run = self
            .manifest()
            .generations
            .iter()
            .find(|run| run.number == segment.generation);
        if segment.shards.iter().any(|shard| !shard.owned) {
            "restore it, or if the shards were changed or moved on purpose, run `shardpack index` again"
        } else if run.is_some_and(|run| run.options.contains_key("writer")) {
            "copy the file again from a good copy, or write the dataset again"
        } else {
            RESTORE
        }
    }

    /// Fails if the dataset was replaced, or if it or its shards are gone. A read that has failed is then no sign of a
    /// bad sample, and must not be passed over as one. It costs a few requests.
    pub fn check_present(&self) -> Result<()> {
        self.check_manifest()?;
        let shards: Vec<&Shard> = self.open_shards().collect();
        let step = shards.len().div_ceil(MAX_SHARDS_PROBED).max(1);
        for shard in shards.iter().step_by(step) {
            if self.shard_store.size(&shard.path)?.is_some() {
                return Ok(());
            }
        }
        let Some(first) = shards.first() else {
            return Ok(());
        };
        let error = Error::data(
            "it does not exist, and nor do the other shards, as far as they were looked for",
        );
        Err(error
            .at(self.shard_store.describe(&first.path))
            .remedy("bring them back, or mount their storage again"))
    }

    /// Fails unless the stored manifest still has the files that are read. An append leaves those as they are.
    fn check_manifest(&self) -> Result<()> {
        if !self.is_indexed() {
            return Ok(());
        }
        let current = match Self::find(&self.store) {
            Ok(Some(current)) => current,
            Ok(None) => {
                let error = Error::new(
                    ErrorKind::Storage,
                    "the dataset is gone: it was removed after it was opened",
                );
                return Err(error
                    .at(self.store.to_string())
                    .remedy("bring it back, or mount its storage again"));
            }
            // The manifest is damaged too, which shows no more than that the storage is there.
            Err(error) if error.kind() == ErrorKind::Data => return Ok(()),
            Err(error) => return Err(error),
        };
        let stored: HashSet<_> = current
            .manifest()
            .stored_files()
            .map(|file| (file.path, file.blake3))
            .collect();
        let mut needed = self.open_segments().flat_map(Segment::stored_files);
        if needed.all(|file| stored.contains(&(file.path, file.blake3))) {
            return Ok(());
        }
        let error = Error::data("the dataset was replaced after it was opened");
        Err(error.at(self.store.to_string()).remedy("open it again"))
    }

    fn open_segments(&self) -> impl Iterator<Item = &Segment> {
        let is_open = |name: &str| self.open_split.as_deref().is_none_or(|open| open == name);
        let splits = self
            .manifest()
            .splits
            .iter()
            .filter(move |(name, _)| is_open(name));
        splits.flat_map(|(_, split)| &split.segments)
    }

    fn open_shards(&self) -> impl Iterator<Item = &Shard> {
        self.open_segments().flat_map(|segment| &segment.shards)
    }

    fn choose(&self, problem: String) -> Error {
        let names: Vec<&str> = self.manifest().splits.keys().map(String::as_str).collect();
        Error::usage(problem)
            .at(self.store.to_string())
            .remedy(format!("choose one of: {}", names.join(", ")))
    }
}

const RESTORE: &str = "copy the file again from a good copy, or run `pack --repair`";
/// A repair goes by the manifest, so it cannot bring that back.
const RESTORE_MANIFEST: &str =
    "copy the file again from a good copy, or move it away and run `shardpack index`";

/// The error for an index whose bytes the format rejects.
pub(crate) fn damaged(error: FormatError, file: String) -> Error {
    rejected(error, file, RESTORE)
}

fn rejected(error: FormatError, file: String, remedy: &str) -> Error {
    let remedy = error.remedy().unwrap_or(remedy);
    Error::data(error.cause()).at(file).remedy(remedy)
}

/// Only now, with no manifest found, is the folder listed: to tell a mistake from damage.
fn explain_absence(store: &Store) -> Error {
    let names = match store.names("") {
        // A web server lists nothing.
        Err(error) if error.kind() == ErrorKind::Usage && store.local_path().is_none() => {
            return Error::new(ErrorKind::NotFound, "it does not exist")
                .at(store.describe(names::MANIFEST))
                .remedy("check the location");
        }
        Ok(names) if names.is_empty() && store.local_path().is_none() => {
            return Error::new(ErrorKind::NotFound, "there is nothing there")
                .at(store.to_string())
                .remedy("check the location");
        }
        Ok(names) => names,
        Err(error) if error.kind() == ErrorKind::Usage => {
            return error.remedy("give the dataset's folder");
        }
        Err(error) => return error.remedy("check the location"),
    };
    let ours =
        |name: &&Vec<u8>| *name == names::WORK_FOLDER.as_bytes() || name.ends_with(b".index");
    let error = match names.iter().find(ours) {
        Some(name) => Error::data(format!("it holds {} but no {}", printable(name), names::MANIFEST))
            .remedy("the pack or copy did not finish, so run it again; if the manifest was lost, run `shardpack index`"),
        None => Error::usage(format!("it is not a dataset: it has no {}", names::MANIFEST))
            .remedy("make one with `pack SOURCE DEST`, or of shards that are there with `shardpack index`"),
    };
    error.at(store.to_string())
}
