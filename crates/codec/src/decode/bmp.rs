//! BMP: with a palette, run lengths, bit masks or plain colours.
//!
//! `image` cannot take its place. It has palette indices only at 8 bits without run lengths, and
//! rounds channels of 5 or 6 bits where Pillow truncates. At any depth it refuses a header of 64
//! bytes, a last row without padding and a side past 65,535, and misreads a data offset of zero.

use super::raster::{Decoded, Layout, Raster, unpack};
use crate::Info;

const TRUNCATED: &str = "it ends early";
const FILE_HEADER_BYTES: usize = 14;
const OS2_HEADER_BYTES: usize = 12;

// The compression codes.
const UNCOMPRESSED: usize = 0;
const RLE8: usize = 1;
const RLE4: usize = 2;
const BITFIELDS: usize = 3;
const ALPHA_BITFIELDS: usize = 6;

const RGB555_MASKS: [usize; 3] = [0x7C00, 0x3E0, 0x1F];

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let header = Header::parse(bytes)?;
    let Header {
        bits, compression, ..
    } = header;
    let width = info.width as usize;
    let height = info.height as usize;
    let data = bytes.get(header.data_offset..).ok_or(TRUNCATED)?;

    let row_bytes = (width * bits).div_ceil(8);
    let stride = row_bytes.next_multiple_of(4);
    let is_rle = matches!(compression, RLE8 | RLE4);
    if !is_rle && data.len() < stride * (height - 1) + row_bytes {
        return Err(TRUNCATED.into());
    }
    let rows = || data.chunks(stride).take(height);

    let (layout, mut pixels) = match (compression, bits) {
        (UNCOMPRESSED, 1 | 2 | 4 | 8) => (header.palette(bytes)?, unpack(rows(), width, bits)),
        (RLE8, 8) | (RLE4, 4) => {
            let palette = header.palette(bytes)?;
            let indices = decode_rle(data, width, height, bits).ok_or(TRUNCATED)?;
            (palette, indices)
        }
        (UNCOMPRESSED, 16) => (
            Layout::Rgb,
            read_bitfields(rows(), width, bits, &RGB555_MASKS),
        ),
        (UNCOMPRESSED, 24 | 32) => (Layout::Rgb, read_bgr(rows(), width, bits)),
        (BITFIELDS | ALPHA_BITFIELDS, 16 | 24 | 32) => {
            let masks = header.masks(bytes)?;
            let has_alpha = masks[3] != 0;
            let layout = if has_alpha { Layout::Rgba } else { Layout::Rgb };
            let pixels = read_bitfields(rows(), width, bits, &masks[..layout.pixel_bytes()]);
            (layout, pixels)
        }
        _ => {
            let reason = format!("compression {compression} with {bits} bits a pixel is not read");
            return Err(reason.into());
        }
    };
    if !header.is_top_down {
        flip_vertically(&mut pixels, width * layout.pixel_bytes());
    }
    Ok(Raster::new(info.width, info.height, layout, pixels))
}

struct Header {
    /// The length of the image header, which tells its version.
    length: usize,
    bits: usize,
    compression: usize,
    is_top_down: bool,
    palette_entry_bytes: usize,
    palette_end: usize,
    data_offset: usize,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        let length = field(bytes, 14, 4)?;
        let is_os2 = length == OS2_HEADER_BYTES;
        let bits_at = if is_os2 { 24 } else { 28 };
        let bits = field(bytes, bits_at, 2)?;
        let compression = if is_os2 {
            UNCOMPRESSED
        } else {
            field(bytes, 30, 4)?
        };
        let stated_colours = if is_os2 { 0 } else { field(bytes, 46, 4)? };
        // The sign of the height.
        let is_top_down = !is_os2 && field(bytes, 25, 1)? >= 0x80;

