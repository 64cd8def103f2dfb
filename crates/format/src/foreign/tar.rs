//! The members of a tar, grouped into samples as `webdataset` groups them.

use super::field_names::FieldNames;
use super::item::{ErrorAt, Item};
use super::tar_entry::{self, Entry, MAX_EXTENSION_BYTES, Name, Parsed};
use crate::tar::{BLOCK, Member};
use crate::{Error, Field, Fields};

pub(super) fn next_item(bytes: &[u8], at_end: bool) -> Result<Item, ErrorAt> {
    let mut sample_stem = None;
    let mut sample_end = 0;
    let mut strays = Vec::new();
    // Strays after the sample's last member are left for the next call.
    let mut strays_within = 0;
    let mut at = 0;
    loop {
        let entry = match tar_entry::parse(bytes, at, true)? {
            Parsed::Entry(entry) => entry,
            Parsed::Zeros if sample_stem.is_some() => break,
            Parsed::Zeros => {
                return Ok(Item::Skipped {
                    length: BLOCK,
                    stray: None,
                });
            }
            Parsed::Incomplete { .. } if sample_stem.is_some() && at_end && at >= bytes.len() => {
                break;
            }
            Parsed::Incomplete { needed } => return Ok(Item::Incomplete { needed }),
        };
        let stem = stem_and_field(&entry).map(|(stem, _)| stem);
        match (sample_stem, stem) {
            (None, None) => {
                return Ok(Item::Skipped {
                    length: entry.end(),
                    stray: stray_name(&entry),
                });
            }
            (Some(own), Some(stem)) if !is_same_path(own, stem) => break,
            // Something large between two members is rather taken for the end of the sample.
            (Some(_), None) if entry.end() - sample_end > MAX_EXTENSION_BYTES => break,
            _ => {}
        }
        at = entry.end();
        if at > bytes.len() {
            return Ok(Item::Incomplete { needed: at });
        }
        if let Some(stem) = stem {
            sample_stem.get_or_insert(stem);
            sample_end = at;
            strays_within = strays.len();
        } else {
            strays.extend(stray_name(&entry));
        }
    }
    strays.truncate(strays_within);
    Ok(Item::Sample {
        length: sample_end,
        stem: sample_stem.map(Name::to_vec),
        strays,
    })
}

/// The members of an extent that are fields.
pub fn members(extent: &[u8]) -> Result<Vec<Member>, Error> {
    let mut members = Vec::new();
    for_each_field(extent, |entry, _| {
        members.push(Member {
            name: entry.name.to_vec(),
            data: entry.data.clone(),
        });
    })?;
    Ok(members)
}

pub(super) fn fields<'a>(names: &'a FieldNames, extent: &'a [u8]) -> Result<Fields<'a>, Error> {
    let mut fields = Fields::new();
    for_each_field(extent, |entry, stored| {
        let name = names.get(stored).map_or(stored, |name| &name.plain);
        fields.push(Field::new(name, &extent[entry.data.clone()]));
    })?;
    Ok(fields)
}

fn for_each_field<'a>(
    extent: &'a [u8],
    mut visit: impl FnMut(&Entry<'a>, &'a str),
) -> Result<(), Error> {
    let mut at = 0;
    while at < extent.len() {
        let entry = match tar_entry::parse(extent, at, false) {
            Ok(Parsed::Entry(entry)) if entry.end() <= extent.len() => entry,
            Ok(_) => return Err(Error::malformed("a tar member is malformed or cut")),
            Err(ErrorAt { error, .. }) => return Err(error),
        };
        if let Some((_, field)) = stem_and_field(&entry) {
            visit(&entry, field);
        }
        at = entry.end();
    }
    Ok(())
}

/// An entry's name on each side of the first dot in its base name, if it is part of a sample.
fn stem_and_field<'a>(entry: &Entry<'a>) -> Option<(Name<'a>, &'a str)> {
    let Name { prefix, rest } = entry.name;
    let last_slash = rest.iter().rposition(|&byte| byte == b'/');
    let base = last_slash.map_or(0, |slash| slash + 1);
    let dot = base + rest[base..].iter().position(|&byte| byte == b'.')?;
    let is_hidden = dot == base;
    if is_hidden || !entry.is_file() || is_metadata(entry.name) {
        return None;
    }
    let stem = Name {
        prefix,
        rest: &rest[..dot],
    };
    let field = str::from_utf8(&rest[dot + 1..]).ok()?;
    Some((stem, field))
}

/// Whether a path's first part is like `__meta__`.
#[inline]
fn is_metadata(name: Name<'_>) -> bool {
    let start = if name.prefix.is_empty() {
        name.rest
    } else {
        name.prefix
    };
    let top = start.split(|&byte| byte == b'/').next().unwrap_or_default();
    top.len() >= 4 && top.starts_with(b"__") && top.ends_with(b"__")
}

/// Two members may divide one path differently between the prefix and the rest.
fn is_same_path(a: Name<'_>, b: Name<'_>) -> bool {
    (a.prefix == b.prefix && a.rest == b.rest) || a.to_vec() == b.to_vec()
}

/// The name of an entry that is in no sample, unless nobody would expect it in one.
fn stray_name(entry: &Entry<'_>) -> Option<Vec<u8>> {
    if entry.is_folder_or_global_header() {
        return None;
    }
    Some(entry.name.to_vec())
}
