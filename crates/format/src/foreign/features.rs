//! TFRecord with any features, in any of the forms that protobuf allows.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{IMAGE, Names, Next};
use crate::example::take_varint;
use crate::tfrecord::{FOOTER_BYTES, HEADER_BYTES, masked_crc};
use crate::{Error, Field, Fields, LABEL_FIELD, LABELS_FIELD};

/// The values of one feature.
#[derive(Debug, Clone, PartialEq)]
pub enum Feature<'a> {
    /// Runs of bytes. A feature with no list counts as having none of these.
    Bytes(Vec<&'a [u8]>),
    /// Floats.
    Floats(Vec<f32>),
    /// Integers.
    Integers(Vec<i64>),
}

/// A field of a protobuf message, in the forms that an Example has.
enum Wire<'a> {
    Varint(u64),
    Delimited(&'a [u8]),
    Fixed32(&'a [u8]),
}

/// Whether a file begins with a record's length and that length's checksum.
pub fn is_record_start(bytes: &[u8]) -> bool {
    bytes
        .first_chunk::<HEADER_BYTES>()
        .is_some_and(|header| header[8..] == masked_crc(&header[..8]))
}

pub(super) fn next(bytes: &[u8]) -> Result<Next, Error> {
    let Some(length) = bytes.first_chunk().filter(|_| bytes.len() >= HEADER_BYTES) else {
        return Ok(Next::Needs(HEADER_BYTES));
    };
    if !is_record_start(bytes) {
        return Err(Error::malformed("a record's length fails its checksum"));
    }
    let end = usize::try_from(u64::from_le_bytes(*length))
        .unwrap_or(usize::MAX)
        .saturating_add(HEADER_BYTES + FOOTER_BYTES);
    match bytes
        .get(HEADER_BYTES..end)
        .and_then(<[u8]>::split_last_chunk)
    {
        None => Ok(Next::Needs(end)),
        Some((data, crc)) if masked_crc(data) == *crc => Ok(Next::Sample {
            length: end,
            stem: None,
            strays: Vec::new(),
        }),
        Some(_) => Err(Error::malformed("a record fails its checksum")),
    }
}

fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Wire<'a>) -> Option<()>,
) -> Option<()> {
    while !message.is_empty() {
        let tag = take_varint(&mut message)?;
        let value = match tag & 7 {
            0 => Wire::Varint(take_varint(&mut message)?),
            2 => {
                let length = usize::try_from(take_varint(&mut message)?).ok()?;
                Wire::Delimited(message.split_off(..length)?)
            }
            5 => Wire::Fixed32(message.split_off(..4)?),
            _ => return None,
        };
        visit(tag >> 3, value)?;
    }
    Some(())
}

/// As in any protobuf reader, a list that comes in parts is joined, and one of another kind takes its place.
fn feature(message: &[u8]) -> Option<Feature<'_>> {
    let mut feature = Feature::Bytes(Vec::new());
    each_field(message, |kind, list| {
        let Wire::Delimited(list) = list else {
            return None;
        };
        match (kind, &feature) {
            (1, Feature::Bytes(_)) | (2, Feature::Floats(_)) | (3, Feature::Integers(_)) => {}
            (1, _) => feature = Feature::Bytes(Vec::new()),
            (2, _) => feature = Feature::Floats(Vec::new()),
            (3, _) => feature = Feature::Integers(Vec::new()),
            _ => return None,
        }
        each_field(list, |number, value| {
            match (&mut feature, value) {
                _ if number != 1 => return None,
                (Feature::Bytes(all), Wire::Delimited(bytes)) => all.push(bytes),
                (Feature::Floats(all), Wire::Delimited(bytes) | Wire::Fixed32(bytes)) => {
                    let (floats, []) = bytes.as_chunks() else {
                        return None;
                    };
                    all.extend(floats.iter().copied().map(f32::from_le_bytes))
                }
                (Feature::Integers(all), Wire::Varint(value)) => all.push(value as i64),
                (Feature::Integers(all), Wire::Delimited(mut packed)) => {
                    while !packed.is_empty() {
                        all.push(take_varint(&mut packed)? as i64);
                    }
                }
                _ => return None,
            }
            Some(())
        })
    })?;
    Some(feature)
}

