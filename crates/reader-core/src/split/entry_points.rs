//! The entry points of a split's images, for as few requests as they are worth.
//!
//! A remote section that fits its cache is fetched once, page by page. From a larger one a shuffle
//! could take a page for each sample. So there they come only beside a read of many neighbours, and
//! other samples go without, which costs them time and nothing else.

use std::borrow::Cow;

use shardpack_format::index::PAGE_BYTES;
use shardpack_runtime::Result;
use shardpack_storage::StoreExt;

use super::Split;
use crate::index::{MAX_CACHED_PAGES, SegmentIndex};
use crate::spans::Span;

/// The fewest samples whose entry points are worth a request.
const MIN_SAMPLES_A_REQUEST: usize = 8;

impl Split {
    #[inline]
    pub(crate) fn entry_points(&self, position: u64) -> Result<Cow<'_, [u8]>> {
        let (index, within) = self.index(position);
        if self.exceeds_cache(index) && !index.has_entry_points_at_hand(within)? {
            return Ok(Cow::Borrowed(&[]));
        }
        index.entry_points(within)
    }

    /// Brings in those of a read's samples, if that is worth it.
    pub(crate) fn fetch_entry_points(&self, span: &Span) -> Result<()> {
        let (Some((_, first)), Some((_, last))) = (span.members.first(), span.members.last())
        else {
            return Ok(());
        };
        let (index, within) = self.index(first.position);
        let is_worth_it = span.members.len() >= MIN_SAMPLES_A_REQUEST || !self.exceeds_cache(index);
        if !is_worth_it || !self.catalog.store().is_remote() {
            return Ok(());
        }
        let samples = last.position.saturating_sub(first.position) + 1;
        index.fetch_entry_points(within..within + samples)
    }

    #[inline]
    fn exceeds_cache(&self, index: &SegmentIndex) -> bool {
        let is_large = index.entry_point_bytes() > MAX_CACHED_PAGES as u64 * PAGE_BYTES;
        is_large && self.catalog.store().is_remote()
    }
}
