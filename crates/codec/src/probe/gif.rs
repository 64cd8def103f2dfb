//! GIF: a screen descriptor, then frames and extensions up to a trailer.

use super::Info;
use super::byte_order::ByteOrder::Little;
use crate::{Error, Format::Gif};

const EXTENSION: u8 = b'!';
const FRAME: u8 = b',';
const TRAILER: u8 = b';';

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    const CUT_BLOCK: Error = Error::cut(Gif, "it ends inside a block");
    let ((width, height), mut rest) = read_screen(bytes).ok_or(Error::cut_header(Gif))?;
    let mut first_corner = None;
    loop {
        rest = match rest {
            [FRAME, frame @ ..] => {
                let (corner, after) = read_frame(frame).ok_or(CUT_BLOCK)?;
                first_corner.get_or_insert(corner);
                after
            }
            [EXTENSION, extension @ ..] => extension
                .get(1..)
                .and_then(skip_sub_blocks)
                .ok_or(CUT_BLOCK)?,
            [] if first_corner.is_none() => {
                return Err(Error::cut(Gif, "it ends before its pixel data"));
            }
            // Many writers leave out the trailer.
            [] | [TRAILER, ..] => break,
            [_stray, after @ ..] => after,
        };
    }
    let (right, bottom) = first_corner.ok_or(Error::damaged(Gif, "it has no pixel data"))?;
    // Viewers enlarge a screen that is too small for the first frame.
    Info::new(Gif, width.max(right), height.max(bottom), None)
}

/// Returns the screen's size, and what follows its palette.
fn read_screen(bytes: &[u8]) -> Option<((u32, u32), &[u8])> {
    let (header, rest) = bytes.split_first_chunk::<13>()?;
    Some((pair(header, 6)?, skip_palette(rest, header[10])?))
}

/// Returns a frame's bottom right corner, and what follows the frame.
fn read_frame(bytes: &[u8]) -> Option<((u32, u32), &[u8])> {
    let (descriptor, rest) = bytes.split_first_chunk::<9>()?;
    let (left, top) = pair(descriptor, 0)?;
    let (width, height) = pair(descriptor, 4)?;
    let (_code_bits, rest) = skip_palette(rest, descriptor[8])?.split_first()?;
    Some(((left + width, top + height), skip_sub_blocks(rest)?))
}

fn pair(bytes: &[u8], at: usize) -> Option<(u32, u32)> {
    let first = Little.u16(bytes, at)?;
    let second = Little.u16(bytes, at + 2)?;
    Some((first.into(), second.into()))
}

fn skip_palette(bytes: &[u8], flags: u8) -> Option<&[u8]> {
    if flags & 0x80 == 0 {
        return Some(bytes);
    }
    let colours: usize = 2 << (flags & 7);
    bytes.get(3 * colours..)
}

fn skip_sub_blocks(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        match bytes.split_first()? {
            (0, rest) => return Some(rest),
            (&length, rest) => bytes = rest.get(length.into()..)?,
        }
    }
}
