//! Turns files into pixels, with one module for each format.
//!
//! Every file is probed first, so a decoder sees only whole files whose size is within the limit.

mod bmp;
pub mod fallback;
mod floats;
mod gif;
mod image_crate;
mod jpeg;
mod orientation;
mod panics;
mod png;
mod pnm;
mod raster;
mod samples;
mod source;
mod tiff;

pub use self::jpeg::EntryPoints;
pub(crate) use self::jpeg::baseline_restart_mcus;
pub use self::orientation::Orientation;
pub(crate) use self::samples::{ColourModel, Samples};
pub(crate) use self::source::with_planes;
pub use self::source::{Decoder, Source};
use crate::memory::{Job, reserve};
use crate::{Error, Format, observe};

/// The channels that an image is converted to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue, as from Pillow's `convert("RGB")`. Alpha is dropped.
    #[default]
    Rgb,
    /// One channel, as from Pillow's `convert("L")`.
    Grey,
    /// One channel of 32-bit floats with the values that the file stores, as from Pillow's
    /// `convert("F")`. It is for images of more than 8 bits.
    Float,
}

impl Mode {
    /// The number of values in a pixel.
    pub fn channels(self) -> usize {
        match self {
            Self::Rgb => 3,
            Self::Grey | Self::Float => 1,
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
/// Fails where [`probe`](crate::probe) does, past [`MAX_PIXELS`](crate::MAX_PIXELS), on pixel data
/// that does not decode, and with [`Error::OutOfMemory`].
pub fn decode(bytes: &[u8], mode: Mode, exif: bool) -> Result<Image, Error> {
    let source = Source::new(bytes, exif)?;
    let [height, width] = source.size();
    let area = source.area();
    let _job = Job::begin();
    with_planes(|decoder, planes, _| {
        let reservation = reserve(source.bytes_to_read(&area))?;
        decoder.read(&source, &area, mode, planes)?;
        drop(reservation);
        let length = planes.height * planes.width * mode.channels();
        let _reservation = reserve(length)?;
        let mut pixels = vec![0; length];
        planes.interleave(mode.channels(), [false; 2], &mut pixels);
        Ok(Image {
            width,
            height,
            pixels,
        })
    })
}

/// Decodes an image as `numpy.asarray` does a Pillow image: palette indices, alpha and 16-bit greys
/// are kept.
///
/// # Errors
///
/// Fails where [`decode`] does.
pub fn decode_values(bytes: &[u8]) -> Result<Values, Error> {
    let source = Source::new(bytes, false)?;
    let _reservation = reserve(source.bytes_to_decode_whole())?;
    source.catch_panics(|| Ok(source.raster()?.into_values()))
}

/// Decodes all of an image. If it decodes but is irregular, the result says how.
///
/// # Errors
///
/// Fails where [`decode`] does.
pub fn check(bytes: &[u8]) -> Result<Option<String>, Error> {
    let (irregularity, notes) = observe(|| decode_all(bytes));
    let damage = notes.damage.map(|fault| format!("it is damaged: {fault}"));
    Ok(damage.or(irregularity?))
}

fn decode_all(bytes: &[u8]) -> Result<Option<String>, Error> {
    let source = Source::new(bytes, false)?;
    let by_library = || Ok(source.raster()?.irregularity);
    if source.info.format != Format::Jpeg {
        let _reservation = reserve(source.bytes_to_decode_whole())?;
        return source.catch_panics(by_library);
    }
    let _reservation = reserve(source.bytes_to_read(&source.area()))?;
    with_planes(|decoder, planes, _| {
        let whole = source.area();
        source.catch_panics(|| jpeg::check(&mut decoder.jpeg, planes, bytes, &whole, by_library))
    })
}

/// The bytes for [`EntryPoints::Known`], which are at most a hundredth of the file's. There are
/// none unless it is a sound baseline JPEG without restart markers, and large enough to gain by
/// them.
pub fn find_entry_points(bytes: &[u8]) -> Vec<u8> {
    match Source::new(bytes, false) {
        Ok(source) if source.info.format == Format::Jpeg => {
            with_planes(|decoder, _, _| decoder.jpeg.find_entry_points(bytes))
        }
        _ => Vec::new(),
    }
}
