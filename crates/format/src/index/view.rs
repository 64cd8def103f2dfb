//! Reads the columns of an index, touching only the bytes that each answer needs.

use std::borrow::Cow;
use std::ops::Range;

use zerocopy::FromBytes;
use zerocopy::little_endian::{I32, U64};

use super::head::{Head, Section};
use super::records::{self, Hashes, ImageRow, Row, SourceFile};
use crate::Error;
use crate::checksum::key_hash;

/// Gives out checked bytes of an index's body.
pub trait Body {
    /// How fetching fails.
    type Error;

    /// The bytes of a range that lies within the body, after [`Head::check_page`] passed their pages.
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

impl<B: Body> Index<B> {
    /// Joins a head and its body.
    pub fn new(head: Head, body: B) -> Self {
        Self { head, body }
    }

    /// Where a sample lies in its shard.
    #[inline]
    pub fn row(&self, position: u64) -> Result<Row, B::Error> {
        self.fixed(Section::Rows, position)
    }

    /// The pages that [`Self::row`] and [`Self::label`] would have to fetch for a sample.
    pub fn missing_pages(&self, position: u64) -> [Option<usize>; 2] {
        [
            (Section::Rows, size_of::<Row>()),
            (Section::Label, size_of::<I32>()),
        ]
        .map(|(section, width)| {
            self.body
                .missing_page(self.head.section(section)?.start + position * width as u64)
        })
    }

    /// The rows of consecutive samples.
    pub fn rows(&self, positions: Range<u64>) -> Result<Vec<Row>, B::Error> {
        self.column(Section::Rows, positions)
    }

    /// A sample's first label.
    pub fn label(&self, position: u64) -> Result<Option<u32>, B::Error> {
        Ok(u32::try_from(self.fixed::<I32>(Section::Label, position)?.get()).ok())
    }

    /// The first labels of consecutive samples, with -1 for none.
    pub fn first_labels(&self, positions: Range<u64>) -> Result<Vec<i32>, B::Error> {
        Ok(self
            .column::<I32>(Section::Label, positions)?
            .into_iter()
            .map(I32::get)
            .collect())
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
            let field = rest
                .split_off(..usize::from(length) + 4)
                .ok_or_else(|| self.malformed(Section::Fields))?;
            out.extend(field[..length.into()].iter().chain(b" "));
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
        let entry = |at| self.fixed::<U64>(Section::Lookup, at).map(U64::get);
        let samples = self.head.samples();
        // Hashes are uniform, so the entry lies near its share of the table, and what is found there tells how far
        // off that is. This touches three or four cache lines, where bisection would touch one for each step.
        let mut guess = (hash * samples) >> 32;
        for _ in 0..samples.min(2) {
            let off = (i128::from(hash) - i128::from(entry(guess)? >> 32)) * i128::from(samples);
            guess = guess
                .saturating_add_signed((off >> 32) as i64)
                .min(samples - 1);
        }
        let (mut low, mut high, mut step) = (guess, guess, 2);
        while low > 0 && entry(low - 1)? >> 32 >= hash {
            (low, step) = (low.saturating_sub(step), step * 2);
        }
        while high < samples && entry(high)? >> 32 < hash {
            (high, step) = (samples.min(high + step), step * 2);
        }
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if entry(middle)? >> 32 < hash {
                (middle + 1, high)
            } else {
                (low, middle)
            };
        }
        for at in low..samples {
            let entry = entry(at)?;
            if entry >> 32 != hash {
                break;
            }
            let position = entry & u64::from(u32::MAX);
            if *self.ragged(Section::Keys, position)? == *key.as_bytes() {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// Bytes at a range within a section.
    #[inline]
    fn bytes(&self, section: Section, range: Range<u64>) -> Result<Cow<'_, [u8]>, B::Error> {
        match self.head.section(section) {
            Some(place) if range.start <= range.end && range.end <= place.end - place.start => {
                self.body.bytes(
                    &self.head,
                    place.start + range.start..place.start + range.end,
                )
            }
            _ => Err(self.malformed(section)),
        }
    }

    #[inline]
    fn fixed<T: FromBytes>(&self, section: Section, position: u64) -> Result<T, B::Error> {
        let width = size_of::<T>() as u64;
        let start = position.saturating_mul(width);
        T::read_from_bytes(&self.bytes(section, start..start.saturating_add(width))?)
            .map_err(|_| self.malformed(section))
    }

    fn column<T: FromBytes>(
        &self,
        section: Section,
        positions: Range<u64>,
    ) -> Result<Vec<T>, B::Error> {
        let at = |position: u64| position.saturating_mul(size_of::<T>() as u64);
        let bytes = self.bytes(section, at(positions.start)..at(positions.end))?;
        Ok(bytes
            .chunks_exact(size_of::<T>())
            .filter_map(|value| T::read_from_bytes(value).ok())
            .collect())
    }

    fn ragged(&self, section: Section, position: u64) -> Result<Cow<'_, [u8]>, B::Error> {
        if position >= self.head.samples() {
            return Err(self.malformed(section));
        }
        let offsets = self.bytes(section, 8 * position..8 * position + 16)?;
        let offsets = <[U64; 2]>::read_from_bytes(&offsets).map_err(|_| self.malformed(section))?;
        let [start, end] =
            offsets.map(|offset| offset.get().saturating_add(8 * (self.head.samples() + 1)));
        self.bytes(section, start..end)
    }

    fn list<T>(
        &self,
        section: Section,
        position: u64,
        take: fn(&mut &[u8]) -> Option<T>,
    ) -> Result<Vec<T>, B::Error> {
        let bytes = self.ragged(section, position)?;
        let (mut rest, mut items) = (&*bytes, Vec::new());
        while !rest.is_empty() {
            items.push(take(&mut rest).ok_or_else(|| self.malformed(section))?);
        }
        Ok(items)
    }

    #[cold]
    fn malformed(&self, section: Section) -> B::Error {
        let name = format!("{section:?}").to_lowercase();
        self.body.damaged(Error::malformed(format!(
            "the section {name:?} is malformed"
        )))
    }
}
