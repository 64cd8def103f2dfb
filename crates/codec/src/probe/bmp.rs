//! BMP: a file header, one of several image headers, and pixel data at a stated offset.

use super::byte_order::ByteOrder::Little;
use super::{Info, require_length};
use crate::{Error, Format::Bmp};

const FILE_HEADER_BYTES: u64 = 14;
/// The compression codes under which rows are stored as they are, with or without bit masks.
const UNCOMPRESSED: [u32; 3] = [0, 3, 6];

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    let header = Header::parse(bytes)?;
    let Header {
        width,
        height,
        pixel_bits,
        ..
    } = header;
    let info = Info::new(Bmp, width, height, None)?;

    let data_bytes = if UNCOMPRESSED.contains(&header.compression) {
        if pixel_bits == 0 {
            return Err(Error::damaged(Bmp, "it has no bits per pixel"));
        }
        let row_bytes = (u64::from(width) * u64::from(pixel_bits)).div_ceil(8);
        // Some writers leave the padding off the last row.
        let stride = row_bytes.next_multiple_of(4);
        let padded_rows_bytes = stride.saturating_mul(u64::from(height - 1));
        padded_rows_bytes.saturating_add(row_bytes)
    } else {
        u32_at(bytes, 34)?.max(1).into()
    };
    // Some writers leave the offset zero.
    let min_offset = FILE_HEADER_BYTES + u64::from(header.length);
    let data_offset = u64::from(u32_at(bytes, 10)?).max(min_offset);
    require_length(Bmp, bytes, data_offset.saturating_add(data_bytes))?;
    Ok(info)
}

struct Header {
    length: u32,
    width: u32,
    height: u32,
    pixel_bits: u32,
    compression: u32,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let length = u32_at(bytes, 14)?;
        match length {
            12 => Ok(Self {
                length,
                width: u16_at(bytes, 18)?,
                height: u16_at(bytes, 20)?,
                pixel_bits: u16_at(bytes, 24)?,
                compression: 0,
            }),
            40 | 52 | 56 | 64 | 108 | 124 => Ok(Self {
                length,
                width: u32_at(bytes, 18)?,
                // A negative height means that rows run from the top down.
                height: u32_at(bytes, 22)?.cast_signed().unsigned_abs(),
                pixel_bits: u16_at(bytes, 28)?,
                compression: u32_at(bytes, 30)?,
            }),
            _ => Err(Error::damaged(Bmp, "its header is of no known version")),
        }
    }
}

fn u16_at(bytes: &[u8], at: usize) -> Result<u32, Error> {
    let value = Little.u16(bytes, at).ok_or(Error::cut_header(Bmp))?;
    Ok(value.into())
}

fn u32_at(bytes: &[u8], at: usize) -> Result<u32, Error> {
    Little.u32(bytes, at).ok_or(Error::cut_header(Bmp))
}
