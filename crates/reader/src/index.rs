//! Brings an index into memory: mapped from a local disk, and page by page from anywhere else.
//!
//! Either way a page is checked before its first use. No lock guards the pages, so a forked child
//! shares those that its parent loaded.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use once_cell::race::OnceBox;
use shardpack_format::index::{Body, Head, Index, PAGE_BYTES};
use shardpack_format::manifest::Segment;
use shardpack_storage::{Error, File, Result, Store};

use crate::catalog::damaged;

/// An index up to this size is fetched in one request, which costs no more than fetching its head.
const SMALL_INDEX_BYTES: u64 = 4 << 20;
/// A reader that has come to the end of one page is likely to go on through the next ones.
const PAGES_AHEAD: usize = 16;

/// The index of one segment.
pub type SegmentIndex = Index<Pages>;

/// The body of an index file.
pub struct Pages {
    origin: Origin,
    checked: Box<[OnceBox<Bytes>]>,
    name: String,
}

enum Origin {
    /// The whole body, mapped or read, but not checked.
    Memory(Bytes),
    /// The file, and where the body starts in it.
    File(Arc<dyn File>, u64),
}

pub(crate) fn open(store: &Store, segment: &Segment, in_memory: Option<&Bytes>) -> Result<SegmentIndex> {
    let (record, name) = (&segment.index, store.describe(&segment.index.path));
    let whole = |mut bytes: Bytes| (bytes.split_to(record.head_bytes as usize), Origin::Memory(bytes));
    let (head, origin) = match in_memory {
        Some(bytes) => whole(bytes.clone()),
        None => {
            let file = store.open(&record.path, record.bytes)?;
            match file.map().filter(|bytes| bytes.len() as u64 == record.bytes) {
                Some(mapped) => whole(mapped),
                None if record.bytes <= SMALL_INDEX_BYTES => whole(file.read(0..record.bytes)?),
                None => (file.read(0..record.head_bytes)?, Origin::File(file, record.head_bytes)),
            }
        }
    };
    let head = Head::parse(&head).map_err(|error| Error::data(error).at(&name))?;
    let expected = (record.head_crc32, segment.samples(), record.bytes - record.head_bytes);
    if (head.crc(), head.samples(), head.body_bytes()) != expected {
        return Err(Error::data("it is the index of another dataset than the manifest's").at(name));
    }
    let checked = (0..head.pages()).map(|_| OnceBox::new()).collect();
    Ok(Index::new(head, Pages { origin, checked, name }))
}

impl Pages {
    /// A checked page. If it must be fetched, so are the missing pages that follow it, up to `last`.
    #[inline]
    fn page(&self, head: &Head, page: usize, last: usize) -> Result<&Bytes> {
        match self.checked[page].get() {
            Some(bytes) => Ok(bytes),
            None => self.load(head, page, last),
        }
    }

    #[cold]
    fn load(&self, head: &Head, page: usize, mut last: usize) -> Result<&Bytes> {
        let range = head.page_range(page);
        let bytes = match &self.origin {
            Origin::Memory(body) => body.slice(range.start as usize..range.end as usize),
            Origin::File(file, body_start) => {
                if page > 0 && self.checked[page - 1].get().is_some() {
                    last = last.max(page + PAGES_AHEAD).min(head.pages() - 1);
                }
                let last = (page + 1..=last).take_while(|&next| self.checked[next].get().is_none()).last();
                let end = head.page_range(last.unwrap_or(page)).end;
                let mut run = file.read(body_start + range.start..body_start + end)?;
                let first = run.split_to((range.end - range.start) as usize);
                for (next, bytes) in (page + 1..).zip(run.chunks(PAGE_BYTES as usize)) {
                    // A damaged page among these is reported if and when it is wanted.
                    if head.check_page(next, bytes).is_ok() {
                        let _ = self.checked[next].set(Box::new(run.slice_ref(bytes)));
                    }
                }
                first
            }
        };
        head.check_page(page, &bytes).map_err(|error| self.damaged(error))?;
        Ok(self.checked[page].get_or_init(|| Box::new(bytes)))
    }
}

impl Body for Pages {
    type Error = Error;

    #[inline]
    fn bytes(&self, head: &Head, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        if range.is_empty() {
            return Ok(Cow::Borrowed(&[]));
        }
        let (first, last) = ((range.start / PAGE_BYTES) as usize, ((range.end - 1) / PAGE_BYTES) as usize);
        let part = |page: usize| -> Result<&[u8]> {
            let within =
                |offset: u64| offset.saturating_sub(page as u64 * PAGE_BYTES).min(PAGE_BYTES) as usize;
            Ok(&self.page(head, page, last)?[within(range.start)..within(range.end)])
        };
        if first == last {
            return part(first).map(Cow::Borrowed);
        }
        Ok(Cow::Owned((first..=last).map(part).collect::<Result<Vec<_>>>()?.concat()))
    }

    fn damaged(&self, error: shardpack_format::Error) -> Error {
        damaged(error, self.name.clone())
    }
}
