//! A whole image with nothing that its file stores left out, in a form that PNG can hold.

use super::raster::{Layout, Raster, cmyk_to_rgb};
use crate::Error;
use crate::memory::reserve;

/// What the samples of a pixel mean.
#[derive(Debug, PartialEq)]
pub(crate) enum ColourModel {
    /// Grey or RGB, with alpha if the number of channels is even.
    Direct,
    /// 0 for black and 1 for white.
    Bilevel,
    Palette(Vec<[u8; 3]>),
    Cmyk,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Samples {
    /// The height and width.
    pub size: [u32; 2],
    pub channels: usize,
    /// 1, or 2 with the high byte first.
    pub sample_bytes: usize,
    pub model: ColourModel,
    /// The alpha of each palette entry, or the bytes of the one pixel value that is transparent.
    pub transparency: Option<Vec<u8>>,
    /// Whether the file holds numbers that `data` could not.
    pub is_narrowed: bool,
    pub data: Vec<u8>,
}

impl Samples {
    pub fn direct(size: [u32; 2], channels: usize, sample_bytes: usize, data: Vec<u8>) -> Self {
        Self {
            size,
            channels,
            sample_bytes,
            model: ColourModel::Direct,
            transparency: None,
            is_narrowed: false,
            data,
        }
    }

    pub(super) fn from_raster(raster: Raster) -> Self {
        let layout = raster.layout;
        let sample_bytes = if matches!(layout, Layout::Grey16) {
            2
        } else {
            1
        };
        let channels = layout.pixel_bytes() / sample_bytes;
        let model = match layout {
            Layout::Bilevel => ColourModel::Bilevel,
            Layout::Palette(colours) => ColourModel::Palette(colours),
            Layout::Cmyk => ColourModel::Cmyk,
            _ => ColourModel::Direct,
        };
        Self {
            size: [raster.height, raster.width],
            channels,
            sample_bytes,
            model,
            transparency: raster.transparency,
            is_narrowed: raster.is_narrowed,
            data: raster.data,
        }
    }

    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.sample_bytes
    }

    pub fn has_alpha(&self) -> bool {
        self.model == ColourModel::Direct && self.channels.is_multiple_of(2)
    }

    /// Converts to direct colour, which can be blended, with any transparency as an alpha channel.
    pub fn into_direct(self) -> Result<Self, Error> {
        if self.model == ColourModel::Direct && self.transparency.is_none() {
            return Ok(self);
        }
        let pixels = self.data.chunks_exact(self.pixel_bytes());
        let capacity = pixels.len() * 4 * self.sample_bytes;
        let _reservation = reserve(capacity)?;
        let mut data = Vec::with_capacity(capacity);
        let colour_channels = match (&self.model, &self.transparency) {
            (ColourModel::Direct, None) => unreachable!("this is direct colour already"),
            (ColourModel::Direct, Some(key)) => {
                for pixel in pixels {
                    data.extend(pixel);
                    let alpha = if pixel == key { 0 } else { 255 };
                    data.extend(&[alpha; 2][..self.sample_bytes]);
                }
                self.channels
            }
            (ColourModel::Bilevel, key) => {
                for pixel in pixels {
                    data.push(if pixel == [0] { 0 } else { 255 });
                    if let Some(key) = key {
                        data.push(if pixel == key { 0 } else { 255 });
                    }
                }
                1
            }
            (ColourModel::Palette(colours), alphas) => {
                let is_grey = colours
                    .iter()
                    .all(|[red, green, blue]| red == green && green == blue);
                let channels = if is_grey { 1 } else { 3 };
                for index in self.data.iter().copied().map(usize::from) {
                    data.extend(&colours.get(index).unwrap_or(&[0; 3])[..channels]);
                    if let Some(alphas) = alphas {
                        data.push(alphas.get(index).copied().unwrap_or(255));
                    }
                }
                channels
            }
            (ColourModel::Cmyk, _) => {
                for &cmyk in self.data.as_chunks().0 {
                    data.extend(cmyk_to_rgb(cmyk));
                }
                3
            }
        };
        let channels = colour_channels + usize::from(self.transparency.is_some());
        Ok(Self::direct(self.size, channels, self.sample_bytes, data))
    }

    /// Drops the alpha and the low bytes of direct colour.
    pub fn into_opaque_bytes(self) -> Result<Self, Error> {
        let channels = self.channels - usize::from(self.has_alpha());
        if channels == self.pixel_bytes() {
            return Ok(self);
        }
        let pixels = self.data.chunks_exact(self.pixel_bytes());
        let _reservation = reserve(pixels.len() * channels)?;
        let mut data = Vec::with_capacity(pixels.len() * channels);
        for pixel in pixels {
            let high_bytes = pixel.iter().step_by(self.sample_bytes);
            data.extend(high_bytes.take(channels));
        }
        Ok(Self::direct(self.size, channels, 1, data))
    }
}
