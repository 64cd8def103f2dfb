//! What goes into a program for one sample, and what comes out.

use shardpack_codec::{Mode, Values};

use crate::{Applied, Form};

/// How a [`Program`](crate::Program) reads images and masks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The channels that images are decoded to.
    pub mode: Mode,
    /// Whether images are first turned upright by their EXIF orientation.
    pub exif: bool,
    /// What masks show where a step brings in pixels from outside.
    pub mask_fill: u16,
}

/// A sample, as it is stored.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The file of its image.
    pub image: &'a [u8],
    /// The files of its masks.
    pub masks: &'a [&'a [u8]],
    /// The same seed gives the same result, as far as the steps are native.
    pub seed: u64,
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
    /// Its crop and flips.
    pub applied: Applied,
}
