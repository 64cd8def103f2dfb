//! A dataset's manifest, its indexes, and what it means when its files are not as it says.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::sync::Arc;

use bytes::Bytes;
use once_cell::race::OnceBox;
use shardpack_format::manifest::{Input, Manifest, Segment, Shard, Split as SplitRecord};
use shardpack_format::{content_hash, limits, names};
use shardpack_objects::Parsers;
use shardpack_runtime::memory::check_available;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{CachePlace, Store, StoreExt};

use crate::damage;
use crate::index::{self, SegmentIndex};
use crate::options::Options;

/// So many shards are looked for, to tell a missing one from a store that is gone.
const MAX_SHARDS_PROBED: usize = 8;

/// All splits of a dataset, as its manifest described them when it was opened. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Catalog {
    store: Store,
    shard_store: Store,
    contents: Arc<Contents>,
    cache: Option<(CachePlace, Option<u64>)>,
    /// The split that is read through it, if it is a dataset's. Changes to others do not matter.
    open_split: Option<Arc<str>>,
}

#[derive(Debug)]
struct Contents {
    manifest: Manifest,
    manifest_bytes: Vec<u8>,
    is_from_spare: bool,
    /// For shards that have no index on storage, the indexes by path.
    indexes: Option<BTreeMap<String, Bytes>>,
    /// The dataset as it is stored, if this manifest describes only a part of it.
    whole: Option<Catalog>,
    /// Made when objects are first asked for.
    parsers: OnceBox<Arc<Parsers>>,
}

impl Contents {
    fn read(store: &Store, path: &str) -> Result<Option<Self>> {
        let Some(manifest_bytes) = store.read(path, limits::MANIFEST_BYTES)? else {
            return Ok(None);
        };
        let manifest = Manifest::parse(&manifest_bytes)
            .map_err(|error| damage::bad_manifest(error, store.describe(path)))?;
        Ok(Some(Self {
            manifest,
            manifest_bytes,
            is_from_spare: path == names::SPARE_MANIFEST,
            indexes: None,
            whole: None,
            parsers: OnceBox::new(),
        }))
    }

    /// Reads the manifest, or its spare while a writer is replacing it.
    fn find(store: &Store) -> Result<Option<Self>> {
        let is_lost = |found: &Result<Option<Self>>| match found {
            Ok(found) => found.is_none(),
            Err(error) => error.kind() == ErrorKind::Data,
        };
        let manifest = Self::read(store, names::MANIFEST);
        if !is_lost(&manifest) || store.writes_whole() {
            return manifest;
        }
        let spare = Self::read(store, names::SPARE_MANIFEST);
        if !is_lost(&spare) {
            return spare;
        }
        // A writer removes the spare only once the manifest is whole.
        Self::read(store, names::MANIFEST)
    }
}

impl Catalog {
    /// Reads the manifest. Fails if there is none, or it is damaged.
    pub fn open(store: Store) -> Result<Self> {
        Self::find(&store)?.ok_or_else(|| damage::missing_manifest(&store))
    }

    /// As [`Self::open`], with the cache and the storage's settings that the options have.
    pub fn open_with(location: &OsStr, options: &Options) -> Result<Self> {
        if options.cache.is_none() && options.cache_size.is_some() {
            let error = Error::usage("cache_size needs a cache");
            return Err(error.remedy("give one in memory or in a folder"));
        }
        let store = Store::with_options(location, &options.storage_options)?;
        let cache = options
            .cache
            .clone()
            .map(|place| (place, options.cache_size));
        Ok(Self {
            cache,
            ..Self::open(store)?
        })
    }

    /// As [`Self::open`], but gives `None` if there is no manifest.
    pub fn find(store: &Store) -> Result<Option<Self>> {
        let Some(contents) = Contents::find(store)? else {
            return Ok(None);
        };
        let shard_store = match &contents.manifest.shard_location {
            Some(elsewhere) => store.named_by_manifest(elsewhere)?,
            None => store.clone(),
        };
        Ok(Some(Self::new(store, shard_store, contents)))
    }

