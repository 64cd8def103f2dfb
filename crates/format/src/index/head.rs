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
const CRC_BYTES: usize = 4;
/// The flag of a section that a reader must know.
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
    EntryPoints,
}

impl Section {
    /// In the order of their declaration, by which [`Places`] is indexed.
    const ALL: [Self; 10] = [
        Self::Rows,
        Self::Label,
        Self::Lookup,
        Self::Keys,
        Self::Fields,
        Self::Images,
        Self::Hashes,
        Self::Sources,
        Self::Labels,
        Self::EntryPoints,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Label => "label",
            Self::Lookup => "lookup",
            Self::Keys => "keys",
            Self::Fields => "fields",
            Self::Images => "images",
            Self::Hashes => "hashes",
            Self::Sources => "sources",
            Self::Labels => "labels",
            Self::EntryPoints => "points",
        }
    }

    fn from_name(name: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|section| section.name().as_bytes() == name)
    }

    /// A ragged section takes this much for its table of offsets, and then its values.
    fn bytes_per_sample(self) -> u64 {
        match self {
            Self::Label => 4,
            Self::Lookup | Self::Keys | Self::Fields | Self::Sources | Self::Labels => 8,
            Self::EntryPoints => 8,
            Self::Rows | Self::Images => 16,
            Self::Hashes => 32,
        }
    }
}

/// Where each section lies in the body, if it is there.
type Places = [Option<Range<u64>>; Section::ALL.len()];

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
    sections: Places,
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
        let version = preamble.version.get();
        if version != FORMAT_VERSION {
            return Err(Error::Unsupported(format!("index version {version}")));
        }
        let samples = preamble.samples.get();
        if samples > limits::SEGMENT_SAMPLES {
            return Err(Error::malformed(format!(
                "the index claims {samples} samples"
            )));
        }
        let table_rows = preamble.sections.get() as usize;
        let (table, rest) =
            <[TableRow]>::ref_from_prefix_with_elems(rest, table_rows).map_err(|_| cut())?;
        let body_bytes = preamble.body_bytes.get();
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
    #[inline]
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The size of everything after the head.
    #[inline]
    pub fn body_bytes(&self) -> u64 {
        self.body_bytes
    }

    /// The checksum that ends the head, and so depends on every byte of the index.
    pub fn crc(&self) -> u32 {
        self.crc
    }

    /// How many pages the body has.
    #[inline]
    pub fn pages(&self) -> usize {
        self.page_crcs.len()
    }

    /// Where a page lies in the body.
    #[inline]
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

    /// The first page of the entry points, if they have the body's last pages to themselves.
    pub fn first_entry_point_page(&self) -> Option<usize> {
        let start = self.section(Section::EntryPoints)?.start;
        let mut others = self.sections[..Section::EntryPoints as usize]
            .iter()
            .flatten();
        let is_apart = start % PAGE_BYTES == 0 && others.all(|place| place.end <= start);
        is_apart.then_some((start / PAGE_BYTES) as usize)
    }

    /// The size of the body from that page on, or 0 if there is none.
    pub fn entry_point_bytes(&self) -> u64 {
        let first_page = self.first_entry_point_page();
        first_page.map_or(0, |page| self.body_bytes - page as u64 * PAGE_BYTES)
    }

    #[inline]
    pub(super) fn section(&self, section: Section) -> Option<&Range<u64>> {
        self.sections[section as usize].as_ref()
    }
}

fn place_sections(table: &[TableRow], samples: u64, body_bytes: u64) -> Result<Places, Error> {
    let mut places = Places::default();
    for row in table {
        let name = row.name.split(|&byte| byte == 0).next().unwrap_or_default();
        let shown = name.escape_ascii();
        let Some(section) = Section::from_name(name) else {
            if row.flags.get() & REQUIRED != 0 {
                return Err(Error::Unsupported(format!("the index section \"{shown}\"")));
            }
            continue;
        };
        let start = row.offset.get();
        let bytes = row.bytes.get();
        let min_bytes = samples * section.bytes_per_sample();
        match start.checked_add(bytes) {
            Some(end) if end <= body_bytes && bytes >= min_bytes => {
                places[section as usize] = Some(start..end);
            }
            _ => {
                let reason = format!("the section \"{shown}\" does not fit");
                return Err(Error::malformed(reason));
            }
        }
    }
    for section in Section::ALL {
        let is_optional = matches!(section, Section::Labels | Section::EntryPoints);
        if !is_optional && places[section as usize].is_none() {
            let name = section.name();
            return Err(Error::malformed(format!("the section {name:?} is missing")));
        }
    }
    Ok(places)
}

/// The head of a body with these sections, the last of which ends it, and these checksums of its
/// pages.
pub(super) fn assemble(
    samples: u64,
    sections: &[(Section, Range<u64>)],
    page_crcs: &[u32],
) -> Vec<u8> {
    let mut table = Vec::new();
    for &(section, Range { start, end }) in sections {
        let mut name = [0; 8];
        let text = section.name().as_bytes();
        name[..text.len()].copy_from_slice(text);
        // Entry points only save time, so a reader that does not know them loses nothing.
        let flags = match section {
            Section::EntryPoints => 0,
            _ => REQUIRED,
        };
        table.push(TableRow {
            name,
            flags: flags.into(),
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
    head.extend(page_crcs.iter().flat_map(|crc| crc.to_le_bytes()));
    let head_bytes = (head.len() + CRC_BYTES).next_multiple_of(ALIGNMENT);
    head.resize(head_bytes - CRC_BYTES, 0);
    head.extend(crc32(&head).to_le_bytes());
    head
}
