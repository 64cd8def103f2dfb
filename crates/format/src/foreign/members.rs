//! Tar in ustar, GNU and pax form, grouped into samples as `webdataset` groups it.

use std::ops::Range;

use super::{Names, Next};
use crate::tar::{BLOCK, Member};
use crate::{Error, Field, Fields};

const SUM: Range<usize> = 148..156;
/// Of the headers that extend the next one. Real ones hold a name and a few numbers.
const MAX_EXTENSION_BYTES: usize = 1 << 20;

/// A member with the headers that extend it.
struct Entry<'a> {
    /// Its name is the folder, a slash if that is not empty, and the rest.
    folder: &'a [u8],
    rest: &'a [u8],
    kind: u8,
    data: Range<usize>,
}

enum Found<'a> {
    Entry(Entry<'a>),
    Zeros,
    Needs(usize),
}

impl<'a> Entry<'a> {
    fn end(&self) -> usize {
        self.data.end.next_multiple_of(BLOCK)
    }

    fn name(&self, rest: &[u8]) -> Vec<u8> {
        if self.folder.is_empty() {
            rest.to_vec()
        } else {
            [self.folder, b"/", rest].concat()
        }
    }

    /// Its name, unless it is a folder or a header, which nobody would expect in a sample.
    fn stray_name(&self) -> Option<Vec<u8>> {
        // Old tars mark a folder only by a closing slash.
        (!matches!(self.kind, b'5' | b'g') && !self.rest.ends_with(b"/"))
            .then(|| self.name(self.rest))
    }

    /// The rest of its name up to the field, and the field, if it is part of a sample.
    fn split(&self) -> Option<(&'a [u8], &'a str)> {
        let base = self
            .rest
            .iter()
            .rposition(|&byte| byte == b'/')
            .map_or(0, |slash| slash + 1);
        let dot = base
            + self.rest[base..]
                .iter()
                .position(|&byte| byte == b'.')
                .filter(|&dot| dot > 0)?;
        let top = if self.folder.is_empty() {
            self.rest
        } else {
            self.folder
        }
        .split(|&byte| byte == b'/')
        .next()?;
        let is_metadata = top.len() >= 4 && top.starts_with(b"__") && top.ends_with(b"__");
        (matches!(self.kind, b'0' | 0 | b'7') && !is_metadata).then_some((
            &self.rest[..dot],
            str::from_utf8(&self.rest[dot + 1..]).ok()?,
        ))
    }
}

/// Whether a file begins with a tar header.
pub fn is_tar_start(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(has_its_sum)
}

fn has_its_sum(header: &[u8; BLOCK]) -> bool {
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    number(&header[SUM]) == Some((sum(header) - sum(&header[SUM]) + 8 * u32::from(b' ')) as usize)
}

/// Octal, or big-endian after a first bit that is set.
fn number(field: &[u8]) -> Option<usize> {
    match field.split_first()? {
        (0x80, rest) => rest.iter().try_fold(0usize, |value, &byte| {
            value.checked_mul(256)?.checked_add(byte.into())
        }),
        _ => {
            let (mut value, mut rest) = (0u64, field.trim_ascii_start());
            // Twelve digits cannot overflow.
            while let [digit @ b'0'..=b'7', after @ ..] = rest {
                (value, rest) = (value << 3 | u64::from(digit - b'0'), after);
            }
            matches!(rest.trim_ascii_start(), [] | [0, ..]).then(|| value.try_into().ok())?
        }
    }
}

fn until_zero(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

/// `checks` is for bytes that no other checksum has covered.
fn entry(bytes: &[u8], mut at: usize, checks: bool) -> Result<Found<'_>, (usize, Error)> {
    let (mut long_name, mut long_size, first) = (None, None, at);
    loop {
        let bad = |reason: &str| (at, Error::malformed(reason));
        let Some(header) = bytes.get(at..).and_then(<[u8]>::first_chunk::<BLOCK>) else {
            return Ok(Found::Needs(at + BLOCK));
        };
        if at == first && header[0] == 0 && header.iter().all(|&byte| byte == 0) {
            return Ok(Found::Zeros);
        }
        let size = number(&header[124..136])
            .filter(|_| !checks || has_its_sum(header))
            .ok_or_else(|| bad("a tar header is damaged"))?;
        let (kind, start) = (header[156], at + BLOCK);
        if !matches!(kind, b'L' | b'K' | b'x' | b'X') {
            let size = if matches!(kind, b'1'..=b'6') {
                0
            } else {
                long_size.unwrap_or(size)
            };
            let has_folder = long_name.is_none() && header[257..263] == *b"ustar\0";
            let (folder, rest) = (
                if has_folder {
                    until_zero(&header[345..500])
                } else {
                    b""
                },
                long_name.unwrap_or(until_zero(&header[..100])),
            );
            let entry = Entry {
                folder,
                rest,
                kind,
                data: start..start.saturating_add(size).min(usize::MAX / 2),
            };
            return if kind == b'S' {
                Err(bad("a member is a sparse file"))
            } else {
                Ok(Found::Entry(entry))
            };
        }
        if size > MAX_EXTENSION_BYTES || at - first > MAX_EXTENSION_BYTES {
            return Err(bad("an extension header has more than the limit of 1 MiB"));
        }
        let Some(mut data) = bytes.get(start..start + size) else {
            return Ok(Found::Needs(start + size));
        };
        long_name = if kind == b'L' {
            Some(until_zero(data))
        } else {
            long_name
        };
        while kind.eq_ignore_ascii_case(&b'x') && data.first().is_some_and(|&byte| byte != 0) {
            match take_record(&mut data).ok_or_else(|| bad("a pax header is malformed"))? {
                (b"path", value) => long_name = Some(value),
                (b"size", value) => long_size = decimal(value),
                (name, _) if name.starts_with(b"GNU.sparse") => {
                    return Err(bad("a member is a sparse file"));
                }
                _ => {}
            }
        }
        at = start + size.next_multiple_of(BLOCK);
    }
}

