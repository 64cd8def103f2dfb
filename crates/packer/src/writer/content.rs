//! What a program gives for a field, and how it is checked and encoded.

use std::borrow::Cow;

use shardpack_codec::{Format, ValueData, Values};
use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, image_field, limits, names};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::shard::images::named_format;
use crate::shard::piece::{Item, Piece, Style, too_large};

/// What a field is made of.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Content {
    /// Bytes that are stored as they are.
    Bytes(Vec<u8>),
    /// Pixels, which become a PNG or a JPEG as the field's name ends.
    Pixels(Pixels),
}

/// An image in memory: rows from the top, with each pixel's channels side by side. The channels are grey or
/// RGB, and then alpha if there is one. [`Writer::write`](crate::Writer::write) checks the values against the size.
#[derive(Debug, Clone)]
pub struct Pixels(Values);

impl Pixels {
    /// Pixels of 8 bits a value.
    pub fn from_u8(height: u32, width: u32, channels: usize, values: Vec<u8>) -> Self {
        Self(Values {
            width,
            height,
            channels,
            data: ValueData::U8(values),
        })
    }

    /// Pixels of 16 bits a value, which only PNG holds.
    pub fn from_u16(height: u32, width: u32, channels: usize, values: Vec<u16>) -> Self {
        Self(Values {
            width,
            height,
            channels,
            data: ValueData::U16(values),
        })
    }
}

/// A sample that has been accepted, and waits for a thread.
pub(super) struct Pending {
    key: String,
    fields: Vec<(String, Content)>,
    pub(super) labels: Vec<(u32, String)>,
    pub(super) multi_label: bool,
}

impl Pending {
    /// Makes every check that is quick, so that the error comes from the call that is at fault.
    pub(super) fn new(key: &str, mut fields: Vec<(String, Content)>) -> Result<Self> {
        fields.sort_by(|(a, _), (b, _)| a.cmp(b));
        let sample = Self {
            key: key.into(),
            fields,
            labels: Vec::new(),
            multi_label: false,
        };
        if !(1..limits::FIELDS).contains(&sample.fields.len()) {
            return Err(Error::usage(format!(
                "a sample has from 1 to {} fields and its label, not {}",
                limits::FIELDS - 1,
                sample.fields.len()
            )));
        } else if sample.bytes() > limits::SAMPLE_BYTES {
            return Err(Error::usage(too_large(sample.bytes())));
        } else if let Some(pair) = sample.fields.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::usage(format!(
                "it has the field {:?} twice",
                pair[0].0
            )));
        }
        for (name, content) in &sample.fields {
            let checked = match (content, named_format(name)) {
                _ if [LABEL_FIELD, LABELS_FIELD].contains(&name.as_str()) => {
                    Err("is made of the label; pass that as the label".into())
                }
                _ if !names::is_field_name(name) => Err(format!(
                    "needs another name: up to {} small letters, digits, `_`, `-` and inner dots, other than key",
                    limits::FIELD_NAME_BYTES
                )),
                (Content::Bytes(bytes), Some(_)) => shardpack_codec::probe(bytes)
                    .map(drop)
                    .map_err(|error| format!("is no image: {error}")),
                (Content::Bytes(_), None) => Ok(()),
                (Content::Pixels(Pixels(values)), Some(format)) => values
                    .check_encodable(format)
                    .map_err(|error| format!("cannot be stored: {error}")),
                (Content::Pixels(_), None) => {
                    Err("holds pixels, so its name must end in png or jpg".into())
                }
            };
            checked.map_err(|reason| Error::usage(format!("its field {name:?} {reason}")))?;
        }
        Ok(sample)
    }

    pub(super) fn bytes(&self) -> u64 {
        let bytes = |(name, content): &(String, Content)| {
            let content_bytes = match content {
                Content::Bytes(bytes) => bytes.len(),
                Content::Pixels(Pixels(values)) => match &values.data {
                    ValueData::U8(values) => values.len(),
                    ValueData::U16(values) => 2 * values.len(),
                },
            };
            name.len() + content_bytes
        };
        (self.key.len() + self.fields.iter().map(bytes).sum::<usize>()) as u64
    }

    pub(super) fn encode(self, style: &Style, quality: u8) -> Result<Piece> {
        let blame = |cause: String| Error::data(cause).at(format!("key {:?}", self.key));
        let mut fields = Vec::with_capacity(self.fields.len() + 1);
        for (name, content) in &self.fields {
            let data = match content {
                Content::Bytes(bytes) => Cow::Borrowed(&bytes[..]),
                Content::Pixels(Pixels(values)) => values
                    .encode(named_format(name).unwrap_or(Format::Png), quality)
                    .map_err(|error| blame(error.to_string()))?
                    .into(),
            };
            fields.push(Field { name, data });
        }
        let image = image_field(fields.iter().map(|field| field.name))
            .and_then(|at| shardpack_codec::probe(&fields[at].data).ok());
        let labels: Vec<(u32, &str)> = self
            .labels
            .iter()
            .map(|(id, name)| (*id, name.as_str()))
            .collect();
        let (mut piece, style) = (
            Piece::default(),
            Style {
                multi_label: self.multi_label,
                ..style.clone()
            },
        );
        piece
            .add(
                &style,
                Item {
                    key: &self.key,
                    labels: &labels,
                    fields,
                    image,
                    sources: &[],
                },
            )
            .map_err(blame)?;
        Ok(piece)
    }
}
