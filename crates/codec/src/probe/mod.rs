//! Reads an image's headers and checks that the file is whole, with one module for each format.
//!
//! Nothing here panics, and the time taken is at most linear in the file's length. Only a JPEG that
//! lacks its end marker has its pixel data read.
//! Where files in the wild bend a format's rules, what Pillow loads is accepted.

mod bmp;
mod boxes;
mod byte_order;
mod gif;
mod heif;
pub(crate) mod ifd;
mod jpeg;
mod jpeg2000;
mod jpeg_xl;
mod png;
mod pnm;
mod sniff;
#[cfg(test)]
mod tests;
mod tiff;
mod webp;

use crate::{Error, Format};

/// What an image's headers say. For a file with several frames or pages, it describes the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// The format, judged by content.
    pub format: Format,
    /// The width in pixels as stored, before `orientation` is applied. Never zero.
    pub width: u32,
    /// The height in pixels as stored, before `orientation` is applied. Never zero.
    pub height: u32,
    /// The EXIF orientation, from 1 to 8. It is 1 (upright) if absent or invalid.
    pub orientation: u8,
    /// The bits in a sample, or 8 if they are fewer. AVIF and HEIC are always decoded to 8.
    pub bits: u8,
}

impl Info {
    fn new(
        format: Format,
        width: u32,
        height: u32,
        orientation: Option<u8>,
    ) -> Result<Self, Error> {
        if width == 0 || height == 0 {
            return Err(Error::ZeroSize {
                format,
                width,
                height,
            });
        }
        Ok(Self {
            format,
            width,
            height,
            orientation: orientation.unwrap_or(1),
            bits: 8,
        })
    }

    fn with_bits(self, bits: u8) -> Self {
        Self {
            bits: bits.max(8),
            ..self
        }
    }
}

/// Finds the format, size and orientation of the image whose whole file is `bytes`.
///
/// Pixel data is not decoded, so damage inside it goes unnoticed. So does a cut after the first
/// page of a TIFF, or after the first picture of a multi-picture JPEG.
///
/// # Errors
///
/// Fails if the bytes are not an image in a [`Format`], if they are cut short, if the headers are
/// damaged or if the image has no pixels.
pub fn probe(bytes: &[u8]) -> Result<Info, Error> {
    let starts_as = |signatures: [&[u8]; 2]| signatures.iter().any(|it| bytes.starts_with(it));
    match bytes {
        [] => Err(Error::Empty),
        [0xFF, 0xD8, 0xFF, ..] => jpeg::probe(bytes),
        [0x89, b'P', b'N', b'G', ..] => png::probe(bytes),
        _ if is_webp(bytes) => webp::probe(bytes),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => gif::probe(bytes),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => tiff::probe(bytes),
        _ if is_bmp(bytes) => bmp::probe(bytes),
        [b'P', kind @ b'1'..=b'6', blank, ..] if blank.is_ascii_whitespace() => {
            pnm::probe(bytes, *kind)
        }
        _ if starts_as([jpeg2000::CODESTREAM, jpeg2000::CONTAINER]) => jpeg2000::probe(bytes),
        _ if starts_as([jpeg_xl::CODESTREAM, jpeg_xl::CONTAINER]) => jpeg_xl::probe(bytes),
        _ => match heif::format_of(bytes) {
            Some(format) => heif::probe(bytes, format),
            None => Err(sniff::identify(bytes)),
        },
    }
}

fn is_webp(bytes: &[u8]) -> bool {
    bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP")
}

/// Text may start with "BM" too. The zeros are the upper bytes of a small header length.
fn is_bmp(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BM") && bytes.get(15..18) == Some(&[0; 3])
}

fn require_length(format: Format, bytes: &[u8], needed_bytes: u64) -> Result<(), Error> {
    let found_bytes = bytes.len() as u64;
    if found_bytes < needed_bytes {
        return Err(Error::TooShort {
            format,
            needed_bytes,
            found_bytes,
        });
    }
    Ok(())
}
