//! The destination's `.work` folder: a claim that says whose it is, and finished shards with their
//! receipts. A shard is named by the digest of its plan, so a later run reuses exactly those whose
//! files have not changed.

use std::hash::{BuildHasher, RandomState};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardpack_format::crc32;
use shardpack_format::index::Builder;
use shardpack_source::Skip;
use shardpack_storage::{Error, Result, Sink, Store};

use crate::encode::Piece;
use crate::tally::Tally;

pub(crate) const FOLDER: &str = ".work";
const CLAIM: &str = ".work/plan";
const MOST_RECORD_BYTES: usize = 1 << 30;

/// Which job is under way, and the files that it may have put in the destination.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) job: String,
    pub(crate) files: Vec<String>,
}

/// The proof that a shard is durable, with all that the commit needs to know of it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub(crate) staged_path: String,
    pub(crate) bytes: u64,
    pub(crate) blake3: String,
    pub(crate) index: Builder,
    pub(crate) bad: Vec<Skip>,
    pub(crate) tally: Tally,
}

pub(crate) struct Work {
    store: Store,
}

impl Work {
    pub(crate) fn new(store: &Store) -> Self {
        Self { store: store.clone() }
    }

    /// The claim that an unfinished run left.
    pub(crate) fn claim(&self) -> Result<Option<Claim>> {
        self.read(CLAIM)
    }

    pub(crate) fn set_claim(&self, claim: &Claim) -> Result<()> {
        self.put(CLAIM, &[&encode(claim)?])?;
        self.store.sync_folder(FOLDER)?;
        self.store.sync_folder("")
    }

    pub(crate) fn release(&self) -> Result<()> {
        self.store.remove(CLAIM)?;
        self.store.remove_folder(FOLDER)
    }

    /// Writes a durable file that appears whole or not at all.
    pub(crate) fn put(&self, path: &str, parts: &[&[u8]]) -> Result<()> {
        let scratch = scratch_path();
        let mut sink = self.store.create(&scratch)?;
        parts.iter().try_for_each(|part| sink.write(part))?;
        sink.finish()?;
        self.store.rename(&scratch, path)
    }

    /// The receipt of a shard that an earlier run finished.
    pub(crate) fn receipt(&self, digest: u64) -> Result<Option<Receipt>> {
        let Some(receipt) = self.read::<Receipt>(&receipt_path(digest))? else { return Ok(None) };
        Ok((self.store.size(&receipt.staged_path)? == Some(receipt.bytes)).then_some(receipt))
    }

    pub(crate) fn begin_shard(&self, digest: u64) -> Result<ShardWriter<'_>> {
        let receipt = Receipt { staged_path: scratch_path(), ..Receipt::default() };
        let sink = self.store.create(&receipt.staged_path)?;
        Ok(ShardWriter { store: &self.store, digest, sink, hasher: blake3::Hasher::new(), receipt })
    }

    /// Removes the folder with all that is in it, the claim last.
    pub(crate) fn clear(&self) -> Result<()> {
        let paths =
            self.store.names(FOLDER)?.into_iter().map(|name| [FOLDER.as_bytes(), b"/", &name].concat());
        paths.filter(|path| path != CLAIM.as_bytes()).try_for_each(|path| self.store.remove(path))?;
        self.release()
    }

    /// A record that a crash has torn counts as missing.
    fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let bytes = self.store.read(path, MOST_RECORD_BYTES as u64)?.unwrap_or_default();
        let whole = bytes.split_last_chunk().filter(|(body, crc)| crc32(body).to_le_bytes() == **crc);
        let config = bincode::config::standard().with_limit::<MOST_RECORD_BYTES>();
        Ok(whole.and_then(|(body, _)| Some(bincode::serde::decode_from_slice(body, config).ok()?.0)))
    }
}

fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes =
        bincode::serde::encode_to_vec(record, bincode::config::standard()).map_err(Error::data)?;
    bytes.extend(crc32(&bytes).to_le_bytes());
    Ok(bytes)
}

fn receipt_path(digest: u64) -> String {
    format!("{FOLDER}/{digest:016x}.receipt")
}

/// A name that no other thread or run has.
fn scratch_path() -> String {
    format!("{FOLDER}/{:016x}.part", RandomState::new().hash_one(std::process::id()))
}

pub(crate) struct ShardWriter<'a> {
    store: &'a Store,
    digest: u64,
    sink: Box<dyn Sink>,
    hasher: blake3::Hasher,
    receipt: Receipt,
}

impl ShardWriter<'_> {
    pub(crate) fn add(&mut self, piece: Piece) -> Result<()> {
        self.receipt.index.append(piece.index, self.hasher.count());
        self.receipt.bad.extend(piece.bad);
        self.receipt.tally.merge(&piece.tally);
        self.hasher.update(&piece.bytes);
        self.sink.write(&piece.bytes)
    }

    pub(crate) fn finish(mut self, trailer: &[u8]) -> Result<Receipt> {
        self.sink.write(trailer)?;
        self.sink.finish()?;
        self.receipt.blake3 = self.hasher.update(trailer).finalize().to_string();
        self.receipt.bytes = self.hasher.count();
        let path = receipt_path(self.digest);
        self.store.remove(&path)?;
        // Losing a receipt only costs building its shard again, so it is not worth a sync.
        let mut sink = self.store.create(&path)?;
        sink.write(&encode(&self.receipt)?)?;
        sink.close()?;
        Ok(self.receipt)
    }
}
