//! Lays out columns as an index. The body is made piece by piece and never held whole: once for the
//! checksums in the head, and again to be written.

use std::convert::Infallible;
use std::ops::Range;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::columns::{Column, Columns, FIELDS, KEYS, LABELS, Ragged, SOURCES, read_lengths};
use super::head::{self, ALIGNMENT, PAGE_BYTES, Section};
use crate::checksum::key_hash;

const NO_LABEL: [u8; 4] = (-1i32).to_le_bytes();

/// A complete index.
#[derive(Debug)]
pub struct Layout {
    head: Vec<u8>,
    columns: Columns,
    first_labels: Vec<u8>,
    /// Whether any sample has more than one label.
    has_lists: bool,
    lookup: Vec<U64>,
}

impl Layout {
    pub(super) fn new(samples: u64, columns: Columns) -> Self {
        let mut first_labels = Vec::with_capacity(4 * samples as usize);
        let mut has_lists = false;
        columns.for_each(LABELS, |labels| {
            first_labels.extend_from_slice(labels.first_chunk().unwrap_or(&NO_LABEL));
            has_lists |= labels.len() > 4;
        });
        let mut layout = Self {
            head: Vec::new(),
            lookup: lookup_table(samples, &columns),
            columns,
            first_labels,
            has_lists,
        };

        let mut pages = PageCrcs::default();
        let Ok(sections) = layout.write_body::<Infallible>(|bytes| {
            pages.update(bytes);
            Ok(())
        });
        layout.head = head::assemble(samples, &sections, &pages.finish());
        layout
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
        let mut sections = Vec::new();
        let mut end = 0u64;
        let always = [Rows, Label, Lookup, Keys, Fields, Images, Hashes, Sources];
        let optional = self.has_lists.then_some(Labels);
        for section in always.into_iter().chain(optional) {
            let start = end.next_multiple_of(ALIGNMENT as u64);
            let padding = (start - end) as usize;
            write(&[0; ALIGNMENT][..padding])?;
            end = start;
            let mut put = |bytes: &[u8]| {
                end += bytes.len() as u64;
                write(bytes)
            };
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
        ragged: Ragged,
        put: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut end = U64::ZERO;
        put(end.as_bytes())?;
        for run in self.columns.runs(ragged.lengths) {
            let mut ends = Vec::with_capacity(run.len() / 4);
            for length in read_lengths(&run) {
                end += u64::from(length);
                ends.push(end);
            }
            put(ends.as_bytes())?;
        }
        self.write_column(ragged.values, put)
    }
}

/// For each sample, its key's hash in the high half and its position in the low half, sorted.
fn lookup_table(samples: u64, columns: &Columns) -> Vec<U64> {
    let mut table = Vec::with_capacity(samples as usize);
    columns.for_each(KEYS, |key| {
        let hash = u64::from(key_hash(key));
        let position = table.len() as u64;
        table.push(U64::new(hash << 32 | position));
    });
    table.sort_unstable_by_key(|entry| entry.get());
    table
}

/// The checksums of a body's pages, from pieces that may begin and end anywhere.
#[derive(Default)]
struct PageCrcs {
    closed_pages: Vec<u32>,
    open_page: crc32fast::Hasher,
    open_bytes: usize,
}

impl PageCrcs {
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = PAGE_BYTES as usize - self.open_bytes;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            self.open_page.update(part);
            self.open_bytes += part.len();
            if part.len() == room {
                self.close_page();
            }
            bytes = rest;
        }
    }

    fn close_page(&mut self) {
        let page = std::mem::take(&mut self.open_page);
        self.closed_pages.push(page.finalize());
        self.open_bytes = 0;
    }

    fn finish(mut self) -> Vec<u32> {
        if self.open_bytes > 0 {
            self.close_page();
        }
        self.closed_pages
    }
}
