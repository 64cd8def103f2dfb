//! Reading in sequence: large reads, made and checked on other threads ahead of the caller.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use shardpack_storage::{Ahead, Job, PerProcess, Result};

use crate::spans::Span;
use crate::split::Fetched;
use crate::{Dataset, Sample};

/// The most that is read ahead, in spans of the largest size.
const DISK_SPANS_AHEAD: u64 = 4;
const NETWORK_SPANS_AHEAD: u64 = 16;
/// It bounds the reads ahead where they are small, as in a sparse view.
const MOST_READS_AHEAD: usize = 64;

/// Samples share the memory of their span, which saves a copy. Once the caller keeps samples of this
/// many spans, further ones are copied, so that keeping a few does not keep the whole dataset.
const MOST_LOANS: usize = 4;

/// The samples of a dataset in order; see [`Dataset::iter`].
pub struct Samples {
    dataset: Dataset,
    next_index: usize,
    at_hand: Option<Fetched>,
    loans: Vec<Weak<Bytes>>,
    /// A forked child has none of the threads, and starts reading ahead afresh.
    ahead: PerProcess<Ahead<'static, Result<Fetched>>>,
}

impl Samples {
    pub(crate) fn new(dataset: Dataset) -> Self {
        Self { dataset, next_index: 0, at_hand: None, loans: Vec::new(), ahead: PerProcess::new() }
    }

    /// Whether the next sample is at hand, so that [`Iterator::next`] will not wait for it.
    pub fn is_ready(&self) -> bool {
        self.at_hand.as_ref().is_some_and(|fetched| !fetched.is_spent())
    }
}

fn read_ahead(dataset: Dataset, mut index: usize) -> Ahead<'static, Result<Fetched>> {
    let (pool, merging) = (dataset.split.pool().clone(), dataset.split.merging());
    let spans_ahead = if dataset.split.is_remote() { NETWORK_SPANS_AHEAD } else { DISK_SPANS_AHEAD };
    let jobs = std::iter::from_fn(move || {
        let place = |index| dataset.position(index).and_then(|position| dataset.split.place(position));
        let first = (index < dataset.len()).then(|| place(index))?;
        index += 1;
        let mut span = match first {
            Ok(first) => Span::new(index - 1, first),
            Err(error) => return Some(Job::new(0, || Ok(Err(error)))),
        };
        while place(index).is_ok_and(|next| span.absorb(index, next, merging)) {
            index += 1;
        }
        let split = Arc::clone(&dataset.split);
        Some(Job::new(span.bytes(), move || Ok(Ok(split.read_span(span)))))
    });
    pool.ahead(jobs, MOST_READS_AHEAD, spans_ahead * merging.span_bytes)
}

impl Iterator for Samples {
    type Item = Result<Sample>;

    #[inline]
    fn next(&mut self) -> Option<Result<Sample>> {
        if !self.is_ready() {
            self.at_hand = None;
            match self.ahead.get_mut_or(|| read_ahead(self.dataset.clone(), self.next_index)).next()? {
                Ok(Ok(mut fetched)) => {
                    self.loans.retain(|loan| loan.strong_count() > 0);
                    self.loans.extend((self.loans.len() < MOST_LOANS).then(|| fetched.lend()));
                    self.at_hand = Some(fetched);
                }
                Ok(Err(misplaced)) => {
                    self.next_index += 1;
                    return Some(Err(misplaced));
                }
                Err(interrupted) => return Some(Err(interrupted)),
            }
        }
        let (index, place, extent) = self.at_hand.as_mut()?.next()?;
        self.next_index = index + 1;
        Some(extent.map(|extent| Sample::new(&self.dataset.split, &place, index, extent)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.dataset.len() - self.next_index, None)
    }
}
