//! The pages of a large index that is not mapped: fetched on demand, checked, and kept for a while.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use shardpack_format::index::{Head, PAGE_BYTES};
use shardpack_runtime::{PerProcess, Result, interrupt, lock, with_helper};
use shardpack_storage::File;

use crate::damage;

/// 64 MiB: the rows of four million samples, or all that a window of any dataset needs.
pub(crate) const MAX_CACHED_PAGES: usize = 1024;
/// The most that are fetched with the one that is wanted.
const MAX_FURTHER_PAGES: usize = MAX_CACHED_PAGES / 8;
/// A reader that has lately come through two pages in a row is likely to go on through these.
const PAGES_AHEAD: usize = 16;
const RECENT_PAGES: usize = 128;

pub(super) struct PageCache {
    file: Arc<dyn File>,
    /// Where the first page starts in the file.
    body_start: u64,
    /// The file's full name.
    name: String,
    state: PerProcess<Mutex<State>>,
}

#[derive(Default)]
struct State {
    pages: HashMap<usize, Bytes>,
    oldest_first: VecDeque<usize>,
    /// The pages that some thread is fetching.
    in_flight: HashSet<usize>,
}

impl PageCache {
    pub(super) fn new(file: Arc<dyn File>, body_start: u64, name: String) -> Self {
        Self {
            file,
            body_start,
            name,
            state: PerProcess::new(),
        }
    }

    pub(super) fn has(&self, page: usize) -> bool {
        self.state().pages.contains_key(&page)
    }

    /// A range of the body, which lies in these pages.
    pub(super) fn read(
        &self,
        head: &Head,
        range: Range<u64>,
        pages: Range<usize>,
    ) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for number in pages.clone() {
            let page = self.first_of(head, number..pages.end)?;
            let page_start = number as u64 * PAGE_BYTES;
            let start = range.start.saturating_sub(page_start);
            let end = (range.end - page_start).min(PAGE_BYTES);
            bytes.extend_from_slice(&page[start as usize..end as usize]);
        }
        Ok(bytes)
    }

    /// The first of the wanted pages. If it must be fetched, so are the missing ones after it.
    fn first_of(&self, head: &Head, wanted: Range<usize>) -> Result<Bytes> {
        let mut state = self.state();
        while state.in_flight.contains(&wanted.start) {
            drop(state);
            interrupt::check()?;
            std::thread::sleep(Duration::from_millis(1));
            state = self.state();
        }
        if let Some(page) = state.pages.get(&wanted.start) {
            return Ok(page.clone());
        }
        // Reading ahead in the other sections stops before the entry points.
        let ends_at = head
            .first_entry_point_page()
            .filter(|&page| wanted.start < page);
        let run = state.run_to_fetch(wanted, ends_at.unwrap_or(head.pages()));
        state.in_flight.extend(run.clone());
        drop(state);

        let fetched = with_helper(|| self.fetch(head, run.clone()));
        let mut state = self.state();
        state.in_flight.retain(|number| !run.contains(number));
        let fetched = fetched?;
        let (_, first) = fetched[0].clone();
        state.keep(fetched);
        Ok(first)
    }

    /// The first page of a run, and those of the others that pass their check, each by number.
    fn fetch(&self, head: &Head, run: Range<usize>) -> Result<Vec<(usize, Bytes)>> {
        let start = self.body_start + head.page_range(run.start).start;
        let end = self.body_start + head.page_range(run.end - 1).end;
        let bytes = self.file.read(start..end)?;
        let mut pages = Vec::with_capacity(run.len());
        for (number, page) in run.zip(bytes.chunks(PAGE_BYTES as usize)) {
            match head.check_page(number, page) {
                // It is copied, since it would otherwise keep the whole run alive.
                Ok(()) => pages.push((number, Bytes::copy_from_slice(page))),
                Err(error) if pages.is_empty() => {
                    return Err(damage::bad_index(error, self.name.clone()));
                }
                // It is reported if and when it is wanted.
                Err(_) => {}
            }
        }
        Ok(pages)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(self.state.get_or(Mutex::default))
    }
}

impl State {
    /// The first wanted page, and the missing ones after it that are wanted or likely to be.
    fn run_to_fetch(&self, wanted: Range<usize>, page_count: usize) -> Range<usize> {
        let first = wanted.start;
        let mut max_end = wanted.end;
        if self.is_read_in_sequence(first) {
            max_end = max_end.max(first + 1 + PAGES_AHEAD).min(page_count);
        }
        max_end = max_end.min(first + 1 + MAX_FURTHER_PAGES);
        let mut end = first + 1;
        while end < max_end && !self.pages.contains_key(&end) && !self.in_flight.contains(&end) {
            end += 1;
        }
        first..end
    }

    /// Whether both pages before this one were fetched lately.
    fn is_read_in_sequence(&self, page: usize) -> bool {
        let before = page.saturating_sub(2)..page;
        let recent = self.oldest_first.iter().rev().take(RECENT_PAGES);
        recent.filter(|&number| before.contains(number)).count() == 2
    }

    fn keep(&mut self, fetched: Vec<(usize, Bytes)>) {
        for (number, page) in fetched {
            self.oldest_first.push_back(number);
            self.pages.insert(number, page);
        }
        let excess = self.oldest_first.len().saturating_sub(MAX_CACHED_PAGES);
        for oldest in self.oldest_first.drain(..excess) {
            self.pages.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn having(numbers: impl IntoIterator<Item = usize>) -> State {
        let mut state = State::default();
        state.keep(numbers.into_iter().map(|n| (n, Bytes::new())).collect());
        state
    }

    #[test]
    fn a_fetch_reaches_ahead_only_for_a_reader_that_goes_in_sequence() {
        assert_eq!(having([9]).run_to_fetch(10..11, 100), 10..11);
        assert_eq!(having([8, 9]).run_to_fetch(10..11, 100), 10..27);
        assert_eq!(having([8, 9]).run_to_fetch(10..11, 20), 10..20);
    }

    #[test]
    fn a_fetch_ends_before_a_page_that_is_there_or_on_its_way() {
        let mut state = having([14]);
        assert_eq!(state.run_to_fetch(10..20, 100), 10..14);
        state.in_flight.insert(12);
        assert_eq!(state.run_to_fetch(10..20, 100), 10..12);
    }

    #[test]
    fn the_oldest_pages_make_way() {
        let state = having(0..MAX_CACHED_PAGES + 3);
        assert_eq!(state.pages.len(), MAX_CACHED_PAGES);
        assert!(!state.pages.contains_key(&2) && state.pages.contains_key(&3));
    }
}
