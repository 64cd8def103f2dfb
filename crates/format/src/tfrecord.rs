//! Samples as TFRecord records: the framing, and the features that stand for each field.

use std::borrow::Cow;

use crate::example::{self, Feature, Value};
use crate::{Error, Field, Fields, LABEL_FIELD, LABELS_FIELD, Record, image_field};

/// The length of the data, and the checksum of that length.
pub(crate) const HEADER_BYTES: usize = 12;
/// The checksum of the data.
pub(crate) const FOOTER_BYTES: usize = 4;

const KEY: &str = "key";
const ENCODED: &str = "image/encoded";
const FORMAT: &str = "image/format";
const LABEL: &str = "image/class/label";

pub(crate) fn record_bytes(text_bytes: usize, field_bytes: impl Iterator<Item = u64>) -> u64 {
    // Names, tags and lengths: of the framing and the fixed features, and of one field.
    const FIXED_BYTES: u64 = 256;
    const FIELD_BYTES: u64 = 40;
    let all_fields: u64 = field_bytes.map(|bytes| bytes + FIELD_BYTES).sum();
    FIXED_BYTES + text_bytes as u64 + all_fields
}

pub(crate) fn encode(record: &Record<'_>, out: &mut Vec<u8>) {
    let one = |bytes| Value::Bytes(vec![bytes]);
    let mut features = vec![(KEY, one(record.key.as_bytes()))];
    let image = image_field(record.fields.iter().map(|field| field.name));
    for (at, field) in record.fields.iter().enumerate() {
        if Some(at) == image {
            features.push((ENCODED, one(&field.data)));
            features.push((FORMAT, one(field.name.as_bytes())));
        } else if field.name != LABEL_FIELD || record.labels.is_empty() {
            features.push((field.name, one(&field.data)));
        }
    }
    if let Some(image) = record.image {
        features.extend([
            ("image/filename", one(image.path)),
            ("image/height", Value::Integers(vec![image.height])),
            ("image/width", Value::Integers(vec![image.width])),
        ]);
    }
    if !record.labels.is_empty() {
        let ids = record.labels.iter().map(|&(id, _)| id);
        let names = record.labels.iter().map(|(_, name)| name.as_bytes());
        features.push((LABEL, Value::Integers(ids.collect())));
        features.push(("image/class/text", Value::Bytes(names.collect())));
    }
    features.sort_by_key(|&(name, _)| name);
    frame(out, |out| example::encode(&features, out));
}

fn frame(out: &mut Vec<u8>, write_data: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    write_data(out);
    let (header, data) = out[start..].split_at_mut(HEADER_BYTES);
    let length = (data.len() as u64).to_le_bytes();
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&masked_crc(&length));
    let footer = masked_crc(data);
    out.extend_from_slice(&footer);
}

/// TFRecord masks its CRC-32C so that data which embeds a record does not check itself trivially.
pub(crate) fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes)
        .rotate_right(15)
        .wrapping_add(0xA282_EAD8)
        .to_le_bytes()
}

pub(crate) fn fields(extent: &[u8]) -> Result<Fields<'_>, Error> {
    parse(extent).ok_or_else(|| Error::malformed("a TFRecord record is malformed or cut"))
}

pub(crate) fn has_key(extent: &[u8], key: &str) -> bool {
    let stored = unframe(extent).and_then(|data| example::find_feature(data, KEY)?.first_bytes());
    stored == Some(key.as_bytes())
}

/// The framing's own CRCs are left alone: the caller has checked the extent's, which covers them.
fn unframe(extent: &[u8]) -> Option<&[u8]> {
    let (header, rest) = extent.split_first_chunk::<HEADER_BYTES>()?;
    let (data, _) = rest.split_last_chunk::<FOOTER_BYTES>()?;
    (header[..8] == (data.len() as u64).to_le_bytes()).then_some(data)
}

fn parse(extent: &[u8]) -> Option<Fields<'_>> {
    let data = unframe(extent)?;
    let mut fields = Fields::new();
    let mut image = None;
    let mut image_name = None;
    let mut label = None;
    example::for_each_feature(data, |name, feature: Feature<'_>| {
        match name {
            ENCODED => image = Some(feature.first_bytes()?),
            FORMAT => image_name = Some(str::from_utf8(feature.first_bytes()?).ok()?),
            LABEL => label = Some(feature.first_integer()?),
            _ if name == KEY || name.contains('/') => {}
            _ => fields.push(Field::new(name, feature.first_bytes()?)),
        }
        Some(())
    })?;
    if let Some(image) = image {
        fields.push(Field::new(image_name?, image));
    }
    if let Some(label) = label
        && fields.iter().all(|field| field.name != LABELS_FIELD)
    {
        fields.push(Field {
            name: LABEL_FIELD,
            data: Cow::Owned(label.to_string().into_bytes()),
        });
    }
    fields.sort_unstable_by_key(|field| field.name);
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn framing_matches_tensorflow() {
        assert_eq!(masked_crc(b"123456789"), 0xC78A_B0E5u32.to_le_bytes());
        let mut empty = Vec::new();
        frame(&mut empty, |_| {});
        assert_eq!(
            empty,
            [
                0, 0, 0, 0, 0, 0, 0, 0, 0x29, 0x03, 0x98, 0x07, 0xd8, 0xea, 0x82, 0xa2
            ]
        );
    }
}
