//! Merges the extents of samples into few large reads. Nothing here does I/O.

use std::ops::Range;

use shardpack_format::index::Row;
use smallvec::{SmallVec, smallvec};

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

    /// Takes in a sample that lies within the span or soon after it, and says whether it did.
    pub(crate) fn absorb(&mut self, tag: usize, place: Place, merging: Merging) -> bool {
        let extent = place.row.range();
        let gap = extent.start.saturating_sub(self.range.end);
        // A sparse view must not come down to reading everything, so at least half of a span is wanted.
        let frugal = gap <= Merging::DISK.gap_bytes
            || 2 * (self.unwanted_bytes + gap) <= extent.end - self.range.start;
        let near = place.shard == self.shard
            && frugal
            && (self.range.start..=self.range.end + merging.gap_bytes).contains(&extent.start)
            && extent.end <= self.range.end.max(self.range.start + merging.span_bytes);
        if near {
            self.range.end = self.range.end.max(extent.end);
            self.unwanted_bytes += gap;
            self.members.push((tag, place));
        }
        near
    }
}

/// The reads that cover these samples, in stored order.
pub(crate) fn merge(mut places: Vec<(usize, Place)>, merging: Merging) -> Vec<Span> {
    places.sort_unstable_by_key(|(_, place)| place.position);
    let mut spans: Vec<Span> = Vec::new();
    for (tag, place) in places {
        if !spans
            .last_mut()
            .is_some_and(|span| span.absorb(tag, place, merging))
        {
            spans.push(Span::new(tag, place));
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_extents_of_one_shard_merge_up_to_the_size_limit() {
        let wanted = [(0, 90), (0, 0), (0, 0), (0, 15), (0, 30), (0, 45), (1, 100)];
        let places = wanted.iter().enumerate().map(|(tag, &(shard, offset))| {
            (
                tag,
                Place {
                    position: offset,
                    shard,
                    row: Row::new(offset, &[0; 10]),
                },
            )
        });
        let spans = merge(
            places.collect(),
            Merging {
                gap_bytes: 5,
                span_bytes: 40,
            },
        );
        let shapes: Vec<_> = spans
            .into_iter()
            .map(|span| (span.shard, span.range, span.members.len()))
            .collect();
        assert_eq!(
            shapes,
            [
                (0, 0..40, 4),
                (0, 45..55, 1),
                (0, 90..100, 1),
                (1, 100..110, 1)
            ]
        );
    }
}
