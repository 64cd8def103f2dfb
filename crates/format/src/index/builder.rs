//! Collects samples column by column, and lays them out as an index.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, IntoBytes};

use super::head::{self, Section};
use super::records::{self, Hashes, ImageRow, Row, SourceFile};
use crate::Field;
use crate::checksum::key_hash;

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
}

/// The columns of an index in the making. Parts that were built apart can be joined.
///
/// Its serde form is for work files, and may change with any release.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Builder {
    #[serde(with = "serde_bytes")]
    rows: Vec<u8>,
    #[serde(with = "serde_bytes")]
    images: Vec<u8>,
    #[serde(with = "serde_bytes")]
    hashes: Vec<u8>,
    labels: Ragged,
    keys: Ragged,
    fields: Ragged,
    sources: Ragged,
}

/// Values of differing lengths, one for each sample.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Ragged {
    lengths: Vec<u32>,
    #[serde(with = "serde_bytes")]
    values: Vec<u8>,
}

impl Ragged {
    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.values.len();
        write(&mut self.values);
        self.lengths.push((self.values.len() - start) as u32);
    }

    fn append(&mut self, other: Self) {
        self.lengths.extend(other.lengths);
        self.values.extend(other.values);
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.values.as_slice();
        self.lengths.iter().map(move |&length| rest.split_off(..length as usize).unwrap_or_default())
    }

    fn into_pieces(self) -> Vec<Vec<u8>> {
        let mut offsets = Vec::with_capacity(8 * (self.lengths.len() + 1));
        let mut end = 0u64;
        for length in [0].into_iter().chain(self.lengths) {
            end += u64::from(length);
            offsets.extend_from_slice(&end.to_le_bytes());
        }
        vec![offsets, self.values]
    }
}

impl Builder {
    /// How many samples it holds.
    pub fn samples(&self) -> u64 {
        self.keys.lengths.len() as u64
    }

    /// Adds the next sample.
    pub fn push(&mut self, entry: &Entry<'_>) {
        self.rows.extend_from_slice(entry.row.as_bytes());
        self.images.extend_from_slice(entry.image.as_bytes());
        self.hashes.extend_from_slice(entry.hashes.as_bytes());
        self.labels.push(|out| out.extend(entry.labels.iter().flat_map(|label| label.to_le_bytes())));
        self.keys.push(|out| out.extend_from_slice(entry.key.as_bytes()));
        self.fields.push(|out| {
            entry.fields.iter().for_each(|field| records::put_field(out, field.name, field.data.len()));
        });
        self.sources.push(|out| entry.sources.iter().for_each(|source| source.encode(out)));
    }

    /// The key and the fields' names of a sample. It takes time in proportion to the position.
    pub fn key_and_fields(&self, position: usize) -> (String, Vec<String>) {
        let [key, mut fields] =
            [&self.keys, &self.fields].map(|column| column.iter().nth(position).unwrap_or_default());
        (
            String::from_utf8_lossy(key).into(),
            std::iter::from_fn(|| Some(records::take_field(&mut fields)?.0)).collect(),
        )
    }

    /// Adds the samples of `other`, moving their extents `offset` bytes further into their shard.
    pub fn append(&mut self, mut other: Self, offset: u64) {
        for row in <[Row]>::mut_from_bytes(&mut other.rows).into_iter().flatten() {
            row.offset += offset;
        }
        self.rows.extend(other.rows);
        self.images.extend(other.images);
        self.hashes.extend(other.hashes);
        self.labels.append(other.labels);
        self.keys.append(other.keys);
        self.fields.append(other.fields);
        self.sources.append(other.sources);
    }

    /// Returns the index's head and its body, which follows the head in the file.
    pub fn finish(self) -> (Vec<u8>, Vec<u8>) {
        let samples = self.samples();
        let first_label = |labels: &[u8]| labels.first_chunk().copied().unwrap_or((-1i32).to_le_bytes());
        let label = self.labels.iter().flat_map(first_label).collect();
        let hashed =
            self.keys.iter().zip(0..).map(|(key, position)| u64::from(key_hash(key)) << 32 | position);
        let mut lookup: Vec<u64> = hashed.collect();
        lookup.sort_unstable();
        let mut sections = vec![
            (Section::Rows, vec![self.rows]),
            (Section::Label, vec![label]),
            (Section::Lookup, vec![lookup.into_iter().flat_map(u64::to_le_bytes).collect()]),
            (Section::Keys, self.keys.into_pieces()),
            (Section::Fields, self.fields.into_pieces()),
            (Section::Images, vec![self.images]),
            (Section::Hashes, vec![self.hashes]),
            (Section::Sources, self.sources.into_pieces()),
        ];
        if self.labels.lengths.iter().any(|&length| length > 4) {
            sections.push((Section::Labels, self.labels.into_pieces()));
        }
        head::assemble(samples, sections)
    }
}
