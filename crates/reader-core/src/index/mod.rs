//! Brings an index into memory: mapped from a local disk, and page by page from anywhere else.
//!
//! Either way a page is checked before its first use. No lock guards a mapped index, so a forked
//! child shares the pages that its parent has checked.

mod page_cache;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use shardpack_format::index::{Body, Head, Index, PAGE_BYTES};
use shardpack_format::manifest::Segment;
use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_storage::{File, Store, StoreExt};

pub(crate) use self::page_cache::MAX_CACHED_PAGES;
use self::page_cache::PageCache;
use crate::damage;

/// An index up to this size is fetched in one request, which costs no more than fetching its head.
pub(crate) const SMALL_INDEX_BYTES: u64 = 4 << 20;

/// The index of one segment.
pub type SegmentIndex = Index<Pages>;

/// The body of an index file.
pub struct Pages {
    origin: Origin,
    /// The first page of the entry points and the way to those, unless `origin` has them. They are
    /// kept apart, so that they never push out a page that reading needs.
    entry_points: Option<(usize, PageCache)>,
    /// The file's full name.
    name: String,
}

enum Origin {
    /// The whole body, mapped or read, and whether each page has been checked.
    Memory {
        body: Bytes,
        checked: Box<[AtomicBool]>,
    },
    File(PageCache),
}

/// Opens a segment's index from its file, or from the bytes that stand for that.
pub(crate) fn open(
    store: &Store,
    segment: &Segment,
    in_memory: Option<&Bytes>,
) -> Result<SegmentIndex> {
    let record = &segment.index;
    let name = store.describe(&record.path);
    let mut file = None;
    let (head, origin) = match in_memory {
        Some(bytes) => split_off_head(bytes.clone(), record.head_bytes),
        None => open_file(
            file.insert(store.open(&record.path, record.bytes)?),
            segment,
            &name,
        )?,
    };
    let head = Head::parse(&head).map_err(|error| Error::data(error).at(&name))?;
    let fits_manifest = head.crc() == record.head_crc32
        && head.samples() == segment.samples()
        && head.body_bytes() == record.bytes - record.head_bytes
        && [0, head.entry_point_bytes()].contains(&record.entry_point_bytes);
    if !fits_manifest {
        return Err(Error::data("it is the index of another dataset than the manifest's").at(name));
    }
    let is_whole =
        matches!(&origin, Origin::Memory { body, .. } if body.len() as u64 == head.body_bytes());
    let entry_points = match (head.first_entry_point_page(), file) {
        (Some(page), Some(file)) if !is_whole => {
            Some((page, PageCache::new(file, record.head_bytes, name.clone())))
        }
        _ => None,
    };
    let pages = Pages {
        origin,
        entry_points,
        name,
    };
    Ok(Index::new(head, pages))
}

/// The head's bytes, and the way to the body's.
fn open_file(file: &Arc<dyn File>, segment: &Segment, name: &str) -> Result<(Bytes, Origin)> {
    let record = &segment.index;
    if let Some(mapped) = file.map()
        && mapped.len() as u64 == record.bytes
    {
        return Ok(split_off_head(mapped, record.head_bytes));
    }
    if record.essential_bytes() <= SMALL_INDEX_BYTES {
        let whole = file.read(0..record.essential_bytes())?;
        return Ok(split_off_head(whole, record.head_bytes));
    }
    let head = file.read(0..record.head_bytes)?;
    let cache = PageCache::new(Arc::clone(file), record.head_bytes, name.into());
    Ok((head, Origin::File(cache)))
}

fn split_off_head(mut whole: Bytes, head_bytes: u64) -> (Bytes, Origin) {
    let pages = whole.len().div_ceil(PAGE_BYTES as usize);
    let checked = (0..pages).map(|_| AtomicBool::new(false)).collect();
    let body = whole.split_off(head_bytes as usize);
    (whole, Origin::Memory { body, checked })
}

impl Pages {
    /// The cache that has this page, if it is one of the entry points and they are kept apart.
    #[inline]
    fn entry_point_cache(&self, page: usize) -> Option<&PageCache> {
        let (first_page, cache) = self.entry_points.as_ref()?;
        (page >= *first_page).then_some(cache)
    }

    #[cold]
    fn check(&self, head: &Head, body: &[u8], page: usize, checked: &AtomicBool) -> Result<()> {
        let Range { start, end } = head.page_range(page);
        head.check_page(page, &body[start as usize..end as usize])
            .map_err(|error| self.damaged(error))?;
        checked.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Body for Pages {
    type Error = Error;

    #[inline]
    fn bytes(&self, head: &Head, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        if range.is_empty() {
            return Ok(Cow::Borrowed(&[]));
        }
        let first_page = (range.start / PAGE_BYTES) as usize;
        let end_page = ((range.end - 1) / PAGE_BYTES) as usize + 1;
        if let Some(cache) = self.entry_point_cache(first_page) {
            return cache
                .read(head, range, first_page..end_page)
                .map(Cow::Owned);
        }
        match &self.origin {
            Origin::Memory { body, checked } => {
                for page in first_page..end_page {
                    if !checked[page].load(Ordering::Relaxed) {
                        self.check(head, body, page, &checked[page])?;
                    }
                }
                let bytes = &body[range.start as usize..range.end as usize];
                Ok(Cow::Borrowed(bytes))
            }
            Origin::File(cache) => cache
                .read(head, range, first_page..end_page)
                .map(Cow::Owned),
        }
    }

    fn missing_page(&self, offset: u64) -> Option<usize> {
        let page = (offset / PAGE_BYTES) as usize;
        match (self.entry_point_cache(page), &self.origin) {
            (Some(cache), _) | (None, Origin::File(cache)) if !cache.has(page) => Some(page),
            _ => None,
        }
    }

    fn damaged(&self, error: shardpack_format::Error) -> Error {
        damage::bad_index(error, self.name.clone())
    }
}
