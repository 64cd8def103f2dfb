//! PNG of every colour type and depth, decoded whole by a library.

use std::io::Cursor;

use png::{ColorType, Decoder, Limits, OutputInfo, Reader};

use crate::decode::raster::{
    DecodeError, Decoded, Layout, Raster, TOO_LARGE, scale_to_8_bits, unpack,
};
use crate::decode::{ColourModel, Samples};

/// Room for the decoder's rows and for chunks other than pixel data.
const MAX_WORKING_BYTES: usize = 256 << 20;

struct Frame<'a> {
    reader: Reader<Cursor<&'a [u8]>>,
    header: OutputInfo,
    /// The samples, with at least a byte for each.
    data: Vec<u8>,
}

fn first_frame(bytes: &[u8]) -> Result<Frame<'_>, DecodeError> {
    let limits = Limits {
        bytes: MAX_WORKING_BYTES,
    };
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), limits);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info()?;
    let length = reader.output_buffer_size().ok_or(TOO_LARGE)?;
    let mut data = vec![0; length];
    let header = reader.next_frame(&mut data)?;
    let bits = header.bit_depth as usize;
    if bits < 8 {
        let rows = data.chunks_exact(header.line_size);
        data = unpack(rows, header.width as usize, bits);
    }
    Ok(Frame {
        reader,
        header,
        data,
    })
}

pub(in crate::decode) fn samples(bytes: &[u8]) -> Result<Samples, DecodeError> {
    let Frame {
        reader,
        header,
        data,
    } = first_frame(bytes)?;
    let bits = header.bit_depth as usize;
    let size = [header.height, header.width];
    let mut image = Samples::direct(size, header.color_type.samples(), bits.div_ceil(8), data);
    if let Some(key) = &reader.info().trns
        && !key.is_empty()
    {
        image.transparency = Some(key.to_vec());
    }
    if header.color_type == ColorType::Indexed {
        let palette = reader.info().palette.as_ref().ok_or("it has no palette")?;
        image.model = ColourModel::Palette(palette.as_chunks().0.to_vec());
        return Ok(image);
    }
    // A colour that no pixel can have makes nothing transparent.
    let max_sample = 255 >> (8 - bits.min(8));
    if let Some(key) = &image.transparency
        && (key.len() != image.pixel_bytes() || key[0] > max_sample)
    {
        image.transparency = None;
    }
    match bits {
        1 => image.model = ColourModel::Bilevel,
        2 | 4 => {
            scale_to_8_bits(&mut image.data, bits);
            if let Some(key) = &mut image.transparency {
                scale_to_8_bits(key, bits);
            }
        }
        _ => {}
    }
    Ok(image)
}

pub(in crate::decode) fn decode(bytes: &[u8]) -> Decoded {
    let Frame {
        mut reader,
        header,
        mut data,
    } = first_frame(bytes)?;
    let bits = header.bit_depth as usize;
    // Pillow keeps the low byte only of plain greys.
    if bits == 16 && header.color_type != ColorType::Grayscale {
        data = data.into_iter().step_by(2).collect();
    }
    let layout = match (header.color_type, bits) {
        (ColorType::Grayscale, 1) => Layout::Bilevel,
        (ColorType::Grayscale, 16) => Layout::Grey16,
        (ColorType::Grayscale, _) => {
            scale_to_8_bits(&mut data, bits);
            Layout::Grey
        }
        // Pillow opens this kind as RGBA.
        (ColorType::GrayscaleAlpha, 16) => {
            let to_rgba = |&[grey, alpha]: &[u8; 2]| [grey, grey, grey, alpha];
            data = data.as_chunks().0.iter().flat_map(to_rgba).collect();
            Layout::Rgba
        }
        (ColorType::GrayscaleAlpha, _) => Layout::GreyAlpha,
        (ColorType::Indexed, _) => {
            Layout::palette(reader.info().palette.as_ref().ok_or("it has no palette")?)
        }
        (ColorType::Rgb, _) => Layout::Rgb,
        (ColorType::Rgba, _) => Layout::Rgba,
    };
    let mut raster = Raster::new(header.width, header.height, layout, data);
    if let Err(error) = reader.finish() {
        raster.irregularity = Some(format!("the PNG is damaged after its pixels: {error}"));
    }
    Ok(raster)
}
