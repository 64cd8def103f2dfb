//! A sample as bytes, for sending it to another process.
//!
//! First come numbers of 64 bits: the index, the key's length, the labels, and the lengths of each
//! field's name and data, each list after its count. The key, the names and the data follow.
//! Last comes what is needed to read the sample's objects, which version 1's messages lack.

use bytes::{Buf, BufMut, Bytes};
use shardpack_format::{Field, Fields};
use shardpack_objects::Image;

// The number that stands for each kind of `ParserSource`.
const NONE: usize = 0;
const PARSER: usize = 1;
const DATASET: usize = 2;

/// What a message says of its sample, besides the index and the fields' data.
#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) key: String,
    pub(crate) labels: Vec<u32>,
    /// Each one's name and length.
    fields: Vec<(String, usize)>,
    pub(crate) objects: ObjectContext,
}

/// What is needed to read a sample's objects, besides its fields.
#[derive(Clone, Default)]
pub(crate) struct ObjectContext {
    pub(crate) image: Image,
    pub(crate) source: ParserSource,
}

#[derive(Clone, Default)]
pub(crate) enum ParserSource {
    /// The sample has no field that could hold annotations.
    #[default]
    None,
    /// The parser's own message.
    Parser(Vec<u8>),
    /// The dataset has not been scanned yet.
    Dataset {
        location: String,
        fingerprint: String,
        generation: u32,
    },
}

impl Header {
    /// The fields, given their data one after the other.
    pub(crate) fn fields<'a>(&'a self, mut data: &'a [u8]) -> Fields<'a> {
        let mut fields = Fields::new();
        for (name, length) in &self.fields {
            let own = data.split_off(..*length).unwrap_or_default();
            fields.push(Field::new(name, own));
        }
        fields
    }
}

pub(crate) fn encode(
    index: usize,
    key: &str,
    labels: &[u32],
    fields: &[Field<'_>],
    objects: &ObjectContext,
) -> Vec<u8> {
    let mut message = Vec::new();
    let mut put_number = |number: usize| message.put_u64_le(number as u64);
    put_number(index);
    put_number(key.len());
    put_number(labels.len());
    for &label in labels {
        put_number(label as usize);
    }
    put_number(fields.len());
    for field in fields {
        put_number(field.name.len());
        put_number(field.data.len());
    }
    message.put_slice(key.as_bytes());
    for field in fields {
        message.put_slice(field.name.as_bytes());
    }
    let objects = encode_objects(objects);
    let data_bytes: usize = fields.iter().map(|field| field.data.len()).sum();
    message.reserve_exact(data_bytes + objects.len());
    for field in fields {
        message.put_slice(&field.data);
    }
    message.put_slice(&objects);
    message
}

/// Five numbers: the image's height, width and orientation, the kind of source, and a generation.
/// The source's bytes follow.
fn encode_objects(ObjectContext { image, source }: &ObjectContext) -> Vec<u8> {
    let (kind, generation, parts): (_, _, &[&[u8]]) = match source {
        ParserSource::None => (NONE, 0, &[]),
        ParserSource::Parser(bytes) => (PARSER, 0, &[bytes]),
        ParserSource::Dataset {
            location,
            fingerprint,
            generation,
        } => (
            DATASET,
            *generation,
            &[fingerprint.as_bytes(), b" ", location.as_bytes()],
        ),
    };
    let [height, width] = image.size;
    let mut message = Vec::new();
    for number in [
        height,
        width,
        image.orientation.into(),
        kind as u32,
        generation,
    ] {
        message.put_u64_le(number.into());
    }
    for part in parts {
        message.put_slice(part);
    }
    message
}

fn decode_objects(mut message: Bytes) -> Option<ObjectContext> {
    if message.is_empty() {
        return Some(ObjectContext::default());
    }
    let mut number = || take_number(&mut message);
    let size = [number()?.try_into().ok()?, number()?.try_into().ok()?];
    let orientation = number()?.try_into().ok()?;
    let kind = number()?;
    let generation = number()?.try_into().ok()?;
    let source = match kind {
        NONE => ParserSource::None,
        PARSER => ParserSource::Parser(message.into()),
        DATASET => {
            let (fingerprint, location) = str::from_utf8(&message).ok()?.split_once(' ')?;
            ParserSource::Dataset {
                location: location.into(),
                fingerprint: fingerprint.into(),
                generation,
            }
        }
        _ => return None,
    };
    let image = Image { size, orientation };
    Some(ObjectContext { image, source })
}

/// Takes the index and the header off a message, and leaves the fields' data.
pub(crate) fn decode(message: &mut Bytes) -> Option<(usize, Header)> {
    let index = take_number(message)?;
    let key_length = take_number(message)?;
    let mut labels = Vec::new();
    for _ in 0..take_number(message)? {
        labels.push(u32::try_from(take_number(message)?).ok()?);
    }
    let mut lengths = Vec::new();
    for _ in 0..take_number(message)? {
        lengths.push((take_number(message)?, take_number(message)?));
    }
    let key = take_text(message, key_length)?;
    let mut fields = Vec::new();
    let mut data_bytes = 0usize;
    for (name_length, data_length) in lengths {
        fields.push((take_text(message, name_length)?, data_length));
        data_bytes = data_bytes.checked_add(data_length)?;
    }
    if data_bytes > message.len() {
        return None;
    }
    let objects = decode_objects(message.split_off(data_bytes))?;
    Some((
        index,
        Header {
            key,
            labels,
            fields,
            objects,
        },
    ))
}

fn take_number(message: &mut Bytes) -> Option<usize> {
    message.try_get_u64_le().ok()?.try_into().ok()
}

fn take_text(message: &mut Bytes, length: usize) -> Option<String> {
    let text = str::from_utf8(message.get(..length)?).ok()?.to_owned();
    message.advance(length);
    Some(text)
}
