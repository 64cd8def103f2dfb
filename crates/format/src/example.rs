//! The protobuf encoding of `tf.train.Example`.
//!
//! It is written by hand because a generated decoder copies every value, and reading a sample must
//! not copy its image. The schema, by field number:
//!
//! ```text
//! Example { 1: Features { 1: repeated Entry { 1: name, 2: Feature } } }
//! Feature { 1: BytesList | 2: FloatList | 3: Int64List }, each list with its values in field 1
//! ```

pub(crate) const BYTES_LIST: u8 = 1;
pub(crate) const FLOAT_LIST: u8 = 2;
pub(crate) const INT64_LIST: u8 = 3;
/// The wire type of a field that has its length before it.
pub(crate) const DELIMITED: u8 = 2;

/// A feature to write.
pub(crate) enum Value<'a> {
    Bytes(Vec<&'a [u8]>),
    Integers(Vec<u32>),
}

impl Value<'_> {
    fn list_bytes(&self) -> usize {
        match self {
            Self::Bytes(values) => values
                .iter()
                .map(|value| delimited_bytes(value.len()))
                .sum(),
            Self::Integers(values) => delimited_bytes(packed_bytes(values)),
        }
    }
}

pub(crate) fn encode(features: &[(&str, Value<'_>)], out: &mut Vec<u8>) {
    let features_bytes = features
        .iter()
        .map(|(name, value)| delimited_bytes(entry_bytes(name, value)))
        .sum();
    put_field_header(out, 1, features_bytes);
    for (name, value) in features {
        put_field_header(out, 1, entry_bytes(name, value));
        put_field_header(out, 1, name.len());
        out.extend_from_slice(name.as_bytes());
        put_field_header(out, 2, delimited_bytes(value.list_bytes()));
        put_list(out, value);
    }
}

fn put_list(out: &mut Vec<u8>, value: &Value<'_>) {
    match value {
        Value::Bytes(values) => {
            put_field_header(out, BYTES_LIST, value.list_bytes());
            for bytes in values {
                put_field_header(out, 1, bytes.len());
                out.extend_from_slice(bytes);
            }
        }
        Value::Integers(values) => {
            put_field_header(out, INT64_LIST, value.list_bytes());
            put_field_header(out, 1, packed_bytes(values));
            for &integer in values {
                put_varint(out, integer.into());
            }
        }
    }
}

fn entry_bytes(name: &str, value: &Value<'_>) -> usize {
    let feature_bytes = delimited_bytes(value.list_bytes());
    delimited_bytes(name.len()) + delimited_bytes(feature_bytes)
}

fn varint_bytes(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

fn delimited_bytes(content_bytes: usize) -> usize {
    1 + varint_bytes(content_bytes as u64) + content_bytes
}

fn packed_bytes(values: &[u32]) -> usize {
    values.iter().map(|&value| varint_bytes(value.into())).sum()
}

/// The tag and the length of a delimited field, whose content must follow.
fn put_field_header(out: &mut Vec<u8>, field: u8, content_bytes: usize) {
    out.push(field << 3 | DELIMITED);
    put_varint(out, content_bytes as u64);
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// A feature's message, not parsed further until a value is wanted.
pub(crate) struct Feature<'a>(&'a [u8]);

impl<'a> Feature<'a> {
    #[inline]
    pub(crate) fn first_bytes(mut self) -> Option<&'a [u8]> {
        let mut list = take_delimited(&mut self.0, BYTES_LIST)?;
        take_delimited(&mut list, 1)
    }

    #[inline]
    pub(crate) fn first_integer(mut self) -> Option<u64> {
        let mut list = take_delimited(&mut self.0, INT64_LIST)?;
        let mut packed = take_delimited(&mut list, 1)?;
        take_varint(&mut packed)
    }
}

/// Visits each feature. Gives `None` if the message is malformed or the visitor gives `None`.
pub(crate) fn for_each_feature<'a>(
    mut example: &'a [u8],
    mut visit: impl FnMut(&'a str, Feature<'a>) -> Option<()>,
) -> Option<()> {
    let mut entries = take_delimited(&mut example, 1)?;
    while !entries.is_empty() {
        let mut entry = take_delimited(&mut entries, 1)?;
        let name = str::from_utf8(take_delimited(&mut entry, 1)?).ok()?;
        visit(name, Feature(take_delimited(&mut entry, 2)?))?;
    }
    Some(())
}

/// The feature with a name, unless the message lacks it or is malformed before it.
pub(crate) fn find_feature<'a>(mut example: &'a [u8], name: &str) -> Option<Feature<'a>> {
    let mut entries = take_delimited(&mut example, 1)?;
    loop {
        let mut entry = take_delimited(&mut entries, 1)?;
        if take_delimited(&mut entry, 1)? == name.as_bytes() {
            return take_delimited(&mut entry, 2).map(Feature);
        }
    }
}

#[inline]
fn take_delimited<'a>(bytes: &mut &'a [u8], field: u8) -> Option<&'a [u8]> {
    *bytes = bytes.strip_prefix(&[field << 3 | DELIMITED])?;
    let length = usize::try_from(take_varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

#[inline]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_feature_matches_tensorflow() {
        let mut out = Vec::new();
        encode(&[("a", Value::Integers(vec![7]))], &mut out);
        assert_eq!(
            out,
            [
                0x0a, 0x0c, 0x0a, 0x0a, 0x0a, 0x01, 0x61, 0x12, 0x05, 0x1a, 0x03, 0x0a, 0x01, 0x07
            ]
        );
    }
}
