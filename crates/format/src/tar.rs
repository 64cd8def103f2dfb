//! Samples as runs of ustar members, in the one form that every WebDataset reader accepts: regular
//! files, no extension headers, and ASCII names of at most 100 bytes with no dot in the stem.

use std::ops::Range;

use crate::{Error, Field, Fields, Record, limits};

pub(crate) const BLOCK: usize = 512;
const NAME_BYTES: usize = 100;
const SIZE_DIGITS: Range<usize> = 124..135;
const CHECKSUM_DIGITS: Range<usize> = 148..154;
/// Escaping never yields this, so a shortened stem cannot equal another key's whole one.
const HASH_MARK: &[u8] = b"%~";
const HASH_DIGITS: usize = 32;

pub(crate) const TRAILER: [u8; 2 * BLOCK] = [0; 2 * BLOCK];

pub(crate) fn member_bytes(data_bytes: u64) -> u64 {
    BLOCK as u64 + data_bytes.next_multiple_of(BLOCK as u64)
}

pub(crate) fn encode(record: &Record<'_>, out: &mut Vec<u8>) {
    let stem = stem_for(record.key, record.fields.iter().map(|field| field.name));
    for field in record.fields {
        out.extend_from_slice(&header(&stem, field));
        out.extend_from_slice(&field.data);
        let padding = field.data.len().next_multiple_of(BLOCK) - field.data.len();
        out.extend_from_slice(&TRAILER[..padding]);
    }
}

/// A regular file of a tar shard.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// Its whole name.
    pub name: Vec<u8>,
    /// Where its bytes lie in its sample's extent.
    pub data: Range<usize>,
}

/// The members that we write for a sample with fields of these names and sizes.
pub fn own_members(key: &str, fields: &[(String, u32)]) -> Vec<Member> {
    let stem = stem_for(key, fields.iter().map(|(name, _)| name.as_str()));
    let mut members = Vec::with_capacity(fields.len());
    let mut end = 0usize;
    for (name, bytes) in fields {
        let start = end.next_multiple_of(BLOCK) + BLOCK;
        end = start + *bytes as usize;
        members.push(Member {
            name: [&stem, &b"."[..], name.as_bytes()].concat(),
            data: start..end,
        });
    }
    members
}

/// The key that a stem stands for, if we wrote this extent and did not have to shorten it.
pub fn own_key(stem: &str, extent: &[u8]) -> Option<String> {
    let key = unescape(stem)?;
    let fields = fields(extent).ok()?;
    let names = fields.iter().map(|field| field.name);
    let is_too_long = |name: &str| name.len() > limits::FIELD_NAME_BYTES;
    if names.clone().any(is_too_long) {
        return None;
    }
    let own_header = header(&stem_for(&key, names), fields.first()?);
    extent.starts_with(&own_header).then_some(key)
}

/// Whether the first member has the stem that we give this key.
pub(crate) fn has_key(extent: &[u8], key: &str) -> bool {
    let Ok(fields) = fields(extent) else {
        return false;
    };
    let stem = stem_for(key, fields.iter().map(|field| field.name));
    matches!(extent.strip_prefix(&stem[..]), Some([b'.', ..]))
}

fn unescape(stem: &str) -> Option<String> {
    let mut parts = stem.split('%');
    let mut key = Vec::from(parts.next()?);
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        key.push(u8::from_str_radix(digits, 16).ok()?);
        key.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(key).ok()
}

/// The stem that leaves room for a dot and the longest of these fields.
fn stem_for<'a>(key: &str, fields: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let longest = fields.map(str::len).max().unwrap_or(0);
    let suffix_bytes = 1 + longest.min(limits::FIELD_NAME_BYTES);
    stem(key, NAME_BYTES - suffix_bytes)
}

