//! The destination's `.work` folder: the names of its files, and how records are stored.
//!
//! Each name holds a random id, so no two runs ever use the same one. Nothing is rewritten
//! in place, so all of it works on a blob mount.

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardpack_format::crc32;
use shardpack_format::names::{SPARE_MANIFEST, WORK_FOLDER};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

const MAX_RECORD_BYTES: usize = 1 << 36;
/// The first line of a record. Raise the form's number when a receipt or a plan changes.
const HEADING: &[u8] =
    concat!("shardpack work ", env!("CARGO_PKG_VERSION"), ", form 4\n").as_bytes();
/// How often to write a record again that another run swept away before it was in place.
const MAX_ATTEMPTS: usize = 20;

/// What a file of the work folder is, by its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkFile<'a> {
    /// `claim.<run>`: a job is unfinished.
    Claim { run: &'a str },
    /// `names.<run>.<id>`: a list of the dataset's files that a run may write or remove.
    Names { run: &'a str },
    /// `writer.<split>.<run>.<path>`, which is empty: one file that a `Writer` may write.
    WriterName {
        split: &'a str,
        run: &'a str,
        path: &'a str,
    },
    /// `writing.<split>.<id>.<path>`: a `Writer`'s file, before it is renamed into place.
    WriterStaged { split: &'a str },
    /// `plan-<number>`: a record of version 1.
    Version1,
    /// A copy of the manifest, from replacing that.
    Manifest,
    /// A job's receipt, its plan, or its file before that is renamed into place.
    Scratch,
}

impl<'a> WorkFile<'a> {
    pub(crate) fn of(name: &'a str) -> Self {
        let parts: Vec<&str> = name.splitn(4, '.').collect();
        match parts[..] {
            ["claim", run] => Self::Claim { run },
            ["names", run, _] => Self::Names { run },
            ["writer", split, run, path] => Self::WriterName { split, run, path },
            ["writing", split, _, _] => Self::WriterStaged { split },
            [stem] if stem.starts_with("plan-") => Self::Version1,
            [stem, ..] if inside(stem) == SPARE_MANIFEST => Self::Manifest,
            _ => Self::Scratch,
        }
    }

    /// The run whose record of names this is.
    pub(crate) fn owner(self) -> Option<&'a str> {
        match self {
            Self::Names { run } | Self::WriterName { run, .. } => Some(run),
            _ => None,
        }
    }
}

/// The work folder as it was listed at one moment.
#[derive(Clone)]
pub(crate) struct Work {
    pub(crate) store: Store,
    /// Sorted.
    names: Vec<String>,
}

impl Work {
    /// For a folder that is known not to exist.
    pub(crate) fn empty(store: &Store) -> Self {
        Self {
            store: store.clone(),
            names: Vec::new(),
        }
    }

    pub(crate) fn list(store: &Store) -> Result<Self> {
        let names = match store.names(WORK_FOLDER) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names?,
        };
        let names = names
            .into_iter()
            .filter_map(|name| String::from_utf8(name).ok())
            .collect();
        Ok(Self {
            store: store.clone(),
            names,
        })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, WorkFile<'_>)> {
        self.names
            .iter()
            .map(|name| (name.as_str(), WorkFile::of(name)))
    }

    /// Whether the name was listed.
    pub(crate) fn has(&self, name: &str) -> bool {
        let compare = |listed: &String| listed.as_str().cmp(name);
        self.names.binary_search_by(compare).is_ok()
    }

    pub(crate) fn starting_with(&self, prefix: &str) -> &[String] {
        let start = self.names.partition_point(|name| name.as_str() < prefix);
        let rest = &self.names[start..];
        let count = rest.partition_point(|name| name.starts_with(prefix));
        &rest[..count]
    }

    pub(crate) fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.store.size(inside(name))?.is_some())
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        self.store.remove(inside(name))
    }

    pub(crate) fn remove_if_empty(&self) -> Result<()> {
        self.store.remove_folder(WORK_FOLDER)
    }

    /// Makes the names in the folder survive a power cut, and the folder's own.
    pub(crate) fn sync(&self) -> Result<()> {
        sync_if_there(&self.store, WORK_FOLDER)?;
        self.store.sync_folder("")
    }

    /// Stores a record that other runs act on. It is JSON, so that other releases read it too.
    ///
    /// It appears whole, except on a blob mount. So nobody takes a live run's record for a torn
    /// one.
    pub(crate) fn publish(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let bytes = framed(serde_json::to_vec(record).map_err(Error::data)?);
        if !self.store.renames() {
            return self.store.write(inside(name), &bytes);
        }
        let mut attempts = 1;
        loop {
            let staged = staged_path(&self.store);
            let written = self.store.write(&staged, &bytes);
            match written.and_then(|()| self.store.rename(&staged, inside(name))) {
                Err(error) if error.kind() == ErrorKind::NotFound && attempts < MAX_ATTEMPTS => {
                    attempts += 1
                }
                published => return published,
            }
        }
    }

    /// What [`Self::publish`] stored, unless it is gone or torn.
    pub(crate) fn read_published<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let record = self.read_framed(name)?;
        Ok(record.and_then(|record| serde_json::from_slice(&record.body).ok()))
    }

    /// Stores a record that only saves work, and waits for the disk if it must be `durable`.
    pub(crate) fn put(&self, name: &str, record: &impl Serialize, durable: bool) -> Result<()> {
        let config = bincode::config::standard();
        let body = bincode::serde::encode_to_vec(record, config).map_err(Error::data)?;
        let mut sink = self.store.create(inside(name))?;
        sink.write(&framed(body))?;
        if durable { sink.finish() } else { sink.close() }
    }

    /// What [`Self::put`] stored, unless it is gone or torn, or another release wrote it.
    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        match self.read_framed(name)? {
            Some(record) if record.heading == HEADING => Ok(decode(&record.body)),
            _ => Ok(None),
        }
    }

    /// A record of any release, unless it is gone or torn.
    pub(super) fn read_framed(&self, name: &str) -> Result<Option<Record>> {
        let bytes = self.store.read(inside(name), MAX_RECORD_BYTES as u64)?;
        Ok(bytes.and_then(unframed))
    }
}

