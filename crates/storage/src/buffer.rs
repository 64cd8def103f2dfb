//! Buffers for large reads, which are used again.
//!
//! The allocator gives a large block back to the system when it is freed, and faulting in the pages
//! of the next one costs more than reading into them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use crate::PerProcess;

const LEAST_BYTES: usize = 512 << 10;
const MOST_SPARE_BYTES: usize = 32 << 20;

static SPARE: PerProcess<Mutex<Vec<Vec<u8>>>> = PerProcess::new();

fn spare() -> MutexGuard<'static, Vec<Vec<u8>>> {
    SPARE.get_or(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

/// An empty buffer with room for at least this much.
#[inline]
pub(crate) fn take(bytes: usize) -> Vec<u8> {
    if !(LEAST_BYTES..=MOST_SPARE_BYTES).contains(&bytes) {
        return Vec::with_capacity(bytes);
    }
    let capacity = bytes.next_power_of_two();
    let mut spare = spare();
    // The one that came back last is the likeliest to be in the processor's cache.
    match spare.iter().rposition(|buffer| buffer.capacity() == capacity) {
        Some(at) => spare.remove(at),
        None => Vec::with_capacity(capacity),
    }
}

/// A filled buffer as bytes, which give it back when the last of them is dropped.
#[inline]
pub(crate) fn share(buffer: Vec<u8>) -> Bytes {
    let reusable = (LEAST_BYTES..=MOST_SPARE_BYTES).contains(&buffer.capacity());
    if reusable { Bytes::from_owner(Lent(buffer)) } else { buffer.into() }
}

struct Lent(Vec<u8>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.0.clear();
        let mut spare = spare();
        spare.push(std::mem::take(&mut self.0));
        while spare.iter().map(Vec::capacity).sum::<usize>() > MOST_SPARE_BYTES {
            spare.remove(0);
        }
    }
}
