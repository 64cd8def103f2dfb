//! The entries of many samples, column by column, in little memory.
//!
//! An entry takes some 160 bytes, most of which repeat. So runs of them are kept compressed, at
//! about a third of that.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const LEVEL: i32 = 1;
const COLUMNS: usize = 11;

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

/// Values that differ in length, as two columns.
#[derive(Clone, Copy)]
pub(super) struct Ragged {
    pub values: Column,
    /// Four bytes for each value.
    pub lengths: Column,
}

pub(super) const LABELS: Ragged = Ragged {
    values: Column::Labels,
    lengths: Column::LabelLengths,
};
pub(super) const KEYS: Ragged = Ragged {
    values: Column::Keys,
    lengths: Column::KeyLengths,
};
pub(super) const FIELDS: Ragged = Ragged {
    values: Column::Fields,
    lengths: Column::FieldLengths,
};
pub(super) const SOURCES: Ragged = Ragged {
    values: Column::Sources,
    lengths: Column::SourceLengths,
};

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

    /// Adds the next value of a column whose values are all of one size.
    pub fn push_fixed(&mut self, column: Column, value: &[u8]) {
        self.open(column).extend_from_slice(value);
    }

    /// Adds what `write` appends as the next value.
    pub fn push_ragged(&mut self, ragged: Ragged, write: impl FnOnce(&mut Vec<u8>)) {
        let values = self.open(ragged.values);
        let start = values.len();
        write(values);
        let length = (values.len() - start) as u32;
        self.push_fixed(ragged.lengths, &length.to_le_bytes());
    }

    pub fn append(&mut self, other: Self) {
        if !other.compressed.is_empty() {
            self.compress();
            self.compressed.extend(other.compressed);
        }
        for (own, more) in self.open.iter_mut().zip(other.open) {
            own.extend_from_slice(&more);
        }
    }

    pub fn compress(&mut self) {
        if self.open_bytes() > 0 {
            let run = std::mem::take(&mut self.open);
            self.compressed.push(run.map(compress_column));
        }
    }

    /// A column, run by run.
    pub fn runs(&self, column: Column) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let at = column as usize;
        let closed = self.compressed.iter().map(move |run| decompress(&run[at]));
        let open = Cow::Borrowed(self.open[at].as_slice());
        closed.map(Cow::Owned).chain([open])
    }

    /// Gives `visit` each sample's value in turn.
    pub fn for_each(&self, ragged: Ragged, mut visit: impl FnMut(&[u8])) {
        for (values, lengths) in self.runs(ragged.values).zip(self.runs(ragged.lengths)) {
            let mut rest = &*values;
            for length in read_lengths(&lengths) {
                visit(rest.split_off(..length as usize).unwrap_or_default());
            }
        }
    }

    /// One sample's value. It goes through all of them.
    pub fn value(&self, ragged: Ragged, position: usize) -> Vec<u8> {
        let mut found = Vec::new();
        let mut at = 0;
        self.for_each(ragged, |value| {
            if at == position {
                found.extend_from_slice(value);
            }
            at += 1;
        });
        found
    }
}

fn compress_column(column: ByteBuf) -> ByteBuf {
    let frame = zstd::bulk::compress(&column, LEVEL).expect("the frame has room for any input");
    // That room is as large as the input, and a copy is without it.
    ByteBuf::from(frame.as_slice())
}

fn decompress(frame: &[u8]) -> Vec<u8> {
    zstd::decode_all(frame).expect("`compress` wrote it")
}

/// A run of a column of lengths.
pub(super) fn read_lengths(run: &[u8]) -> impl Iterator<Item = u32> {
    let (lengths, _) = run.as_chunks();
    lengths.iter().copied().map(u32::from_le_bytes)
}
