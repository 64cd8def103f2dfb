//! Reads the columns of an index, touching only the bytes that each answer needs.

use std::borrow::Cow;
use std::ops::Range;

use zerocopy::FromBytes;
use zerocopy::little_endian::{I32, U64};

use super::head::{Head, Section};
use super::records::{self, Hashes, ImageRow, Row, SourceFile};
use crate::Error;
use crate::checksum::key_hash;

/// The size of each offset in a ragged section's table.
const OFFSET_BYTES: u64 = 8;

/// Gives out checked bytes of an index's body.
pub trait Body {
    /// How fetching fails.
    type Error;

    /// The bytes of a range within the body, after [`Head::check_page`] has passed their pages.
    fn bytes(&self, head: &Head, range: Range<u64>) -> Result<Cow<'_, [u8]>, Self::Error>;

    /// The page at an offset, if it is not at hand and would take a request.
    fn missing_page(&self, _offset: u64) -> Option<usize> {
        None
    }

    /// Reports damage that the checksums did not show.
    fn damaged(&self, error: Error) -> Self::Error;
}

/// An open index. Its methods take positions within the segment, and fail if a page is damaged or
/// cannot be fetched.
#[derive(Debug)]
pub struct Index<B> {
    head: Head,
    body: B,
}

struct LookupEntry {
    hash: u64,
    position: u64,
}

impl<B: Body> Index<B> {
    /// Joins a head and its body.
    pub fn new(head: Head, body: B) -> Self {
        Self { head, body }
    }

    #[inline]
    pub(super) fn parts(&self) -> (&Head, &B) {
        (&self.head, &self.body)
    }

    /// Where a sample lies in its shard.
    #[inline]
    pub fn row(&self, position: u64) -> Result<Row, B::Error> {
        self.fixed(Section::Rows, position)
    }

    /// The pages that [`Self::row`] and [`Self::label`] would have to fetch for a sample.
    #[inline]
    pub fn missing_pages(&self, position: u64) -> [Option<usize>; 2] {
        [
            self.missing_page::<Row>(Section::Rows, position),
            self.missing_page::<I32>(Section::Label, position),
        ]
    }

    /// The rows of consecutive samples.
    pub fn rows(&self, positions: Range<u64>) -> Result<Vec<Row>, B::Error> {
        self.column(Section::Rows, positions)
    }

    /// A sample's first label.
    #[inline]
    pub fn label(&self, position: u64) -> Result<Option<u32>, B::Error> {
        let label: I32 = self.fixed(Section::Label, position)?;
        Ok(u32::try_from(label.get()).ok())
    }

    /// The first labels of consecutive samples, with -1 for none.
    pub fn first_labels(&self, positions: Range<u64>) -> Result<Vec<i32>, B::Error> {
        let labels = self.column(Section::Label, positions)?;
        Ok(labels.into_iter().map(I32::get).collect())
    }

    /// All labels of a sample.
    pub fn labels(&self, position: u64) -> Result<Vec<u32>, B::Error> {
        match self.head.section(Section::Labels) {
            Some(_) => self.list(Section::Labels, position, records::take_u32),
            None => Ok(self.label(position)?.into_iter().collect()),
        }
    }

    /// A sample's key.
    pub fn key(&self, position: u64) -> Result<String, B::Error> {
        let bytes = self.ragged(Section::Keys, position)?.into_owned();
        String::from_utf8(bytes).map_err(|_| self.malformed(Section::Keys))
    }

    /// The names and lengths of a sample's fields.
    pub fn fields(&self, position: u64) -> Result<Vec<(String, u32)>, B::Error> {
        self.list(Section::Fields, position, records::take_field)
    }

    /// The names of a sample's fields, put in `out` with a blank after each. It allocates nothing.
    pub fn field_names(&self, position: u64, out: &mut Vec<u8>) -> Result<(), B::Error> {
        let bytes = self.ragged(Section::Fields, position)?;
        let mut rest = &*bytes;
        out.clear();
        while let Some(&length) = rest.split_off_first() {
            let name_bytes = usize::from(length);
            let Some(name_and_size) = rest.split_off(..name_bytes + size_of::<u32>()) else {
                return Err(self.malformed(Section::Fields));
            };
            out.extend_from_slice(&name_and_size[..name_bytes]);
            out.push(b' ');
        }
        Ok(())
    }

    /// What is known of a sample's image.
    pub fn image(&self, position: u64) -> Result<ImageRow, B::Error> {
        self.fixed(Section::Images, position)
    }

    /// The hashes of a sample's content.
    pub fn hashes(&self, position: u64) -> Result<Hashes, B::Error> {
        self.fixed(Section::Hashes, position)
    }

    /// The files that a sample came from.
    pub fn sources(&self, position: u64) -> Result<Vec<SourceFile>, B::Error> {
        self.list(Section::Sources, position, SourceFile::take)
    }

    /// The position of the sample with a key.
    pub fn find(&self, key: &str) -> Result<Option<u64>, B::Error> {
        let hash = u64::from(key_hash(key.as_bytes()));
        for at in self.lower_bound(hash)?..self.head.samples() {
            let entry = self.lookup_entry(at)?;
            if entry.hash != hash {
                break;
            }
            if *self.ragged(Section::Keys, entry.position)? == *key.as_bytes() {
                return Ok(Some(entry.position));
            }
        }
        Ok(None)
    }

