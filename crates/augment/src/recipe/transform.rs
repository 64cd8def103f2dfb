//! The steps that users can name.

use serde::Deserialize;
use shardpack_codec::Interpolation;

use super::{Extension, PaddingMode};
use crate::Dtype;

/// A step on the way from a file to a batch. Each does what its namesake in torchvision does to a
/// Pillow image, or, once the values are floats, to a tensor.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "name")]
#[non_exhaustive]
pub enum Transform {
    /// Resizes, with antialiasing.
    Resize {
        /// The size to reach.
        size: Size,
        /// A cap on the long side, where `size` gives the short one.
        max_size: Option<u32>,
        /// The filter.
        interpolation: Interpolation,
    },
    /// Keeps the middle, padding a smaller image with zeros.
    CenterCrop {
        /// The height and width.
        size: [u32; 2],
    },
    /// Pads with zeros, then keeps a part chosen at random.
    RandomCrop {
        /// The height and width.
        size: [u32; 2],
        /// Pixels added at the left, top, right and bottom.
        padding: [u32; 4],
        /// Whether an image that is still too small is padded further. Otherwise it is an error.
        pad_if_needed: bool,
    },
    /// Keeps a part of random area and shape, and resizes it.
    RandomResizedCrop {
        /// The height and width of the result.
        size: [u32; 2],
        /// The least and greatest share of the image's area.
        scale: [f64; 2],
        /// The least and greatest width over height.
        ratio: [f64; 2],
        /// The filter.
        interpolation: Interpolation,
    },
    /// Swaps left and right, by chance.
    RandomHorizontalFlip {
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Swaps top and bottom, by chance.
    RandomVerticalFlip {
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Subtracts `mean` and divides by `std`, giving floats. Bytes are scaled to 0..1 first.
    Normalize {
        /// One value, or one for each channel.
        mean: Vec<f32>,
        /// One value, or one for each channel.
        std: Vec<f32>,
    },
    /// As [`Self::RandomCrop`], with a choice of padding.
    PaddedRandomCrop {
        /// The height and width.
        size: [u32; 2],
        /// Pixels added at the left, top, right and bottom.
        padding: [u32; 4],
        /// Whether an image that is still too small is padded further. Otherwise it is an error.
        pad_if_needed: bool,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
        /// Where new pixels come from.
        padding_mode: PaddingMode,
    },
    /// Adds a border.
    Pad {
        /// Pixels added at the left, top, right and bottom. A negative number crops.
        padding: [i32; 4],
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
        /// Where new pixels come from.
        padding_mode: PaddingMode,
    },
    /// Turns anticlockwise by a random angle.
    RandomRotation {
        /// The least and greatest angle, in degrees.
        degrees: [f64; 2],
        /// Nearest, bilinear or bicubic.
        interpolation: Interpolation,
        /// Whether the result grows to hold the whole image.
        expand: bool,
        /// The x and y of the point that stays in place; by default the middle.
        center: Option<[f64; 2]>,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
    },
    /// Turns clockwise, shifts, scales and shears at random, keeping the size.
    RandomAffine {
        /// The least and greatest angle, in degrees.
        degrees: [f64; 2],
        /// The greatest shifts, as shares of the width and of the height.
        translate: [f64; 2],
        /// The least and greatest factor.
        scale: [f64; 2],
        /// The least and greatest shear along x, and then along y, in degrees.
        shear: [f64; 4],
        /// Nearest, bilinear or bicubic.
        interpolation: Interpolation,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
        /// The x and y of the point that stays in place; by default the middle.
        center: Option<[f64; 2]>,
    },
    /// Moves the corners inwards at random, by chance.
    RandomPerspective {
        /// How far they may move, from 0 to 1, where 1 reaches the middle.
        distortion_scale: f64,
        /// The chance, from 0 to 1.
        p: f64,
        /// Nearest, bilinear or bicubic.
        interpolation: Interpolation,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
    },
    /// Makes up to four changes of colour, in a random order.
    ColorJitter {
        /// The least and greatest factor, where 0 gives black.
        brightness: Option<[f64; 2]>,
        /// The least and greatest factor, where 0 gives the mean grey.
        contrast: Option<[f64; 2]>,
        /// The least and greatest factor, where 0 gives greys.
        saturation: Option<[f64; 2]>,
        /// The least and greatest shift, from -0.5 to 0.5 of the circle.
        hue: Option<[f64; 2]>,
    },
    /// Turns colours into greys.
    Grayscale {
        /// 1, or 3 for equal channels.
        num_output_channels: u32,
    },
    /// Turns colours into greys, by chance, keeping the number of channels.
    RandomGrayscale {
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Blurs with a Gaussian of random width, reflecting the edges.
    GaussianBlur {
        /// The most taps across, and down. Both are odd.
        kernel_size: [u32; 2],
        /// The least and greatest standard deviation, in pixels.
        sigma: [f64; 2],
    },
    /// Adds normal noise to each value, on a scale where white is 1.
    GaussianNoise {
        /// Its mean.
        mean: f64,
        /// Its standard deviation.
        sigma: f64,
        /// Whether values are then kept from black to white.
        clip: bool,
    },
    /// Inverts the values from a threshold up, by chance.
    RandomSolarize {
        /// On the scale of the image: up to 255 for bytes, and up to 1 for floats.
        threshold: f64,
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Keeps the highest bits of each value, by chance.
    RandomPosterize {
        /// How many, from 0 to 8.
        bits: u32,
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Gives the negative, by chance.
    RandomInvert {
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Flattens each channel's histogram, by chance.
    RandomEqualize {
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Stretches each channel from black to white, by chance.
    RandomAutocontrast {
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Sharpens or smooths, by chance.
    RandomAdjustSharpness {
        /// 0 smooths, 1 changes nothing and 2 sharpens.
        sharpness_factor: f64,
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Applies several of 14 operations, all at one magnitude.
    RandAugment {
        /// How many are drawn.
        num_ops: u32,
        /// Below `num_magnitude_bins`.
        magnitude: u32,
        /// How many magnitudes there are, from none to the strongest.
        num_magnitude_bins: u32,
        /// Nearest, bilinear or bicubic.
        interpolation: Interpolation,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
    },
    /// Applies one of 14 operations, at a random magnitude.
    TrivialAugmentWide {
        /// How many magnitudes there are, from none to the strongest.
        num_magnitude_bins: u32,
        /// Nearest, bilinear or bicubic.
        interpolation: Interpolation,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
    },
    /// Applies one of a learned policy's pairs of operations.
    AutoAugment {
        /// The dataset that it was learned on.
        policy: AutoAugmentPolicy,
        /// Nearest, bilinear or bicubic.
        interpolation: Interpolation,
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
    },
    /// Overwrites a rectangle of random area and shape, by chance. Masks stay as they are.
    RandomErasing {
        /// The chance, from 0 to 1.
        p: f64,
        /// The least and greatest share of the image's area.
        scale: [f64; 2],
        /// The least and greatest height over width.
        ratio: [f64; 2],
        /// One value, or one for each channel. `None` gives standard normal noise.
        value: Option<Vec<f32>>,
    },
    /// Resizes to fit a size, times a random factor, keeping the shape.
    ScaleJitter {
        /// The width and height, in that order, as torchvision reads them.
        target_size: [u32; 2],
        /// The least and greatest factor.
        scale_range: [f64; 2],
        /// The filter.
        interpolation: Interpolation,
    },
    /// Resizes the short side to a random length, keeping the shape.
    RandomShortestSize {
        /// The lengths to choose from.
        min_size: Vec<u32>,
        /// A cap on the long side.
        max_size: Option<u32>,
        /// The filter.
        interpolation: Interpolation,
    },
    /// Keeps a random part that overlaps some object's box enough, and drops the objects whose
    /// centres lie outside it. An image for which no part is found stays as it is.
    RandomIoUCrop {
        /// The least share of each side that is kept.
        min_scale: f64,
        /// The greatest, up to 1.
        max_scale: f64,
        /// The least width over height.
        min_aspect_ratio: f64,
        /// The greatest.
        max_aspect_ratio: f64,
        /// The least intersections over union to choose from. From 1 up, nothing is cropped.
        sampler_options: Vec<f64>,
        /// How many parts are tried before another of those is chosen.
        trials: u32,
    },
    /// Puts the image at a random place on a larger canvas, by chance.
    RandomZoomOut {
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
        /// The least and greatest factor of the canvas's sides, from 1 up.
        side_range: [f64; 2],
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Makes each of the changes of [`Self::ColorJitter`] by chance, and by chance shuffles the
    /// channels.
    RandomPhotometricDistort {
        /// The least and greatest factor, where 0 gives black.
        brightness: [f64; 2],
        /// The least and greatest factor, where 0 gives the mean grey.
        contrast: [f64; 2],
        /// The least and greatest factor, where 0 gives greys.
        saturation: [f64; 2],
        /// The least and greatest shift, from -0.5 to 0.5 of the circle.
        hue: [f64; 2],
        /// The chance of each of the five, from 0 to 1.
        p: f64,
    },
    /// Drops the objects whose boxes are too small, or reach past the image.
    SanitizeBoundingBoxes {
        /// The least height and width, from 1 up.
        min_size: f64,
        /// The least area, from 1 up.
        min_area: f64,
    },
    /// Resizes to fit into a size, keeping the shape, and pads to that size.
    Letterbox {
        /// The height and width of the result.
        size: [u32; 2],
        /// The colour of new pixels: one value, one for each channel, or none for black.
        fill: Vec<f32>,
        /// The filter.
        interpolation: Interpolation,
        /// Whether a smaller image is enlarged.
        scale_up: bool,
        /// Whether the image is put in the middle. Otherwise it is at the top left.
        center: bool,
    },
    /// Turns bytes into floats from 0 to 1.
    ToTensor,
    /// Changes the type of the values.
    ToDtype {
        /// The new type.
        dtype: Dtype,
        /// Whether 255 as a byte stands for 1 as a float.
        scale: bool,
    },
    /// Applies steps in order.
    Compose {
        /// The steps.
        transforms: Vec<Transform>,
    },
    /// Applies steps in order, or by chance none of them.
    RandomApply {
        /// The steps.
        transforms: Vec<Transform>,
        /// The chance, from 0 to 1.
        p: f64,
    },
    /// Applies one of the steps.
    RandomChoice {
        /// The steps.
        transforms: Vec<Transform>,
        /// A weight for each; by default they are equal.
        p: Option<Vec<f64>>,
    },
    /// Applies steps in a random order.
    RandomOrder {
        /// The steps.
        transforms: Vec<Transform>,
    },
    /// Makes several images of a sample, from one decoding.
    /// The steps before it are drawn once for all views, and those after it anew for each.
    Views {
        /// The recipe of each.
        views: Vec<Vec<Transform>>,
    },
    /// For a batch: blends each image, and its labels, with the one before it.
    MixUp {
        /// The share of each sample's own image comes from Beta(alpha, alpha), once for the batch.
        alpha: f64,
        /// The length of a row of labels; by default the number of the dataset's classes.
        num_classes: Option<u32>,
    },
    /// For a batch: pastes into each image a rectangle of the one before it, and blends their
    /// labels by area.
    CutMix {
        /// The share of each sample's own image comes from Beta(alpha, alpha), once for the batch.
        alpha: f64,
        /// The length of a row of labels; by default the number of the dataset's classes.
        num_classes: Option<u32>,
    },
    /// An opaque step that translations of other libraries' recipes make. What it holds is not
    /// promised.
    Extension {
        /// The translated step.
        step: Extension,
    },
}

/// The size that [`Transform::Resize`] reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Size {
    /// The length of the short side. The other keeps the image's shape.
    ShortSide(u32),
    /// The height and width.
    Exact([u32; 2]),
}

/// A policy of [`Transform::AutoAugment`], from Cubuk and others, 2019.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AutoAugmentPolicy {
    /// For photos.
    #[default]
    ImageNet,
    /// For small photos.
    Cifar10,
    /// For digits.
    Svhn,
}
