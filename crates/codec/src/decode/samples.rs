//! A whole image with nothing that its file stores left out, in a form that PNG can hold.

use super::raster::{Layout, Raster};
use crate::Error;
use crate::memory::reserve;

/// What the samples of a pixel mean.
#[derive(Debug, PartialEq)]
pub(crate) enum Meaning {
    /// Grey or RGB, with alpha if the number of channels is even.
    Levels,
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
    pub meaning: Meaning,
    /// The alpha of each palette entry, or the bytes of the one pixel value that is transparent.
    pub transparency: Option<Vec<u8>>,
    /// Whether the file holds numbers that `data` could not.
    pub is_narrowed: bool,
    pub data: Vec<u8>,
}

impl Samples {
    pub fn levels(size: [u32; 2], channels: usize, sample_bytes: usize, data: Vec<u8>) -> Self {
        let meaning = Meaning::Levels;
        Self {
            size,
            channels,
            sample_bytes,
            meaning,
            transparency: None,
            is_narrowed: false,
            data,
        }
    }

    pub(super) fn from_raster(raster: Raster) -> Self {
        let Raster {
            width,
            height,
            layout,
            data,
            transparency,
            is_narrowed,
            ..
        } = raster;
        let sample_bytes = if matches!(layout, Layout::Grey16) {
            2
        } else {
            1
        };
        let channels = layout.pixel_bytes() / sample_bytes;
        let meaning = match layout {
            Layout::Bilevel => Meaning::Bilevel,
            Layout::Palette(colours) => Meaning::Palette(colours),
            Layout::Cmyk => Meaning::Cmyk,
            _ => Meaning::Levels,
        };
        Self {
            size: [height, width],
            channels,
            sample_bytes,
            meaning,
            transparency,
            is_narrowed,
            data,
        }
    }

    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.sample_bytes
    }

    pub fn has_alpha(&self) -> bool {
        self.meaning == Meaning::Levels && self.channels.is_multiple_of(2)
    }

    /// Converts to levels that can be blended, with any transparency as an alpha channel.
    pub fn into_levels(self) -> Result<Self, Error> {
        if self.meaning == Meaning::Levels && self.transparency.is_none() {
            return Ok(self);
        }
        let pixels = self.data.chunks_exact(self.pixel_bytes());
        let capacity = pixels.len() * 4 * self.sample_bytes;
        let _room = reserve(capacity)?;
        let mut data = Vec::with_capacity(capacity);
        let colour_channels = match (&self.meaning, &self.transparency) {
            (Meaning::Levels, None) => unreachable!("these are levels already"),
            (Meaning::Levels, Some(key)) => {
                for pixel in pixels {
                    data.extend(pixel);
                    data.extend(&[if pixel == key { 0 } else { 255 }; 2][..self.sample_bytes]);
                }
                self.channels
            }
            (Meaning::Bilevel, key) => {
                for pixel in pixels {
                    data.push(if pixel == [0] { 0 } else { 255 });
                    data.extend(key.as_ref().map(|key| if pixel == key { 0 } else { 255 }));
                }
                1
            }
            (Meaning::Palette(colours), alphas) => {
                let is_grey = colours
                    .iter()
                    .all(|[red, green, blue]| red == green && green == blue);
                let channels = if is_grey { 1 } else { 3 };
                for index in self.data.iter().copied().map(usize::from) {
                    data.extend(&colours.get(index).unwrap_or(&[0; 3])[..channels]);
                    data.extend(
                        alphas
                            .as_ref()
                            .map(|alphas| alphas.get(index).unwrap_or(&255)),
                    );
                }
                channels
            }
            (Meaning::Cmyk, _) => {
                data.extend(
                    self.data
                        .as_chunks()
                        .0
                        .iter()
                        .copied()
                        .flat_map(super::raster::from_inks),
                );
                3
            }
        };
        let channels = colour_channels + usize::from(self.transparency.is_some());
        Ok(Self::levels(self.size, channels, self.sample_bytes, data))
    }

    /// Drops the alpha and the low bytes of levels.
    pub fn into_opaque_bytes(self) -> Result<Self, Error> {
        let channels = self.channels - usize::from(self.has_alpha());
        if channels == self.pixel_bytes() {
            return Ok(self);
        }
        let pixels = self.data.chunks_exact(self.pixel_bytes());
        let _room = reserve(pixels.len() * channels)?;
        let mut data = Vec::with_capacity(pixels.len() * channels);
        data.extend(
            pixels.flat_map(|pixel| pixel.iter().step_by(self.sample_bytes).take(channels)),
        );
        Ok(Self::levels(self.size, channels, 1, data))
    }
}
