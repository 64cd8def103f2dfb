//! The destination's `.work` folder: claims that say whose it is, and a receipt for each finished file.
//!
//! Where rename is cheap and sure, a file is written in here and moved into place at the commit.
//! Elsewhere it is written once under its final name, which a claim has listed beforehand. Nothing in
//! here is ever rewritten in place, so all of it works on a blob mount.

use std::hash::{BuildHasher, RandomState};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardpack_format::names::WORK_FOLDER;
use shardpack_format::{content_hash, crc32};
use shardpack_storage::{Error, ErrorKind, Result, Sink, Store, parallel_map};

const MOST_RECORD_BYTES: usize = 1 << 30;
const CLAIM_PREFIX: &str = "plan-";

/// Which job is under way, and every file that it or an earlier run may have put in the destination.
///
/// Each run creates the claim with the next number, which only one run can do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) number: u32,
    /// `None` once a run has found that it cannot succeed as it is, and made way for any other.
    pub(crate) job: Option<String>,
    /// The fingerprint of the dataset that the job found there.
    pub(crate) base: String,
    pub(crate) files: Vec<String>,
}

/// A durable file, not yet part of the dataset.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    /// Where it is now, and where it belongs.
    staged_path: String,
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) blake3: String,
}

pub(crate) struct Work {
    store: Store,
    /// The names that were in the folder when this run began.
    found: Vec<Vec<u8>>,
}

impl Work {
    pub(crate) fn open(store: &Store, exists: bool) -> Result<Self> {
        Ok(Self { store: store.clone(), found: if exists { list(store)? } else { Vec::new() } })
    }

    /// The newest claim that is whole, under the highest number that is taken.
    pub(crate) fn claim(&self) -> Result<Claim> {
        let numbers = self
            .found
            .iter()
            .filter_map(|name| str::from_utf8(name).ok()?.strip_prefix(CLAIM_PREFIX)?.parse().ok());
        let mut numbers: Vec<u32> = numbers.collect();
        numbers.sort_unstable();
        let newest =
            numbers.iter().rev().find_map(|&number| self.read::<Claim>(&claim_name(number)).transpose());
        Ok(Claim { number: numbers.last().copied().unwrap_or(0), ..newest.transpose()?.unwrap_or_default() })
    }

