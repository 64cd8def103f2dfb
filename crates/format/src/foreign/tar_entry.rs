//! One entry of a tar in ustar, GNU or pax form: a header, with the headers that extend it.

use std::ops::Range;

use super::item::ErrorAt;
use crate::tar::BLOCK;

// The fields of a header.
const NAME: Range<usize> = 0..100;
const SIZE: Range<usize> = 124..136;
const CHECKSUM: Range<usize> = 148..156;
const TYPE_FLAG: usize = 156;
const MAGIC: Range<usize> = 257..263;
const PREFIX: Range<usize> = 345..500;

// Type flags.
const FILE: u8 = b'0';
const OLD_FILE: u8 = 0;
const HARD_LINK: u8 = b'1';
const FOLDER: u8 = b'5';
const FIFO: u8 = b'6';
const CONTIGUOUS_FILE: u8 = b'7';
const GNU_LONG_LINK: u8 = b'K';
const GNU_LONG_NAME: u8 = b'L';
const GNU_SPARSE: u8 = b'S';
const PAX: u8 = b'x';
const PAX_GLOBAL: u8 = b'g';
const SOLARIS_PAX: u8 = b'X';

/// Of the headers that extend the next one. Real ones hold a name and a few numbers.
pub(super) const MAX_EXTENSION_BYTES: usize = 1 << 20;

const IS_SPARSE: &str = "a member is a sparse file";

/// What lies at an offset where a header is due.
pub(super) enum Parsed<'a> {
    Entry(Entry<'a>),
    Zeros,
    Incomplete { needed: usize },
}

pub(super) struct Entry<'a> {
    pub name: Name<'a>,
    /// It may reach past the bytes that were parsed.
    pub data: Range<usize>,
    type_flag: u8,
}

/// A path as ustar stores it: the prefix, a slash if that is not empty, and the rest.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub prefix: &'a [u8],
    pub rest: &'a [u8],
}

/// What extension headers say in place of the header that follows them.
#[derive(Default)]
struct Overrides<'a> {
    name: Option<&'a [u8]>,
    size: Option<usize>,
}

impl Name<'_> {
    pub fn to_vec(self) -> Vec<u8> {
        if self.prefix.is_empty() {
            self.rest.to_vec()
        } else {
            [self.prefix, b"/", self.rest].concat()
        }
    }
}

impl<'a> Entry<'a> {
    #[inline]
    fn new(
        header: &'a [u8; BLOCK],
        data_start: usize,
        size: usize,
        overrides: Overrides<'a>,
    ) -> Self {
        let type_flag = header[TYPE_FLAG];
        let size = match type_flag {
            // Links, devices and folders have no data, whatever their size is.
            HARD_LINK..=FIFO => 0,
            _ => overrides.size.unwrap_or(size),
        };
        let has_prefix = overrides.name.is_none() && header[MAGIC] == *b"ustar\0";
        let prefix = if has_prefix {
            until_zero(&header[PREFIX])
        } else {
            b""
        };
        let rest = overrides.name.unwrap_or_else(|| until_zero(&header[NAME]));
        // The cap leaves room to add the padding.
        let data_end = data_start.saturating_add(size).min(usize::MAX / 2);
        Self {
            name: Name { prefix, rest },
            data: data_start..data_end,
            type_flag,
        }
    }

    /// Where the next header is due.
    #[inline]
    pub fn end(&self) -> usize {
        self.data.end.next_multiple_of(BLOCK)
    }

    #[inline]
    pub fn is_file(&self) -> bool {
        matches!(self.type_flag, FILE | OLD_FILE | CONTIGUOUS_FILE)
    }

    pub fn is_folder_or_global_header(&self) -> bool {
        // Old tars mark a folder only by a closing slash.
        matches!(self.type_flag, FOLDER | PAX_GLOBAL) || self.name.rest.ends_with(b"/")
    }
}

