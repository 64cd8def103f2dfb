//! PBM, PGM and PPM: a header of decimal numbers, then samples in binary or as plain text.

use super::{Info, require_length};
use crate::{Error, Format};

/// `kind` is the digit after the leading `P`.
pub(super) fn probe(bytes: &[u8], kind: u8) -> Result<Info, Error> {
    let (format, channels) = match kind {
        b'1' | b'4' => (Format::Pbm, 1),
        b'2' | b'5' => (Format::Pgm, 1),
        _ => (Format::Ppm, 3),
    };
    let mut rest = bytes.get(2..).unwrap_or_default();
    let width = take_number(&mut rest, format)?;
    let height = take_number(&mut rest, format)?;
    let max_sample = if format == Format::Pbm {
        1
    } else {
        take_number(&mut rest, format)?
    };
    if !(1..=0xFFFF).contains(&max_sample) {
        let reason = "its largest sample value is not from 1 to 65535";
        return Err(Error::damaged(format, reason));
    }
    let info = Info::new(format, width, height, None)?;

    let row_samples = u64::from(width) * channels;
    let row_bytes = match kind {
        b'4' => row_samples.div_ceil(8),
        b'5' | b'6' if max_sample > 0xFF => 2 * row_samples,
        // For plain text this is only a lower bound: a digit for each sample.
        _ => row_samples,
    };
    let header_bytes = (bytes.len() - rest.len()) as u64;
    let data_bytes = row_bytes.saturating_mul(height.into());
    require_length(format, bytes, data_bytes.saturating_add(header_bytes))?;
    Ok(info.with_bits(if max_sample > 0xFF { 16 } else { 8 }))
}

/// Takes a number off the front of `rest`, with the blanks and comments before it and one blank
/// after it.
fn take_number(rest: &mut &[u8], format: Format) -> Result<u32, Error> {
    let mut number = None;
    let mut in_comment = false;
    while let Some(&byte) = rest.split_off_first() {
        match (byte, number) {
            _ if in_comment => in_comment = !matches!(byte, b'\n' | b'\r'),
            (b'#', _) => in_comment = true,
            (b'0'..=b'9', _) => {
                let longer = u64::from(number.unwrap_or(0)) * 10 + u64::from(byte - b'0');
                let too_large = Error::damaged(format, "a number in its header is too large");
                number = Some(u32::try_from(longer).map_err(|_| too_large)?);
            }
            (b' ' | b'\t'..=b'\r', Some(number)) => return Ok(number),
            (b' ' | b'\t'..=b'\r', None) => {}
            _ => {
                let reason = "its header holds something other than numbers";
                return Err(Error::damaged(format, reason));
            }
        }
    }
    Err(Error::cut_header(format))
}
