//! What a loader hands out.

use shardpack_augment::{Applied, Pixels, f16};
use shardpack_reader_core::Sample;

use crate::buffer::Buffer;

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
    pub masks: Vec<Masks>,
    /// For a transform with [`Views`](shardpack_augment::Transform::Views), each view's images and
    /// masks, in place of the two above.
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
    pub masks: Vec<Masks>,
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
    /// The same in half the memory, after [`ToDtype`](shardpack_augment::Transform::ToDtype).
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

/// One field of each sample of a batch, with its stored values: palette indices stay indices.
#[derive(Debug)]
#[non_exhaustive]
pub struct Masks {
    /// As it was given in [`crate::Options::masks`].
    pub name: String,
    /// Batch, height, width and channels.
    pub shape: [usize; 4],
    /// Of 16 bits if any of them is.
    pub data: MaskData,
}

/// The values of a batch's masks, with the last dimension's next to each other.
#[derive(Debug)]
#[non_exhaustive]
pub enum MaskData {
    /// Colours, greys, palette indices, or 0 and 1.
    U8(Vec<u8>),
    /// Greys of more than 8 bits.
    U16(Vec<u16>),
}