    /// A dataset of shards whose manifest and indexes exist only in memory.
    pub fn in_memory(
        store: &Store,
        mut manifest: Manifest,
        indexes: BTreeMap<String, Bytes>,
    ) -> Self {
        let contents = Contents {
            manifest_bytes: manifest.seal(),
            manifest,
            is_from_spare: false,
            indexes: Some(indexes),
            whole: None,
            parsers: OnceBox::new(),
        };
        Self::new(store, store.clone(), contents)
    }

    fn new(store: &Store, shard_store: Store, contents: Contents) -> Self {
        Self {
            store: store.clone(),
            shard_store,
            contents: Arc::new(contents),
            cache: None,
            open_split: None,
        }
    }

    /// The same files as another manifest describes them, which has no stored bytes.
    pub(crate) fn with_manifest(&self, manifest: Manifest) -> Self {
        let contents = Contents {
            manifest,
            manifest_bytes: Vec::new(),
            is_from_spare: false,
            indexes: self.contents.indexes.clone(),
            whole: Some(self.clone()),
            parsers: OnceBox::new(),
        };
        Self {
            contents: Arc::new(contents),
            ..self.clone()
        }
    }

    /// The dataset with all its splits, as it is stored.
    pub(crate) fn whole(&self) -> &Self {
        self.contents.whole.as_ref().unwrap_or(self)
    }

    pub(crate) fn parsers(&self) -> &OnceBox<Arc<Parsers>> {
        &self.contents.parsers
    }

    /// The same, for reads that would only crowd a cache.
    pub(crate) fn without_cache(&self) -> Self {
        Self {
            cache: None,
            ..self.clone()
        }
    }

    /// The same, for reading this one split.
    pub(crate) fn for_split(&self, name: &str) -> Self {
        Self {
            open_split: Some(name.into()),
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
        self.contents.indexes.is_none()
    }

    /// Where the dataset lies.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Where its shards lie: as a rule, where it does.
    pub fn shard_store(&self) -> &Store {
        &self.shard_store
    }

    /// [`Options::cache`] and [`Options::cache_size`], if there is a cache.
    pub fn cache(&self) -> Option<&(CachePlace, Option<u64>)> {
        self.cache.as_ref()
    }

    /// The manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.contents.manifest
    }

    /// The manifest as it is stored.
    pub fn manifest_bytes(&self) -> &[u8] {
        &self.contents.manifest_bytes
    }

    /// Whether the manifest came from the copy that a writer on a blob mount keeps for a moment.
    pub fn is_from_spare(&self) -> bool {
        self.contents.is_from_spare
    }

    /// The named split, or all of them for `None`. Fails if there is no such split.
    pub fn splits(&self, name: Option<&str>) -> Result<Vec<(&str, &SplitRecord)>> {
        let all = &self.manifest().splits;
        let Some(name) = name else {
            return Ok(all.iter().map(|(name, split)| (&**name, split)).collect());
        };
        if let Some((name, split)) = all.get_key_value(name) {
            return Ok(vec![(name, split)]);
        }
        let error = self.wrong_split(format!("it has no split {name:?}"));
        Err(error.suggest(name, all.keys().map(String::as_str)))
    }

    /// The named split. `None` stands for the only one, or else `train`.
    pub(crate) fn split(&self, name: Option<&str>) -> Result<(&str, &SplitRecord)> {
        let splits = self.splits(name)?;
        if let [only] = splits[..] {
            return Ok(only);
        }
        let train = splits.into_iter().find(|(name, _)| *name == "train");
        train.ok_or_else(|| self.wrong_split("it has several splits and none is train".into()))
    }

    fn wrong_split(&self, cause: String) -> Error {
        let names: Vec<&str> = self.manifest().splits.keys().map(String::as_str).collect();
        Error::usage(cause)
            .at(self.store.to_string())
            .remedy(format!("choose one of: {}", names.join(", ")))
    }

    /// Opens the index of one of the manifest's segments.
    pub fn index(&self, segment: &Segment) -> Result<SegmentIndex> {
        let indexes = self.contents.indexes.as_ref();
        let in_memory = indexes.and_then(|all| all.get(&segment.index.path));
        index::open(&self.store, segment, in_memory).map_err(|error| self.explain(error))
    }