/// What a work file holds before its checksum.
pub(super) struct Record {
    /// The first line.
    heading: Vec<u8>,
    pub(super) body: Vec<u8>,
}

fn framed(body: Vec<u8>) -> Vec<u8> {
    let mut bytes = [HEADING, &body].concat();
    bytes.extend(crc32(&bytes).to_le_bytes());
    bytes
}

fn unframed(mut bytes: Vec<u8>) -> Option<Record> {
    let checksum = bytes.split_off(bytes.len().checked_sub(4)?);
    if checksum != crc32(&bytes).to_le_bytes() {
        return None;
    }
    let heading_bytes = bytes.iter().position(|&byte| byte == b'\n')? + 1;
    let body = bytes.split_off(heading_bytes);
    Some(Record {
        heading: bytes,
        body,
    })
}

pub(super) fn decode<T: DeserializeOwned>(body: &[u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<MAX_RECORD_BYTES>();
    let (record, _) = bincode::serde::decode_from_slice(body, config).ok()?;
    Some(record)
}

/// Another run may have found the folder empty, and removed it.
pub(super) fn sync_if_there(store: &Store, folder: &str) -> Result<()> {
    match store.sync_folder(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        synced => synced,
    }
}

pub(super) fn is_inside_work(path: &str) -> bool {
    path.strip_prefix(WORK_FOLDER)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// A new path for a file that is to be renamed into place.
pub(super) fn staged_path(store: &Store) -> String {
    inside(&format!("{}.part", store.unique_name()))
}

pub(crate) fn inside(name: &str) -> String {
    format!("{WORK_FOLDER}/{name}")
}
