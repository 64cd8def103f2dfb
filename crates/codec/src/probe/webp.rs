//! WebP: a RIFF container whose first chunk gives the size.

use super::byte_order::ByteOrder::Little;
use super::{Info, ifd, require_length};
use crate::{Error, Format::Webp};

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    // The RIFF length leaves out the tag and itself.
    let file_bytes = Little.uint(bytes, 4, 4).ok_or(Error::cut_header(Webp))? + 8;
    require_length(Webp, bytes, file_bytes)?;
    let mut rest = bytes.get(12..file_bytes as usize).unwrap_or_default();

    let mut size = None;
    let mut has_pixels = false;
    let mut orientation = None;
    while let Some((kind, body)) = take_chunk(&mut rest) {
        size = size.or_else(|| size_in(kind, body));
        match kind {
            b"VP8 " | b"VP8L" | b"ANMF" => has_pixels = true,
            b"EXIF" => orientation = ifd::exif_orientation(body),
            _ => {}
        }
    }
    if !has_pixels {
        return Err(Error::damaged(Webp, "it has no whole chunk of pixel data"));
    }
    let (width, height) = size.ok_or(Error::damaged(Webp, "no frame header gives its size"))?;
    Info::new(Webp, width, height, orientation)
}

fn size_in(kind: &[u8; 4], body: &[u8]) -> Option<(u32, u32)> {
    const SIDE_MASK: u32 = 0x3FFF;
    match (kind, body) {
        (b"VP8 ", [_, _, _, 0x9D, 0x01, 0x2A, sides @ ..]) => {
            let bits = Little.u32(sides, 0)?;
            Some((bits & SIDE_MASK, (bits >> 16) & SIDE_MASK))
        }
        (b"VP8L", [0x2F, sides @ ..]) => {
            let bits = Little.u32(sides, 0)?;
            Some(((bits & SIDE_MASK) + 1, ((bits >> 14) & SIDE_MASK) + 1))
        }
        (b"VP8X", _) => {
            let width = Little.uint(body, 4, 3)? as u32 + 1;
            let height = Little.uint(body, 7, 3)? as u32 + 1;
            Some((width, height))
        }
        _ => None,
    }
}

/// Takes a whole chunk off the front of `rest`, and returns its type and body.
fn take_chunk<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8; 4], &'a [u8])> {
    let (kind, after) = rest.split_first_chunk()?;
    let (length, after) = after.split_first_chunk()?;
    let (body, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    // Chunks start at even offsets.
    *rest = after.get(body.len() % 2..).unwrap_or_default();
    Some((kind, body))
}
