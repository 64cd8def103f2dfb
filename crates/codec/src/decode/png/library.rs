//! PNG of every colour type and depth, decoded whole by a library.

use std::io::Cursor;

use png::{ColorType, Decoder, Limits, OutputInfo, Reader};

use crate::decode::raster::{Decoded, Layout, Raster, stretch, unpack};
use crate::decode::{Meaning, Samples};

/// Room for the decoder's rows and for chunks other than pixel data.
const MAX_WORKING_BYTES: usize = 256 << 20;

type Failure = Box<dyn std::error::Error>;
/// The reader, the first frame's header, and its samples with at least a byte for each.
type Frame<'a> = (Reader<Cursor<&'a [u8]>>, OutputInfo, Vec<u8>);

fn first_frame(bytes: &[u8]) -> Result<Frame<'_>, Failure> {
    let mut decoder = Decoder::new_with_limits(
        Cursor::new(bytes),
        Limits {
            bytes: MAX_WORKING_BYTES,
        },
    );
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info()?;
    let mut data = vec![
        0;
        reader
            .output_buffer_size()
            .ok_or("it is too large for this machine")?
    ];
    let frame = reader.next_frame(&mut data)?;
    let bits = frame.bit_depth as usize;
    if bits < 8 {
        data = unpack(
            data.chunks_exact(frame.line_size),
            frame.width as usize,
            bits,
        );
    }
    Ok((reader, frame, data))
}

pub(in crate::decode) fn samples(bytes: &[u8]) -> Result<Samples, Failure> {
    let (reader, frame, data) = first_frame(bytes)?;
    let bits = frame.bit_depth as usize;
    let mut image = Samples::levels(
        [frame.height, frame.width],
        frame.color_type.samples(),
        bits.div_ceil(8),
        data,
    );
    image.transparency = reader
        .info()
        .trns
        .as_deref()
        .filter(|key| !key.is_empty())
        .map(<[u8]>::to_vec);
    if frame.color_type == ColorType::Indexed {
        let palette = reader.info().palette.as_ref().ok_or("it has no palette")?;
        image.meaning = Meaning::Palette(palette.as_chunks().0.to_vec());
        return Ok(image);
    }
    // A colour that no pixel can have makes nothing transparent.
    let (pixel_bytes, most) = (image.pixel_bytes(), 255 >> (8 - bits.min(8)));
    image
        .transparency
        .take_if(|key| key.len() != pixel_bytes || key[0] > most);
    match bits {
        1 => image.meaning = Meaning::Bilevel,
        2 | 4 => image
            .transparency
            .iter_mut()
            .chain([&mut image.data])
            .for_each(|greys| stretch(greys, bits)),
        _ => {}
    }
    Ok(image)
}

pub(in crate::decode) fn decode(bytes: &[u8]) -> Decoded {
    let (mut reader, frame, mut data) = first_frame(bytes)?;
    let bits = frame.bit_depth as usize;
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
            data = data
                .as_chunks()
                .0
                .iter()
                .flat_map(|&[grey, alpha]| [grey, grey, grey, alpha])
                .collect();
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
    raster.irregularity = reader
        .finish()
        .err()
        .map(|error| format!("the PNG is damaged after its pixels: {error}"));
    Ok(raster)
}
