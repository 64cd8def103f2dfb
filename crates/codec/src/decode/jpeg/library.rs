//! JPEG of every kind, decoded whole by a library.

use libjpeg_turbo_rs::{DecodeLimits, DecodeWarning, Decoder, PixelFormat};

use crate::MAX_PIXELS;
use crate::decode::raster::{Decoded, Layout, Raster};

/// Each scan of a progressive file costs a pass over the image. Encoders write about ten.
const MAX_SCANS: usize = 256;

pub(in crate::decode) fn decode(bytes: &[u8]) -> Decoded {
    let limits = DecodeLimits {
        max_pixels: MAX_PIXELS,
        max_scans: MAX_SCANS,
        ..DecodeLimits::default()
    };
    let decoder = Decoder::new_with_limits(bytes, limits)?;
    if decoder.header().components.len() == 4 {
        return super::cmyk::decode(decoder);
    }
    let image = decoder.decode_image()?;
    let layout = match image.pixel_format {
        PixelFormat::Grayscale => Layout::Grey,
        PixelFormat::Rgb => Layout::Rgb,
        other => return Err(format!("its pixels are of the kind {other:?}").into()),
    };
    let mut raster = Raster::new(image.width as u32, image.height as u32, layout, image.data);
    raster.irregularity = image.warnings.first().map(|warning| match warning {
        DecodeWarning::ExtraneousData { bytes } => super::describe_stray(*bytes),
        other => format!("the JPEG is irregular: {other:?}"),
    });
    Ok(raster)
}
