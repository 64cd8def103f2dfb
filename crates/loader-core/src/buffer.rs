//! The memory of batches: asked for before it is taken, and used again.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use shardpack_codec::memory::{Reservation, reserve};
use shardpack_runtime::{Error, ErrorExt, Result, format_size, memory};
use zerocopy::FromZeros;

/// Memory that goes back to its loader when dropped. Faulting in fresh pages for every batch would
/// cost as much as resizing its images.
pub struct Buffer<T> {
    /// At least `length` of them.
    values: Vec<T>,
    length: usize,
    pool: Weak<Spares<T>>,
}

/// The memory of dropped buffers, which is kept for later ones.
pub(crate) struct BufferPool<T>(Arc<Spares<T>>);

struct Spares<T> {
    buffers: Mutex<Vec<Vec<T>>>,
    max_buffers: usize,
}

impl<T: Copy + FromZeros> BufferPool<T> {
    pub(crate) fn new(max_buffers: usize) -> Self {
        Self(Arc::new(Spares {
            buffers: Mutex::default(),
            max_buffers,
        }))
    }

    /// A buffer of this length, which may hold an earlier batch's values.
    pub(crate) fn take(&self, length: usize) -> Result<Buffer<T>> {
        let spares = self.0.buffers.try_lock().ok();
        let mut values = spares
            .and_then(|mut spares| take_best(&mut spares, length))
            .unwrap_or_default();
        if values.len() < length {
            let bytes = length.saturating_mul(size_of::<T>());
            let _reservation = reserve_for_batch(bytes)?;
            // The system clears such memory as it is first written, so all threads share that cost.
            values = T::new_vec_zeroed(length).map_err(|_| no_memory(bytes))?;
            memory::prefer_huge_pages(&mut values);
        }
        Ok(Buffer {
            values,
            length,
            pool: Arc::downgrade(&self.0),
        })
    }
}

/// The shortest spare that is long enough, or else the shortest of all, to make way for a longer
/// one.
fn take_best<T>(spares: &mut Vec<Vec<T>>, length: usize) -> Option<Vec<T>> {
    let misfit = |&at: &usize| (spares[at].len() < length, spares[at].len());
    // Of equal ones, the latest is the likeliest to be in the processor's cache.
    let best = (0..spares.len()).rev().min_by_key(misfit)?;
    Some(spares.swap_remove(best))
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
            && let Ok(mut spares) = pool.buffers.try_lock()
            && spares.len() < pool.max_buffers
        {
            spares.push(std::mem::take(&mut self.values));
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[..self.length]
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[..self.length]
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} values)", self.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_again_only_once_its_batch_is_dropped() {
        let pool = BufferPool::<u8>::new(2);
        let first = pool.take(100).unwrap();
        let address = first.as_ptr();
        let second = pool.take(100).unwrap();
        assert_ne!(second.as_ptr(), address);
        drop(first);
        let shorter = pool.take(60).unwrap();
        assert_eq!((shorter.as_ptr(), shorter.len()), (address, 60));
    }
}
