//! JPEG of every kind, decoded whole by a library.

use libjpeg_turbo_rs::{DecodeLimits, DecodeWarning, Decoder, PixelFormat};

use crate::MAX_PIXELS;
use crate::decode::raster::{Decoded, Layout, Raster};
use crate::jpeg::MAX_SCANS;

/// Only with `is_lenient` may a scan end early.
pub(super) fn decode(bytes: &[u8], is_lenient: bool) -> Decoded {
    let limits = DecodeLimits {
        max_pixels: MAX_PIXELS,
        max_scans: MAX_SCANS,
        ..DecodeLimits::default()
    };
    let mut decoder = Decoder::new_with_limits(bytes, limits)?;
    decoder.set_lenient(is_lenient);
    // libjpeg does this to a progressive file that lacks its last scans.
    decoder.set_block_smoothing(true);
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
