//! What a program gives for a field, and how it is checked and encoded.

use std::borrow::Cow;

use shardpack_codec::{Format, ValueData, Values, find_entry_points};
use shardpack_format::{Field, image_field, limits, names};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::shard::images::named_format;
use crate::shard::piece::{Item, Piece, Schema, image_row, is_label_field, too_large};

/// What a field is made of.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Content {
    /// Bytes that are stored as they are.
    Bytes(Vec<u8>),
    /// Pixels, which become a PNG or a JPEG as the field's name ends.
    Pixels(Pixels),
}

impl Content {
    fn bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Pixels(Pixels(values)) => match &values.data {
                ValueData::U8(values) => values.len(),
                ValueData::U16(values) => 2 * values.len(),
            },
        }
    }
}

/// An image in memory: rows from the top, with each pixel's channels side by side. The channels are
/// grey or RGB, and then alpha if there is one. [`Writer::write`](crate::Writer::write) checks the
/// values against the size.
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
        let count = sample.fields.len();
        let max_count = limits::FIELDS - 1;
        if !(1..=max_count).contains(&count) {
            let cause =
                format!("a sample has from 1 to {max_count} fields and its label, not {count}");
            return Err(Error::usage(cause));
        }
        if sample.bytes() > limits::SAMPLE_BYTES {
            return Err(Error::usage(too_large(sample.bytes())));
        }
        for pair in sample.fields.windows(2) {
            if let [(name, _), (next, _)] = pair
                && name == next
            {
                return Err(Error::usage(format!("it has the field {name:?} twice")));
            }
        }
        for (name, content) in &sample.fields {
            check_field(name, content)?;
        }
        Ok(sample)
    }

    pub(super) fn bytes(&self) -> u64 {
        let mut bytes = self.key.len();
        for (name, content) in &self.fields {
            bytes += name.len() + content.bytes();
        }
        bytes as u64
    }

    pub(super) fn encode(self, schema: &Schema, quality: u8) -> Result<Piece> {
        let failure = |cause: String| Error::data(cause).at(format!("key {:?}", self.key));
        let mut fields = Vec::with_capacity(self.fields.len() + 1);
        for (name, content) in &self.fields {
            let data = match content {
                Content::Bytes(bytes) => Cow::Borrowed(&bytes[..]),
                Content::Pixels(Pixels(values)) => {
                    let format = named_format(name).unwrap_or(Format::Png);
                    let encoded = values.encode(format, quality);
                    Cow::Owned(encoded.map_err(|error| failure(error.to_string()))?)
                }
            };
            fields.push(Field { name, data });
        }
        let main = image_field(fields.iter().map(|field| field.name));
        let image = main.and_then(|at| shardpack_codec::probe(&fields[at].data).ok());
        let entry_points = match main {
            Some(at) if schema.entry_points => find_entry_points(&fields[at].data),
            _ => Vec::new(),
        };
        let labels = self.labels.iter();
        let labels: Vec<_> = labels.map(|(id, name)| (*id, name.as_str())).collect();
        let item = Item {
            key: &self.key,
            labels: &labels,
            fields,
            image: image.map(image_row),
            image_hash: None,
            sources: &[],
            entry_points: &entry_points,
        };
        let schema = Schema {
            multi_label: self.multi_label,
            ..schema.clone()
        };
        let mut piece = Piece::default();
        piece.add(&schema, item).map_err(failure)?;
        Ok(piece)
    }
}

fn check_field(name: &str, content: &Content) -> Result<()> {
    let refuse = |reason: &str| Error::usage(format!("its field {name:?} {reason}"));
    if is_label_field(name) {
        return Err(refuse("is made of the label").remedy("pass that as the label"));
    }
    if !names::is_field_name(name) {
        let reason = format!(
            "needs another name: up to {} small letters, digits, `_`, `-` and inner dots, \
             other than key",
            limits::FIELD_NAME_BYTES
        );
        return Err(refuse(&reason));
    }
    match (content, named_format(name)) {
        (Content::Bytes(_), None) => Ok(()),
        // Version 1 took any bytes under these names.
        (Content::Bytes(_), Some(format)) if !format.is_native() => Ok(()),
        (Content::Bytes(bytes), Some(_)) => match shardpack_codec::probe(bytes) {
            Ok(_) => Ok(()),
            Err(error) => Err(refuse(&format!("is no image: {error}"))),
        },
        (Content::Pixels(_), None) => {
            Err(refuse("holds pixels, so its name must end in png or jpg"))
        }
        (Content::Pixels(Pixels(values)), Some(format)) => values
            .check_encodable(format)
            .map_err(|error| refuse(&format!("cannot be stored: {error}"))),
    }
}
