//! BMP: a file header, one of several image headers, and pixel data at a stated offset.

use super::numbers::Order::Little;
use super::{Info, require_length};
use crate::{Error, Format::Bmp};

const FILE_HEADER_BYTES: u64 = 14;
/// The compression codes under which rows are stored as they are, with or without bit masks.
const UNCOMPRESSED: [u32; 3] = [0, 3, 6];

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    let u16_at = |at| {
        Little
            .u16(bytes, at)
            .map(u32::from)
            .ok_or(Error::cut_header(Bmp))
    };
    let u32_at = |at| Little.u32(bytes, at).ok_or(Error::cut_header(Bmp));

    let header_bytes = u32_at(14)?;
    let (width, height, pixel_bits, compression) = match header_bytes {
        12 => (u16_at(18)?, u16_at(20)?, u16_at(24)?, 0),
        // A negative height means that rows run from the top down.
        40 | 52 | 56 | 64 | 108 | 124 => (
            u32_at(18)?,
            u32_at(22)?.cast_signed().unsigned_abs(),
            u16_at(28)?,
            u32_at(30)?,
        ),
        _ => return Err(Error::damaged(Bmp, "its header is of no known version")),
    };
    let info = Info::new(Bmp, width, height, None)?;

    let data_bytes = if UNCOMPRESSED.contains(&compression) {
        if pixel_bits == 0 {
            return Err(Error::damaged(Bmp, "it has no bits per pixel"));
        }
        let row_bytes = (u64::from(width) * u64::from(pixel_bits)).div_ceil(8);
        // Some writers leave the padding off the last row.
        row_bytes
            .next_multiple_of(4)
            .saturating_mul(u64::from(height - 1))
            .saturating_add(row_bytes)
    } else {
        u32_at(34)?.max(1).into()
    };
    // Some writers leave the offset zero.
    let data_offset = u64::from(u32_at(10)?).max(FILE_HEADER_BYTES + u64::from(header_bytes));
    require_length(Bmp, bytes, data_offset.saturating_add(data_bytes))?;
    Ok(info)
}
