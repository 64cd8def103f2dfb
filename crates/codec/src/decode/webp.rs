//! WebP: lossy, lossless, or the first frame of an animation.

use std::io::Cursor;

use image_webp::WebPDecoder;

use super::raster::{Decoded, Layout, Raster};
use crate::Info;

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let mut decoder = WebPDecoder::new(Cursor::new(bytes))?;
    if decoder.dimensions() != (info.width, info.height) {
        return Err("its headers disagree about its size".into());
    }
    let layout = if decoder.has_alpha() {
        Layout::Rgba
    } else {
        Layout::Rgb
    };
    let mut data = vec![
        0;
        decoder
            .output_buffer_size()
            .ok_or("it is too large for this machine")?
    ];
    decoder.read_image(&mut data)?;
    Ok(Raster::new(info.width, info.height, layout, data))
}
