//! The operations of a plan. Nothing in them is left to chance.

use shardpack_codec::{Area, Interpolation};

use super::Projection;
use crate::recipe::per_channel;
use crate::{PaddingMode, Shape};

/// An operation, with the image that reaches it.
#[derive(Clone, Debug)]
pub(crate) struct Planned {
    pub op: Op,
    pub input: Shape,
    /// Whether it follows torchvision's arithmetic for tensors, in place of Pillow's.
    pub on_tensor: bool,
    /// The place in the recipe of the step that it comes from.
    pub step: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Window(Window),
    Resize(Resize),
    /// Reverses the rows, and the columns.
    Flip([bool; 2]),
    Warp(Warp),
    Curve(Curve),
    Grey,
    Saturation(f32),
    /// A share of the circle.
    Hue(f64),
    /// For each channel, the one that it takes its values from.
    PermuteChannels([usize; 3]),
    Sharpness(f32),
    /// A true Gaussian, cut to at most so many taps down and across.
    GaussianBlur {
        sigma: f64,
        taps: [u32; 2],
    },
    /// Pillow's imitation of a Gaussian with this standard deviation.
    BoxBlur(f32),
    Noise {
        mean: f32,
        sigma: f32,
        clip: bool,
        seed: u64,
    },
    Erase {
        area: Area,
        fill: EraseFill,
    },
    /// Blends the image with a weighted sum of what several chains of operations make of it.
    Mix {
        chains: Vec<(f32, Vec<Planned>)>,
        share: f32,
    },
    /// Turns each channel into floats.
    Scale([Scaling; 3]),
    /// Multiplies floats by this, and truncates them.
    ToBytes(f32),
}

/// Moves the origin to `start`, and takes `size` pixels from there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub start: [i64; 2],
    pub size: [u32; 2],
    pub padding: Padding,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Padding {
    pub mode: PaddingMode,
    pub fill: [f32; 3],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resize {
    pub to: [u32; 2],
    pub interpolation: Interpolation,
    /// The axes that await a flip, which decides ties between nearest pixels.
    pub mirrored: [bool; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    pub projection: Projection,
    pub size: [u32; 2],
    pub interpolation: Interpolation,
    /// `None` is black, like a fill of zero, but a tensor's edges then fade less.
    pub fill: Option<[f32; 3]>,
}

/// A function of each value by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Curve {
    Brightness(f32),
    Contrast(f32),
    /// Inverts from a threshold up.
    Solarize(f32),
    /// Adds to the values below the middle.
    SolarizeAdd(f32),
    Posterize {
        bits: u32,
    },
    Autocontrast,
    Equalize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum EraseFill {
    Colour([f32; 3]),
    Noise { seed: u64 },
}

/// `value / divisor + term`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaling {
    pub divisor: f32,
    pub term: f32,
}

impl Scaling {
    pub const IDENTITY: Self = Self::over(1.0);

    pub const fn over(divisor: f32) -> Self {
        Self { divisor, term: 0.0 }
    }

    pub fn then(self, next: Self) -> Self {
        Self {
            divisor: self.divisor * next.divisor,
            term: self.term / next.divisor + next.term,
        }
    }
}

impl Padding {
    pub fn new(fill: &[f32], mode: PaddingMode) -> Self {
        Self {
            mode,
            fill: per_channel(fill),
        }
    }
}

impl Op {
    /// Whether each axis of the result follows from the same axis of the input, so that runs can be
    /// fused.
    pub fn is_crop_or_resize(&self) -> bool {
        matches!(self, Self::Window(_) | Self::Resize(_))
    }
}

impl Window {
    /// The row or column of an input of this length that shows at `at`, or `None` for the fill.
    pub fn source(&self, axis: usize, at: usize, length: u32) -> Option<usize> {
        let at = at as i64 + self.start[axis];
        let length = i64::from(length);
        let mirrored = |period: i64, twice_mirror: i64| {
            let at = at.rem_euclid(period);
            at.min(twice_mirror - at)
        };
        let source = match self.padding.mode {
            _ if (0..length).contains(&at) => at,
            PaddingMode::Constant => return None,
            PaddingMode::Edge => at.clamp(0, length - 1),
            PaddingMode::Reflect => mirrored((2 * length - 2).max(1), 2 * length - 2),
            PaddingMode::Symmetric => mirrored(2 * length, 2 * length - 1),
        };
        Some(source as usize)
    }

    /// Whether it needs no padding.
    pub fn is_within(&self, size: [u32; 2]) -> bool {
        (0..2).all(|axis| {
            let start = self.start[axis];
            start >= 0 && start + i64::from(self.size[axis]) <= size[axis].into()
        })
    }
}
