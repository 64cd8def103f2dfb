//! Samples as the bytes of a shard and the rows of an index, wherever they came from.

use serde::{Deserialize, Serialize};
use shardpack_codec::Info;
use shardpack_format::index::{Builder, Entry, Hashes, ImageRow, Row, SourceFile};
use shardpack_format::{
    Compression, Field, LABEL_FIELD, LABELS_FIELD, Record, RecordImage, ShardFormat,
    ShardFormatExt, limits,
};
use shardpack_runtime::{Result, format_size};
use shardpack_source::Skip;
use shardpack_storage::PooledBuffer;

use super::stats::Stats;
use crate::destination::output::{Output, Written};

/// How a dataset stores samples.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Schema {
    pub(crate) format: ShardFormat,
    pub(crate) compression: Compression,
    pub(crate) classes: Vec<String>,
    pub(crate) multi_label: bool,
    /// Whether the index gets the entry points of new JPEGs.
    pub(crate) entry_points: bool,
}

/// A sample that is ready to be stored.
pub(crate) struct Item<'a> {
    pub(crate) key: &'a str,
    /// Each with its class's name.
    pub(crate) labels: &'a [(u32, &'a str)],
    /// In any order, and without the one for the labels.
    pub(crate) fields: Vec<Field<'a>>,
    pub(crate) image: Option<ImageRow>,
    /// The hash of its image, if an index has that already.
    pub(crate) image_hash: Option<u128>,
    pub(crate) sources: &'a [SourceFile],
    /// Those of its image as that is stored.
    pub(crate) entry_points: &'a [u8],
}

/// All that a commit needs to know of some samples, which a shard's receipt keeps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) index: Builder,
    pub(crate) bad: Vec<Skip>,
    pub(crate) stats: Stats,
}

/// The finished shards of one split.
pub(crate) type Shards = Vec<(Written, Contents)>;

/// Extents one after another, with their index entries counted from the first.
#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) bytes: PooledBuffer,
    pub(crate) contents: Contents,
}

impl Schema {
    /// What follows a shard's last sample.
    pub(crate) fn trailer(&self) -> Vec<u8> {
        let mut trailer = self.format.trailer().to_vec();
        self.compression.compress(&mut trailer, 0);
        trailer
    }

    /// The field that holds these labels, if there is one.
    pub(crate) fn label_field(&self, labels: &[u32]) -> Option<Field<'static>> {
        let numbers: Vec<String> = labels.iter().map(u32::to_string).collect();
        let text = numbers.join(",");
        let (name, text) = if self.multi_label {
            (LABELS_FIELD, format!("[{text}]"))
        } else if labels.is_empty() {
            return None;
        } else {
            (LABEL_FIELD, text)
        };
        let data = text.into_bytes().into();
        Some(Field { name, data })
    }

    /// The most that a sample takes before compression. `text_bytes` counts its key and its image's
    /// path.
    pub(crate) fn extent_bytes(
        &self,
        mut text_bytes: usize,
        labels: &[u32],
        field_bytes: impl Iterator<Item = u64>,
    ) -> u64 {
        let mut digits = 0;
        for &id in labels {
            text_bytes += self.classes[id as usize].len() + 8 * usize::from(self.multi_label);
            digits += u64::from(id.max(1).ilog10()) + 1;
        }
        let label_bytes = if self.multi_label {
            let commas_and_brackets = labels.len().max(1) as u64 + 1;
            Some(digits + commas_and_brackets)
        } else {
            (digits > 0).then_some(digits)
        };
        let field_bytes = field_bytes.chain(label_bytes);
        self.format.extent_bytes(text_bytes, field_bytes)
    }

    /// Each label with its class's name.
    pub(crate) fn named(&self, labels: &[u32]) -> Vec<(u32, &str)> {
        let name = |id: u32| self.classes.get(id as usize).map_or("", String::as_str);
        labels.iter().map(|&id| (id, name(id))).collect()
    }
}

impl Piece {
    /// An empty one with room for so many bytes.
    pub(crate) fn with_capacity(bytes: u64) -> Self {
        Self {
            bytes: PooledBuffer::with_capacity(bytes as usize),
            contents: Contents::default(),
        }
    }

    /// Adds a sample, or says why the format cannot hold it.
    pub(crate) fn add(&mut self, schema: &Schema, item: Item<'_>) -> Result<(), String> {
        let labels: Vec<u32> = item.labels.iter().map(|&(id, _)| id).collect();
        let mut fields = item.fields;
        fields.extend(schema.label_field(&labels));
        fields.sort_unstable_by_key(|field| field.name);
        check_limits(&fields)?;
        let path = match item.sources.first() {
            Some(source) => &source.path,
            None => item.key.as_bytes(),
        };
        let image = item.image.map(|row| {
            let (width, height) = row.size();
            RecordImage {
                width,
                height,
                path,
            }
        });
        let record = Record {
            key: item.key,
            fields: &fields,
            labels: item.labels,
            image,
        };
        let start = self.bytes.len();
        schema.format.encode(&record, &mut self.bytes);
        self.contents.stats.plain_bytes += (self.bytes.len() - start) as u64;
        schema.compression.compress(&mut self.bytes, start);
        self.contents.index.push(&Entry {
            row: Row::new(start as u64, &self.bytes[start..]),
            key: item.key,
            labels: &labels,
            fields: &fields,
            image: item.image.unwrap_or_default(),
            hashes: Hashes::with_image(&fields, item.image_hash),
            sources: item.sources,
            entry_points: item.entry_points,
        });
        self.contents.stats.add(path, &fields);
        Ok(())
    }

    /// Puts it at the end of a shard that has these contents so far.
    pub(crate) fn write(self, output: &mut Output, contents: &mut Contents) -> Result<()> {
        contents.append(self.contents, output.bytes());
        output.write(&self.bytes)
    }

    /// Puts another at its end.
    pub(crate) fn append(&mut self, other: Self) {
        self.contents
            .append(other.contents, self.bytes.len() as u64);
        self.bytes.extend_from_slice(&other.bytes);
    }
}

impl Contents {
    /// Adds those of samples that begin at this offset.
    fn append(&mut self, other: Self, offset: u64) {
        self.index.append(other.index, offset);
        self.bad.extend(other.bad);
        self.stats.merge(&other.stats);
    }
}

pub(crate) fn image_row(info: Info) -> ImageRow {
    let extension = info.format.extension();
    ImageRow::new(info.width, info.height, extension, info.orientation)
}

pub(crate) fn is_label_field(name: &str) -> bool {
    name == LABEL_FIELD || name == LABELS_FIELD
}

fn check_limits(fields: &[Field<'_>]) -> Result<(), String> {
    if let Some(pair) = fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
        let name = pair[0].name;
        return Err(format!("its sample would have two fields called {name}"));
    }
    if fields.len() > limits::FIELDS {
        return Err(format!(
            "its sample has {} fields, more than the limit of {}",
            fields.len(),
            limits::FIELDS
        ));
    }
    let bytes: u64 = fields.iter().map(|field| field.data.len() as u64).sum();
    if bytes > limits::SAMPLE_BYTES {
        return Err(too_large(bytes));
    }
    Ok(())
}

pub(crate) fn too_large(bytes: u64) -> String {
    let size = format_size(bytes);
    format!("its sample has {size}, more than the limit of 1 GiB")
}
