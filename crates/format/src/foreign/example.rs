//! A `tf.train.Example` with any features, in any of the forms that protobuf allows.
//!
//! [`crate::example`] has the schema, and reads only the one form that we write.

use std::collections::BTreeMap;

use crate::example::{BYTES_LIST, DELIMITED, FLOAT_LIST, INT64_LIST, take_varint};

// The other wire types that an Example has.
const VARINT: u8 = 0;
const FIXED32: u8 = 5;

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

/// The value of a message's field, by its wire type.
enum WireValue<'a> {
    Varint(u64),
    Delimited(&'a [u8]),
    Fixed32(&'a [u8]),
}

/// The features by name, or `None` if the message is malformed.
pub(super) fn parse(mut example: &[u8]) -> Option<BTreeMap<&str, Feature<'_>>> {
    let mut features = BTreeMap::new();
    while !example.is_empty() {
        let (1, WireValue::Delimited(mut entries)) = take_field(&mut example)? else {
            return None;
        };
        while !entries.is_empty() {
            let (1, WireValue::Delimited(entry)) = take_field(&mut entries)? else {
                return None;
            };
            let (name, feature) = parse_entry(entry)?;
            features.insert(name, feature);
        }
    }
    Some(features)
}

#[inline]
fn parse_entry(mut entry: &[u8]) -> Option<(&str, Feature<'_>)> {
    let mut name: &[u8] = &[];
    let mut feature: &[u8] = &[];
    while !entry.is_empty() {
        match take_field(&mut entry)? {
            (1, WireValue::Delimited(bytes)) => name = bytes,
            (2, WireValue::Delimited(bytes)) => feature = bytes,
            _ => return None,
        }
    }
    Some((str::from_utf8(name).ok()?, parse_feature(feature)?))
}

/// As in any protobuf reader, a list that comes in parts is joined, and one of another kind takes
/// its place.
fn parse_feature(mut message: &[u8]) -> Option<Feature<'_>> {
    let mut feature = Feature::Bytes(Vec::new());
    while !message.is_empty() {
        let (kind, WireValue::Delimited(mut list)) = take_field(&mut message)? else {
            return None;
        };
        match (u8::try_from(kind).ok()?, &feature) {
            (BYTES_LIST, Feature::Bytes(_))
            | (FLOAT_LIST, Feature::Floats(_))
            | (INT64_LIST, Feature::Integers(_)) => {}
            (BYTES_LIST, _) => feature = Feature::Bytes(Vec::new()),
            (FLOAT_LIST, _) => feature = Feature::Floats(Vec::new()),
            (INT64_LIST, _) => feature = Feature::Integers(Vec::new()),
            _ => return None,
        }
        while !list.is_empty() {
            let (1, value) = take_field(&mut list)? else {
                return None;
            };
            add_values(&mut feature, value)?;
        }
    }
    Some(feature)
}

/// Numbers come one to a field, or packed.
#[inline]
fn add_values<'a>(feature: &mut Feature<'a>, value: WireValue<'a>) -> Option<()> {
    match (feature, value) {
        (Feature::Bytes(all), WireValue::Delimited(bytes)) => all.push(bytes),
        (Feature::Floats(all), WireValue::Delimited(bytes) | WireValue::Fixed32(bytes)) => {
            let (floats, []) = bytes.as_chunks() else {
                return None;
            };
            all.extend(floats.iter().copied().map(f32::from_le_bytes));
        }
        (Feature::Integers(all), WireValue::Varint(integer)) => all.push(integer as i64),
        (Feature::Integers(all), WireValue::Delimited(mut packed)) => {
            while !packed.is_empty() {
                all.push(take_varint(&mut packed)? as i64);
            }
        }
        _ => return None,
    }
    Some(())
}

/// The number and the value of a message's next field.
#[inline(always)]
fn take_field<'a>(message: &mut &'a [u8]) -> Option<(u64, WireValue<'a>)> {
    let tag = take_varint(message)?;
    let wire_type = (tag & 7) as u8;
    let value = match wire_type {
        VARINT => WireValue::Varint(take_varint(message)?),
        DELIMITED => {
            let length = usize::try_from(take_varint(message)?).ok()?;
            WireValue::Delimited(message.split_off(..length)?)
        }
        FIXED32 => WireValue::Fixed32(message.split_off(..4)?),
        _ => return None,
    };
    Some((tag >> 3, value))
}
