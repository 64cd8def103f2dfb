//! Reading in sequence: large reads, made and checked on other threads ahead of the caller.

use std::collections::VecDeque;
use std::sync::Arc;

use shardpack_storage::{Ahead, Job, PerProcess, Result};

use crate::spans::Span;
use crate::{Dataset, Sample};

/// The most that is read ahead, in spans of the largest size.
const DISK_SPANS_AHEAD: u64 = 3;
const NETWORK_SPANS_AHEAD: u64 = 16;
/// It bounds the reads ahead where they are small, as in a sparse view.
const MOST_READS_AHEAD: usize = 64;

type Batch = Vec<Result<Sample>>;

/// The samples of a dataset in order; see [`Dataset::iter`].
pub struct Samples {
    dataset: Dataset,
    next_index: usize,
    ready: VecDeque<Result<Sample>>,
    /// A forked child has none of the threads, and starts reading ahead afresh.
    ahead: PerProcess<Ahead<'static, Batch>>,
}

impl Samples {
    pub(crate) fn new(dataset: Dataset) -> Self {
        Self { dataset, next_index: 0, ready: VecDeque::new(), ahead: PerProcess::new() }
    }

    /// Whether the next sample is at hand, so that [`Iterator::next`] will not wait for it.
    pub fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }
}

fn read_ahead(dataset: Dataset, mut index: usize) -> Ahead<'static, Batch> {
    let (pool, merging) = (dataset.split.pool().clone(), dataset.split.merging());
    let spans_ahead = if dataset.split.is_remote() { NETWORK_SPANS_AHEAD } else { DISK_SPANS_AHEAD };
    let jobs = std::iter::from_fn(move || {
        let place = |index| dataset.position(index).and_then(|position| dataset.split.place(position));
        let first = (index < dataset.len()).then(|| place(index))?;
        index += 1;
        let mut span = match first {
            Ok(first) => Span::new(index - 1, first),
            Err(error) => return Some(Job::new(0, || Ok(vec![Err(error)]))),
        };
        while place(index).is_ok_and(|next| span.absorb(index, next, merging)) {
            index += 1;
        }
        let split = Arc::clone(&dataset.split);
        Some(Job::new(span.bytes(), move || {
            let extents = span.members.iter().zip(split.read_span(&span));
            Ok(extents
                .map(|((index, place), extent)| Ok(Sample::new(&split, place, *index, extent?)))
                .collect())
        }))
    });
    pool.ahead(jobs, MOST_READS_AHEAD, spans_ahead * merging.span_bytes)
}

impl Iterator for Samples {
    type Item = Result<Sample>;

    fn next(&mut self) -> Option<Result<Sample>> {
        if self.ready.is_empty() {
            match self.ahead.get_mut_or(|| read_ahead(self.dataset.clone(), self.next_index)).next()? {
                Ok(batch) => self.ready = batch.into(),
                Err(error) => return Some(Err(error)),
            }
        }
        self.next_index += 1;
        Some(self.ready.pop_front()?.map(Sample::into_owned))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.dataset.len() - self.next_index, None)
    }
}
