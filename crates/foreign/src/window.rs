//! A file's bytes from an offset that only moves forward, hashed as they pass.

use bytes::Bytes;
use shardpack_runtime::{Progress, Result};
use shardpack_storage::Stream;

pub(crate) struct Window<'a> {
    stream: Stream,
    progress: &'a dyn Progress,
    hasher: blake3::Hasher,
    /// The last read, which ends where the hasher stands. What lies within it is used in place.
    latest: Bytes,
    /// A copy of what began in an earlier read, and the offset of its end, which is within the last.
    joined: Vec<u8>,
    joined_end: u64,
}

impl<'a> Window<'a> {
    pub(crate) fn new(stream: Stream, progress: &'a dyn Progress) -> Self {
        Self {
            stream,
            progress,
            hasher: blake3::Hasher::new(),
            latest: Bytes::new(),
            joined: Vec::new(),
            joined_end: 0,
        }
    }

    /// At least `needed` bytes from `offset` on, or all that are left.
    pub(crate) fn at(&mut self, offset: u64, needed: usize) -> Result<&[u8]> {
        let wanted_end = offset.saturating_add(needed as u64);
        loop {
            let end = self.hasher.count();
            let start = end - self.latest.len() as u64;
            if offset >= start && wanted_end <= end {
                return Ok(&self.latest[(offset - start) as usize..]);
            }
            if offset >= start {
                self.joined.clear();
                self.joined_end = offset.min(end);
            }
            let upto = wanted_end.clamp(self.joined_end, end);
            self.joined.extend_from_slice(
                &self.latest[(self.joined_end - start) as usize..(upto - start) as usize],
            );
            self.joined_end = upto;
            let unwanted = self.joined.len() - upto.saturating_sub(offset) as usize;
            if upto >= wanted_end {
                return Ok(&self.joined[unwanted..]);
            }
            self.joined.drain(..unwanted);
            // Given back first, the same buffer serves the next read, and is still in this core's cache.
            self.latest = Bytes::new();
            self.latest = self.stream.take_read()?;
            if self.latest.is_empty() {
                return Ok(&self.joined);
            }
            self.hasher.update(&self.latest);
            self.progress.advance(self.latest.len() as u64);
        }
    }

    /// The BLAKE3 of all that has been read, in hexadecimal.
    pub(crate) fn blake3(&self) -> String {
        self.hasher.finalize().to_string()
    }
}