    /// The first position whose key has the same hash as this one. Of ten million keys, one in a
    /// thousand shares its hash, so the caller must confirm it.
    #[inline]
    pub fn likely_position(&self, key: &str) -> Result<Option<u64>, B::Error> {
        let hash = u64::from(key_hash(key.as_bytes()));
        let at = self.lower_bound(hash)?;
        if at == self.head.samples() {
            return Ok(None);
        }
        let entry = self.lookup_entry(at)?;
        let is_likely = entry.hash == hash && entry.position < self.head.samples();
        Ok(is_likely.then_some(entry.position))
    }

    /// The first place in the lookup table whose hash is not below this one.
    #[inline]
    fn lower_bound(&self, hash: u64) -> Result<u64, B::Error> {
        let samples = self.head.samples();
        let guess = self.interpolate(hash)?;

        // Gallop outwards from the guess until the place lies between the two ends.
        let mut low = guess;
        let mut high = guess;
        let mut step = 2;
        while low > 0 && self.lookup_entry(low - 1)?.hash >= hash {
            low = low.saturating_sub(step);
            step *= 2;
        }
        while high < samples && self.lookup_entry(high)?.hash < hash {
            high = samples.min(high + step);
            step *= 2;
        }

        while low < high {
            let middle = low.midpoint(high);
            if self.lookup_entry(middle)?.hash < hash {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// A place in the lookup table that is near a hash.
    ///
    /// Hashes are uniform, so the entry lies near its share of the table, and what is found there
    /// tells how far off that is. A search from here touches three or four cache lines, where
    /// bisection would touch one for each step.
    #[inline]
    fn interpolate(&self, hash: u64) -> Result<u64, B::Error> {
        let samples = self.head.samples();
        let mut guess = (hash * samples) >> 32;
        for _ in 0..samples.min(2) {
            let hash_distance = i128::from(hash) - i128::from(self.lookup_entry(guess)?.hash);
            let distance = (hash_distance * i128::from(samples)) >> 32;
            guess = guess
                .saturating_add_signed(distance as i64)
                .min(samples - 1);
        }
        Ok(guess)
    }

    #[inline]
    fn lookup_entry(&self, at: u64) -> Result<LookupEntry, B::Error> {
        let entry = self.fixed::<U64>(Section::Lookup, at)?.get();
        Ok(LookupEntry {
            hash: entry >> 32,
            position: entry & u64::from(u32::MAX),
        })
    }

    #[inline]
    fn missing_page<T>(&self, section: Section, position: u64) -> Option<usize> {
        let start = self.head.section(section)?.start;
        let offset = start + position * size_of::<T>() as u64;
        self.body.missing_page(offset)
    }

    /// Bytes at a range within a section.
    #[inline]
    fn bytes(&self, section: Section, range: Range<u64>) -> Result<Cow<'_, [u8]>, B::Error> {
        match self.head.section(section) {
            Some(place) if range.start <= range.end && range.end <= place.end - place.start => {
                let in_body = place.start + range.start..place.start + range.end;
                self.body.bytes(&self.head, in_body)
            }
            _ => Err(self.malformed(section)),
        }
    }

    /// A sample's value in a fixed section.
    #[inline]
    fn fixed<T: FromBytes>(&self, section: Section, position: u64) -> Result<T, B::Error> {
        let width = size_of::<T>() as u64;
        let start = position.saturating_mul(width);
        let bytes = self.bytes(section, start..start.saturating_add(width))?;
        T::read_from_bytes(&bytes).map_err(|_| self.malformed(section))
    }

    /// The values of consecutive samples in a fixed section.
    fn column<T: FromBytes>(
        &self,
        section: Section,
        positions: Range<u64>,
    ) -> Result<Vec<T>, B::Error> {
        let offset = |position: u64| position.saturating_mul(size_of::<T>() as u64);
        let bytes = self.bytes(section, offset(positions.start)..offset(positions.end))?;
        let values = bytes
            .chunks_exact(size_of::<T>())
            .filter_map(|value| T::read_from_bytes(value).ok());
        Ok(values.collect())
    }

    /// A sample's value in a ragged section.
    pub(super) fn ragged(
        &self,
        section: Section,
        position: u64,
    ) -> Result<Cow<'_, [u8]>, B::Error> {
        let samples = self.head.samples();
        if position >= samples {
            return Err(self.malformed(section));
        }
        let in_table = OFFSET_BYTES * position;
        let offsets = self.bytes(section, in_table..in_table + 2 * OFFSET_BYTES)?;
        let offsets = <[U64; 2]>::read_from_bytes(&offsets).map_err(|_| self.malformed(section))?;
        let table_bytes = OFFSET_BYTES * (samples + 1);
        let [start, end] = offsets.map(|offset| offset.get().saturating_add(table_bytes));
        self.bytes(section, start..end)
    }

    /// A sample's value in a ragged section, as the items that `take` reads from it.
    fn list<T>(
        &self,
        section: Section,
        position: u64,
        take: fn(&mut &[u8]) -> Option<T>,
    ) -> Result<Vec<T>, B::Error> {
        let bytes = self.ragged(section, position)?;
        let mut rest = &*bytes;
        let mut items = Vec::new();
        while !rest.is_empty() {
            items.push(take(&mut rest).ok_or_else(|| self.malformed(section))?);
        }
        Ok(items)
    }

    #[cold]
    fn malformed(&self, section: Section) -> B::Error {
        let reason = format!("the section {:?} is malformed", section.name());
        self.body.damaged(Error::malformed(reason))
    }
}
