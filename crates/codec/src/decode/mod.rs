//! Turns files into pixels, with one module for each format.
//!
//! Every file is probed first, so a decoder sees only whole files whose size is within the limit.

mod bmp;
mod gif;
mod jpeg;
mod png;
mod pnm;
mod raster;
mod samples;
mod source;
mod tiff;
mod upright;
mod webp;

pub(crate) use self::jpeg::baseline_restart_mcus;
pub(crate) use self::samples::{Meaning, Samples};
pub(crate) use self::source::with_planes;
pub use self::source::{Decoder, Source};
pub use self::upright::Turn;
use crate::memory::{Job, reserve};
use crate::{Error, Format};

/// The channels that an image is converted to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue, as from Pillow's `convert("RGB")`. Alpha is dropped.
    #[default]
    Rgb,
    /// One channel, as from Pillow's `convert("L")`.
    Grey,
}

impl Mode {
    /// The number of values in a pixel.
    pub fn channels(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Grey => 1,
        }
    }
}

/// A decoded image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// The width in pixels.
    pub width: u32,
    /// The height in pixels.
    pub height: u32,
    /// Rows from the top, with each pixel's channels side by side.
    pub pixels: Vec<u8>,
}

/// The numbers that an image stores, with no conversion of colours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Values {
    /// The width in pixels.
    pub width: u32,
    /// The height in pixels.
    pub height: u32,
    /// The number of values in a pixel, from 1 to 4.
    pub channels: usize,
    /// Rows from the top, with each pixel's channels side by side.
    pub data: ValueData,
}

/// The numbers in [`Values`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueData {
    /// Colours, greys, palette indices, or 0 and 1 for an image of one bit a pixel.
    U8(Vec<u8>),
    /// Greys of more than 8 bits.
    U16(Vec<u16>),
}

/// Decodes an image, or the first frame of several. With `exif`, it is turned upright.
///
/// # Errors
///
/// Fails where [`probe`](crate::probe) does, past [`MAX_PIXELS`](crate::MAX_PIXELS), on pixel data that does not decode,
/// and with [`Error::OutOfMemory`].
pub fn decode(bytes: &[u8], mode: Mode, exif: bool) -> Result<Image, Error> {
    let source = Source::new(bytes, exif)?;
    let [height, width] = source.size();
    let area = [0..height as usize, 0..width as usize];
    let _job = Job::begin();
    with_planes(|decoder, planes, _| {
        let room = reserve(source.bytes_to_read(&area))?;
        decoder.read(&source, &area, mode, planes)?;
        drop(room);
        let _room = reserve(planes.height * planes.width * mode.channels())?;
        let mut pixels = vec![0; planes.height * planes.width * mode.channels()];
        planes.interleave(mode.channels(), [false; 2], &mut pixels);
        Ok(Image {
            width,
            height,
            pixels,
        })
    })
}

/// Decodes an image as `numpy.asarray` does a Pillow image: palette indices, alpha and 16-bit greys are kept.
///
/// # Errors
///
/// Fails where [`decode`] does.
pub fn decode_values(bytes: &[u8]) -> Result<Values, Error> {
    let source = Source::new(bytes, false)?;
    let _room = reserve(source.bytes_to_decode_whole())?;
    source.guarded(|| Ok(source.raster()?.into_values()))
}

/// Decodes all of an image strictly. If it decodes but is irregular, the result says how.
///
/// # Errors
///
/// Fails where [`decode`] does.
pub fn check(bytes: &[u8]) -> Result<Option<String>, Error> {
    let source = Source::new(bytes, false)?;
    let _room = reserve(match source.info.format {
        Format::Jpeg => source.bytes_to_read(&source.size().map(|length| 0..length as usize)),
        _ => source.bytes_to_decode_whole(),
    })?;
    let by_library = || Ok(source.raster()?.irregularity);
    source.guarded(|| match source.info.format {
        Format::Jpeg => jpeg::check(bytes, source.size(), by_library),
        _ => by_library(),
    })
}