    pub(crate) fn put_claim(&self, claim: &Claim) -> Result<()> {
        match self.store.write(inside(&claim_name(claim.number)), &encode(claim)?) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(self.overtaken()),
            written => written
                .and_then(|()| self.store.sync_folder(WORK_FOLDER))
                .and_then(|()| self.store.sync_folder("")),
        }
    }

    /// Fails if another run has begun since the one that made this claim.
    pub(crate) fn check_claim(&self, claim: &Claim) -> Result<()> {
        match self.store.size(inside(&claim_name(claim.number + 1)))? {
            Some(_) => Err(self.overtaken()),
            None => Ok(()),
        }
    }

    fn overtaken(&self) -> Error {
        Error::usage("another run has begun writing there")
            .at(self.store.to_string())
            .remedy("let that one finish")
    }

    /// A file that an earlier run finished for the same `digest`, with what that run noted of it.
    pub(crate) fn receipt<T: DeserializeOwned>(
        &self,
        path: &str,
        digest: &str,
    ) -> Result<Option<(Written, T)>> {
        let receipt = self.read::<(String, Written, T)>(&receipt_name(path))?;
        let Some((_, mut written, notes)) = receipt.filter(|(found, ..)| found == digest) else {
            return Ok(None);
        };
        // A run that died while committing has moved it into place already.
        if self.store.size(&written.staged_path)?.is_none() {
            written.staged_path = path.into();
        }
        Ok((self.store.size(&written.staged_path)? == Some(written.bytes)).then_some((written, notes)))
    }

    pub(crate) fn put_receipt(&self, digest: &str, written: &Written, notes: &impl Serialize) -> Result<()> {
        // Losing a receipt only costs writing its file again, so it is not worth a sync.
        let mut sink = self.store.create(inside(&receipt_name(&written.path)))?;
        sink.write(&encode(&(digest, written, notes))?)?;
        sink.close()
    }

    /// Begins the file that is to be at `path`, which the claim must list.
    pub(crate) fn create(&self, path: &str) -> Result<Writer> {
        if self.has(&receipt_name(path)) {
            self.store.remove(inside(&receipt_name(path)))?;
        }
        let staged_path = if self.store.renames() {
            inside(&format!("{:016x}.part", RandomState::new().hash_one(std::process::id())))
        } else {
            path.into()
        };
        if staged_path == path && !self.found.is_empty() {
            self.store.remove(path)?;
        }
        let sink = self.store.create(&staged_path)?;
        Ok(Writer {
            sink,
            hasher: blake3::Hasher::new(),
            written: Written { staged_path, path: path.into(), ..Written::default() },
        })
    }

    /// Gives the files their final names, durably.
    pub(crate) fn place(&self, files: &[Written]) -> Result<()> {
        let staged: Vec<&Written> = files.iter().filter(|file| file.staged_path != file.path).collect();
        parallel_map(&staged, self.store.concurrency(), |file| {
            self.store.rename(&file.staged_path, &file.path)
        })?;
        self.store.sync_folder("")
    }

    /// Removes the folder with all that is in it, the claims last.
    pub(crate) fn clear(&self) -> Result<()> {
        let (claims, others): (Vec<_>, Vec<_>) =
            list(&self.store)?.into_iter().partition(|name| name.starts_with(CLAIM_PREFIX.as_bytes()));
        for names in [others, claims] {
            parallel_map(&names, self.store.concurrency(), |name| {
                self.store.remove([WORK_FOLDER.as_bytes(), b"/", name].concat())
            })?;
        }
        self.store.remove_folder(WORK_FOLDER)
    }

    fn has(&self, name: &str) -> bool {
        self.found.binary_search_by(|found| found.as_slice().cmp(name.as_bytes())).is_ok()
    }

    /// A record that a crash has torn counts as missing.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let bytes =
            if self.has(name) { self.store.read(inside(name), MOST_RECORD_BYTES as u64)? } else { None };
        let whole = bytes
            .as_ref()
            .and_then(|bytes| bytes.split_last_chunk())
            .filter(|(body, crc)| crc32(body).to_le_bytes() == **crc);
        let config = bincode::config::standard().with_limit::<MOST_RECORD_BYTES>();
        Ok(whole.and_then(|(body, _)| Some(bincode::serde::decode_from_slice(body, config).ok()?.0)))
    }
}

fn list(store: &Store) -> Result<Vec<Vec<u8>>> {
    match store.names(WORK_FOLDER) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        names => names,
    }
}

fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes =
        bincode::serde::encode_to_vec(record, bincode::config::standard()).map_err(Error::data)?;
    bytes.extend(crc32(&bytes).to_le_bytes());
    Ok(bytes)
}

fn inside(name: &str) -> String {
    format!("{WORK_FOLDER}/{name}")
}

fn claim_name(number: u32) -> String {
    format!("{CLAIM_PREFIX}{number}")
}

fn receipt_name(path: &str) -> String {
    format!("{:032x}.receipt", content_hash(path.as_bytes()))
}

/// Hashes a file as it is written.
pub(crate) struct Writer {
    sink: Box<dyn Sink>,
    hasher: blake3::Hasher,
    written: Written,
}

impl Writer {
    pub(crate) fn bytes(&self) -> u64 {
        self.hasher.count()
    }

    pub(crate) fn blake3(&self) -> String {
        self.hasher.finalize().to_string()
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.sink.write(bytes)
    }

    pub(crate) fn finish(self) -> Result<Written> {
        let written = Written { bytes: self.bytes(), blake3: self.blake3(), ..self.written };
        self.sink.finish().map(|()| written)
    }
}
