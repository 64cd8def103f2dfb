//! Images as they leave a recipe, or pass through a step of the host.

use std::fmt;

use half::f16;
use serde::Deserialize;

/// The type of an image's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Dtype {
    /// Bytes.
    #[serde(rename = "uint8")]
    U8,
    /// Floats of 16 bits. Steps work in 32, and only the result is rounded.
    #[serde(rename = "float16")]
    F16,
    /// Floats of 32 bits.
    #[serde(rename = "float32")]
    F32,
}

impl Dtype {
    /// The size of one value.
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 => 2,
            Self::F32 => 4,
        }
    }

    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::U8 => "uint8",
            Self::F16 => "float16",
            Self::F32 => "float32",
        }
    }
}

/// The kind of object that a Python library would hold the image in, at some point of its recipe.
///
/// torchvision has one arithmetic for Pillow's images and another for tensors, and the steps here
/// follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// A Pillow image, as every recipe starts with.
    Pillow,
    /// A NumPy array.
    Array,
    /// A plain tensor.
    Tensor,
    /// A tensor that torchvision has marked as an image.
    TvImage,
}

impl Form {
    /// Whether it has its channels first.
    pub fn is_tensor(self) -> bool {
        matches!(self, Self::Tensor | Self::TvImage)
    }
}

/// An image's size and type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The height and width.
    pub size: [u32; 2],
    /// 1 or 3.
    pub channels: usize,
    /// The type of its values.
    pub dtype: Dtype,
}

impl Shape {
    /// The number of values.
    pub fn values(&self) -> usize {
        self.size[0] as usize * self.size[1] as usize * self.channels
    }

    /// Channels, height and width; or height, width and channels.
    pub fn dimensions(&self, channels_first: bool) -> [usize; 3] {
        let [height, width] = self.size.map(|length| length as usize);
        if channels_first {
            [self.channels, height, width]
        } else {
            [height, width, self.channels]
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [height, width] = self.size;
        let colours = if self.channels == 1 { "grey" } else { "RGB" };
        let dtype = self.dtype.name();
        write!(f, "{height} high and {width} wide, in {colours} of {dtype}")
    }
}

/// An image that owns its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Its size and type.
    pub shape: Shape,
    /// Whether the layout is (channels, height, width), in place of (height, width, channels).
    pub channels_first: bool,
    /// The values.
    pub data: ArrayData,
}

/// The values of an [`Array`].
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant is that of `Dtype`")]
pub enum ArrayData {
    U8(Vec<u8>),
    F16(Vec<f16>),
    F32(Vec<f32>),
}

/// Room for the values of an image, or of a batch of them.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant is that of `Dtype`")]
pub enum Pixels<'a> {
    U8(&'a mut [u8]),
    F16(&'a mut [f16]),
    F32(&'a mut [f32]),
}

impl ArrayData {
    pub(crate) fn zeros(shape: Shape) -> Self {
        match shape.dtype {
            Dtype::U8 => Self::U8(vec![0; shape.values()]),
            Dtype::F16 => Self::F16(vec![f16::ZERO; shape.values()]),
            Dtype::F32 => Self::F32(vec![0.0; shape.values()]),
        }
    }

    pub(crate) fn pixels(&mut self) -> Pixels<'_> {
        match self {
            Self::U8(values) => Pixels::U8(values),
            Self::F16(values) => Pixels::F16(values),
            Self::F32(values) => Pixels::F32(values),
        }
    }
}

impl<'a> Pixels<'a> {
    /// Cuts the room for a batch into that for each image.
    pub fn split(self, values_each: usize) -> Vec<Self> {
        match self {
            Self::U8(values) => values.chunks_mut(values_each).map(Self::U8).collect(),
            Self::F16(values) => values.chunks_mut(values_each).map(Self::F16).collect(),
            Self::F32(values) => values.chunks_mut(values_each).map(Self::F32).collect(),
        }
    }
}

/// What all images have in common at some point of a recipe. What may differ among them is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// The height and width.
    pub size: Option<[u32; 2]>,
    /// 1 or 3.
    pub channels: Option<usize>,
    /// The type of the values.
    pub dtype: Option<Dtype>,
}
