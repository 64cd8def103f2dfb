//! What a loader hands out.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use shardpack_augment::{Applied, Pixels, f16};
use shardpack_codec::memory::{Reservation, reserve};
use shardpack_reader_core::Sample;
use shardpack_runtime::{Error, ErrorExt, Result, format_size};
use zerocopy::FromZeros;

/// Dropped batches' memory that is kept for later ones.
const MAX_SPARE_BUFFERS: usize = 2;

/// One rank's samples of one step. It owns its memory, which is never written again while it lives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The samples as they are stored.
    pub samples: Vec<Sample>,
    /// Their labels or targets.
    pub labels: Labels,
    /// Their images, if there is a transform and it has no views.
    pub images: Option<Images>,
    /// One for each of [`crate::Options::masks`].
    pub masks: Vec<crate::Masks>,
    /// For a transform with [`shardpack_augment::Transform::Views`], each view's images and masks, in place of the two above.
    pub views: Vec<View>,
    /// For each bad sample that was replaced, what was wrong with it.
    pub substitutions: Vec<String>,
}

/// One of several results for each sample of a batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct View {
    /// Its images.
    pub images: Images,
    /// One for each of [`crate::Options::masks`].
    pub masks: Vec<crate::Masks>,
}

/// What each sample of a batch is labelled with.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Labels {
    /// Each sample's label, or -1 for none.
    Classes(Vec<i64>),
    /// Where samples have lists of labels: for each sample in turn, 0 or 1 for each class.
    Flags(Vec<f32>),
    /// The number that [`crate::Options::target`] names.
    Targets(Vec<f32>),
    /// Where a batch step mixes samples: for each sample in turn, its share of each class.
    Soft(Vec<f32>),
}

/// The decoded images of a batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Images {
    /// Batch, height, width and channels; or batch, channels, height and width.
    pub shape: [usize; 4],
    /// The values, with the last dimension's next to each other.
    pub data: ImageData,
    /// The crop and the flips of each image.
    pub applied: Vec<Applied>,
}

/// The values of a batch's images.
#[derive(Debug)]
#[non_exhaustive]
pub enum ImageData {
    /// From 0 to 255.
    U8(Buffer<u8>),
    /// Scaled or normalised.
    F32(Buffer<f32>),
    /// The same in half the memory, after [`shardpack_augment::Transform::ToDtype`].
    F16(Buffer<f16>),
}

impl ImageData {
    pub(crate) fn pixels(&mut self) -> Pixels<'_> {
        match self {
            Self::U8(values) => Pixels::U8(values),
            Self::F32(values) => Pixels::F32(values),
            Self::F16(values) => Pixels::F16(values),
        }
    }
}

/// Memory that goes back to its loader when dropped. Faulting in fresh pages for every batch would
/// cost as much as resizing its images.
pub struct Buffer<T> {
    values: Vec<T>,
    home: Weak<Mutex<Vec<Vec<T>>>>,
}

#[derive(Default)]
pub(crate) struct Spares<T>(Arc<Mutex<Vec<Vec<T>>>>);

impl<T: Copy + FromZeros> Spares<T> {
    /// A buffer of this length, which may hold an earlier batch's values.
    pub(crate) fn take(&self, length: usize) -> Result<Buffer<T>> {
        let mut values = self
            .0
            .try_lock()
            .ok()
            .and_then(|mut spares| spares.pop())
            .unwrap_or_default();
        if values.capacity() < length {
            let bytes = length.saturating_mul(size_of::<T>());
            let _room = reserve_for_batch(bytes)?;
            // The system clears such memory as it is first written, which all threads then share the cost of.
            values = T::new_vec_zeroed(length).map_err(|_| no_memory(bytes))?;
        }
        values.resize(length, T::new_zeroed());
        Ok(Buffer {
            values,
            home: Arc::downgrade(&self.0),
        })
    }
}

/// Reserves memory for one of a batch's columns.
pub(crate) fn reserve_for_batch(bytes: usize) -> Result<Reservation> {
    reserve(bytes).map_err(|_| no_memory(bytes))
}

fn no_memory(bytes: usize) -> Error {
    Error::usage(format!(
        "there is no memory for a batch that takes {}",
        format_size(bytes as u64)
    ))
    .remedy("lower batch_size, or resize")
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // Never waiting for the lock keeps a forked child safe, where its holder may be gone.
        if let Some(home) = self.home.upgrade()
            && let Ok(mut spares) = home.try_lock()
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
