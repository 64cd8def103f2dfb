//! The head of an index: where its sections lie, and what each page's checksum is.

use std::ops::Range;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::manifest::FORMAT_VERSION;
use crate::{Error, crc32, limits};

/// The body is checked in pages of this size; the last may be shorter.
pub const PAGE_BYTES: u64 = 64 << 10;

const MAGIC: [u8; 8] = *b"SHPKIDX\n";
pub(super) const ALIGNMENT: usize = 64;
const REQUIRED: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Rows,
    Label,
    Lookup,
    Keys,
    Fields,
    Images,
    Hashes,
    Sources,
    Labels,
}

/// Each section's name and the bytes that it takes for each sample, in the order of [`Section`].
/// A ragged section takes that much for its table of offsets, and then its values.
const SECTIONS: [(&str, u64); 9] = [
    ("rows", 16),
    ("label", 4),
    ("lookup", 8),
    ("keys", 8),
    ("fields", 8),
    ("images", 16),
    ("hashes", 32),
    ("sources", 8),
    ("labels", 8),
];

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Preamble {
    magic: [u8; 8],
    version: U32,
    sections: U32,
    samples: U64,
    body_bytes: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct TableRow {
    name: [u8; 8],
    flags: U64,
    offset: U64,
    bytes: U64,
}

/// The parsed head of an index.
#[derive(Debug)]
pub struct Head {
    samples: u64,
    body_bytes: u64,
    crc: u32,
    sections: [Option<Range<u64>>; SECTIONS.len()],
    page_crcs: Vec<u32>,
}

impl Head {
    /// Parses exactly the head's bytes. Fails if they are damaged or need a newer reader.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let cut = || Error::malformed("the index's head is cut short");
        let (checked, crc) = bytes.split_last_chunk().ok_or_else(cut)?;
        let (preamble, rest) = Preamble::ref_from_prefix(checked).map_err(|_| cut())?;
        if preamble.magic != MAGIC {
            return Err(Error::malformed("it is not a shardpack index"));
        }
        let crc = u32::from_le_bytes(*crc);
        Error::check_crc(crc, crc32(checked), || "the index's head".into())?;
        if preamble.version != FORMAT_VERSION {
            return Err(Error::Unsupported(format!(
                "index version {}",
                preamble.version
            )));
        }
        let (samples, body_bytes) = (preamble.samples.get(), preamble.body_bytes.get());
        if samples > limits::SEGMENT_SAMPLES {
            return Err(Error::malformed(format!(
                "the index claims {samples} samples"
            )));
        }
        let (table, rest) =
            <[TableRow]>::ref_from_prefix_with_elems(rest, preamble.sections.get() as usize)
                .map_err(|_| cut())?;
        let pages = usize::try_from(body_bytes.div_ceil(PAGE_BYTES)).map_err(|_| cut())?;
        let (page_crcs, _) = <[U32]>::ref_from_prefix_with_elems(rest, pages).map_err(|_| cut())?;
        let page_crcs = page_crcs.iter().map(|crc| crc.get()).collect();
        Ok(Self {
            samples,
            body_bytes,
            crc,
            sections: place_sections(table, samples, body_bytes)?,
            page_crcs,
        })
    }

    /// How many samples the index describes.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The size of everything after the head.
    pub fn body_bytes(&self) -> u64 {
        self.body_bytes
    }

    /// The checksum that ends the head, and so depends on every byte of the index.
    pub fn crc(&self) -> u32 {
        self.crc
    }

    /// How many pages the body has.
    pub fn pages(&self) -> usize {
        self.page_crcs.len()
    }

    /// Where a page lies in the body.
    pub fn page_range(&self, page: usize) -> Range<u64> {
        let start = page as u64 * PAGE_BYTES;
        start..self.body_bytes.min(start + PAGE_BYTES)
    }

    /// Fails unless these are the bytes that were written as that page.
    pub fn check_page(&self, page: usize, bytes: &[u8]) -> Result<(), Error> {
        Error::check_crc(self.page_crcs[page], crc32(bytes), || {
            format!("page {page} of the index")
        })
    }

    #[inline]
    pub(super) fn section(&self, section: Section) -> Option<&Range<u64>> {
        self.sections[section as usize].as_ref()
    }
}

fn place_sections(
    table: &[TableRow],
    samples: u64,
    body_bytes: u64,
) -> Result<[Option<Range<u64>>; SECTIONS.len()], Error> {
    let mut sections = [const { None }; SECTIONS.len()];
    for row in table {
        let name = row.name.split(|&byte| byte == 0).next().unwrap_or_default();
        let shown = name.escape_ascii();
        match SECTIONS
            .iter()
            .position(|(known, _)| known.as_bytes() == name)
        {
            Some(at) => {
                let end = row.offset.get().checked_add(row.bytes.get());
                let end = end.filter(|&end| {
                    end <= body_bytes && row.bytes.get() >= samples * SECTIONS[at].1
                });
                let end = end.ok_or_else(|| {
                    Error::malformed(format!("the section \"{shown}\" does not fit"))
                })?;
                sections[at] = Some(row.offset.get()..end);
            }
            None if row.flags.get() & REQUIRED != 0 => {
                return Err(Error::Unsupported(format!("the index section \"{shown}\"")));
            }
            None => {}
        }
    }
    match sections[..Section::Labels as usize]
        .iter()
        .position(Option::is_none)
    {
        Some(at) => Err(Error::malformed(format!(
            "the section {:?} is missing",
            SECTIONS[at].0
        ))),
        None => Ok(sections),
    }
}

/// The head of a body with these sections, the last of which ends it, and these checksums of its pages.
pub(super) fn assemble(
    samples: u64,
    sections: &[(Section, Range<u64>)],
    page_crcs: impl Iterator<Item = u32>,
) -> Vec<u8> {
    let mut table = Vec::new();
    for &(section, Range { start, end }) in sections {
        let mut name = [0; 8];
        let text = SECTIONS[section as usize].0;
        name[..text.len()].copy_from_slice(text.as_bytes());
        table.push(TableRow {
            name,
            flags: REQUIRED.into(),
            offset: start.into(),
            bytes: (end - start).into(),
        });
    }
    let preamble = Preamble {
        magic: MAGIC,
        version: FORMAT_VERSION.into(),
        sections: (table.len() as u32).into(),
        samples: samples.into(),
        body_bytes: sections.last().map_or(0, |(_, place)| place.end).into(),
    };
    let mut head = [preamble.as_bytes(), table.as_bytes()].concat();
    head.extend(page_crcs.flat_map(u32::to_le_bytes));
    head.resize((head.len() + 4).next_multiple_of(ALIGNMENT) - 4, 0);
    head.extend(crc32(&head).to_le_bytes());
    head
}
