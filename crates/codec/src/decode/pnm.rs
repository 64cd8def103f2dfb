//! PBM, PGM and PPM.
//!
//! `image` reads every header, and binary PGM with the full 16 bits. The others are read here. It
//! rounds scaled samples otherwise than Pillow and refuses a comment among plain ones. It is also
//! slower: twice for a PBM, and by the clearing of its buffer for bytes that need only be copied.

use image::codecs::pnm::{PnmDecoder, SampleEncoding};

use super::image_crate;
use super::raster::{DecodeError, Decoded, Layout, Raster, unpack};
use crate::{Format, Info};

const TRUNCATED: &str = "its pixel data ends early";

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let decoder = PnmDecoder::new(bytes)?;
    let max_value = decoder.header().maximal_sample();
    let is_binary = decoder.subtype().sample_encoding() == SampleEncoding::Binary;
    let layout = match info.format {
        Format::Pbm => Layout::Bilevel,
        Format::Pgm if max_value > 255 => Layout::Grey16,
        Format::Pgm => Layout::Grey,
        _ => Layout::Rgb,
    };
    if is_binary && info.format == Format::Pgm && max_value == 65535 {
        return image_crate::decode(decoder, info);
    }

    let (body, _header) = decoder.into_inner();
    let width = info.width as usize;
    let height = info.height as usize;
    let length = width * height * layout.pixel_bytes();
    let data = match layout {
        Layout::Bilevel if is_binary => read_packed_bits(body, width, height),
        Layout::Bilevel => read_plain_bits(body, length)?,
        Layout::Grey16 => read_scaled::<2>(body, length, max_value, is_binary)?,
        _ if is_binary && max_value == 255 => body.get(..length).ok_or(TRUNCATED)?.to_vec(),
        _ => read_scaled::<1>(body, length, max_value, is_binary)?,
    };
    Ok(Raster::new(info.width, info.height, layout, data))
}

/// The samples of a PPM in two bytes each, the high one first.
pub(super) fn wide_colours(bytes: &[u8], info: &Info) -> Result<Vec<u8>, DecodeError> {
    let (body, header) = PnmDecoder::new(bytes)?.into_inner();
    let is_binary = header.subtype().sample_encoding() == SampleEncoding::Binary;
    let length = 6 * info.width as usize * info.height as usize;
    read_scaled::<2>(body, length, header.maximal_sample(), is_binary)
}

/// In the file 1 is black.
fn read_packed_bits(body: &[u8], width: usize, height: usize) -> Vec<u8> {
    let rows = body.chunks_exact(width.div_ceil(8)).take(height);
    let mut data = unpack(rows, width, 1);
    data.iter_mut().for_each(|is_black| *is_black ^= 1);
    data
}

/// In the file 1 is black, and digits need no blanks between them.
fn read_plain_bits(mut body: &[u8], length: usize) -> Result<Vec<u8>, DecodeError> {
    let mut data = Vec::with_capacity(length);
    for _ in 0..length {
        let is_white = take_number(&mut body, 1)? == 0;
        data.push(u8::from(is_white));
    }
    Ok(data)
}

/// Gives `length` bytes of samples, each scaled to the full range of `BYTES` bytes.
fn read_scaled<const BYTES: usize>(
    mut body: &[u8],
    length: usize,
    max_value: u32,
    is_binary: bool,
) -> Result<Vec<u8>, DecodeError> {
    let white = if BYTES == 2 { 65535.0 } else { 255.0 };
    let mut data = Vec::with_capacity(length);
    for _ in 0..length / BYTES {
        let sample = if is_binary {
            take_binary(&mut body, max_value).ok_or(TRUNCATED)?
        } else {
            take_number(&mut body, usize::MAX)?
        };
        let fraction = f64::from(sample.min(max_value)) / f64::from(max_value);
        let scaled = (fraction * white).round_ties_even() as u16;
        data.extend_from_slice(&scaled.to_be_bytes()[2 - BYTES..]);
    }
    Ok(data)
}

fn take_binary(rest: &mut &[u8], max_value: u32) -> Option<u32> {
    let first = *rest.split_off_first()?;
    if max_value <= 255 {
        return Some(first.into());
    }
    let second = *rest.split_off_first()?;
    Some(u16::from_be_bytes([first, second]).into())
}

/// Takes a number off the front of `rest`, with the blanks and comments before it and one blank
/// after it.
fn take_number(rest: &mut &[u8], max_digits: usize) -> Result<u32, &'static str> {
    let mut number = 0u32;
    let mut digits = 0;
    let mut in_comment = false;
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            _ if in_comment => in_comment = !matches!(byte, b'\n' | b'\r'),
            b'#' => in_comment = true,
            b'0'..=b'9' => {
                let digit = u32::from(byte - b'0');
                number = number.saturating_mul(10).saturating_add(digit);
                digits += 1;
                if digits == max_digits {
                    break;
                }
            }
            b' ' | b'\t'..=b'\r' if digits > 0 => break,
            b' ' | b'\t'..=b'\r' => {}
            _ => return Err("its pixel data holds something other than numbers"),
        }
    }
    if digits == 0 {
        return Err(TRUNCATED);
    }
    Ok(number)
}
