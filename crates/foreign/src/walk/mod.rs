//! Goes through one shard from front to back, sample by sample.

use std::fmt::Display;

use shardpack_format::foreign::{self, ErrorAt, Item};
use shardpack_format::{Compression, Error as FormatError, ShardFormat, limits};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt, Stream};

use crate::hashing_reader::HashingReader;

/// Tar pads with zeros to the end of a record, and no real record is longer than this.
const MAX_ZEROS: u64 = 2 << 20;

/// One sample as it lies in its shard.
pub struct Extent<'a> {
    /// Where it starts.
    pub offset: u64,
    /// Its bytes.
    pub bytes: &'a [u8],
    /// In a tar that is not compressed, what its members' names have before the field.
    pub stem: Option<Vec<u8>>,
}

/// What a walk has learnt of the whole shard.
#[derive(Default)]
pub struct WalkSummary {
    /// Its BLAKE3, in hexadecimal.
    pub blake3: String,
    /// How many members are part of no sample.
    pub strays: u64,
    /// The name of the first of them.
    pub first_stray: Option<String>,
    /// The offset of the first zeros that have samples after them. Other readers stop there.
    pub early_end: Option<u64>,
}

impl WalkSummary {
    fn add_strays(&mut self, names: impl IntoIterator<Item = Vec<u8>>) {
        for name in names {
            self.strays += 1;
            self.first_stray.get_or_insert_with(|| printable(name));
        }
    }
}

/// Gives each sample to `visit`. Only shards of our own can be compressed, with a frame for each
/// sample.
///
/// Fails with [`shardpack_runtime::ErrorKind::Data`], naming the offset, where the shard is
/// damaged. Memory grows only with the bytes that are really there, whatever a header claims.
pub fn walk(
    store: &Store,
    (path, file_bytes): (&str, u64),
    (format, compression): (ShardFormat, Compression),
    progress: &dyn Progress,
    mut visit: impl FnMut(Extent<'_>) -> Result<()>,
) -> Result<WalkSummary> {
    let damaged = |offset: u64, cause: &dyn Display| {
        Error::data(format!("at offset {offset}: {cause}")).at(store.describe(path))
    };
    let is_compressed = compression != Compression::None;
    let mut reader = HashingReader::new(Stream::open(store, path, file_bytes)?, progress);
    let mut summary = WalkSummary::default();
    // Where the trailer starts, if nothing else has come since.
    let mut trailer_start = None;
    let mut offset = 0;
    let mut min_bytes = 1;
    while offset < file_bytes {
        let bytes = reader.bytes_at(offset, min_bytes)?;
        let at_end = offset + bytes.len() as u64 == file_bytes;
        let item = if is_compressed {
            next_frame(bytes, file_bytes - offset)
        } else {
            foreign::next_item(format, bytes, at_end)
        };
        let item = item.map_err(|bad| damaged(offset + bad.offset as u64, &bad.error))?;

        let (length, is_trailer) = match item {
            // Asking for more each time keeps a sample of very many members from being parsed once
            // for each.
            Item::Incomplete { needed } => {
                let growth = (bytes.len() / 2).max(1);
                min_bytes = needed.max(bytes.len() + growth);
                continue;
            }
            Item::Sample {
                length,
                stem,
                strays,
            } => {
                summary.add_strays(strays);
                let bytes = &bytes[..length];
                visit(Extent {
                    offset,
                    bytes,
                    stem,
                })?;
                (length, false)
            }
            Item::Skipped { length, stray } => {
                summary.add_strays(stray);
                (length, is_compressed || bytes.first() == Some(&0))
            }
        };
        if is_trailer {
            let start = *trailer_start.get_or_insert(offset);
            if offset - start > MAX_ZEROS {
                let cause = "megabytes of zeros follow, as in a file whose download did not finish";
                return Err(damaged(start, &cause));
            }
        } else if let Some(start) = trailer_start.take() {
            summary.early_end.get_or_insert(start);
        }
        offset = offset.saturating_add(length as u64);
        min_bytes = 1;
    }

    let lacks_trailer = format == ShardFormat::Tar && trailer_start.is_none();
    if offset > file_bytes || lacks_trailer {
        let cause = "it is cut short, and lacks the zeros that end a tar file";
        return Err(damaged(file_bytes, &cause));
    }
    summary.blake3 = reader.blake3();
    Ok(summary)
}

/// The zstd frame that `bytes` begin with, of the `left` that the shard still has. Its last frame
/// is the trailer.
fn next_frame(bytes: &[u8], left: u64) -> Result<Item, ErrorAt> {
    let at_hand = bytes.len() as u64;
    match zstd::zstd_safe::find_frame_compressed_size(bytes) {
        Ok(length) if length as u64 == left => Ok(Item::Skipped {
            length,
            stray: None,
        }),
        Ok(length) => Ok(Item::Sample {
            length,
            stem: None,
            strays: Vec::new(),
        }),
        Err(_) if at_hand == left || at_hand > limits::EXTENT_BYTES => Err(ErrorAt {
            offset: 0,
            error: FormatError::Malformed("a zstd frame is damaged or cut".into()),
        }),
        Err(_) => Ok(Item::Incomplete {
            needed: 2 * bytes.len(),
        }),
    }
}

#[cfg(test)]
mod tests;