    /// The bytes of a file that described the source, or `None` if the dataset has no copy of it.
    /// Fails if that copy is missing or damaged.
    pub fn read_kept(&self, input: &Input) -> Result<Option<Vec<u8>>> {
        let Some(kept) = &input.kept else {
            return Ok(None);
        };
        check_available(kept.bytes)?;
        let cause = match self.store.read(&kept.path, kept.bytes)? {
            Some(bytes) if format!("{:032x}", content_hash(&bytes)) == input.hash => {
                return Ok(Some(bytes));
            }
            Some(_) => "it fails its checksum",
            None => "it does not exist",
        };
        self.check_unreplaced(&kept.path)?;
        Err(
            Error::data(format!("{cause}, and is the copy of {}", input.path))
                .at(self.store.describe(&kept.path))
                .remedy(
                    "restore it with `pack SOURCE DEST --repair`, or from a copy of the dataset",
                ),
        )
    }

    fn check_unreplaced(&self, path: &str) -> Result<()> {
        let current = Self::find(&self.store)?;
        if current.is_some_and(|current| current.manifest().files().all(|listed| listed != path)) {
            return Err(self.replaced());
        }
        Ok(())
    }

    fn replaced(&self) -> Error {
        let error = Error::data("the dataset was replaced after it was opened");
        error.at(self.store.to_string()).remedy("open it again")
    }

    /// Says what it means that one of the dataset's files is missing or not as the manifest has it.
    pub fn explain(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Data) {
            return error;
        }
        if let Err(loss) = self.check_manifest() {
            return loss;
        }
        let remedies: BTreeSet<&str> = self.open_segments().map(|it| self.remedy(it)).collect();
        let remedy = match remedies.first() {
            Some(only) if remedies.len() == 1 => only,
            _ => "run `shardpack validate`, which says how to restore it",
        };
        error.with_kind(ErrorKind::Data).remedy(remedy)
    }

    /// How to get a damaged or missing file of this segment back.
    pub fn remedy(&self, segment: &Segment) -> &'static str {
        damage::remedy(self.manifest(), segment)
    }

    /// Fails if the dataset was replaced, or if it or its shards are gone. A read that has failed
    /// is then no sign of a bad sample, and must not be passed over as one. It costs a few
    /// requests.
    pub fn check_present(&self) -> Result<()> {
        self.check_manifest()?;
        let shards: Vec<&Shard> = self.open_segments().flat_map(|it| &it.shards).collect();
        let Some(first) = shards.first() else {
            return Ok(());
        };
        let step = shards.len().div_ceil(MAX_SHARDS_PROBED);
        for shard in shards.iter().step_by(step) {
            if self.shard_store.size(&shard.path)?.is_some() {
                return Ok(());
            }
        }
        let cause =
            "it does not exist, and nor do the other shards, as far as they were looked for";
        Err(Error::data(cause)
            .at(self.shard_store.describe(&first.path))
            .remedy("bring them back, or mount their storage again"))
    }

    /// Fails unless the stored manifest still has the files that are read, as after an append.
    fn check_manifest(&self) -> Result<()> {
        if !self.is_indexed() {
            return Ok(());
        }
        let current = match Self::find(&self.store) {
            Ok(Some(current)) => current,
            Ok(None) => {
                let cause = "the dataset is gone: it was removed after it was opened";
                return Err(Error::new(ErrorKind::Storage, cause)
                    .at(self.store.to_string())
                    .remedy("bring it back, or mount its storage again"));
            }
            // The manifest is damaged too, which shows no more than that the storage is there.
            Err(error) if error.kind() == ErrorKind::Data => return Ok(()),
            Err(error) => return Err(error),
        };
        let stored_files = current.manifest().stored_files();
        let stored: HashSet<_> = stored_files.map(|file| (file.path, file.blake3)).collect();
        let mut needed = self.open_segments().flat_map(Segment::stored_files);
        if needed.all(|file| stored.contains(&(file.path, file.blake3))) {
            return Ok(());
        }
        Err(self.replaced())
    }

    fn open_segments(&self) -> impl Iterator<Item = &Segment> {
        let is_open = |name: &str| self.open_split.as_deref().is_none_or(|open| open == name);
        let splits = self.manifest().splits.iter();
        splits
            .filter(move |(name, _)| is_open(name))
            .flat_map(|(_, split)| &split.segments)
    }
}
