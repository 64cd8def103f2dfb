//! Lays out columns as an index. The body is made piece by piece and never held whole: once for the
//! checksums in the head, and again to be written.

use std::io;
use std::ops::Range;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::columns::{Column, Columns, FIELDS, KEYS, LABELS, Ragged, SOURCES, read_lengths};
use super::entry_points;
use super::head::{self, ALIGNMENT, PAGE_BYTES, Section};
use crate::checksum::key_hash;
use crate::manifest::IndexFile;

const NO_LABEL: [u8; 4] = (-1i32).to_le_bytes();

/// A complete index.
#[derive(Debug)]
pub struct Layout {
    head: Vec<u8>,
    samples: u64,
    columns: Columns,
    entry_points: entry_points::EntryPoints,
    /// The size of their section.
    entry_point_bytes: u64,
    first_labels: Vec<u8>,
    /// Whether any sample has more than one label.
    has_lists: bool,
    lookup: Vec<U64>,
}

impl Layout {
    pub(super) fn new(
        samples: u64,
        columns: Columns,
        entry_points: entry_points::EntryPoints,
    ) -> io::Result<Self> {
        let mut first_labels = Vec::with_capacity(4 * samples as usize);
        let mut has_lists = false;
        columns.for_each(LABELS, |labels| {
            first_labels.extend_from_slice(labels.first_chunk().unwrap_or(&NO_LABEL));
            has_lists |= labels.len() > 4;
        });
        let mut layout = Self {
            head: Vec::new(),
            lookup: lookup_table(samples, &columns),
            samples,
            columns,
            entry_points,
            entry_point_bytes: 0,
            first_labels,
            has_lists,
        };

        let mut pages = PageCrcs::default();
        let sections = layout.write_body::<io::Error>(|bytes| {
            pages.update(bytes);
            Ok(())
        })?;
        if let Some((Section::EntryPoints, place)) = sections.last() {
            layout.entry_point_bytes = place.end - place.start;
        }
        layout.head = head::assemble(samples, &sections, &pages.finish());
        Ok(layout)
    }

    /// The first bytes of the file, up to its body.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The manifest's record of it, as a file with this path, size and hash.
    pub fn record(&self, path: String, bytes: u64, blake3: String) -> IndexFile {
        let head_crc = self.head.last_chunk().copied();
        IndexFile {
            path,
            bytes,
            blake3,
            head_bytes: self.head.len() as u64,
            head_crc32: head_crc.map_or(0, u32::from_le_bytes),
            entry_point_bytes: self.entry_point_bytes,
        }
    }

    /// Gives `write` the whole file in pieces. Fails as it does, or if entry points that were moved
    /// out cannot be had back.
    pub fn write<E: From<io::Error>>(
        &self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        write(&self.head)?;
        self.write_body(write).map(drop)
    }

    /// The whole file. Fails as [`Self::write`] does.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut file = Vec::new();
        self.write::<io::Error>(|bytes| {
            file.extend_from_slice(bytes);
            Ok(())
        })?;
        Ok(file)
    }

    /// Returns where each section lies in the body.
    fn write_body<E: From<io::Error>>(
        &self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<Vec<(Section, Range<u64>)>, E> {
        use Section::*;
        let mut sections = Vec::new();
        let mut end = 0u64;
        let always = [Rows, Label, Lookup, Keys, Fields, Images, Hashes, Sources];
        let labels = self.has_lists.then_some(Labels);
        let entry_points = (!self.entry_points.is_empty()).then_some(EntryPoints);
        for section in always.into_iter().chain(labels).chain(entry_points) {
            let start = match section {
                // With pages of their own, they are never fetched by a reader that has no use for
                // them.
                EntryPoints => end.next_multiple_of(PAGE_BYTES),
                _ => end.next_multiple_of(ALIGNMENT as u64),
            };
            write(&vec![0; (start - end) as usize])?;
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
                EntryPoints => self.entry_points.write(self.samples, &mut put),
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
