//! The values that the index keeps for each sample, and their bytes.

use std::ops::Range;

use zerocopy::little_endian::{U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{Error, Field, LABEL_FIELD, LABELS_FIELD, content_hash, crc32, image_field};

/// Where a sample's extent lies in its shard, and its checksum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Row {
    pub(super) offset: U64,
    bytes: U32,
    crc: U32,
}

impl Row {
    /// The row for an extent, no longer than [`crate::limits::EXTENT_BYTES`], at an offset.
    #[inline]
    pub fn new(offset: u64, extent: &[u8]) -> Self {
        Self {
            offset: offset.into(),
            bytes: (extent.len() as u32).into(),
            crc: crc32(extent).into(),
        }
    }

    /// The row for the same extent at another offset.
    #[must_use]
    pub fn moved_to(self, offset: u64) -> Self {
        let offset = offset.into();
        Self { offset, ..self }
    }

    /// The extent's place in the shard.
    #[inline]
    pub fn range(&self) -> Range<u64> {
        let start = self.offset.get();
        start..start.saturating_add(self.bytes.get().into())
    }

    /// Fails unless these are the bytes that were written.
    #[inline]
    pub fn check(&self, extent: &[u8]) -> Result<(), Error> {
        Error::check_crc(self.crc.get(), crc32(extent), || {
            format!("the sample at offset {}", self.offset)
        })
    }
}

/// What probing found out about a sample's image. All zeros stand for no image.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct ImageRow {
    width: U32,
    height: U32,
    format: [u8; 4],
    orientation: u8,
    reserved: [u8; 3],
}

impl ImageRow {
    /// `format` is the usual extension of the detected format, of which four bytes are kept.
    pub fn new(width: u32, height: u32, format: &str, orientation: u8) -> Self {
        let mut row = Self {
            width: width.into(),
            height: height.into(),
            orientation,
            ..Self::default()
        };
        for (slot, byte) in row.format.iter_mut().zip(format.bytes()) {
            *slot = byte;
        }
        row
    }

    /// Width and height as stored, before any EXIF rotation.
    #[inline]
    pub fn size(&self) -> (u32, u32) {
        (self.width.get(), self.height.get())
    }

    /// The usual extension of the detected format; empty if the sample has no image.
    #[inline]
    pub fn format(&self) -> &str {
        let padded = str::from_utf8(&self.format).unwrap_or_default();
        padded.trim_end_matches('\0')
    }

    /// The EXIF orientation, from 1 (upright) to 8.
    #[inline]
    pub fn orientation(&self) -> u8 {
        self.orientation
    }
}

/// Hashes that show duplicates and differences without reading a shard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Hashes {
    image: U128,
    others: U128,
}

impl Hashes {
    /// The hashes of a sample's fields, given in name order.
    pub fn of(fields: &[Field<'_>]) -> Self {
        Self::with_image(fields, None)
    }

    /// As [`Self::of`], where the hash of the image may be known.
    pub fn with_image(fields: &[Field<'_>], known: Option<u128>) -> Self {
        let image_at = image_field(fields.iter().map(|field| field.name));
        let mut image = 0;
        let mut others = Vec::new();
        for (at, Field { name, data }) in fields.iter().enumerate() {
            if Some(at) == image_at {
                image = known.unwrap_or_else(|| content_hash(data));
            } else if ![LABEL_FIELD, LABELS_FIELD].contains(name) {
                others.extend_from_slice(name.as_bytes());
                others.push(0);
                others.extend_from_slice(&content_hash(data).to_le_bytes());
            }
        }
        Self {
            image: image.into(),
            others: content_hash(&others).into(),
        }
    }

    /// The [`crate::content_hash`] of the image, or 0 if there is none.
    #[inline]
    pub fn image(&self) -> u128 {
        self.image.get()
    }

    /// One hash of all fields that are neither image nor label.
    #[inline]
    pub fn others(&self) -> u128 {
        self.others.get()
    }
}

/// A file of the source that went into a field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceFile {
    /// The field that it became.
    pub field: String,
    /// Its path below the source, with `/` between the parts. It need not be UTF-8.
    pub path: Vec<u8>,
    /// How its bytes relate to the field's.
    pub original: Original,
}

impl SourceFile {
    /// The size that the file had, given the names and sizes of its sample's fields.
    pub fn bytes(&self, fields: &[(String, u32)]) -> Option<u64> {
        match &self.original {
            Original::Rewritten { bytes, .. } => Some(*bytes),
            Original::Kept(kept) => Some(kept.len() as u64),
            Original::Same => {
                let &(_, bytes) = fields.iter().find(|(name, _)| *name == self.field)?;
                Some(bytes.into())
            }
        }
    }
}

/// How a source file's bytes relate to those of its field.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Original {
    /// They are the same.
    Same,
    /// The field was rewritten, and the file can only be recognised.
    Rewritten {
        /// The file's size.
        bytes: u64,
        /// The file's [`crate::content_hash`].
        hash: u128,
    },
    /// The field was rewritten, and the file is small enough to be kept here, as a `.cls` file is.
    Kept(Vec<u8>),
}

// The byte that stands for each kind of `Original`.
const SAME: u8 = 0;
const REWRITTEN: u8 = 1;
const KEPT: u8 = 2;

impl SourceFile {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        put_name(out, &self.field);
        put_sized(out, &self.path);
        match &self.original {
            Original::Same => out.push(SAME),
            Original::Rewritten { bytes, hash } => {
                out.push(REWRITTEN);
                out.extend_from_slice(&bytes.to_le_bytes());
                out.extend_from_slice(&hash.to_le_bytes());
            }
            Original::Kept(bytes) => {
                out.push(KEPT);
                put_sized(out, bytes);
            }
        }
    }

    pub(super) fn take(bytes: &mut &[u8]) -> Option<Self> {
        let field = take_name(bytes)?;
        let path = take_sized(bytes)?;
        let original = match take(bytes)? {
            [SAME] => Original::Same,
            [REWRITTEN] => Original::Rewritten {
                bytes: u64::from_le_bytes(take(bytes)?),
                hash: u128::from_le_bytes(take(bytes)?),
            },
            [KEPT] => Original::Kept(take_sized(bytes)?),
            _ => return None,
        };
        Some(Self {
            field,
            path,
            original,
        })
    }
}

pub(super) fn put_field(out: &mut Vec<u8>, name: &str, bytes: usize) {
    put_name(out, name);
    out.extend((bytes as u32).to_le_bytes());
}

pub(super) fn take_field(bytes: &mut &[u8]) -> Option<(String, u32)> {
    Some((take_name(bytes)?, take_u32(bytes)?))
}

#[inline]
pub(super) fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    take(bytes).map(u32::from_le_bytes)
}

fn put_name(out: &mut Vec<u8>, name: &str) {
    out.push(name.len() as u8);
    out.extend_from_slice(name.as_bytes());
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u16).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_name(bytes: &mut &[u8]) -> Option<String> {
    let [length] = take(bytes)?;
    let name = bytes.split_off(..usize::from(length))?;
    String::from_utf8(name.to_vec()).ok()
}

fn take_sized(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let length = u16::from_le_bytes(take(bytes)?);
    Some(bytes.split_off(..usize::from(length))?.to_vec())
}
