//! The formats that the `image` crate decodes: WebP, and binary PGM with the full 16 bits.
//!
//! A kind of file belongs here only if `image` gives the values that Pillow does, and no slower
//! than other code would. Each other decoder's module says where it falls short.

use std::io::Cursor;

use image::codecs::webp::WebPDecoder;
use image::{ColorType, ImageDecoder, ImageError};

use super::raster::{DecodeError, Decoded, Layout, Raster, SIZE_MISMATCH, TOO_LARGE};
use crate::Info;

/// WebP: lossy, lossless, or the first frame of an animation.
pub(super) fn decode_webp(bytes: &[u8], info: &Info) -> Decoded {
    let decoder = WebPDecoder::new(Cursor::new(bytes)).map_err(cause)?;
    decode(decoder, info)
}

/// Reads all that `decoder` has, which must be of the size that the probe found.
pub(super) fn decode(decoder: impl ImageDecoder, info: &Info) -> Decoded {
    // Only the probe's size has been held against the limit.
    if decoder.dimensions() != (info.width, info.height) {
        return Err(SIZE_MISMATCH.into());
    }
    let layout = match decoder.color_type() {
        ColorType::L16 => Layout::Grey16,
        ColorType::Rgb8 => Layout::Rgb,
        ColorType::Rgba8 => Layout::Rgba,
        other => return Err(format!("pixels of the kind {other:?} are not read").into()),
    };
    let length = usize::try_from(decoder.total_bytes()).map_err(|_| TOO_LARGE)?;
    let mut data = vec![0; length];
    decoder.read_image(&mut data).map_err(cause)?;
    if matches!(layout, Layout::Grey16) {
        // `image` gives the machine's byte order.
        for grey in data.as_chunks_mut().0 {
            *grey = u16::from_ne_bytes(*grey).to_be_bytes();
        }
    }
    Ok(Raster::new(info.width, info.height, layout, data))
}

/// Drops `image`'s own preamble, since our message names the format already.
fn cause(error: ImageError) -> DecodeError {
    match std::error::Error::source(&error) {
        Some(source) => source.to_string().into(),
        None => error.into(),
    }
}
