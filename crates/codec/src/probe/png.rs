//! PNG: a signature, then chunks from IHDR to IEND. Their CRCs are left to the decoder.

use super::byte_order::ByteOrder::Big;
use super::{Info, ifd};
use crate::{Error, Format::Png};

const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
const DEPTH_AT: usize = 24;
const CRC_BYTES: usize = 4;

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    let (signature, mut rest) = bytes
        .split_at_checked(SIGNATURE.len())
        .ok_or(Error::cut_header(Png))?;
    if signature != SIGNATURE {
        let reason = "its signature is altered, as by a transfer in text mode";
        return Err(Error::damaged(Png, reason));
    }
    let size = match take_chunk(&mut rest).ok_or(Error::cut_header(Png))? {
        (b"IHDR", body) => Big.u32(body, 0).zip(Big.u32(body, 4)),
        _ => None,
    };
    let Some((width, height)) = size else {
        let reason = "it does not start with a whole IHDR chunk";
        return Err(Error::damaged(Png, reason));
    };

    let mut has_pixels = false;
    let mut orientation = None;
    loop {
        match take_chunk(&mut rest).ok_or(Error::cut(Png, "it has no IEND chunk"))? {
            (b"IDAT", _) => has_pixels = true,
            (b"eXIf", body) => orientation = ifd::exif_orientation(body),
            (b"IEND", _) if has_pixels => {
                return Ok(Info::new(Png, width, height, orientation)?.with_bits(bytes[DEPTH_AT]));
            }
            (b"IEND", _) => return Err(Error::damaged(Png, "it has no pixel data")),
            _ => {}
        }
    }
}

/// Takes a whole chunk off the front of `rest`, and returns its type and body.
fn take_chunk<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8; 4], &'a [u8])> {
    let (length, after) = rest.split_first_chunk()?;
    let (kind, after) = after.split_first_chunk()?;
    let (body, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    *rest = after.get(CRC_BYTES..)?;
    Some((kind, body))
}
