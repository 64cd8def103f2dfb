//! Goes through one shard from front to back, sample by sample.

use shardpack_format::foreign::{self, Next};
use shardpack_format::{Compression, ShardFormat, limits};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt, Stream};

use crate::window::Window;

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
pub struct Walked {
    /// Its BLAKE3, in hexadecimal.
    pub blake3: String,
    /// How many members are part of no sample, and the first of them.
    pub strays: Option<(u64, String)>,
    /// The offset of the first zeros that have samples after them. Other readers stop there.
    pub early_end: Option<u64>,
}

impl Walked {
    fn note_strays(&mut self, names: impl IntoIterator<Item = Vec<u8>>) {
        names
            .into_iter()
            .for_each(|name| self.strays.get_or_insert((0, printable(name))).0 += 1);
    }
}

/// Gives each sample to `visit`. Only shards of our own can be compressed, with a frame for each sample.
///
/// Fails with [`shardpack_runtime::ErrorKind::Data`], naming the offset, where the shard is damaged.
/// Memory grows only with the bytes that are really there, whatever a header claims.
pub fn walk(
    store: &Store,
    (path, file_bytes): (&str, u64),
    (format, compression): (ShardFormat, Compression),
    progress: &dyn Progress,
    mut visit: impl FnMut(Extent<'_>) -> Result<()>,
) -> Result<Walked> {
    let mut window = Window::new(Stream::open(store, path, file_bytes)?, progress);
    let (mut walked, mut offset, mut needed) = (Walked::default(), 0u64, 1);
    // Where the trailer starts, if nothing else has come since.
    let mut trailer = None;
    let damaged = |offset: u64, cause: &dyn std::fmt::Display| {
        Error::data(format!("at offset {offset}: {cause}")).at(store.describe(path))
    };
    while offset < file_bytes {
        let bytes = window.at(offset, needed)?;
        let is_all = offset + bytes.len() as u64 == file_bytes;
        let next = match compression {
            Compression::None => foreign::next(format, bytes, is_all)
                .map_err(|(at, error)| damaged(offset + at as u64, &error))?,
            _ => match zstd::zstd_safe::find_frame_compressed_size(bytes) {
                Ok(length) if offset + length as u64 == file_bytes => Next::Other(length, None),
                Ok(length) => Next::Sample {
                    length,
                    stem: None,
                    strays: Vec::new(),
                },
                Err(_) if is_all || bytes.len() as u64 > limits::EXTENT_BYTES => {
                    return Err(damaged(offset, &"a zstd frame is damaged or cut"));
                }
                Err(_) => Next::Needs(2 * bytes.len()),
            },
        };
        let length = match next {
            // Asking for more each time keeps a sample of very many members from being parsed once for each.
            Next::Needs(more) => {
                needed = more.max(bytes.len() + bytes.len() / 2).max(bytes.len() + 1);
                continue;
            }
            Next::Sample {
                length,
                stem,
                strays,
            } => {
                walked.note_strays(strays);
                walked.early_end = walked.early_end.or(trailer.take());
                visit(Extent {
                    offset,
                    bytes: &bytes[..length],
                    stem,
                })
                .map(|()| length)?
            }
            Next::Other(length, name) => {
                let is_trailer = compression != Compression::None || bytes.first() == Some(&0);
                if !is_trailer {
                    walked.early_end = walked.early_end.or(trailer.take());
                } else if offset - *trailer.get_or_insert(offset) > MAX_ZEROS {
                    let cause =
                        "megabytes of zeros follow, as in a file whose download did not finish";
                    return Err(damaged(trailer.unwrap_or(offset), &cause));
                }
                walked.note_strays(name);
                length
            }
        };
        (offset, needed) = (offset.saturating_add(length as u64), 1);
    }
    if offset > file_bytes || format == ShardFormat::Tar && trailer.is_none() {
        return Err(damaged(
            file_bytes,
            &"it is cut short, and lacks the zeros that end a tar file",
        ));
    }
    Ok(Walked {
        blake3: window.blake3(),
        ..walked
    })
}

#[cfg(test)]
mod tests;
