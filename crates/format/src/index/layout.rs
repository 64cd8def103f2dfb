//! Lays out columns as an index. The body is made piece by piece and never held whole: once for the checksums in
//! the head, and again to be written.

use std::convert::Infallible;
use std::ops::Range;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::PAGE_BYTES;
use super::columns::{Column, Columns, FIELDS, KEYS, LABELS, Ragged, SOURCES, numbers};
use super::head::{self, ALIGNMENT, Section};
use crate::checksum::key_hash;

/// A complete index.
#[derive(Debug)]
pub struct Layout {
    head: Vec<u8>,
    columns: Columns,
    first_labels: Vec<u8>,
    has_lists: bool,
    lookup: Vec<U64>,
}

impl Layout {
    pub(super) fn new(samples: u64, columns: Columns) -> Self {
        let (mut first_labels, mut has_lists) = (Vec::with_capacity(4 * samples as usize), false);
        columns.each(LABELS, |labels| {
            first_labels.extend(
                labels
                    .first_chunk()
                    .copied()
                    .unwrap_or((-1i32).to_le_bytes()),
            );
            has_lists |= labels.len() > 4;
        });
        let mut lookup = Vec::with_capacity(samples as usize);
        columns.each(KEYS, |key| {
            lookup.push(U64::new(
                u64::from(key_hash(key)) << 32 | lookup.len() as u64,
            ))
        });
        lookup.sort_unstable_by_key(|entry| entry.get());
        let layout = Self {
            head: Vec::new(),
            columns,
            first_labels,
            has_lists,
            lookup,
        };

        let (mut pages, mut room) = (Vec::new(), 0);
        let Ok(sections) = layout.write_body::<Infallible>(|mut bytes| {
            while !bytes.is_empty() {
                if room == 0 {
                    pages.push(crc32fast::Hasher::new());
                    room = PAGE_BYTES as usize;
                }
                let part = bytes.split_off(..room.min(bytes.len())).unwrap_or_default();
                pages
                    .last_mut()
                    .into_iter()
                    .for_each(|page| page.update(part));
                room -= part.len();
            }
            Ok(())
        });
        Self {
            head: head::assemble(
                samples,
                &sections,
                pages.into_iter().map(crc32fast::Hasher::finalize),
            ),
            ..layout
        }
    }

    /// The first bytes of the file, up to its body.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Gives `write` the whole file in pieces. Fails as it does.
    pub fn write<E>(&self, mut write: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        write(&self.head)?;
        self.write_body(write).map(drop)
    }

    /// The whole file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = Vec::new();
        let Ok(()) = self.write::<Infallible>(|bytes| {
            file.extend_from_slice(bytes);
            Ok(())
        });
        file
    }

    /// Returns where each section lies in the body.
    fn write_body<E>(
        &self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Vec<(Section, Range<u64>)>, E> {
        use Section::*;
        let (mut sections, mut end) = (Vec::new(), 0u64);
        let always = [Rows, Label, Lookup, Keys, Fields, Images, Hashes, Sources];
        for section in always.into_iter().chain(self.has_lists.then_some(Labels)) {
            let start = end.next_multiple_of(ALIGNMENT as u64);
            write(&[0; ALIGNMENT][..(start - end) as usize])?;
            end = start;
            let mut put = |bytes: &[u8]| write(bytes).map(|()| end += bytes.len() as u64);
            match section {
                Rows => self.write_column(Column::Rows, &mut put),
                Images => self.write_column(Column::Images, &mut put),
                Hashes => self.write_column(Column::Hashes, &mut put),
                Label => put(&self.first_labels),
                Lookup => put(self.lookup.as_bytes()),
                Keys => self.write_ragged(KEYS, &mut put),
                Fields => self.write_ragged(FIELDS, &mut put),
                Sources => self.write_ragged(SOURCES, &mut put),
                Labels => self.write_ragged(LABELS, &mut put),
            }?;
            sections.push((section, start..end));
        }
        Ok(sections)
    }

    fn write_column<E>(
        &self,
        column: Column,
        put: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.columns.runs(column).try_for_each(|run| put(&run))
    }

    /// The offset of each value and of their end, and then the values.
    fn write_ragged<E>(
        &self,
        [values, lengths]: Ragged,
        put: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut end = U64::ZERO;
        put(end.as_bytes())?;
        for run in self.columns.runs(lengths) {
            let ends = numbers(&run).map(|length| {
                end += u64::from(length);
                end
            });
            put(Vec::from_iter(ends).as_bytes())?;
        }
        self.write_column(values, put)
    }
}
