//! Brings an index into memory: mapped from a local disk, and page by page from anywhere else.
//!
//! Either way a page is checked before its first use. No lock guards a mapped index, so a forked child
//! shares the pages that its parent has checked.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use shardpack_format::index::{Body, Head, Index, PAGE_BYTES};
use shardpack_format::manifest::Segment;
use shardpack_runtime::{Error, ErrorExt, PerProcess, Result, interrupt};
use shardpack_storage::{File, Store, StoreExt};

use crate::catalog::damaged;

/// An index up to this size is fetched in one request, which costs no more than fetching its head.
pub(crate) const SMALL_INDEX_BYTES: u64 = 4 << 20;
/// A reader that has lately come through two pages in a row is likely to go on through the next ones.
const PAGES_AHEAD: usize = 16;
const RECENT_PAGES: usize = 128;
/// 64 MiB: the rows of four million samples, or all that a window of any dataset needs.
const MAX_PAGES: usize = 1024;

/// The index of one segment.
pub type SegmentIndex = Index<Pages>;

/// The body of an index file.
pub struct Pages {
    origin: Origin,
    name: String,
}

enum Origin {
    /// The whole body, mapped or read, and whether each page has been checked.
    Memory(Bytes, Box<[AtomicBool]>),
    /// The file, where the body starts in it, and the pages at hand.
    File(Arc<dyn File>, u64, PerProcess<Mutex<Held>>),
}

#[derive(Default)]
struct Held {
    pages: HashMap<usize, Bytes>,
    oldest_first: VecDeque<usize>,
    /// The pages that some thread is fetching.
    coming: HashSet<usize>,
}

pub(crate) fn open(
    store: &Store,
    segment: &Segment,
    in_memory: Option<&Bytes>,
) -> Result<SegmentIndex> {
    let (record, name) = (&segment.index, store.describe(&segment.index.path));
    let whole = |mut bytes: Bytes| {
        let checked = (0..bytes.len().div_ceil(PAGE_BYTES as usize))
            .map(|_| AtomicBool::new(false))
            .collect();
        (
            bytes.split_to(record.head_bytes as usize),
            Origin::Memory(bytes, checked),
        )
    };
    let (head, origin) = match in_memory {
        Some(bytes) => whole(bytes.clone()),
        None => {
            let file = store.open(&record.path, record.bytes)?;
            match file
                .map()
                .filter(|bytes| bytes.len() as u64 == record.bytes)
            {
                Some(mapped) => whole(mapped),
                None if record.bytes <= SMALL_INDEX_BYTES => whole(file.read(0..record.bytes)?),
                None => (
                    file.read(0..record.head_bytes)?,
                    Origin::File(file, record.head_bytes, PerProcess::new()),
                ),
            }
        }
    };
    let head = Head::parse(&head).map_err(|error| Error::data(error).at(&name))?;
    let expected = (
        record.head_crc32,
        segment.samples(),
        record.bytes - record.head_bytes,
    );
    if (head.crc(), head.samples(), head.body_bytes()) != expected {
        return Err(Error::data("it is the index of another dataset than the manifest's").at(name));
    }
    Ok(Index::new(head, Pages { origin, name }))
}

fn lock(held: &PerProcess<Mutex<Held>>) -> MutexGuard<'_, Held> {
    held.get_or(Mutex::default)
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}

impl Pages {
    /// A checked page. If it must be fetched, so are the missing pages that follow it, up to `last`.
    fn page(
        &self,
        head: &Head,
        (file, body_start): (&dyn File, u64),
        held: &PerProcess<Mutex<Held>>,
        page: usize,
        mut last: usize,
    ) -> Result<Bytes> {
        let mut at_hand = lock(held);
        while at_hand.coming.contains(&page) {
            drop(at_hand);
            interrupt::check()?;
            std::thread::sleep(Duration::from_millis(1));
            at_hand = lock(held);
        }
        if let Some(bytes) = at_hand.pages.get(&page) {
            return Ok(bytes.clone());
        }
        if page >= 2
            && at_hand
                .oldest_first
                .iter()
                .rev()
                .take(RECENT_PAGES)
                .filter(|&&recent| (page - 2..page).contains(&recent))
                .count()
                == 2
        {
            last = last.max(page + PAGES_AHEAD).min(head.pages() - 1);
        }
        let last = (page + 1..=last.min(page + MAX_PAGES / 8))
            .take_while(|next| !at_hand.pages.contains_key(next) && !at_hand.coming.contains(next))
            .last()
            .unwrap_or(page);
        at_hand.coming.extend(page..=last);
        drop(at_hand);
        let fetched =
            shardpack_runtime::with_helper(|| self.fetch(head, (file, body_start), page, last));
        let Held {
            pages,
            oldest_first,
            coming,
        } = &mut *lock(held);
        coming.retain(|number| !(page..=last).contains(number));
        let fetched = fetched?;
        let first = fetched[0].1.clone();
        oldest_first.extend(fetched.iter().map(|(number, _)| number));
        pages.extend(fetched);
        for oldest in oldest_first.drain(..oldest_first.len().saturating_sub(MAX_PAGES)) {
            pages.remove(&oldest);
        }
        Ok(first)
    }

    /// A run of pages by number, which starts with `page` and has only those that pass their check.
    fn fetch(
        &self,
        head: &Head,
        (file, body_start): (&dyn File, u64),
        page: usize,
        last: usize,
    ) -> Result<Vec<(usize, Bytes)>> {
        let run = file.read(
            body_start + head.page_range(page).start..body_start + head.page_range(last).end,
        )?;
        // Each is copied, since it would otherwise keep the whole run alive.
        let mut pages = (page..)
            .zip(run.chunks(PAGE_BYTES as usize))
            .map(|(number, bytes)| {
                head.check_page(number, bytes)
                    .map(|()| (number, Bytes::copy_from_slice(bytes)))
            });
        let first = pages
            .next()
            .unwrap_or(Ok((page, Bytes::new())))
            .map_err(|error| self.damaged(error))?;
        // A damaged page among the others is reported if and when it is wanted.
        Ok([first].into_iter().chain(pages.flatten()).collect())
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
        let (first, last) = (
            (range.start / PAGE_BYTES) as usize,
            ((range.end - 1) / PAGE_BYTES) as usize,
        );
        match &self.origin {
            Origin::Memory(body, checked) => {
                for page in first..last + 1 {
                    if !checked[page].load(Ordering::Relaxed) {
                        self.check(head, body, page, &checked[page])?;
                    }
                }
                Ok(Cow::Borrowed(
                    &body[range.start as usize..range.end as usize],
                ))
            }
            Origin::File(file, body_start, held) => {
                let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
                for page in first..=last {
                    let within = |offset: u64| {
                        offset
                            .saturating_sub(page as u64 * PAGE_BYTES)
                            .min(PAGE_BYTES) as usize
                    };
                    bytes.extend_from_slice(
                        &self.page(head, (&**file, *body_start), held, page, last)?
                            [within(range.start)..within(range.end)],
                    );
                }
                Ok(bytes.into())
            }
        }
    }

    fn missing_page(&self, offset: u64) -> Option<usize> {
        let Origin::File(.., held) = &self.origin else {
            return None;
        };
        Some((offset / PAGE_BYTES) as usize).filter(|page| !lock(held).pages.contains_key(page))
    }

    fn damaged(&self, error: shardpack_format::Error) -> Error {
        damaged(error, self.name.clone())
    }
}