        let colours = match (bits, stated_colours) {
            (9.., _) => 0,
            (_, 0) => 1 << bits,
            _ => stated_colours.min(256),
        };
        let palette_entry_bytes = if is_os2 { 3 } else { 4 };
        let palette_start = FILE_HEADER_BYTES + length;
        let palette_end = palette_start + colours * palette_entry_bytes;
        let mut data_offset = field(bytes, 10, 4)?;
        // Some writers leave the offset zero, or point it at the palette.
        if data_offset <= palette_start {
            data_offset = palette_end;
        }
        Ok(Self {
            length,
            bits,
            compression,
            is_top_down,
            palette_entry_bytes,
            palette_end,
            data_offset,
        })
    }

    fn palette(&self, bytes: &[u8]) -> Result<Layout, &'static str> {
        let start = FILE_HEADER_BYTES + self.length;
        let table = bytes.get(start..self.palette_end).ok_or(TRUNCATED)?;
        let entries = table.chunks_exact(self.palette_entry_bytes);
        let colours = entries.map(|bgr| [bgr[2], bgr[1], bgr[0]]).collect();
        Ok(Layout::Palette(colours))
    }

    /// The masks of red, green, blue and alpha. The last is zero if there is no alpha.
    fn masks(&self, bytes: &[u8]) -> Result<[usize; 4], &'static str> {
        let mask = |at| field(bytes, at, 4);
        let may_have_alpha = self.length >= 56 && self.bits == 32;
        let alpha = if may_have_alpha { mask(66)? } else { 0 };
        Ok([mask(54)?, mask(58)?, mask(62)?, alpha])
    }
}

fn field(bytes: &[u8], at: usize, length: usize) -> Result<usize, &'static str> {
    let field = bytes.get(at..at + length).ok_or(TRUNCATED)?;
    Ok(little_endian(field))
}

fn little_endian(bytes: &[u8]) -> usize {
    let push = |number: usize, &byte: &u8| number << 8 | usize::from(byte);
    bytes.iter().rfold(0, push)
}

fn flip_vertically(pixels: &mut [u8], row_bytes: usize) {
    let mut rows = pixels.chunks_exact_mut(row_bytes);
    while let (Some(top), Some(bottom)) = (rows.next(), rows.next_back()) {
        top.swap_with_slice(bottom);
    }
}

fn read_bgr<'a>(
    rows: impl ExactSizeIterator<Item = &'a [u8]>,
    width: usize,
    bits: usize,
) -> Vec<u8> {
    let mut pixels = Vec::with_capacity(rows.len() * width);
    for row in rows {
        let row = row.chunks_exact(bits / 8).take(width);
        pixels.extend(row.map(|bgr| [bgr[2], bgr[1], bgr[0]]));
    }
    pixels.into_flattened()
}

fn read_bitfields<'a>(
    rows: impl ExactSizeIterator<Item = &'a [u8]>,
    width: usize,
    bits: usize,
    masks: &[usize],
) -> Vec<u8> {
    let mut channels = Vec::with_capacity(rows.len() * width * masks.len());
    for row in rows {
        for pixel in row.chunks_exact(bits / 8).take(width).map(little_endian) {
            for &mask in masks {
                let scaled = (pixel & mask) as u64 * 255 / mask.max(1) as u64;
                channels.push(scaled as u8);
            }
        }
    }
    channels
}

/// Pixels that the runs jump over get index 0. Gives `None` if the data ends before the image does.
fn decode_rle(mut data: &[u8], width: usize, height: usize, bits: usize) -> Option<Vec<u8>> {
    const END_OF_LINE: [u8; 2] = [0, 0];
    const END_OF_BITMAP: [u8; 2] = [0, 1];
    const DELTA: [u8; 2] = [0, 2];

    let mut pixels = vec![0; width * height];
    let (mut x, mut y) = (0, 0);
    while y < height && (y + 1 < height || x < width) {
        let code: &[u8; 2] = data.split_off(..2)?.first_chunk()?;
        // A run repeats its one byte, and a literal has enough bytes not to.
        let (count, source) = match *code {
            END_OF_LINE => {
                x = 0;
                y += 1;
                continue;
            }
            END_OF_BITMAP => break,
            DELTA => {
                let delta = data.split_off(..2)?;
                x += usize::from(delta[0]);
                y += usize::from(delta[1]);
                continue;
            }
            [0, count] => {
                let literal_bytes = (usize::from(count) * bits).div_ceil(16) * 2;
                (count, data.split_off(..literal_bytes)?)
            }
            [count, _] => (count, &code[1..]),
        };
        let row = &mut pixels[y * width..][..width];
        for (at, pixel) in row.iter_mut().skip(x).take(count.into()).enumerate() {
            let byte = source[at * bits / 8 % source.len()];
            *pixel = byte << (at * bits % 8) >> (8 - bits);
        }
        x += usize::from(count);
    }
    Some(pixels)
}
