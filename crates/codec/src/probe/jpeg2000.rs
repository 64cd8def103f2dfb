//! JPEG 2000: a codestream, bare or in boxes, whose first segment has the size.

use super::Info;
use super::boxes::Boxes;
use super::byte_order::ByteOrder::Big;
use crate::{Error, Format::Jpeg2000};

pub(super) const CODESTREAM: &[u8] = b"\xFF\x4F\xFF\x51";
pub(super) const CONTAINER: &[u8] = b"\0\0\0\x0CjP  ";
const END_MARKER: &[u8] = b"\xFF\xD9";
/// The first component's depth, less one, is in the low bits of this byte.
const DEPTH_AT: usize = 42;

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    let stream = if bytes.starts_with(CODESTREAM) {
        bytes
    } else {
        let stream = Boxes::of_file(Jpeg2000, bytes)?.body(b"jp2c");
        stream.ok_or(Error::cut(Jpeg2000, "it ends before its pixel data"))?
    };
    let (depth, rest) = match stream.get(DEPTH_AT..) {
        Some([depth, rest @ ..]) => (depth & 0x7F, rest),
        _ => return Err(Error::cut_header(Jpeg2000)),
    };
    if !stream.starts_with(CODESTREAM) {
        return Err(Error::damaged(Jpeg2000, "no segment gives its size"));
    }
    if memchr::memmem::rfind(rest, END_MARKER).is_none() {
        return Err(Error::cut(Jpeg2000, "it has no end marker"));
    }
    // The image lies on a grid, from an offset to the grid's end.
    let number = |at| Big.u32(stream, at).unwrap_or(0);
    let width = number(8).saturating_sub(number(16));
    let height = number(12).saturating_sub(number(20));
    Ok(Info::new(Jpeg2000, width, height, None)?.with_bits(depth + 1))
}
