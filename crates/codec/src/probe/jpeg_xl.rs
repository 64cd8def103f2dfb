//! JPEG XL: a codestream, bare or in boxes, whose header is packed into bits.
//!
//! Its decoders turn the image upright, so the size is given as they give it. A recompressed JPEG
//! comes back as that JPEG, with its orientation. Nothing says how long a bare codestream is, so a
//! cut in one goes unnoticed.

use super::boxes::Boxes;
use super::{Info, ifd};
use crate::{Error, Format::JpegXl};

pub(super) const CODESTREAM: &[u8] = b"\xFF\x0A";
pub(super) const CONTAINER: &[u8] = b"\0\0\0\x0CJXL ";
/// The widths to heights that a header can name by a number from 1.
const RATIOS: [(u64, u64); 7] = [(1, 1), (6, 5), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)];

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    let mut was_jpeg = false;
    let mut exif = None;
    let stream = if bytes.starts_with(CODESTREAM) {
        bytes
    } else {
        let boxes = Boxes::of_file(JpegXl, bytes)?;
        was_jpeg = boxes.body(b"jbrd").is_some();
        exif = boxes.body(b"Exif");
        // A stream may come in parts, each after its number.
        let first_part = || boxes.body(b"jxlp")?.get(4..);
        let stream = boxes.body(b"jxlc").or_else(first_part);
        stream.ok_or(Error::cut(JpegXl, "it ends before its pixel data"))?
    };
    let Some(header) = stream.strip_prefix(CODESTREAM) else {
        return Err(Error::damaged(JpegXl, "its codestream has no signature"));
    };
    let mut header = Header { header, used: 0 };
    let mut info = header.read().ok_or(Error::cut_header(JpegXl))?;
    if info.orientation == 1 {
        // Pillow's plugin keeps an orientation here, where no decoder applies it.
        info.orientation = exif.and_then(exif_orientation).unwrap_or(1);
    } else if !was_jpeg {
        if info.orientation >= 5 {
            std::mem::swap(&mut info.width, &mut info.height);
        }
        info.orientation = 1;
    }
    Ok(info)
}

/// The block should follow an offset of four bytes, which some writers leave out.
fn exif_orientation(body: &[u8]) -> Option<u8> {
    ifd::exif_orientation(body).or_else(|| ifd::exif_orientation(body.get(4..)?))
}

struct Header<'a> {
    header: &'a [u8],
    /// In bits, of which the lowest of each byte come first.
    used: usize,
}

impl Header<'_> {
    fn read(&mut self) -> Option<Info> {
        let [width, height] = self.size()?;
        let mut info = Info::new(JpegXl, width, height, None).ok()?;
        let is_all_default = self.take(1)? == 1;
        if is_all_default {
            return Some(info);
        }
        let has_extra_fields = self.take(1)? == 1;
        if has_extra_fields {
            info.orientation = 1 + self.take(3)? as u8;
            // A size for display, a preview or an animation would come before the depth.
            if self.take(3)? != 0 {
                return Some(info);
            }
        }
        let is_float = self.take(1)? == 1;
        let usual = if is_float { [32, 16, 24] } else { [8, 10, 12] };
        let bits = match usual.get(self.take(2)? as usize) {
            Some(&bits) => bits,
            None => 1 + self.take(6)?,
        };
        Some(info.with_bits(bits as u8))
    }

    fn size(&mut self) -> Option<[u32; 2]> {
        let is_small = self.take(1)? == 1;
        let height = self.side(is_small)?;
        let width = match self.take(3)? as usize {
            0 => self.side(is_small)?,
            ratio => {
                let (across, down) = RATIOS[ratio - 1];
                (u64::from(height) * across / down) as u32
            }
        };
        Some([width, height])
    }

    fn side(&mut self, is_small: bool) -> Option<u32> {
        if is_small {
            return Some(8 * (1 + self.take(5)?));
        }
        let bits = [9, 13, 18, 30][self.take(2)? as usize];
        Some(1 + self.take(bits)?)
    }

    fn take(&mut self, count: usize) -> Option<u32> {
        let mut number = 0;
        for place in 0..count {
            let bit = self.header.get(self.used / 8)? >> (self.used % 8) & 1;
            number |= u32::from(bit) << place;
            self.used += 1;
        }
        Some(number)
    }
}
