//! PNG of every colour type and depth, decoded whole by a library.

use std::io::Cursor;

use png::{ColorType, Decoder, Limits};

use crate::decode::raster::{Decoded, Layout, Raster, stretch, unpack};

/// Room for the decoder's rows and for chunks other than pixel data.
const MOST_WORKING_BYTES: usize = 256 << 20;

pub(in crate::decode) fn decode(bytes: &[u8]) -> Decoded {
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), Limits { bytes: MOST_WORKING_BYTES });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info()?;
    let mut data = vec![0; reader.output_buffer_size().ok_or("it is too large for this machine")?];
    let frame = reader.next_frame(&mut data)?;
    let bits = frame.bit_depth as usize;
    if bits < 8 {
        data = unpack(data.chunks_exact(frame.line_size), frame.width as usize, bits);
    }
    // Pillow keeps the low byte only of plain greys.
    if bits == 16 && frame.color_type != ColorType::Grayscale {
        data = data.into_iter().step_by(2).collect();
    }
    let layout = match (frame.color_type, bits) {
        (ColorType::Grayscale, 1) => Layout::Bilevel,
        (ColorType::Grayscale, 16) => Layout::Grey16,
        (ColorType::Grayscale, _) => {
            stretch(&mut data, bits);
            Layout::Grey
        }
        // Pillow opens this kind as RGBA.
        (ColorType::GrayscaleAlpha, 16) => {
            data = data.as_chunks().0.iter().flat_map(|&[grey, alpha]| [grey, grey, grey, alpha]).collect();
            Layout::Rgba
        }
        (ColorType::GrayscaleAlpha, _) => Layout::GreyAlpha,
        (ColorType::Indexed, _) => {
            Layout::palette(reader.info().palette.as_ref().ok_or("it has no palette")?)
        }
        (ColorType::Rgb, _) => Layout::Rgb,
        (ColorType::Rgba, _) => Layout::Rgba,
    };
    let mut raster = Raster::new(frame.width, frame.height, layout, data);
    raster.irregularity =
        reader.finish().err().map(|error| format!("the PNG is damaged after its pixels: {error}"));
    Ok(raster)
}