/// Parses the entry at `start`. `verify` is for bytes that no other checksum has covered.
pub(super) fn parse(bytes: &[u8], start: usize, verify: bool) -> Result<Parsed<'_>, ErrorAt> {
    let mut overrides = Overrides::default();
    let mut at = start;
    loop {
        let malformed = |reason: &str| ErrorAt::malformed(at, reason);
        let Some(header) = bytes.get(at..).and_then(<[u8]>::first_chunk::<BLOCK>) else {
            return Ok(Parsed::Incomplete { needed: at + BLOCK });
        };
        if at == start && header[0] == 0 && header.iter().all(|&byte| byte == 0) {
            return Ok(Parsed::Zeros);
        }
        let size = match parse_number(&header[SIZE]) {
            Some(size) if !verify || has_valid_checksum(header) => size,
            _ => return Err(malformed("a tar header is damaged")),
        };
        let type_flag = header[TYPE_FLAG];
        let data_start = at + BLOCK;
        match type_flag {
            GNU_LONG_NAME | GNU_LONG_LINK | PAX | SOLARIS_PAX => {}
            GNU_SPARSE => return Err(malformed(IS_SPARSE)),
            _ => {
                let entry = Entry::new(header, data_start, size, overrides);
                return Ok(Parsed::Entry(entry));
            }
        }

        if size > MAX_EXTENSION_BYTES || at - start > MAX_EXTENSION_BYTES {
            return Err(malformed(
                "an extension header has more than the limit of 1 MiB",
            ));
        }
        let data_end = data_start + size;
        let Some(data) = bytes.get(data_start..data_end) else {
            return Ok(Parsed::Incomplete { needed: data_end });
        };
        match type_flag {
            GNU_LONG_NAME => overrides.name = Some(until_zero(data)),
            PAX | SOLARIS_PAX => overrides.read_pax(data).map_err(malformed)?,
            _ => {}
        }
        at = data_start + size.next_multiple_of(BLOCK);
    }
}

impl<'a> Overrides<'a> {
    #[inline]
    fn read_pax(&mut self, mut data: &'a [u8]) -> Result<(), &'static str> {
        while data.first().is_some_and(|&byte| byte != 0) {
            let (name, value) = take_pax_record(&mut data).ok_or("a pax header is malformed")?;
            match name {
                b"path" => self.name = Some(value),
                b"size" => self.size = parse_decimal(value),
                _ if name.starts_with(b"GNU.sparse") => return Err(IS_SPARSE),
                _ => {}
            }
        }
        Ok(())
    }
}

/// A pax record is its own length, a blank, a name, `=`, a value and a line feed.
fn take_pax_record<'a>(data: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let blank = data.iter().position(|&byte| byte == b' ')?;
    let length = parse_decimal(&data[..blank])?;
    let record = data.split_off(..length)?;
    let pair = record.get(blank + 1..)?.strip_suffix(b"\n")?;
    let equals = pair.iter().position(|&byte| byte == b'=')?;
    Some((&pair[..equals], &pair[equals + 1..]))
}

/// Whether a file begins with a tar header.
pub fn is_tar_start(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(has_valid_checksum)
}

fn has_valid_checksum(header: &[u8; BLOCK]) -> bool {
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    // The checksum counts itself as blanks.
    let computed = sum(header) - sum(&header[CHECKSUM]) + sum(&[b' '; 8]);
    parse_number(&header[CHECKSUM]) == Some(computed as usize)
}

/// Octal, or big-endian after a first bit that is set.
fn parse_number(field: &[u8]) -> Option<usize> {
    match field.split_first()? {
        (0x80, rest) => parse_big_endian(rest),
        _ => parse_octal(field),
    }
}

fn parse_big_endian(bytes: &[u8]) -> Option<usize> {
    let mut value = 0usize;
    for &byte in bytes {
        value = value.checked_mul(256)?.checked_add(byte.into())?;
    }
    Some(value)
}

#[inline]
fn parse_octal(field: &[u8]) -> Option<usize> {
    let mut value = 0u64;
    let mut rest = field.trim_ascii_start();
    // Twelve digits cannot overflow.
    while let [digit @ b'0'..=b'7', after @ ..] = rest {
        value = value << 3 | u64::from(digit - b'0');
        rest = after;
    }
    match rest.trim_ascii_start() {
        [] | [0, ..] => value.try_into().ok(),
        _ => None,
    }
}

fn parse_decimal(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}

#[inline]
fn until_zero(field: &[u8]) -> &[u8] {
    let length = memchr::memchr(0, field).unwrap_or(field.len());
    &field[..length]
}
