//! A whole image in the form that Pillow would hold it, and Pillow's conversions from that form.

use crate::planes::{Area, Planes};
use crate::{ValueData, Values};

/// Why a format's decoder fails. It is worded to follow "does not decode: ".
pub(super) type DecodeError = Box<dyn std::error::Error>;
pub(super) type Decoded = Result<Raster, DecodeError>;

pub(super) const SIZE_MISMATCH: &str = "its headers disagree about its size";
pub(super) const TOO_LARGE: &str = "it is too large for this machine";

/// What the bytes of a pixel mean.
pub(super) enum Layout {
    /// 0 for black and 1 for white.
    Bilevel,
    Grey,
    /// Two bytes, the high one first.
    Grey16,
    GreyAlpha,
    /// An index. Those past the end of the palette are black.
    Palette(Vec<[u8; 3]>),
    Rgb,
    Rgba,
    /// 0 is no ink.
    Cmyk,
}

impl Layout {
    /// A palette from red, green and blue bytes in turn.
    pub fn palette(colours: &[u8]) -> Self {
        Self::Palette(colours.as_chunks().0.to_vec())
    }

    pub fn pixel_bytes(&self) -> usize {
        match self {
            Self::Bilevel | Self::Grey | Self::Palette(_) => 1,
            Self::Grey16 | Self::GreyAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba | Self::Cmyk => 4,
        }
    }
}

pub(super) struct Raster {
    pub width: u32,
    pub height: u32,
    pub layout: Layout,
    pub data: Vec<u8>,
    /// For a GIF, the alpha of each palette entry, or with no palette the grey that is transparent.
    pub transparency: Option<Vec<u8>>,
    /// Whether a TIFF holds numbers that `data` could not.
    pub is_narrowed: bool,
    /// A fault that did not stop the decoder.
    pub irregularity: Option<String>,
}

impl Raster {
    pub fn new(width: u32, height: u32, layout: Layout, data: Vec<u8>) -> Self {
        Self {
            width,
            height,
            layout,
            data,
            transparency: None,
            is_narrowed: false,
            irregularity: None,
        }
    }

    pub fn has_size(&self, width: u32, height: u32) -> bool {
        (self.width, self.height) == (width, height)
            && self.data.len() == width as usize * height as usize * self.layout.pixel_bytes()
    }

    /// Whether [`Self::copy_area`] changes any grey of the image.
    pub fn is_clipped_by_8_bits(&self) -> bool {
        let has_high_byte = || self.data.iter().step_by(2).any(|&high| high != 0);
        matches!(self.layout, Layout::Grey16) && (self.is_narrowed || has_high_byte())
    }

    pub fn into_values(self) -> Values {
        let (channels, data) = match self.layout {
            Layout::Grey16 => {
                let pairs = self.data.as_chunks().0;
                let greys = pairs.iter().copied().map(u16::from_be_bytes).collect();
                (1, ValueData::U16(greys))
            }
            layout => (layout.pixel_bytes(), ValueData::U8(self.data)),
        };
        Values {
            width: self.width,
            height: self.height,
            channels,
            data,
        }
    }

    /// Converts `area` to one grey plane, or to red, green and blue ones.
    pub fn copy_area(&self, area: &Area, out: &mut Planes) {
        match &self.layout {
            Layout::Bilevel => self.convert(area, out, |[bit]| [if bit == 0 { 0 } else { 255 }]),
            Layout::Grey => self.convert(area, out, |[grey]| [grey]),
            // Pillow clips these where one might expect it to scale.
            Layout::Grey16 => {
                self.convert(area, out, |[high, low]| [if high == 0 { low } else { 255 }])
            }
            Layout::GreyAlpha => self.convert(area, out, |[grey, _]| [grey]),
            Layout::Palette(colours) => {
                self.convert(area, out, |[index]| {
                    colours.get(usize::from(index)).copied().unwrap_or_default()
                });
            }
            Layout::Rgb => self.convert(area, out, |[red, green, blue]| [red, green, blue]),
            Layout::Rgba => self.convert(area, out, |[red, green, blue, _]| [red, green, blue]),
            Layout::Cmyk => self.convert(area, out, cmyk_to_rgb),
        }
    }

    fn convert<const FROM: usize, const TO: usize>(
        &self,
        [rows, columns]: &Area,
        out: &mut Planes,
        pixel: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        out.reshape(TO, rows.len(), columns.len());
        let pixels = self.data.as_chunks().0.chunks_exact(self.width as usize);
        for (y, row) in pixels.skip(rows.start).take(rows.len()).enumerate() {
            for plane in 0..TO {
                for (to, from) in out.row_mut(plane, y).iter_mut().zip(&row[columns.clone()]) {
                    *to = pixel(*from)[plane];
                }
            }
        }
    }
}

/// One value for each pixel of grey or RGB, with or without alpha: its luma, with Pillow's weights.
pub(super) fn to_greys(samples: Vec<f32>, channels: usize) -> Vec<f32> {
    if channels == 1 {
        return samples;
    }
    let grey = |pixel: &[f32]| match *pixel {
        [red, green, blue, ..] => {
            let sum = 299.0 * f64::from(red) + 587.0 * f64::from(green) + 114.0 * f64::from(blue);
            (sum / 1000.0) as f32
        }
        _ => pixel[0],
    };
    samples.chunks_exact(channels).map(grey).collect()
}

pub(super) fn cmyk_to_rgb([cyan, magenta, yellow, black]: [u8; 4]) -> [u8; 3] {
    let level = |ink: u8| (u32::from(!ink) * u32::from(!black) + 127) / 255;
    [cyan, magenta, yellow].map(|ink| level(ink) as u8)
}

/// Gives a byte to each of the first `width` values in each row. They have 1, 2, 4 or 8 bits, high
/// ones first.
pub(super) fn unpack<'a>(
    rows: impl Iterator<Item = &'a [u8]>,
    width: usize,
    bits: usize,
) -> Vec<u8> {
    let value = move |row: &[u8], x: usize| row[x * bits / 8] << (x * bits % 8) >> (8 - bits);
    rows.flat_map(|row| (0..width).map(move |x| value(row, x)))
        .collect()
}

/// Scales greys of 2 or 4 bits to the range of a byte.
pub(super) fn scale_to_8_bits(greys: &mut [u8], bits: usize) {
    let factor = 255 / (255 >> (8 - bits));
    greys.iter_mut().for_each(|grey| *grey *= factor);
}
