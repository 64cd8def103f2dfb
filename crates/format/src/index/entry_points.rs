//! The optional section of JPEG entry points, as it is collected and as it is read.
//!
//! It is ten times as large as the rest of an index, and does not compress. So a writer may move it
//! out of memory, and a reader may ask what it has at hand.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, IntoBytes};

use super::head::Section;
use super::view::{Body, Index};

const OFFSET_BYTES: u64 = 8;

/// Gives back bytes that were moved out of memory.
pub type Reload = Arc<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>;

/// The entry points of consecutive samples. It takes no memory while no sample has any.
///
/// It can be serialised only while nothing has been moved out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EntryPoints {
    /// It stops at the last sample that has any.
    lengths: Vec<u32>,
    runs: Vec<Run>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Run {
    Held(ByteBuf),
    #[serde(skip)]
    Moved(Reload),
}

impl EntryPoints {
    /// Adds those of a sample that comes after all so far.
    #[inline]
    pub fn add(&mut self, position: u64, value: &[u8]) {
        if !value.is_empty() {
            self.lengths.resize(position as usize, 0);
            self.lengths.push(value.len() as u32);
            self.hold(value);
        }
    }

    /// Adds those of samples that begin at this position, after all so far.
    pub fn append(&mut self, first_position: u64, other: Self) {
        if other.is_empty() {
            return;
        }
        self.lengths.resize(first_position as usize, 0);
        self.lengths.extend(other.lengths);
        for run in other.runs {
            match run {
                Run::Held(bytes) => self.hold(&bytes),
                moved => self.runs.push(moved),
            }
        }
    }

    /// Hands the values that are in memory to `keep`. Fails as that does.
    pub fn move_out<E>(&mut self, keep: impl Fn(&[u8]) -> Result<Reload, E>) -> Result<(), E> {
        for run in &mut self.runs {
            if let Run::Held(bytes) = run {
                *run = Run::Moved(keep(bytes)?);
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// Gives `put` the section for so many samples, in pieces.
    pub(super) fn write<E: From<io::Error>>(
        &self,
        samples: u64,
        put: &mut impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut end = U64::ZERO;
        put(end.as_bytes())?;
        for position in 0..samples as usize {
            end += u64::from(self.lengths.get(position).copied().unwrap_or(0));
            put(end.as_bytes())?;
        }
        for run in &self.runs {
            match run {
                Run::Held(bytes) => put(bytes)?,
                Run::Moved(reload) => put(&reload()?)?,
            }
        }
        Ok(())
    }

    fn hold(&mut self, bytes: &[u8]) {
        match self.runs.last_mut() {
            Some(Run::Held(held)) => held.extend_from_slice(bytes),
            _ => self.runs.push(Run::Held(ByteBuf::from(bytes))),
        }
    }
}

impl fmt::Debug for EntryPoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntryPoints").finish_non_exhaustive()
    }
}

impl<B: Body> Index<B> {
    /// The size of the section of entry points, or 0 if there is none.
    #[inline]
    pub fn entry_point_bytes(&self) -> u64 {
        let (head, _) = self.parts();
        let section = head.section(Section::EntryPoints);
        section.map_or(0, |place| place.end - place.start)
    }

    /// The entry points of a sample's image, which are empty if it has none.
    #[inline]
    pub fn entry_points(&self, position: u64) -> Result<Cow<'_, [u8]>, B::Error> {
        if self.entry_point_bytes() == 0 {
            return Ok(Cow::Borrowed(&[]));
        }
        self.ragged(Section::EntryPoints, position)
    }

    /// Whether [`Self::entry_points`] would answer without a request.
    pub fn has_entry_points_at_hand(&self, position: u64) -> Result<bool, B::Error> {
        let (_, body) = self.parts();
        let is_at_hand = |range: Range<u64>| {
            let is_there = |offset| body.missing_page(offset).is_none();
            range.is_empty() || (is_there(range.start) && is_there(range.end - 1))
        };
        let offsets = self.entry_point_offsets(position..position + 1);
        Ok(is_at_hand(offsets.clone()) && is_at_hand(self.entry_point_values(offsets)?))
    }

    /// Brings in the entry points of consecutive samples together.
    pub fn fetch_entry_points(&self, positions: Range<u64>) -> Result<(), B::Error> {
        let (head, body) = self.parts();
        let values = self.entry_point_values(self.entry_point_offsets(positions))?;
        body.bytes(head, values).map(drop)
    }

    /// Where the offsets of these samples lie in the body. It is empty if there are none.
    fn entry_point_offsets(&self, positions: Range<u64>) -> Range<u64> {
        let (head, _) = self.parts();
        let Some(section) = head.section(Section::EntryPoints) else {
            return 0..0;
        };
        let place = |number: u64| section.end.min(section.start + OFFSET_BYTES * number);
        place(positions.start)..place(positions.end + 1)
    }

    /// Where the values lie in the body that those offsets span. It is empty if they make no sense,
    /// which is reported when a value is read.
    fn entry_point_values(&self, offsets: Range<u64>) -> Result<Range<u64>, B::Error> {
        let (head, body) = self.parts();
        let offsets = body.bytes(head, offsets)?;
        let Ok([first, .., last]) = <[U64]>::ref_from_bytes(&offsets) else {
            return Ok(0..0);
        };
        let Some(section) = head.section(Section::EntryPoints) else {
            return Ok(0..0);
        };
        let values_start = section.start + OFFSET_BYTES * (head.samples() + 1);
        let [start, end] = [first, last].map(|offset| offset.get().saturating_add(values_start));
        let makes_sense = start <= end && end <= section.end;
        Ok(if makes_sense { start..end } else { 0..0 })
    }
}
