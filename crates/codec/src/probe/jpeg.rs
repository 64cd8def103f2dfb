//! JPEG: the segments before the first scan, and the end marker.

use super::byte_order::ByteOrder::Big;
use super::{Info, ifd};
use crate::jpeg::has_whole_scan;
use crate::jpeg::segments::{END_OF_IMAGE, START_OF_SCAN, Segments};
use crate::{Error, Format::Jpeg, notes};

const APP1: u8 = 0xE1;

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    const CUT_HEADERS: Error = Error::cut(Jpeg, "it ends before its pixel data");
    let mut segments = Segments { rest: bytes };
    let mut size = None;
    let mut bits = 8;
    let mut orientation = None;
    loop {
        match segments.next().ok_or(CUT_HEADERS)? {
            (START_OF_SCAN, _) => break,
            // Frame headers. The gaps in the range are tables.
            (0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF, body) => {
                size = Big.u16(body, 3).zip(Big.u16(body, 1));
                bits = body.first().copied().unwrap_or(bits);
            }
            (APP1, body) if orientation.is_none() && body.starts_with(ifd::EXIF_PREFIX) => {
                orientation = ifd::exif_orientation(body);
            }
            _ => {}
        }
    }
    let (width, height) = size.ok_or(Error::damaged(Jpeg, "no frame header gives its size"))?;
    // Nearly every file ends with the marker, which spares a pass over the pixel data.
    if !segments.rest.ends_with(&[0xFF, END_OF_IMAGE])
        && !segments.any(|(marker, _)| marker == END_OF_IMAGE)
    {
        if !has_whole_scan(bytes) {
            return Err(Error::cut(Jpeg, "it has no end marker"));
        }
        notes::damage("it has no end marker", false);
    }
    Ok(Info::new(Jpeg, width.into(), height.into(), orientation)?.with_bits(bits))
}
