//! The records of a TFRecord file, and the fields that their features become.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::example::{self, Feature};
use super::field_names::{FieldNames, IMAGE};
use super::item::{ErrorAt, Item};
use crate::tfrecord::{FOOTER_BYTES, HEADER_BYTES, masked_crc};
use crate::{Error, Field, Fields, LABEL_FIELD, LABELS_FIELD};

/// Whether a file begins with a record's length and that length's checksum.
pub fn is_record_start(bytes: &[u8]) -> bool {
    bytes.first_chunk().and_then(data_bytes).is_some()
}

/// The length in a record's header, if it has its checksum.
fn data_bytes(header: &[u8; HEADER_BYTES]) -> Option<u64> {
    let (length, crc) = header.split_first_chunk()?;
    (*crc == masked_crc(length)).then(|| u64::from_le_bytes(*length))
}

pub(super) fn next_item(bytes: &[u8]) -> Result<Item, ErrorAt> {
    let Some(header) = bytes.first_chunk() else {
        return Ok(Item::Incomplete {
            needed: HEADER_BYTES,
        });
    };
    let Some(data_bytes) = data_bytes(header) else {
        return Err(ErrorAt::malformed(
            0,
            "a record's length fails its checksum",
        ));
    };
    let data_bytes = usize::try_from(data_bytes).unwrap_or(usize::MAX);
    let length = data_bytes.saturating_add(HEADER_BYTES + FOOTER_BYTES);
    let Some(after_header) = bytes.get(HEADER_BYTES..length) else {
        return Ok(Item::Incomplete { needed: length });
    };
    let (data, crc) = after_header.split_at(data_bytes);
    if *crc != masked_crc(data) {
        return Err(ErrorAt::malformed(0, "a record fails its checksum"));
    }
    Ok(Item::Sample {
        length,
        stem: None,
        strays: Vec::new(),
    })
}

/// The features of a record, by name. Of two with one name the last counts.
pub fn features(extent: &[u8]) -> Result<BTreeMap<&str, Feature<'_>>, Error> {
    let data_end = extent.len().saturating_sub(FOOTER_BYTES);
    extent
        .get(HEADER_BYTES..data_end)
        .and_then(example::parse)
        .ok_or_else(|| Error::malformed("a record is not a tf.train.Example"))
}

pub(super) fn fields<'a>(names: &'a FieldNames, extent: &'a [u8]) -> Result<Fields<'a>, Error> {
    let features = features(extent)?;
    let has_label_list = features.contains_key(LABELS_FIELD);
    let mut fields = Fields::new();
    for (stored, feature) in features {
        let Some(name) = names.get(stored) else {
            let reason = format!("the manifest lacks the feature {stored:?}");
            return Err(Error::malformed(reason));
        };
        let field = match (name.plain.as_str(), &feature) {
            ("", _) => continue,
            (LABEL_FIELD, Feature::Integers(_)) if has_label_list => continue,
            (LABEL_FIELD, Feature::Integers(labels)) => match labels[..] {
                [] | [..0] => continue,
                [label] => text_field(LABEL_FIELD, label.to_string()),
                _ => text_field(LABELS_FIELD, json!(labels).to_string()),
            },
            (IMAGE, Feature::Bytes(all)) if all.len() == 1 => {
                Field::new(image_name(all[0]), all[0])
            }
            (plain, Feature::Bytes(all)) if all.len() == 1 => Field::new(plain, all[0]),
            _ => text_field(&name.json, to_json(&feature).to_string()),
        };
        fields.push(field);
    }
    Ok(fields)
}

fn text_field(name: &str, text: String) -> Field<'_> {
    Field {
        name,
        data: text.into_bytes().into(),
    }
}

/// The field for an image that begins so. Anything else, such as raw pixels, stays `image`.
fn image_name(bytes: &[u8]) -> &'static str {
    match bytes {
        [0xff, 0xd8, 0xff, ..] => "jpg",
        [0x89, b'P', b'N', b'G', ..] => "png",
        [b'G', b'I', b'F', b'8', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, form @ ..] if form.starts_with(b"WEBP") => "webp",
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => "tiff",
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => "bmp",
        [b'P', b'1' | b'4', b' ' | b'\n', ..] => "pbm",
        [b'P', b'2' | b'5', b' ' | b'\n', ..] => "pgm",
        [b'P', b'3' | b'6', b' ' | b'\n', ..] => "ppm",
        _ => IMAGE,
    }
}

fn to_json(feature: &Feature<'_>) -> Value {
    match feature {
        Feature::Bytes(all) => all.iter().copied().map(bytes_to_json).collect(),
        Feature::Floats(all) => all.iter().copied().map(float_to_json).collect(),
        Feature::Integers(all) => json!(all),
    }
}

fn bytes_to_json(bytes: &[u8]) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => json!({"base64": BASE64_STANDARD.encode(bytes)}),
    }
}

fn float_to_json(float: f32) -> Value {
    // Widened by way of its digits, 0.1 stays 0.1 and does not become 0.10000000149011612.
    let text = float.to_string();
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        // JSON has no numbers for NaN and the infinities.
        _ => text.into(),
    }
}
