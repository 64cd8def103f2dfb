//! A sample as bytes, for sending it to another process.
//!
//! First come numbers of 64 bits: the index, the key's length, the labels, and the lengths of each
//! field's name and data, each list after its count. The key, the names and the data follow.

use bytes::{Buf, BufMut, Bytes};
use shardpack_format::{Field, Fields};

/// What a message says of its sample, besides the index and the fields' data.
#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) key: String,
    pub(crate) labels: Vec<u32>,
    /// Each one's name and length.
    fields: Vec<(String, usize)>,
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

pub(crate) fn encode(index: usize, key: &str, labels: &[u32], fields: &[Field<'_>]) -> Vec<u8> {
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
    message.reserve_exact(fields.iter().map(|field| field.data.len()).sum());
    for field in fields {
        message.put_slice(&field.data);
    }
    message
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
    for (name_length, data_length) in lengths {
        fields.push((take_text(message, name_length)?, data_length));
    }
    Some((
        index,
        Header {
            key,
            labels,
            fields,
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
