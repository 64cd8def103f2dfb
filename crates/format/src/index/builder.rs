//! Collects the samples of an index.

use std::io;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, IntoBytes};

use super::Layout;
use super::columns::{Column, Columns, FIELDS, KEYS, LABELS, SOURCES};
use super::entry_points::EntryPoints;
use super::head::Section;
use super::records::{self, Hashes, ImageRow, Row, SourceFile};
use super::view::{Body, Index};
use crate::Field;

/// Entries are compressed whenever joining parts has brought so many bytes of them together.
const RUN_BYTES: usize = 2 << 20;

/// Everything that the index keeps of one sample.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// Its place and checksum.
    pub row: Row,
    /// Its key.
    pub key: &'a str,
    /// Its labels, if any.
    pub labels: &'a [u32],
    /// Its fields, of which names and lengths are kept.
    pub fields: &'a [Field<'a>],
    /// Its image's size, format and orientation.
    pub image: ImageRow,
    /// The hashes of its content.
    pub hashes: Hashes,
    /// The files that it came from.
    pub sources: &'a [SourceFile],
    /// The entry points of its image, if any.
    pub entry_points: &'a [u8],
}

/// The columns of an index in the making. Parts that were built apart can be joined.
///
/// Its serde form is for work files, and may change with any release.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Builder {
    samples: u64,
    columns: Columns,
    entry_points: EntryPoints,
}

impl Builder {
    /// How many samples it holds.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Adds the next sample.
    pub fn push(&mut self, entry: &Entry<'_>) {
        let columns = &mut self.columns;
        columns.push_fixed(Column::Rows, entry.row.as_bytes());
        columns.push_fixed(Column::Images, entry.image.as_bytes());
        columns.push_fixed(Column::Hashes, entry.hashes.as_bytes());
        columns.push_ragged(LABELS, |out| put_labels(out, entry.labels));
        columns.push_ragged(KEYS, |out| out.extend_from_slice(entry.key.as_bytes()));
        columns.push_ragged(FIELDS, |out| {
            for field in entry.fields {
                records::put_field(out, field.name, field.data.len());
            }
        });
        columns.push_ragged(SOURCES, |out| {
            for source in entry.sources {
                source.encode(out);
            }
        });
        self.entry_points.add(self.samples, entry.entry_points);
        self.samples += 1;
    }

    /// Adds a sample of another index, whose extent now has this row.
    pub fn push_copy<B: Body>(
        &mut self,
        index: &Index<B>,
        position: u64,
        row: Row,
    ) -> Result<(), B::Error> {
        let labels = index.labels(position)?;
        let columns = &mut self.columns;
        columns.push_fixed(Column::Rows, row.as_bytes());
        columns.push_fixed(Column::Images, index.image(position)?.as_bytes());
        columns.push_fixed(Column::Hashes, index.hashes(position)?.as_bytes());
        columns.push_ragged(LABELS, |out| put_labels(out, &labels));
        for (column, section) in [
            (KEYS, Section::Keys),
            (FIELDS, Section::Fields),
            (SOURCES, Section::Sources),
        ] {
            let value = index.ragged(section, position)?;
            columns.push_ragged(column, |out| out.extend_from_slice(&value));
        }
        let entry_points = index.entry_points(position)?;
        self.entry_points.add(self.samples, &entry_points);
        self.samples += 1;
        Ok(())
    }

    /// The entry points of its samples, to be moved out of memory or replaced.
    pub fn entry_points(&mut self) -> &mut EntryPoints {
        &mut self.entry_points
    }

    /// The key and the fields' names of a sample. It goes through all of them.
    pub fn key_and_fields(&self, position: usize) -> (String, Vec<String>) {
        let key = self.columns.value(KEYS, position);
        let fields = self.columns.value(FIELDS, position);
        let mut rest = fields.as_slice();
        let mut names = Vec::new();
        while let Some((name, _)) = records::take_field(&mut rest) {
            names.push(name);
        }
        (String::from_utf8_lossy(&key).into(), names)
    }

    /// Adds the samples of `other`, moving their extents `offset` bytes further into their shard.
    /// That must be 0 unless `other` was made by [`Self::push`] alone.
    pub fn append(&mut self, mut other: Self, offset: u64) {
        let rows = <[Row]>::mut_from_bytes(other.columns.open(Column::Rows)).unwrap_or_default();
        assert!(
            offset == 0 || rows.len() as u64 == other.samples,
            "compressed rows cannot be moved"
        );
        for row in rows {
            row.offset += offset;
        }
        self.entry_points.append(self.samples, other.entry_points);
        self.samples += other.samples;
        self.columns.append(other.columns);
        if self.columns.open_bytes() >= RUN_BYTES {
            self.compact();
        }
    }

    /// Compresses what it holds, as befits a part that is complete and will be kept for a while.
    pub fn compact(&mut self) {
        self.columns.compress();
    }

    /// The index, ready to be written. Fails if entry points that were moved out cannot be had
    /// back.
    pub fn finish(self) -> io::Result<Layout> {
        Layout::new(self.samples, self.columns, self.entry_points)
    }
}

fn put_labels(out: &mut Vec<u8>, labels: &[u32]) {
    for label in labels {
        out.extend_from_slice(&label.to_le_bytes());
    }
}
