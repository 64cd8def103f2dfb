//! What a pack and a conversion both come down to: samples in stored order, cut into shards.

use std::ops::Range;

use shardpack_format::ShardFormatExt;
use shardpack_runtime::Result;
use shardpack_storage::Store;

use crate::Options;
use crate::edition::Edition;
use crate::shard::piece::{Piece, Style};

/// A piece this small is still in the processor's cache when it is hashed and written.
pub(crate) const PIECE_BYTES: u64 = 512 << 10;

/// What shards are built of: samples in the order in which they are stored.
pub(crate) trait Recipe: Send + Sync + 'static {
    fn options(&self) -> &Options;
    fn style(&self) -> &Style;
    /// Where the samples are read from. Errors name bad files by the first.
    fn stores(&self) -> &[Store];
    /// About how much one job should read.
    fn piece_bytes(&self) -> u64;
    /// What a sample is expected to take in its shard, and in memory on the way there.
    fn sizes(&self, sample: usize) -> [u64; 2];
    /// A bad sample goes into the piece's list. Only a failure of the storage or a wrong option is an error.
    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece>;
    /// A hash of all that a shard's bytes depend on. It names work files only, so it need not be the
    /// same in another release.
    fn digest(&self, shard: &PlannedShard) -> String;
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

/// Cuts a split into shards. Each of its samples comes with its place in the plan and its size.
pub(crate) fn cut(
    edition: &Edition,
    split: &str,
    samples: impl Iterator<Item = (usize, u64)>,
    shard_bytes: u64,
) -> Vec<PlannedShard> {
    let (mut shards, trailer_bytes) = (
        Vec::<PlannedShard>::new(),
        edition.style.format.trailer().len() as u64,
    );
    for (at, bytes) in samples {
        match shards
            .last_mut()
            .filter(|shard| shard.bytes + bytes <= shard_bytes)
        {
            Some(shard) => (shard.samples.end, shard.bytes) = (at + 1, shard.bytes + bytes),
            None => shards.push(PlannedShard {
                path: edition.shard_path(split, shards.len()),
                samples: at..at + 1,
                bytes: bytes + trailer_bytes,
            }),
        }
    }
    shards
}
