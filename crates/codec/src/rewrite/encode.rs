//! Writes JPEGs and PNGs whose only metadata is an orientation.

use std::borrow::Cow;

use libjpeg_turbo_rs::{PixelFormat, Subsampling};
use png::{BitDepth, ColorType};

use crate::decode::{ColourModel, Samples};
use crate::memory::reserve;
use crate::{Error, Format};

/// The most that libjpeg reads.
const MAX_JPEG_SIDE: u32 = 65500;

/// An encoder holds a form of its own of the pixels, and a file that grows by doubling and is
/// copied once.
const MEMORY_FACTOR: usize = 4;

/// `image` must be 8-bit grey or RGB.
pub(super) fn jpeg(image: &Samples, quality: u8, orientation: u8) -> Result<Vec<u8>, Error> {
    let refuse = |reason| Error::Unwritable {
        format: Format::Jpeg,
        reason,
    };
    let [height, width] = image.size;
    if height.max(width) > MAX_JPEG_SIDE {
        return Err(refuse(format!(
            "it is {width}x{height}, and the limit is {MAX_JPEG_SIDE} a side"
        )));
    }
    let (layout, subsampling) = match image.channels {
        1 => (PixelFormat::Grayscale, Subsampling::S444),
        _ => (PixelFormat::Rgb, Subsampling::S420),
    };
    let _reservation = reserve(MEMORY_FACTOR * image.data.len())?;
    let [height, width] = [height as usize, width as usize];
    let mut file =
        libjpeg_turbo_rs::compress(&image.data, width, height, layout, quality, subsampling)
            .map_err(|error| refuse(error.to_string()))?;
    if let Some(exif) = exif(orientation) {
        let body = [b"Exif\0\0", &exif[..]].concat();
        let segment = [0xFF, 0xE1, 0, 2 + body.len() as u8]
            .into_iter()
            .chain(body);
        // JFIF's segment must stay the first.
        let at = 4 + usize::from(u16::from_be_bytes([file[4], file[5]]));
        file.splice(at..at, segment);
    }
    Ok(file)
}

/// CMYK is written as it is, in the place of RGBA.
pub(super) fn png(image: &Samples, orientation: u8) -> Result<Vec<u8>, Error> {
    let [height, width] = image.size;
    let _reservation = reserve(MEMORY_FACTOR * image.data.len())?;
    let mut info = png::Info::with_size(width, height);
    info.exif_metadata = exif(orientation).map(Cow::Owned);
    info.bit_depth = if image.sample_bytes == 2 {
        BitDepth::Sixteen
    } else {
        BitDepth::Eight
    };
    info.color_type = match image.channels {
        1 => ColorType::Grayscale,
        2 => ColorType::GrayscaleAlpha,
        3 => ColorType::Rgb,
        _ => ColorType::Rgba,
    };
    if let Some(key) = &image.transparency {
        // A transparent colour takes two bytes a channel at any depth.
        info.trns = Some(match image.sample_bytes {
            1 => key.iter().flat_map(|&level| [0, level]).collect(),
            _ => Cow::Borrowed(&key[..]),
        });
    }
    let mut data = Cow::Borrowed(&image.data[..]);
    match &image.model {
        ColourModel::Palette(colours) => set_palette(&mut info, image, colours),
        ColourModel::Bilevel => {
            let rows = image.data.chunks_exact(width as usize);
            data = rows.flat_map(|row| row.chunks(8).map(pack_bits)).collect();
            info.bit_depth = BitDepth::One;
        }
        ColourModel::Direct | ColourModel::Cmyk => {}
    }
    write_png(info, &data).map_err(|error| Error::Unwritable {
        format: Format::Png,
        reason: error.to_string(),
    })
}

/// PNG wants an entry for every index that is used, and no alpha without an entry.
fn set_palette<'a>(info: &mut png::Info<'a>, image: &'a Samples, colours: &[[u8; 3]]) {
    let max_index = image.data.iter().copied().max().unwrap_or(0);
    let count = colours.len().clamp(usize::from(max_index) + 1, 256);
    let mut palette = colours.as_flattened().to_vec();
    palette.resize(3 * count, 0);
    info.color_type = ColorType::Indexed;
    info.palette = Some(palette.into());
    if let Some(alphas) = &image.transparency {
        info.trns = Some(alphas[..alphas.len().min(count)].into());
    }
}

/// Up to eight pixels as one byte, the first at the top.
fn pack_bits(pixels: &[u8]) -> u8 {
    let shifted = pixels.iter().zip((0..8).rev());
    shifted.map(|(pixel, shift)| (pixel & 1) << shift).sum()
}

fn write_png(info: png::Info, data: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut writer = png::Encoder::with_info(&mut file, info)?.write_header()?;
    writer.write_image_data(data)?;
    writer.finish()?;
    Ok(file)
}

/// A big-endian TIFF header and a directory with one entry, unless the image is upright.
fn exif(orientation: u8) -> Option<Vec<u8>> {
    const UP_TO_THE_VALUE: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    if orientation == 1 {
        return None;
    }
    Some([UP_TO_THE_VALUE, &[orientation], &[0; 6]].concat())
}
