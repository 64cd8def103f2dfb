//! Merges the extents of samples into few large reads. Nothing here does I/O.

use std::ops::Range;

use shardpack_format::index::Row;
use smallvec::{SmallVec, smallvec};

/// A span has few enough of these that one system call can read each into a buffer of its own.
const LARGE_SAMPLE_BYTES: u64 = 32 << 10;

/// Where a sample lies.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    /// Its position in the split.
    pub(crate) position: u64,
    /// Its shard, counted through the split.
    pub(crate) shard: usize,
    pub(crate) row: Row,
}

/// When two extents are worth one read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Merging {
    /// Reading this many unwanted bytes costs about as much as another request.
    pub(crate) gap_bytes: u64,
    pub(crate) span_bytes: u64,
}

impl Merging {
    /// Spans are small enough to be still in the processor's cache when they are used.
    pub(crate) const DISK: Self = Self {
        gap_bytes: 8 << 10,
        span_bytes: 1 << 20,
    };
    pub(crate) const NETWORK: Self = Self {
        gap_bytes: 512 << 10,
        span_bytes: 8 << 20,
    };
}

/// One read, and the samples in it. Each has a tag, by which the caller knows it.
#[derive(Debug)]
pub(crate) struct Span {
    pub(crate) shard: usize,
    pub(crate) range: Range<u64>,
    pub(crate) members: SmallVec<[(usize, Place); 1]>,
    /// How much of the range is between them.
    unwanted_bytes: u64,
}

impl Span {
    pub(crate) fn new(tag: usize, place: Place) -> Self {
        Self {
            shard: place.shard,
            range: place.row.range(),
            members: smallvec![(tag, place)],
            unwanted_bytes: 0,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Where a member's extent lies in the span's bytes.
    #[inline]
    pub(crate) fn within(&self, place: &Place) -> Range<usize> {
        let Range { start, end } = place.row.range();
        (start - self.range.start) as usize..(end - self.range.start) as usize
    }

    /// Its members' extents, if they are several, large on average, and none comes twice.
    pub(crate) fn large_extents(&self) -> Option<Vec<Range<u64>>> {
        let count = self.members.len() as u64;
        if count < 2 || self.bytes() < count * LARGE_SAMPLE_BYTES {
            return None;
        }
        let places = self.members.iter().map(|(_, place)| place);
        let extents: Vec<_> = places.map(|place| place.row.range()).collect();
        let are_apart = extents.is_sorted_by(|first, next| first.end <= next.start);
        are_apart.then_some(extents)
    }

    /// Takes in a sample that lies within the span or soon after it, and says whether it did.
    pub(crate) fn absorb(&mut self, tag: usize, place: Place, merging: Merging) -> bool {
        let extent = place.row.range();
        let gap = extent.start.saturating_sub(self.range.end);
        let reach = self.range.start..=self.range.end + merging.gap_bytes;
        let max_end = self.range.end.max(self.range.start + merging.span_bytes);
        if place.shard != self.shard || !reach.contains(&extent.start) || extent.end > max_end {
            return false;
        }
        // A sparse view must not come down to reading everything, so half of a span is wanted.
        let is_wasteful = 2 * (self.unwanted_bytes + gap) > extent.end - self.range.start;
        if is_wasteful && gap > Merging::DISK.gap_bytes {
            return false;
        }
        self.range.end = self.range.end.max(extent.end);
        self.unwanted_bytes += gap;
        self.members.push((tag, place));
        true
    }
}

/// The reads that cover these samples, in stored order.
pub(crate) fn merge(mut places: Vec<(usize, Place)>, merging: Merging) -> Vec<Span> {
    places.sort_unstable_by_key(|(_, place)| place.position);
    let mut spans: Vec<Span> = Vec::new();
    for (tag, place) in places {
        let last = spans.last_mut();
        let is_absorbed = last.is_some_and(|span| span.absorb(tag, place, merging));
        if !is_absorbed {
            spans.push(Span::new(tag, place));
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shard, range and sample count of each read for samples of ten bytes at these offsets.
    fn reads(wanted: &[(usize, u64)], merging: Merging) -> Vec<(usize, Range<u64>, usize)> {
        let mut places = Vec::new();
        for (tag, &(shard, position)) in wanted.iter().enumerate() {
            let row = Row::new(position, &[0; 10]);
            places.push((
                tag,
                Place {
                    position,
                    shard,
                    row,
                },
            ));
        }
        let shape = |span: Span| (span.shard, span.range, span.members.len());
        merge(places, merging).into_iter().map(shape).collect()
    }

    #[test]
    fn near_extents_of_one_shard_merge_up_to_the_size_limit() {
        let wanted = [(0, 90), (0, 0), (0, 0), (0, 15), (0, 30), (0, 45), (1, 100)];
        let merging = Merging {
            gap_bytes: 5,
            span_bytes: 40,
        };
        let expected = [
            (0, 0..40, 4),
            (0, 45..55, 1),
            (0, 90..100, 1),
            (1, 100..110, 1),
        ];
        assert_eq!(reads(&wanted, merging), expected);
    }

    #[test]
    fn a_read_is_not_mostly_gaps_even_across_a_network() {
        let found = reads(&[(0, 0), (0, 4000), (0, 100_000)], Merging::NETWORK);
        assert_eq!(found, [(0, 0..4010, 2), (0, 100_000..100_010, 1)]);
    }
}
