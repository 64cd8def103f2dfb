//! Steps of Python libraries that have no name of ours. Only the bindings make them, so they are
//! not promised.

use serde::Deserialize;
use shardpack_codec::Interpolation;

use super::PaddingMode;
use crate::Form;

/// A step that is translated from a Python library.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "name")]
#[expect(
    missing_docs,
    reason = "the fields are the attributes of the library's class"
)]
pub enum Extension {
    /// A step that the [`crate::Host`] runs.
    Hosted,
    /// Becomes another kind of object with the same values, except that floats become bytes for
    /// Pillow.
    ToForm { form: Form },
    /// `ToTensor`, except that a tensor of bytes stays as it is.
    MaybeToTensor,
    /// Gives a grey image three channels.
    ToRgb,
    /// Cuts boxes to the image, as a crop does.
    ClampBoundingBoxes,
    /// A centre crop with a choice of padding, and of the side that gets an odd pixel.
    CenterCropOrPad {
        size: [u32; 2],
        fill: Vec<f32>,
        padding_mode: PaddingMode,
        rounding: Rounding,
    },
    /// Resizes the short side to a length from `min_size` up to, but not including, `max_size`.
    RandomResize {
        min_size: u32,
        max_size: u32,
        interpolation: Interpolation,
    },
    /// Resizes to cover `size`, or with a `longest` of 1 to fit into it, and then by chance a
    /// little more or less.
    ResizeKeepRatio {
        size: [u32; 2],
        longest: f64,
        interpolation: Interpolation,
        jitter: SizeJitter,
    },
    /// timm's `RandAugment` and `AutoAugment`: draws runs of operations. With weights, none is
    /// drawn twice.
    TimmAugment {
        choices: Vec<Vec<TimmOperation>>,
        draws: u32,
        weights: Option<Vec<f64>>,
    },
    /// timm's `AugMixAugment`: blends the image with several chains of operations, each from 1 to 3
    /// long by default.
    TimmAugMix {
        operations: Vec<TimmOperation>,
        alpha: f64,
        width: u32,
        depth: Option<u32>,
    },
    /// timm's `RandomErasing`, which shares the area among several rectangles.
    TimmErasing {
        p: f64,
        scale: [f64; 2],
        ratio: [f64; 2],
        count: [u32; 2],
        mode: Erasure,
    },
    /// timm's `Mixup`, for a batch.
    TimmMixup(TimmMixup),
}

/// How half of an odd difference in size is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rounding {
    /// As torchvision does: a crop's offset to even, and padding towards zero.
    Even,
    Down,
    TowardsZero,
}

/// The chances and ranges with which timm's `ResizeKeepRatio` changes a size.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SizeJitter {
    pub scale_prob: f64,
    pub scale_range: [f64; 2],
    /// Whether the range is of the share of the area that a crop would then show.
    pub scales_area: bool,
    pub aspect_prob: f64,
    pub aspect_range: [f64; 2],
}

/// What timm erases with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Erasure {
    /// Zero.
    Const,
    /// A normal value for each channel.
    Rand,
    /// Normal noise.
    Pixel,
}

/// timm's `AugmentOp`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TimmOperation {
    pub kind: TimmOperationKind,
    pub p: f64,
    pub magnitude: Magnitude,
    pub magnitude_max: f64,
    /// The shift at a magnitude of 10: in pixels, or for a relative one as a share of the side.
    pub translation: f64,
    pub fill: Vec<f32>,
    /// One of them is drawn each time.
    pub interpolations: Vec<Interpolation>,
}

/// The distribution of an operation's magnitude, on a scale from 0 to 10.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Magnitude {
    Normal { mean: f64, std: f64 },
    Uniform { up_to: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum TimmOperationKind {
    AutoContrast,
    Brightness,
    BrightnessIncreasing,
    Color,
    ColorIncreasing,
    Contrast,
    ContrastIncreasing,
    Desaturate,
    Equalize,
    GaussianBlur,
    GaussianBlurRand,
    Invert,
    Posterize,
    PosterizeIncreasing,
    PosterizeOriginal,
    Rotate,
    Sharpness,
    SharpnessIncreasing,
    ShearX,
    ShearY,
    Solarize,
    SolarizeAdd,
    SolarizeIncreasing,
    TranslateX,
    TranslateXRel,
    TranslateY,
    TranslateYRel,
}

/// The attributes of timm's `Mixup`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TimmMixup {
    pub mixup_alpha: f64,
    pub cutmix_alpha: f64,
    pub cutmix_minmax: Option<[f64; 2]>,
    pub prob: f64,
    pub switch_prob: f64,
    pub mode: MixupMode,
    pub correct_lam: bool,
    pub label_smoothing: f64,
    pub num_classes: u32,
    pub multi_label: bool,
}

/// What shares one draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MixupMode {
    Batch,
    Pair,
    Elem,
}
