//! JPEG: markers, most of them followed by a length and a body.

use super::byte_order::ByteOrder::Big;
use super::{Info, ifd};
use crate::{Error, Format::Jpeg};

pub(crate) const END_OF_IMAGE: u8 = 0xD9;
pub(crate) const START_OF_SCAN: u8 = 0xDA;
const APP1: u8 = 0xE1;

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    const CUT_HEADERS: Error = Error::cut(Jpeg, "it ends before its pixel data");
    let mut segments = Segments { rest: bytes };
    let mut size = None;
    let mut orientation = None;
    loop {
        match segments.next().ok_or(CUT_HEADERS)? {
            (START_OF_SCAN, _) => break,
            // Frame headers. The gaps in the range are tables.
            (0xC0..=0xC3 | 0xC5..=0xC7 | 0xC9..=0xCB | 0xCD..=0xCF, body) => {
                size = Big.u16(body, 3).zip(Big.u16(body, 1));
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
        return Err(Error::cut(Jpeg, "it has no end marker"));
    }
    Info::new(Jpeg, width.into(), height.into(), orientation)
}

/// Yields each marker with its body, and passes over whatever lies between: pixel data, fill or
/// stray bytes.
///
/// Bodies are never searched, so the markers of an embedded thumbnail do not show.
pub(crate) struct Segments<'a> {
    pub rest: &'a [u8],
}

impl<'a> Iterator for Segments<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.rest {
                // A fill byte, or an escaped 0xFF in pixel data.
                [0xFF, 0xFF | 0x00, ..] => self.rest = &self.rest[1..],
                [0xFF, marker @ (0x01 | 0xD0..=END_OF_IMAGE), rest @ ..] => {
                    self.rest = rest;
                    return Some((*marker, &[]));
                }
                [0xFF, marker, high, low, rest @ ..] => {
                    // The length counts its own two bytes.
                    let body_bytes = u16::from_be_bytes([*high, *low]).saturating_sub(2);
                    let (body, rest) = rest.split_at_checked(body_bytes.into())?;
                    self.rest = rest;
                    return Some((*marker, body));
                }
                [] | [0xFF, ..] => return None,
                _ => self.rest = &self.rest[memchr::memchr(0xFF, self.rest)?..],
            }
        }
    }
}
