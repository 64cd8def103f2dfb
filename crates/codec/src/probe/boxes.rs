//! The boxes that AVIF, HEIC, JPEG 2000 and JPEG XL files are made of: a length, a type and a body.

use super::byte_order::ByteOrder::Big;
use super::require_length;
use crate::{Error, Format};

/// The boxes that an image cannot do without. Whatever else a file ends in may be cut, or no box.
const ESSENTIAL: [&[u8; 4]; 7] = [
    b"meta", b"mdat", b"moov", b"jp2h", b"jp2c", b"jxlc", b"jxlp",
];

/// Yields the type and the body of each whole box.
#[derive(Clone)]
pub(super) struct Boxes<'a> {
    rest: &'a [u8],
}

impl<'a> Boxes<'a> {
    pub(super) fn within(body: &'a [u8]) -> Self {
        Self { rest: body }
    }

    /// The boxes of a file. Fails if it ends inside one that matters.
    pub(super) fn of_file(format: Format, bytes: &'a [u8]) -> Result<Self, Error> {
        let mut boxes = Self::within(bytes);
        while boxes.next().is_some() {}
        if let Some((kind, _, length)) = boxes.header()
            && ESSENTIAL.contains(&kind)
        {
            let start = (bytes.len() - boxes.rest.len()) as u64;
            require_length(format, bytes, start.saturating_add(length))?;
        }
        Ok(Self::within(bytes))
    }

    /// The body of the first box of this type.
    pub(super) fn body(&self, wanted: &[u8; 4]) -> Option<&'a [u8]> {
        let (_, body) = self.clone().find(|(kind, _)| *kind == wanted)?;
        Some(body)
    }

    /// The next box's type, the length of its header, and its whole length.
    fn header(&self) -> Option<(&'a [u8; 4], usize, u64)> {
        let kind = self.rest.get(4..)?.first_chunk()?;
        Some(match Big.u32(self.rest, 0)? {
            0 => (kind, 8, self.rest.len() as u64),
            1 => (kind, 16, Big.uint(self.rest, 8, 8)?),
            length => (kind, 8, length.into()),
        })
    }
}

impl<'a> Iterator for Boxes<'a> {
    type Item = (&'a [u8; 4], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (kind, header_bytes, length) = self.header()?;
        let (whole, rest) = self.rest.split_at_checked(length.try_into().ok()?)?;
        let body = whole.get(header_bytes..)?;
        self.rest = rest;
        Some((kind, body))
    }
}