/// The features of a record, by name. Of two with one name the last counts.
pub fn features(extent: &[u8]) -> Result<BTreeMap<&str, Feature<'_>>, Error> {
    let mut found = BTreeMap::new();
    let mut add = |number, entry| {
        let (1, Wire::Delimited(entry), mut name, mut message) =
            (number, entry, &b""[..], &b""[..])
        else {
            return None;
        };
        each_field(entry, |number, part| {
            let (1 | 2, Wire::Delimited(bytes)) = (number, part) else {
                return None;
            };
            *(if number == 1 { &mut name } else { &mut message }) = bytes;
            Some(())
        })?;
        found.insert(str::from_utf8(name).ok()?, feature(message)?);
        Some(())
    };
    let example = extent.get(HEADER_BYTES..extent.len().saturating_sub(FOOTER_BYTES));
    let parsed = example.and_then(|example| {
        each_field(example, |number, features| match (number, features) {
            (1, Wire::Delimited(entries)) => each_field(entries, &mut add),
            _ => None,
        })
    });
    parsed
        .map(|()| found)
        .ok_or_else(|| Error::malformed("a record is not a tf.train.Example"))
}

pub(super) fn fields<'a>(names: &'a Names, extent: &'a [u8]) -> Result<Fields<'a>, Error> {
    let (mut fields, features) = (Fields::new(), features(extent)?);
    let has_list = features.contains_key(LABELS_FIELD);
    let made = |name, text: String| Field {
        name,
        data: text.into_bytes().into(),
    };
    for (stored, feature) in features {
        let [name, json_name] = names.0.get(stored).ok_or_else(|| {
            Error::malformed(format!("the manifest lacks the feature {stored:?}"))
        })?;
        let (name, json_name) = (name.as_str(), json_name.as_str());
        fields.push(match (name, &feature) {
            ("", _) => continue,
            (LABEL_FIELD, Feature::Integers(labels)) => match labels[..] {
                _ if has_list => continue,
                [] | [..0] => continue,
                [label] => made(LABEL_FIELD, label.to_string()),
                _ => made(LABELS_FIELD, json!(labels).to_string()),
            },
            (_, Feature::Bytes(all)) if all.len() == 1 => Field::new(
                if name == IMAGE {
                    image_name(all[0])
                } else {
                    name
                },
                all[0],
            ),
            _ => made(json_name, as_json(&feature).to_string()),
        });
    }
    Ok(fields)
}

/// The field for an image that begins so. Anything else, such as raw pixels, stays `image`.
fn image_name(bytes: &[u8]) -> &'static str {
    match bytes {
        [0xff, 0xd8, 0xff, ..] => "jpg",
        [0x89, b'P', b'N', b'G', ..] => "png",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => "webp",
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "tiff",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "bmp",
        [b'P', b'1' | b'4', b' ' | b'\n', ..] => "pbm",
        [b'P', b'2' | b'5', b' ' | b'\n', ..] => "pgm",
        [b'P', b'3' | b'6', b' ' | b'\n', ..] => "ppm",
        _ => IMAGE,
    }
}

fn as_json(feature: &Feature<'_>) -> Value {
    let text = |bytes: &&[u8]| {
        str::from_utf8(bytes).map_or_else(
            |_| json!({"base64": BASE64_STANDARD.encode(bytes)}),
            Value::from,
        )
    };
    // JSON has no numbers for NaN and the infinities.
    let number = |value: &f32| {
        value
            .to_string()
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite())
            .map_or_else(|| value.to_string().into(), Value::from)
    };
    match feature {
        Feature::Bytes(all) => all.iter().map(text).collect(),
        Feature::Floats(all) => all.iter().map(number).collect(),
        Feature::Integers(all) => json!(all),
    }
}