/// The escaped key, cut and followed by a hash if it is longer than `max_bytes`.
fn stem(key: &str, max_bytes: usize) -> Vec<u8> {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    let bytes = key.as_bytes();
    let mut stem = Vec::with_capacity(NAME_BYTES);
    for (at, &byte) in bytes.iter().enumerate() {
        let opens_part = stem.last().is_none_or(|&last| last == b'/');
        let escape = match byte {
            b'.' | b'%' | b'\\' => true,
            // Readers take `__x` for metadata, and an empty part would make the name absolute or a
            // folder.
            b'_' => opens_part && bytes.get(at + 1) == Some(&b'_'),
            b'/' => opens_part || at + 1 == bytes.len(),
            _ => !byte.is_ascii_graphic(),
        };
        if escape {
            let high = HEX[usize::from(byte >> 4)];
            let low = HEX[usize::from(byte & 15)];
            stem.extend([b'%', high, low]);
        } else {
            stem.push(byte);
        }
    }
    if stem.len() > max_bytes {
        stem.truncate(max_bytes - HASH_MARK.len() - HASH_DIGITS);
        stem.extend_from_slice(HASH_MARK);
        stem.extend_from_slice(&blake3::hash(bytes).to_hex().as_bytes()[..HASH_DIGITS]);
    }
    stem
}

fn header(stem: &[u8], field: &Field<'_>) -> [u8; BLOCK] {
    let mut header = [0; BLOCK];
    let mut put = |at: usize, bytes: &[u8]| header[at..at + bytes.len()].copy_from_slice(bytes);
    put(0, stem);
    put(stem.len(), b".");
    put(stem.len() + 1, field.name.as_bytes());
    put(100, b"0000644\0"); // mode
    put(108, b"0000000\0"); // owner
    put(116, b"0000000\0"); // group
    put(136, b"00000000000\0"); // time
    put(148, b"        "); // The checksum counts itself as blanks.
    put(156, b"0"); // regular file
    put(257, b"ustar\x0000");
    write_octal(&mut header[SIZE_DIGITS], field.data.len() as u64);
    let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
    write_octal(&mut header[CHECKSUM_DIGITS], sum.into());
    header[CHECKSUM_DIGITS.end] = 0;
    header
}

fn write_octal(digits: &mut [u8], mut value: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value & 7) as u8;
        value >>= 3;
    }
}

pub(crate) fn fields(mut rest: &[u8]) -> Result<Fields<'_>, Error> {
    let mut fields = Fields::new();
    while !rest.is_empty() {
        let (field, after) =
            member(rest).ok_or_else(|| Error::malformed("a tar member is malformed or cut"))?;
        fields.push(field);
        rest = after;
    }
    Ok(fields)
}

/// The first member as a field, and the bytes after it.
#[inline]
fn member(bytes: &[u8]) -> Option<(Field<'_>, &[u8])> {
    let (header, rest) = bytes.split_first_chunk::<BLOCK>()?;
    let size = usize::try_from(read_octal(&header[SIZE_DIGITS])?).ok()?;
    let (padded, rest) = rest.split_at_checked(size.checked_next_multiple_of(BLOCK)?)?;
    let dot = header[..NAME_BYTES].iter().position(|&byte| byte == b'.')?;
    let after_stem = &header[dot + 1..NAME_BYTES];
    let name = after_stem.split(|&byte| byte == 0).next()?;
    let name = str::from_utf8(name).ok()?;
    Some((Field::new(name, &padded[..size]), rest))
}

#[inline]
fn read_octal(digits: &[u8]) -> Option<u64> {
    let mut value = 0;
    for &digit in digits {
        if !matches!(digit, b'0'..=b'7') {
            return None;
        }
        value = value << 3 | u64::from(digit - b'0');
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stem_of(key: &str) -> String {
        String::from_utf8(stem(key, 96)).unwrap()
    }

    #[test]
    fn stems_hold_nothing_that_a_reader_splits_or_skips() {
        assert_eq!(stem_of("cat/1_a-b"), "cat/1_a-b");
        assert_eq!(stem_of("Track 2.0 (x)"), "Track%202%2E0%20(x)");
        assert_eq!(stem_of("__a__/__b"), "%5F_a__/%5F_b");
        assert_eq!(stem_of("é%\\\n"), "%C3%A9%25%5C%0A");
        assert_eq!(stem_of("/../a//b/"), "%2F%2E%2E/a/%2Fb%2F");
    }

    #[test]
    fn long_keys_with_one_prefix_get_different_stems_that_fit() {
        let [a, b] = ["a", "b"].map(|end| stem_of(&format!("{}{end}", "x".repeat(160))));
        assert_eq!((a.len(), b.len()), (96, 96));
        assert_ne!(a, b);
        assert_eq!(stem_of(&"x".repeat(96)), "x".repeat(96));
    }
}
