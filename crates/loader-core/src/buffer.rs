//! The memory of batches: asked for before it is taken, and used again.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use shardpack_codec::memory::{Reservation, reserve};
use shardpack_runtime::{Error, ErrorExt, Result, format_size};
use zerocopy::FromZeros;

/// Dropped batches' memory that is kept for later ones.
const MAX_SPARE_BUFFERS: usize = 2;

/// Memory that goes back to its loader when dropped. Faulting in fresh pages for every batch would
/// cost as much as resizing its images.
pub struct Buffer<T> {
    values: Vec<T>,
    pool: Weak<Mutex<Vec<Vec<T>>>>,
}

#[derive(Default)]
pub(crate) struct BufferPool<T>(Arc<Mutex<Vec<Vec<T>>>>);

impl<T: Copy + FromZeros> BufferPool<T> {
    /// A buffer of this length, which may hold an earlier batch's values.
    pub(crate) fn take(&self, length: usize) -> Result<Buffer<T>> {
        let spare = self.0.try_lock().ok().and_then(|mut spares| spares.pop());
        let mut values = spare.unwrap_or_default();
        if values.capacity() < length {
            let bytes = length.saturating_mul(size_of::<T>());
            let _reservation = reserve_for_batch(bytes)?;
            // The system clears such memory as it is first written, so all threads share that cost.
            values = T::new_vec_zeroed(length).map_err(|_| no_memory(bytes))?;
        }
        values.resize(length, T::new_zeroed());
        Ok(Buffer {
            values,
            pool: Arc::downgrade(&self.0),
        })
    }
}

/// Reserves memory for one of a batch's columns.
pub(crate) fn reserve_for_batch(bytes: usize) -> Result<Reservation> {
    reserve(bytes).map_err(|_| no_memory(bytes))
}

fn no_memory(bytes: usize) -> Error {
    let size = format_size(bytes as u64);
    let cause = format!("there is no memory for a batch that takes {size}");
    Error::usage(cause).remedy("lower batch_size, or resize")
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // Never waiting for the lock keeps a forked child safe, where its holder may be gone.
        if let Some(pool) = self.pool.upgrade()
            && let Ok(mut spares) = pool.try_lock()
            && spares.len() < MAX_SPARE_BUFFERS
        {
            spares.push(std::mem::take(&mut self.values));
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} values)", self.values.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_again_only_once_its_batch_is_dropped() {
        let pool = BufferPool::<u8>::default();
        let first = pool.take(100).unwrap();
        let address = first.as_ptr();
        let second = pool.take(100).unwrap();
        assert_ne!(second.as_ptr(), address);
        drop(first);
        let shorter = pool.take(60).unwrap();
        assert_eq!((shorter.as_ptr(), shorter.len()), (address, 60));
    }
}
