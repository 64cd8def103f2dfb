//! What a pack and a conversion both come down to: samples in stored order, cut into shards.

use std::ops::Range;

use shardpack_format::ShardFormatExt;
use shardpack_runtime::Result;
use shardpack_source::MadeField;
use shardpack_storage::{Store, StoreExt};

use crate::draft::ManifestDraft;
use crate::options::Options;
use crate::shard::piece::{Piece, Schema};

/// A piece this small is still in the processor's cache when it is hashed and written.
pub(crate) const PIECE_BYTES: u64 = 512 << 10;

/// Shards across a network are read in pieces of this size.
pub(crate) const NETWORK_PIECE_BYTES: u64 = 8 << 20;

/// What shards are built of: samples in the order in which they are stored.
pub(crate) trait Plan: Send + Sync + 'static {
    fn options(&self) -> &Options;

    fn schema(&self) -> &Schema;

    fn partition(&self) -> &Partition;

    /// Where the samples are read from. Errors name bad files by the first.
    fn stores(&self) -> &[Store];

    fn is_remote(&self) -> bool {
        self.stores().iter().any(Store::is_remote)
    }

    /// About how much one job should read.
    fn piece_bytes(&self) -> u64;

    /// A bad sample goes into the piece's list. Only a failure of the storage or a wrong option is
    /// an error.
    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece>;

    /// A hash of all that a shard's bytes depend on. It names work files only, so it need not be
    /// the same in another release.
    fn digest(&self, shard: &PlannedShard) -> String;
}

/// What a sample is expected to take. A plan has one for each sample, so it is kept small.
#[derive(Clone, Copy)]
pub(crate) struct SampleSize {
    /// In its shard.
    pub(crate) stored_bytes: u32,
    /// In memory on the way there.
    pub(crate) held_bytes: u32,
}

impl SampleSize {
    pub(crate) fn new(read_bytes: u64, stored_bytes: u64) -> Self {
        let saturate = |bytes: u64| bytes.try_into().unwrap_or(u32::MAX);
        Self {
            stored_bytes: saturate(stored_bytes),
            held_bytes: saturate(stored_bytes.max(read_bytes)),
        }
    }
}

/// The size of a field that is no file of its own.
pub(crate) fn made_bytes(field: &MadeField) -> u64 {
    field.parts.iter().map(|part| part.len() as u64).sum()
}

/// How a plan's samples fall into shards, and its shards into splits.
#[derive(Default)]
pub(crate) struct Partition {
    /// One for each sample, in stored order.
    pub(crate) sizes: Vec<SampleSize>,
    pub(crate) shards: Vec<PlannedShard>,
    pub(crate) splits: Vec<PlannedSplit>,
}

pub(crate) struct PlannedSplit {
    pub(crate) name: String,
    pub(crate) shards: Range<usize>,
}

pub(crate) struct PlannedShard {
    pub(crate) path: String,
    pub(crate) samples: Range<usize>,
    /// Exact for tar, a little high for TFRecord, and a guess where images are rewritten.
    pub(crate) bytes: u64,
}

impl Partition {
    /// Makes a split of the samples that are in no shard yet, and cuts it into shards.
    pub(crate) fn end_split(&mut self, name: String, draft: &ManifestDraft, max_shard_bytes: u64) {
        let trailer_bytes = draft.schema.format.trailer().len() as u64;
        let first_sample = self.shards.last().map_or(0, |last| last.samples.end);
        let mut shards: Vec<PlannedShard> = Vec::new();
        for (at, size) in self.sizes.iter().enumerate().skip(first_sample) {
            let bytes = u64::from(size.stored_bytes);
            match shards.last_mut() {
                Some(shard) if shard.bytes + bytes <= max_shard_bytes => {
                    shard.samples.end = at + 1;
                    shard.bytes += bytes;
                }
                _ => shards.push(PlannedShard {
                    path: draft.shard_path(&name, shards.len()),
                    samples: at..at + 1,
                    bytes: bytes + trailer_bytes,
                }),
            }
        }
        let first_shard = self.shards.len();
        self.shards.extend(shards);
        self.splits.push(PlannedSplit {
            name,
            shards: first_shard..self.shards.len(),
        });
    }

    pub(crate) fn shards_of(&self, split: &PlannedSplit) -> &[PlannedShard] {
        &self.shards[split.shards.clone()]
    }

    /// Every file that the plan adds to the destination.
    pub(crate) fn files(&self, draft: &ManifestDraft) -> Vec<String> {
        let shards = self.shards.iter().map(|shard| shard.path.clone());
        let indexes = self
            .splits
            .iter()
            .map(|split| draft.index_path(&split.name));
        shards.chain(indexes).collect()
    }
}
