//! Files on their way into a dataset, and the receipts by which a later run keeps them.
//!
//! Where rename is cheap and sure, a file is written inside `.work` and moved into place at the commit.
//! Elsewhere it is written once under its final name, which a claim has listed beforehand.

use std::hash::{BuildHasher, RandomState};
use std::io::BufRead;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardpack_format::content_hash;
use shardpack_format::names::WORK_FOLDER;
use shardpack_storage::{ErrorKind, Result, Sink, Store, Stream};

use crate::claim::Claim;
use crate::work::{Work, inside};

/// On a mount each write is a request, so small ones are gathered up to this size.
const WRITE_BYTES: usize = 256 << 10;

/// A durable file, not yet part of the dataset.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    /// Where it is now, and where it belongs.
    pub(crate) staged_path: String,
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) blake3: String,
}

/// Writes the files of one claim.
#[derive(Clone, Copy)]
pub(crate) struct Staging<'a> {
    pub(crate) work: &'a Work,
    pub(crate) claim: &'a Claim,
}

impl Staging<'_> {
    /// A file that an earlier run finished for the same `digest`, with what that run noted of it.
    pub(crate) fn receipt<T: DeserializeOwned>(
        &self,
        path: &str,
        digest: &str,
    ) -> Result<Option<(Written, T)>> {
        let name = receipt_name(path);
        let receipt =
            if self.work.had(&name) { self.work.read::<(String, Written, T)>(&name)? } else { None };
        let Some((_, written, notes)) = receipt.filter(|(found, ..)| found == digest) else {
            return Ok(None);
        };
        Ok((self.work.store.size(&written.staged_path)? == Some(written.bytes)).then_some((written, notes)))
    }

    /// Losing a receipt only costs writing its file again, so it is not worth a sync.
    pub(crate) fn put_receipt(&self, digest: &str, written: &Written, notes: &impl Serialize) -> Result<()> {
        let (name, receipt) = (receipt_name(&written.path), (digest, written, notes));
        match self.work.put(&name, &receipt, false) {
            // Another run has just written the same file.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            put => put,
        }
    }

    /// Writes the file that is to be at `path` with the bytes that `fill` gives, which it may do twice.
    pub(crate) fn write<T>(
        &self,
        path: &str,
        fill: impl Fn(&mut Output) -> Result<T>,
    ) -> Result<(Written, T)> {
        let Self { work: work @ Work { store, .. }, claim } = self;
        if work.had(&receipt_name(path)) {
            work.remove(&receipt_name(path))?;
            store.sync_folder(WORK_FOLDER)?;
        }
        let staged_path =
            if store.renames() { inside(&format!("{}.part", random_name())) } else { path.into() };
        let mut may_replace = true;
        loop {
            let mut output = match Output::create(store, &staged_path, path) {
                Err(error)
                    if error.kind() == ErrorKind::AlreadyExists && std::mem::take(&mut may_replace) =>
                {
                    claim.check_held(work).and_then(|()| store.remove(path))?;
                    continue;
                }
                output => output?,
            };
            output.survives_clash = true;
            let notes = fill(&mut output)?;
            // An overtaken run stops here, before its file can get in the way of the other's.
            claim.check_held(work)?;
            let (written, clash) = output.end()?;
            match clash {
                // Another run of this job may have committed it, so it goes only if it is wrong.
                Some(_) if has_content(store, path, written.bytes, &written.blake3)? => {
                    return Ok((written, notes));
                }
                Some(_) if std::mem::take(&mut may_replace) => {
                    claim.check_held(work).and_then(|()| store.remove(path))?
                }
                Some(error) => return Err(error),
                None => return Ok((written, notes)),
            }
        }
    }
}

pub(crate) fn random_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

fn receipt_name(path: &str) -> String {
    format!("{:032x}.receipt", content_hash(path.as_bytes()))
}

/// Whether a file is there with this size and BLAKE3.
pub(crate) fn has_content(store: &Store, path: &str, bytes: u64, blake3: &str) -> Result<bool> {
    if store.size(path)? != Some(bytes) {
        return Ok(false);
    }
    let (mut stream, mut hasher) = (Stream::open(store, path, bytes)?, blake3::Hasher::new());
    while let read @ [_, ..] = stream.fill_buf()? {
        let bytes = read.len();
        hasher.update(read);
        stream.consume(bytes);
    }
    Ok(hasher.finalize().to_hex().as_str() == blake3)
}

/// Hashes a file as it is written. The default writes nowhere.
#[derive(Default)]
pub(crate) struct Output {
    sink: Option<Box<dyn Sink>>,
    gathered: Vec<u8>,
    hasher: blake3::Hasher,
    written: Written,
    /// An object store tells only on the way that a file exists. Then the hash is still wanted.
    survives_clash: bool,
    clash: Option<shardpack_storage::Error>,
    unfinished: Option<Unfinished>,
}

/// Removes a file inside `.work` that was not finished, which on a full disk gives back room.
struct Unfinished(Store, String);

impl Drop for Output {
    fn drop(&mut self) {
        self.sink = None;
        if let Some(Unfinished(store, path)) = &self.unfinished {
            let _ = store.remove(path);
        }
    }
}

impl Output {
    pub(crate) fn create(store: &Store, staged_path: &str, path: &str) -> Result<Self> {
        let mut output = Self::default();
        output.sink = Some(store.create(staged_path)?);
        output.written = Written { staged_path: staged_path.into(), path: path.into(), ..Written::default() };
        output.unfinished = (staged_path != path).then(|| Unfinished(store.clone(), staged_path.into()));
        Ok(output)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.hasher.count() + self.gathered.len() as u64
    }

    pub(crate) fn blake3(&mut self) -> Result<String> {
        self.flush().map(|()| self.hasher.finalize().to_string())
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= WRITE_BYTES {
            return self.flush().and_then(|()| self.pass_on(bytes));
        }
        self.gathered.extend_from_slice(bytes);
        if self.gathered.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    pub(crate) fn finish(self) -> Result<Written> {
        self.end().map(|(written, _)| written)
    }

    fn end(mut self) -> Result<(Written, Option<shardpack_storage::Error>)> {
        let blake3 = self.blake3()?;
        let finished = self.sink.take().map_or(Ok(()), Sink::finish);
        self.notice(finished)?;
        self.unfinished = None;
        Ok((Written { bytes: self.bytes(), blake3, ..self.written.clone() }, self.clash.take()))
    }

    fn flush(&mut self) -> Result<()> {
        let mut gathered = std::mem::take(&mut self.gathered);
        let passed = if gathered.is_empty() { Ok(()) } else { self.pass_on(&gathered) };
        gathered.clear();
        self.gathered = gathered;
        passed
    }

    fn pass_on(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        let written = self.sink.as_mut().map_or(Ok(()), |sink| sink.write(bytes));
        self.notice(written)
    }

    fn notice(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.survives_clash => {
                (self.sink, self.clash) = (None, Some(error));
                Ok(())
            }
            result => result,
        }
    }
}
