//! A pool of buffers for large reads and writes.
//!
//! The allocator gives a large block back to the system when it is freed, and faulting in the pages
//! of the next one costs more than reading into them.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use shardpack_runtime::memory::release_memory;
use shardpack_runtime::{PerProcess, lock};

const MIN_BYTES: usize = 32 << 10;
const CACHE_LINE_BYTES: usize = 64;
const MAX_SPARE_BYTES: usize = 32 << 20;

static SPARE: PerProcess<Mutex<Spare>> = PerProcess::new();

#[derive(Default)]
struct Spare {
    oldest_first: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Spare {
    /// The one that came back last is the likeliest to be in the processor's cache.
    fn take_newest(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let fits = |buffer: &Vec<u8>| buffer.capacity() == capacity;
        let at = self.oldest_first.iter().rposition(fits)?;
        self.bytes -= capacity;
        self.oldest_first.remove(at)
    }

    fn put(&mut self, buffer: Vec<u8>) {
        self.bytes += buffer.capacity();
        self.oldest_first.push_back(buffer);
        while self.bytes > MAX_SPARE_BYTES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bytes -= oldest.capacity();
        }
    }
}

fn spare() -> MutexGuard<'static, Spare> {
    lock(SPARE.get_or(Mutex::default))
}

/// An empty buffer with room for at least this much.
#[inline]
pub(crate) fn take(bytes: usize) -> Vec<u8> {
    if !(MIN_BYTES..=MAX_SPARE_BYTES).contains(&bytes) {
        return Vec::with_capacity(bytes);
    }
    // Four sizes to a doubling: few enough that one is at hand, and little of it goes unused.
    let capacity = bytes.next_multiple_of(bytes.next_power_of_two() / 8);
    let found = spare().take_newest(capacity);
    found.unwrap_or_else(|| Vec::with_capacity(capacity))
}

/// A buffer with room for the bytes at an offset in a file, after the few that it holds.
///
/// Those put the bytes at the same place in a cache line as they have in the page cache. Some AMD
/// processors copy several times slower to an address just past its source's within a page, which
/// is where the allocator puts large blocks.
#[inline]
pub(crate) fn take_for(offset: u64, bytes: usize) -> Vec<u8> {
    if bytes < MIN_BYTES {
        return take(bytes);
    }
    let mut buffer = take(bytes + CACHE_LINE_BYTES);
    let padding = (offset as usize).wrapping_sub(buffer.as_ptr().addr()) % CACHE_LINE_BYTES;
    buffer.resize(padding, 0);
    buffer
}

/// Frees the spare buffers that have room for this much.
pub(crate) fn free_spares(min_bytes: usize) {
    let mut spare = spare();
    let is_large = |buffer: &Vec<u8>| buffer.capacity() >= min_bytes;
    let (freed, kept): (VecDeque<_>, _) = spare.oldest_first.drain(..).partition(is_large);
    spare.oldest_first = kept;
    spare.bytes = spare.oldest_first.iter().map(Vec::capacity).sum();
    drop(spare);
    // The allocator would keep each for the thread that had asked for it. A single one is soon used
    // again.
    let are_several = freed.len() > 1;
    drop(freed);
    if are_several {
        release_memory();
    }
}

/// What `fill` puts into a buffer with room for this much.
pub fn gather(bytes: usize, fill: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut buffer = take(bytes);
    fill(&mut buffer);
    share(buffer)
}

/// A filled buffer as bytes, which give it back when the last of them is dropped.
#[inline]
pub(crate) fn share(buffer: Vec<u8>) -> Bytes {
    if is_reusable(&buffer) {
        Bytes::from_owner(PooledBuffer(buffer))
    } else {
        buffer.into()
    }
}

#[inline]
fn is_reusable(buffer: &Vec<u8>) -> bool {
    (MIN_BYTES..=MAX_SPARE_BYTES).contains(&buffer.capacity())
}

/// A buffer that goes back to the pool when it is dropped.
#[derive(Default)]
pub struct PooledBuffer(Vec<u8>);

impl PooledBuffer {
    /// An empty one with room for at least this much.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(take(bytes))
    }
}

impl Deref for PooledBuffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for PooledBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        if is_reusable(&self.0) {
            self.0.clear();
            spare().put(std::mem::take(&mut self.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_read_lands_where_its_offset_lies_in_a_cache_line() {
        for (offset, length) in [
            (0, 1 << 20),
            (512, 130_000),
            (77, MIN_BYTES),
            (5, MAX_SPARE_BYTES),
        ] {
            let mut buffer = take_for(offset, length);
            assert_eq!(
                buffer.as_ptr_range().end.addr() % CACHE_LINE_BYTES,
                offset as usize % CACHE_LINE_BYTES
            );
            assert!(buffer.spare_capacity_mut().len() >= length);
        }
    }
}
