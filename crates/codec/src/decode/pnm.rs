//! PBM, PGM and PPM, binary or plain.

use super::raster::{Decoded, Layout, Raster, unpack};
use crate::{Format, Info};

const SHORT: &str = "its pixel data ends early";

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let is_binary = bytes[1] >= b'4';
    let (width, height) = (info.width as usize, info.height as usize);
    let mut rest = &bytes[2..];
    for _size in 0..2 {
        take_number(&mut rest, usize::MAX)?;
    }
    if info.format == Format::Pbm {
        let ink = if is_binary {
            unpack(rest.chunks_exact(width.div_ceil(8)).take(height), width, 1)
        } else {
            (0..width * height)
                .map(|_| take_number(&mut rest, 1).map(|bit| bit as u8))
                .collect::<Result<_, _>>()?
        };
        let white = ink.into_iter().map(|ink| u8::from(ink == 0)).collect();
        return Ok(Raster::new(info.width, info.height, Layout::Bilevel, white));
    }

    let most = take_number(&mut rest, usize::MAX)?;
    let (layout, count) = match info.format {
        Format::Ppm => (Layout::Rgb, 3 * width * height),
        _ if most > 255 => (Layout::Grey16, width * height),
        _ => (Layout::Grey, width * height),
    };
    if is_binary && most == 255 {
        return Ok(Raster::new(
            info.width,
            info.height,
            layout,
            rest.get(..count).ok_or(SHORT)?.to_vec(),
        ));
    }
    let (white, kept_bytes) = if matches!(layout, Layout::Grey16) {
        (65535.0, 2)
    } else {
        (255.0, 1)
    };
    let mut data = Vec::with_capacity(count * kept_bytes);
    for _ in 0..count {
        let sample = if is_binary {
            let bytes = rest
                .split_off(..if most > 255 { 2 } else { 1 })
                .ok_or(SHORT)?;
            bytes
                .iter()
                .fold(0, |sample, &byte| sample << 8 | u32::from(byte))
        } else {
            take_number(&mut rest, usize::MAX)?
        };
        let scaled =
            (f64::from(sample.min(most)) / f64::from(most) * white).round_ties_even() as u16;
        data.extend_from_slice(&scaled.to_be_bytes()[2 - kept_bytes..]);
    }
    Ok(Raster::new(info.width, info.height, layout, data))
}

/// Takes a number off the front of `rest`, with the blanks and comments before it and one blank after it.
fn take_number(rest: &mut &[u8], most_digits: usize) -> Result<u32, &'static str> {
    let (mut number, mut digits, mut in_comment) = (0u32, 0, false);
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            _ if in_comment => in_comment = !matches!(byte, b'\n' | b'\r'),
            b'#' => in_comment = true,
            b'0'..=b'9' => {
                number = number
                    .saturating_mul(10)
                    .saturating_add((byte - b'0').into());
                digits += 1;
                if digits == most_digits {
                    break;
                }
            }
            b' ' | b'\t'..=b'\r' if digits > 0 => break,
            b' ' | b'\t'..=b'\r' => {}
            _ => return Err("its pixel data holds something other than numbers"),
        }
    }
    if digits > 0 { Ok(number) } else { Err(SHORT) }
}
