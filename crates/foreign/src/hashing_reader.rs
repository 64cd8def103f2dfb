//! A file's bytes from an offset that only moves forward, hashed as they pass.

use bytes::Bytes;
use shardpack_runtime::{Progress, Result};
use shardpack_storage::Stream;

pub(crate) struct HashingReader<'a> {
    stream: Stream,
    progress: &'a dyn Progress,
    hasher: blake3::Hasher,
    /// The last read, which ends where the hasher stands. What lies within it is used in place.
    latest: Bytes,
    /// A copy of what began in an earlier read.
    joined: Vec<u8>,
    /// The offset of that copy's end, which is within the last read.
    joined_end: u64,
}

impl<'a> HashingReader<'a> {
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
    pub(crate) fn bytes_at(&mut self, offset: u64, needed: usize) -> Result<&[u8]> {
        let wanted_end = offset.saturating_add(needed as u64);
        loop {
            let latest_end = self.hasher.count();
            let latest_start = latest_end - self.latest.len() as u64;
            let in_latest = |offset: u64| (offset - latest_start) as usize;
            if offset >= latest_start {
                if wanted_end <= latest_end {
                    return Ok(&self.latest[in_latest(offset)..]);
                }
                self.joined.clear();
                self.joined_end = offset.min(latest_end);
            }

            let copy_end = wanted_end.clamp(self.joined_end, latest_end);
            let to_copy = in_latest(self.joined_end)..in_latest(copy_end);
            self.joined.extend_from_slice(&self.latest[to_copy]);
            self.joined_end = copy_end;
            let before_offset = self.joined.len() - copy_end.saturating_sub(offset) as usize;
            if copy_end >= wanted_end {
                return Ok(&self.joined[before_offset..]);
            }

            self.joined.drain(..before_offset);
            self.read_next()?;
            if self.latest.is_empty() {
                return Ok(&self.joined);
            }
        }
    }

    /// The BLAKE3 of all that has been read, in hexadecimal.
    pub(crate) fn blake3(&self) -> String {
        self.hasher.finalize().to_string()
    }

    fn read_next(&mut self) -> Result<()> {
        // Given back first, the same buffer serves the next read, and is still in the core's cache.
        self.latest = Bytes::new();
        self.latest = self.stream.take_read()?;
        if !self.latest.is_empty() {
            self.hasher.update(&self.latest);
            self.progress.advance(self.latest.len() as u64);
        }
        Ok(())
    }
}
