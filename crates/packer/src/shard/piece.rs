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

use super::tally::Tally;
use crate::destination::output::{Output, Written};

/// How a dataset stores samples.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Style {
    pub(crate) format: ShardFormat,
    pub(crate) compression: Compression,
    pub(crate) classes: Vec<String>,
    pub(crate) multi_label: bool,
}

/// A sample that is ready to be stored.
pub(crate) struct Item<'a> {
    pub(crate) key: &'a str,
    /// Each with its class's name.
    pub(crate) labels: &'a [(u32, &'a str)],
    /// In any order, and without the one for the labels.
    pub(crate) fields: Vec<Field<'a>>,
    pub(crate) image: Option<Info>,
    pub(crate) sources: &'a [SourceFile],
}

/// All that a commit needs to know of some samples, which a shard's receipt keeps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) index: Builder,
    pub(crate) bad: Vec<Skip>,
    pub(crate) tally: Tally,
}

/// The finished shards of one split.
pub(crate) type Shards = Vec<(Written, Contents)>;

/// Extents one after another, with their index entries counted from the first.
#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) bytes: Vec<u8>,
    pub(crate) contents: Contents,
}

impl Style {
    /// What follows a shard's last sample.
    pub(crate) fn trailer(&self) -> Vec<u8> {
        let mut trailer = self.format.trailer().to_vec();
        self.compression.compress(&mut trailer, 0);
        trailer
    }

    /// The field that holds these labels, if there is one.
    pub(crate) fn label_field(&self, labels: &[u32]) -> Option<Field<'static>> {
        let text = labels
            .iter()
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(",");
        match self.multi_label {
            true => Some(Field {
                name: LABELS_FIELD,
                data: format!("[{text}]").into_bytes().into(),
            }),
            false => (!text.is_empty()).then(|| Field {
                name: LABEL_FIELD,
                data: text.into_bytes().into(),
            }),
        }
    }

    /// The most that a sample takes before compression. `text_bytes` counts its key and its image's path.
    pub(crate) fn extent_bytes(
        &self,
        text_bytes: usize,
        labels: &[u32],
        field_bytes: impl Iterator<Item = u64>,
    ) -> u64 {
        let class_bytes: usize = labels
            .iter()
            .map(|&id| self.classes[id as usize].len() + 8 * usize::from(self.multi_label))
            .sum();
        let digits: u64 = labels
            .iter()
            .map(|id| u64::from(id.max(&1).ilog10()) + 1)
            .sum();
        let label = if self.multi_label {
            Some(digits + labels.len().max(1) as u64 + 1)
        } else {
            (digits > 0).then_some(digits)
        };
        self.format
            .extent_bytes(text_bytes + class_bytes, field_bytes.chain(label))
    }

    pub(crate) fn named(&self, labels: &[u32]) -> Vec<(u32, &str)> {
        labels
            .iter()
            .map(|&id| (id, self.classes.get(id as usize).map_or("", String::as_str)))
            .collect()
    }
}

impl Piece {
    /// Adds a sample, or says why the format cannot hold it.
    pub(crate) fn add(&mut self, style: &Style, item: Item<'_>) -> Result<(), String> {
        let Item {
            key,
            labels: named,
            mut fields,
            image,
            sources,
        } = item;
        let labels: Vec<u32> = named.iter().map(|&(id, _)| id).collect();
        fields.extend(style.label_field(&labels));
        fields.sort_unstable_by_key(|field| field.name);
        check_limits(&fields)?;
        let path = sources
            .first()
            .map_or(key.as_bytes(), |source| &source.path);
        let about = image.map(|info| RecordImage {
            width: info.width,
            height: info.height,
            path,
        });
        let start = self.bytes.len();
        style.format.encode(
            &Record {
                key,
                fields: &fields,
                labels: named,
                image: about,
            },
            &mut self.bytes,
        );
        self.contents.tally.plain_bytes += (self.bytes.len() - start) as u64;
        style.compression.compress(&mut self.bytes, start);
        self.contents.index.push(&Entry {
            row: Row::new(start as u64, &self.bytes[start..]),
            key,
            labels: &labels,
            fields: &fields,
            image: image.map(image_row).unwrap_or_default(),
            hashes: Hashes::of(&fields),
            sources,
        });
        self.contents.tally.add(path, &fields);
        Ok(())
    }

    /// Puts it at the end of a shard that has these contents so far.
    pub(crate) fn write(self, output: &mut Output, contents: &mut Contents) -> Result<()> {
        contents.index.append(self.contents.index, output.bytes());
        contents.bad.extend(self.contents.bad);
        contents.tally.merge(&self.contents.tally);
        output.write(&self.bytes)
    }
}

pub(crate) fn image_row(info: Info) -> ImageRow {
    ImageRow::new(
        info.width,
        info.height,
        info.format.extension(),
        info.orientation,
    )
}

fn check_limits(fields: &[Field<'_>]) -> Result<(), String> {
    let bytes: u64 = fields.iter().map(|field| field.data.len() as u64).sum();
    if let Some(pair) = fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Err(format!(
            "its sample would have two fields called {}",
            pair[0].name
        ))
    } else if fields.len() > limits::FIELDS {
        Err(format!(
            "its sample has {} fields, more than the limit of {}",
            fields.len(),
            limits::FIELDS
        ))
    } else if bytes > limits::SAMPLE_BYTES {
        Err(too_large(bytes))
    } else {
        Ok(())
    }
}

pub(crate) fn too_large(bytes: u64) -> String {
    format!(
        "its sample has {}, more than the limit of 1 GiB",
        format_size(bytes)
    )
}
