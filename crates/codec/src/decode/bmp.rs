//! BMP: with a palette, run lengths, bit masks or plain colours.

use super::raster::{Decoded, Layout, Raster, unpack};
use crate::Info;

const SHORT: &str = "it ends early";
const PLAIN: usize = 0;
const RUNS_8: usize = 1;
const RUNS_4: usize = 2;
const MASKS: usize = 3;
const MASKS_WITH_ALPHA: usize = 6;

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let field =
        |at: usize, length: usize| bytes.get(at..at + length).map(little_endian).ok_or(SHORT);
    let (width, height) = (info.width as usize, info.height as usize);
    let header_bytes = field(14, 4)?;
    let (bits, compression, stated_colours, colour_bytes, is_top_down) = match header_bytes {
        12 => (field(24, 2)?, PLAIN, 0, 3, false),
        _ => (
            field(28, 2)?,
            field(30, 4)?,
            field(46, 4)?,
            4,
            field(25, 1)? >= 0x80,
        ),
    };
    let colours = match (bits, stated_colours) {
        (9.., _) => 0,
        (_, 0) => 1 << bits,
        _ => stated_colours.min(256),
    };
    let palette_start = 14 + header_bytes;
    let palette_end = palette_start + colours * colour_bytes;
    // Some writers leave the offset zero, or point it at the palette.
    let offset = field(10, 4)?;
    let data = bytes
        .get(
            if offset <= palette_start {
                palette_end
            } else {
                offset
            }..,
        )
        .ok_or(SHORT)?;
    let rows = || data.chunks((width * bits).div_ceil(32) * 4).take(height);
    let palette = || {
        let entries = bytes
            .get(palette_start..palette_end)
            .ok_or(SHORT)?
            .chunks_exact(colour_bytes);
        Ok::<_, &str>(Layout::Palette(
            entries
                .map(|entry| [entry[2], entry[1], entry[0]])
                .collect(),
        ))
    };
    if !matches!(compression, RUNS_8 | RUNS_4)
        && data.len() < (width * bits).div_ceil(32) * 4 * (height - 1) + (width * bits).div_ceil(8)
    {
        return Err(SHORT.into());
    }

    let (layout, mut pixels) = match (compression, bits) {
        (PLAIN, 1 | 2 | 4 | 8) => (palette()?, unpack(rows(), width, bits)),
        (RUNS_8, 8) | (RUNS_4, 4) => (
            palette()?,
            expand_runs(data, width, height, bits).ok_or(SHORT)?,
        ),
        (PLAIN, 16) => (
            Layout::Rgb,
            unmask(rows(), width, bits, &[0x7C00, 0x3E0, 0x1F]),
        ),
        (PLAIN, 24 | 32) => {
            let pixels = rows().flat_map(|row| row.chunks_exact(bits / 8).take(width));
            (
                Layout::Rgb,
                pixels
                    .flat_map(|pixel| [pixel[2], pixel[1], pixel[0]])
                    .collect(),
            )
        }
        (MASKS | MASKS_WITH_ALPHA, 16 | 24 | 32) => {
            let alpha = if header_bytes >= 56 && bits == 32 {
                field(66, 4)?
            } else {
                0
            };
            let masks = [field(54, 4)?, field(58, 4)?, field(62, 4)?, alpha];
            let layout = if alpha == 0 {
                Layout::Rgb
            } else {
                Layout::Rgba
            };
            let pixels = unmask(rows(), width, bits, &masks[..layout.pixel_bytes()]);
            (layout, pixels)
        }
        _ => {
            return Err(
                format!("compression {compression} with {bits} bits a pixel is not read").into(),
            );
        }
    };
    if !is_top_down {
        pixels.reverse();
        pixels
            .chunks_exact_mut(width * layout.pixel_bytes())
            .for_each(<[u8]>::reverse);
    }
    Ok(Raster::new(info.width, info.height, layout, pixels))
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn unmask<'a>(
    rows: impl Iterator<Item = &'a [u8]>,
    width: usize,
    bits: usize,
    masks: &[usize],
) -> Vec<u8> {
    let pixels = rows.flat_map(|row| row.chunks_exact(bits / 8).take(width).map(little_endian));
    let channel =
        |pixel: usize, mask: usize| ((pixel & mask) as u64 * 255 / mask.max(1) as u64) as u8;
    pixels
        .flat_map(|pixel| masks.iter().map(move |&mask| channel(pixel, mask)))
        .collect()
}

/// Pixels that the runs jump over get index 0. Gives `None` if the data ends before the image does.
fn expand_runs(mut data: &[u8], width: usize, height: usize, bits: usize) -> Option<Vec<u8>> {
    let mut pixels = vec![0; width * height];
    let (mut x, mut y) = (0, 0);
    while y < height && (y + 1 < height || x < width) {
        // A run repeats its one byte, and a literal has enough bytes not to.
        let (count, source) = match *data.split_off(..2)? {
            [0, 0] => {
                (x, y) = (0, y + 1);
                continue;
            }
            [0, 1] => break,
            [0, 2] => {
                let jump = data.split_off(..2)?;
                (x, y) = (x + usize::from(jump[0]), y + usize::from(jump[1]));
                continue;
            }
            [0, count] => (
                count,
                data.split_off(..(usize::from(count) * bits).div_ceil(16) * 2)?,
            ),
            ref run => (run[0], &run[1..]),
        };
        for (at, pixel) in pixels[y * width..][..width]
            .iter_mut()
            .skip(x)
            .take(count.into())
            .enumerate()
        {
            *pixel = source[at * bits / 8 % source.len()] << (at * bits % 8) >> (8 - bits);
        }
        x += usize::from(count);
    }
    Some(pixels)
}