/// A pax record is its own length, a blank, a name, `=`, a value and a line feed.
fn take_record<'a>(data: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let blank = data.iter().position(|&byte| byte == b' ')?;
    let record = data
        .split_off(..decimal(&data[..blank])?)?
        .get(blank + 1..)?
        .strip_suffix(b"\n")?;
    let equals = record.iter().position(|&byte| byte == b'=')?;
    Some((&record[..equals], &record[equals + 1..]))
}

fn decimal(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}

pub(super) fn next(bytes: &[u8], is_all: bool) -> Result<Next, (usize, Error)> {
    let (mut sample, mut end, mut at): (Option<(Entry<'_>, &[u8])>, _, _) = (None, 0, 0);
    let (mut strays, mut enclosed) = (Vec::new(), 0);
    loop {
        let entry = match entry(bytes, at, true)? {
            Found::Entry(entry) => entry,
            Found::Zeros if sample.is_none() => return Ok(Next::Other(BLOCK, None)),
            Found::Needs(needed) if !is_all || sample.is_none() || at < bytes.len() => {
                return Ok(Next::Needs(needed));
            }
            Found::Zeros | Found::Needs(_) => break,
        };
        let stem = entry.split().map(|(stem, _)| stem);
        match (&sample, stem) {
            (None, None) => return Ok(Next::Other(entry.end(), entry.stray_name())),
            (Some((first, own)), Some(stem))
                if (first.folder, *own) != (entry.folder, stem)
                    && first.name(own) != entry.name(stem) =>
            {
                break;
            }
            // Something large between two members is rather taken for the end of the sample.
            (Some(_), None) if entry.end() - end > MAX_EXTENSION_BYTES => break,
            _ if entry.end() > bytes.len() => return Ok(Next::Needs(entry.end())),
            _ => {}
        }
        at = entry.end();
        match stem {
            Some(_) => (end, enclosed) = (at, strays.len()),
            None => strays.extend(entry.stray_name()),
        }
        sample = sample.or(stem.map(|stem| (entry, stem)));
    }
    strays.truncate(enclosed);
    Ok(Next::Sample {
        length: end,
        stem: sample.map(|(first, stem)| first.name(stem)),
        strays,
    })
}

fn each_field<'a>(
    extent: &'a [u8],
    mut visit: impl FnMut(&Entry<'a>, &'a str),
) -> Result<(), Error> {
    let mut at = 0;
    while at < extent.len() {
        match entry(extent, at, false).map_err(|(_, error)| error)? {
            Found::Entry(entry) if entry.end() <= extent.len() => {
                entry
                    .split()
                    .into_iter()
                    .for_each(|(_, field)| visit(&entry, field));
                at = entry.end();
            }
            _ => return Err(Error::malformed("a tar member is malformed or cut")),
        }
    }
    Ok(())
}

/// The members of an extent that are fields.
pub fn members(extent: &[u8]) -> Result<Vec<Member>, Error> {
    let mut members = Vec::new();
    each_field(extent, |entry, _| {
        members.push(Member {
            name: entry.name(entry.rest),
            data: entry.data.clone(),
        })
    })
    .map(|()| members)
}

pub(super) fn fields<'a>(names: &'a Names, extent: &'a [u8]) -> Result<Fields<'a>, Error> {
    let mut fields = Fields::new();
    let name = |stored: &'a str| names.0.get(stored).map_or(stored, |[field, _]| field);
    each_field(extent, |entry, stored| {
        fields.push(Field::new(name(stored), &extent[entry.data.clone()]))
    })
    .map(|()| fields)
}
