//! Image file directories: the tables of tagged values in TIFF files and in EXIF blocks.

use super::byte_order::ByteOrder;

pub(super) const EXIF_PREFIX: &[u8] = b"Exif\0\0";
const ORIENTATION: u16 = 274;

/// The orientation in an EXIF block, if it holds a valid one.
pub(super) fn exif_orientation(block: &[u8]) -> Option<u8> {
    // Only JPEG calls for the prefix, but it gets copied into PNG and WebP too.
    Directory::first(block.strip_prefix(EXIF_PREFIX).unwrap_or(block))?.orientation()
}

pub(crate) struct Directory<'a> {
    /// Offsets count from the start of this.
    file: &'a [u8],
    order: ByteOrder,
    /// The width of an offset or a count: 4, or 8 in BigTIFF.
    word_bytes: usize,
    entries: &'a [u8],
    /// Whether every entry lies inside the file.
    pub(super) is_whole: bool,
}

/// The values of one tag.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    order: ByteOrder,
    value_bytes: usize,
    /// `None` if they lie beyond the end of the file.
    bytes: Option<&'a [u8]>,
}

impl<'a> Directory<'a> {
    /// The first directory, with those of its entries that lie inside `file`.
    pub(crate) fn first(file: &'a [u8]) -> Option<Self> {
        let order = match file.first_chunk()? {
            b"II" => ByteOrder::Little,
            b"MM" => ByteOrder::Big,
            _ => return None,
        };
        let (word_bytes, count_bytes) = match order.u16(file, 2)? {
            42 => (4, 2),
            43 => (8, 8),
            _ => return None,
        };
        let offset = usize::try_from(order.uint(file, word_bytes, word_bytes)?).ok()?;
        let table = file.get(offset..)?;
        let count = usize::try_from(order.uint(table, 0, count_bytes)?).ok()?;
        let rest = table.get(count_bytes..)?;
        let whole = rest.get(..count.saturating_mul(entry_bytes(word_bytes)));
        Some(Self {
            file,
            order,
            word_bytes,
            entries: whole.unwrap_or(rest),
            is_whole: whole.is_some(),
        })
    }

    /// The values of `tag`, if it is present and they are bytes or unsigned integers.
    pub(crate) fn get(&self, tag: u16) -> Option<Values<'a>> {
        let order = self.order;
        let word_bytes = self.word_bytes;
        let entry = self
            .entries
            .chunks_exact(entry_bytes(word_bytes))
            .find(|entry| order.u16(entry, 0) == Some(tag))?;
        let value_bytes = match order.u16(entry, 2)? {
            1 | 7 => 1,
            3 => 2,
            4 => 4,
            16 => 8,
            _ => return None,
        };
        let word = |at| {
            let word = order.uint(entry, at, word_bytes)?;
            Some(usize::try_from(word).unwrap_or(usize::MAX))
        };
        let total_bytes = word(4)?.saturating_mul(value_bytes);
        // Values that fit stand in the place of their offset.
        let last_word = 4 + word_bytes;
        let start = if total_bytes <= word_bytes {
            entry.get(last_word..)
        } else {
            self.file.get(word(last_word)?..)
        };
        Some(Values {
            order,
            value_bytes,
            bytes: start.and_then(|start| start.get(..total_bytes)),
        })
    }

    /// The first value of `tag`, if there is one and it fits the type.
    pub(crate) fn number<T: TryFrom<u64>>(&self, tag: u16) -> Option<T> {
        self.get(tag)?.iter().next()?.try_into().ok()
    }

    pub(super) fn orientation(&self) -> Option<u8> {
        self.number(ORIENTATION)
            .filter(|orientation| (1..=8).contains(orientation))
    }
}

impl<'a> Values<'a> {
    pub(super) fn is_cut(self) -> bool {
        self.bytes.is_none()
    }

    /// Where the values lie in `file`, which they were read from.
    #[cfg(feature = "decode")]
    pub(crate) fn range_in(self, file: &[u8]) -> Option<std::ops::Range<usize>> {
        let start = self.bytes?.as_ptr().addr() - file.as_ptr().addr();
        Some(start..start + self.bytes?.len())
    }

    /// Yields nothing if the values are cut.
    pub(crate) fn iter(self) -> impl Iterator<Item = u64> + 'a {
        let bytes = self.bytes.unwrap_or_default();
        let values = bytes.chunks_exact(self.value_bytes);
        values.filter_map(move |value| self.order.uint(value, 0, value.len()))
    }
}

/// An entry is a tag, a type, a count, and a value or its offset.
fn entry_bytes(word_bytes: usize) -> usize {
    4 + 2 * word_bytes
}
