//! The entries of many samples, column by column, in little memory.
//!
//! An entry takes some 160 bytes, most of which repeat. So runs of them are kept compressed, at about a third of that.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const LEVEL: i32 = 1;
const COLUMNS: usize = 11;

/// Where values differ in length, a second column has each one's, as four bytes.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Rows,
    Images,
    Hashes,
    Labels,
    LabelLengths,
    Keys,
    KeyLengths,
    Fields,
    FieldLengths,
    Sources,
    SourceLengths,
}

/// A column of values, and the column of their lengths.
pub(super) type Ragged = [Column; 2];
pub(super) const LABELS: Ragged = [Column::Labels, Column::LabelLengths];
pub(super) const KEYS: Ragged = [Column::Keys, Column::KeyLengths];
pub(super) const FIELDS: Ragged = [Column::Fields, Column::FieldLengths];
pub(super) const SOURCES: Ragged = [Column::Sources, Column::SourceLengths];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Columns {
    compressed: Vec<[ByteBuf; COLUMNS]>,
    /// The run that follows those.
    open: [ByteBuf; COLUMNS],
}

impl Columns {
    /// The values that have been added since the last [`Self::compress`].
    pub fn open(&mut self, column: Column) -> &mut Vec<u8> {
        &mut self.open[column as usize]
    }

    pub fn open_bytes(&self) -> usize {
        self.open.iter().map(|column| column.len()).sum()
    }

    pub fn push(&mut self, [values, lengths]: Ragged, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.open(values).len();
        write(self.open(values));
        let length = (self.open(values).len() - start) as u32;
        self.open(lengths).extend_from_slice(&length.to_le_bytes());
    }

    pub fn append(&mut self, other: Self) {
        if !other.compressed.is_empty() {
            self.compress();
            self.compressed.extend(other.compressed);
        }
        self.open
            .iter_mut()
            .zip(other.open)
            .for_each(|(own, more)| own.extend_from_slice(&more));
    }

    pub fn compress(&mut self) {
        if self.open_bytes() > 0 {
            let compress = |column: ByteBuf| {
                zstd::bulk::compress(&column, LEVEL).expect("the frame has room for any input")[..]
                    .to_vec()
                    .into()
            };
            self.compressed
                .push(std::mem::take(&mut self.open).map(compress));
        }
    }

    /// A column, run by run.
    pub fn runs(&self, column: Column) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let plain = move |run: &[ByteBuf; COLUMNS]| {
            Cow::Owned(zstd::decode_all(&run[column as usize][..]).expect("`compress` wrote it"))
        };
        self.compressed
            .iter()
            .map(plain)
            .chain([Cow::Borrowed(&self.open[column as usize][..])])
    }

    /// Gives `visit` each sample's value in turn.
    pub fn each(&self, [values, lengths]: Ragged, mut visit: impl FnMut(&[u8])) {
        for (values, lengths) in self.runs(values).zip(self.runs(lengths)) {
            let mut rest = &*values;
            numbers(&lengths)
                .for_each(|length| visit(rest.split_off(..length as usize).unwrap_or_default()));
        }
    }
}

/// A run of a column of lengths.
pub(super) fn numbers(run: &[u8]) -> impl Iterator<Item = u32> {
    run.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}
