//! What goes into a program for one sample, and what comes out.

use shardpack_codec::{EntryPoints, Mode, Values};
use shardpack_objects::Objects;

use crate::{Applied, Cache, Dtype, Form};

/// How a [`Program`](crate::Program) reads images and masks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The channels that images are decoded to.
    pub mode: Mode,
    /// Whether images are first turned upright by their EXIF orientation.
    pub exif: bool,
    /// What masks show where a step brings in pixels from outside.
    pub mask_fill: u16,
    /// Whether the masks of objects are drawn.
    pub instance_masks: bool,
}

impl Settings {
    /// The type of an image before the first step.
    pub(crate) fn dtype(&self) -> Dtype {
        match self.mode {
            Mode::Float => Dtype::F32,
            _ => Dtype::U8,
        }
    }
}

/// A sample, as it is stored.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The file of its image.
    pub image: &'a [u8],
    /// What the caller keeps of that file's entry points.
    pub entry_points: EntryPoints<'a>,
    /// The files of its masks.
    pub masks: &'a [&'a [u8]],
    /// Its objects, on the image as it is stored.
    pub objects: Option<&'a Objects>,
    /// A height and width. Before the first step, the upright image is resized to cover them and
    /// cropped to them at the centre.
    pub bucket: Option<[u32; 2]>,
    /// The same seed gives the same result, as far as the steps are native.
    pub seed: u64,
    /// Where its decoded image and masks are kept. That changes no result.
    pub cache: Option<&'a dyn Cache>,
}

/// One result for a sample.
#[derive(Debug)]
pub struct View<T> {
    /// Its image.
    pub image: T,
    /// The kind of object that the recipe's own library would give.
    pub form: Form,
    /// Its masks, with their stored values.
    pub masks: Vec<Values>,
    /// What is left of its objects, if the input had any. They have no segmentations, but have
    /// bitmaps with [`Settings::instance_masks`].
    pub objects: Option<Objects>,
    /// Its crop and flips.
    pub applied: Applied,
}
