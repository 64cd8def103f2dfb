//! Reading in sequence: large reads, made and checked on other threads ahead of the caller.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::vec;

use bytes::Bytes;
use shardpack_runtime::{Ahead, Error, ErrorKind, Job, PerProcess, Pool, Result};

use crate::fetched::Fetched;
use crate::spans::Span;
use crate::split::Split;
use crate::{Dataset, Sample};

/// The most that is read ahead, in spans of the largest size.
const DISK_SPANS_AHEAD: u64 = 4;
const NETWORK_SPANS_AHEAD: u64 = 16;
/// It bounds the jobs ahead where they are small, as in a sparse view.
const MAX_JOBS_AHEAD: usize = 64;
/// On a disk, a small read takes less than handing it to a thread, so a job has up to this many.
const DISK_READS_PER_JOB: usize = 128;
/// From this size on, a read gets a recycled buffer of its own.
const SMALL_SPAN_BYTES: u64 = 32 << 10;

/// Samples share the memory of their span, which saves a copy. Once the caller keeps samples of this
/// many spans, further ones are copied, so that keeping a few does not keep the whole dataset.
const MAX_LOANS: usize = 4;

type ReadAhead = Ahead<'static, Vec<Result<Fetched>>>;

/// The samples of a dataset in order; see [`Dataset::iter`].
pub struct Samples {
    dataset: Dataset,
    next_index: usize,
    at_hand: Option<Fetched>,
    /// What came with it.
    rest_of_job: vec::IntoIter<Result<Fetched>>,
    loans: Vec<Weak<Bytes>>,
    /// A forked child has none of the threads, and starts reading ahead afresh.
    ahead: PerProcess<ReadAhead>,
}

impl Samples {
    pub(crate) fn new(dataset: Dataset) -> Self {
        Self {
            dataset,
            next_index: 0,
            at_hand: None,
            rest_of_job: vec::IntoIter::default(),
            loans: Vec::new(),
            ahead: PerProcess::new(),
        }
    }

    #[inline]
    fn has_sample(&self) -> bool {
        self.at_hand
            .as_ref()
            .is_some_and(|fetched| !fetched.is_spent())
    }
}

/// The reads for the samples from `index` on. A sample that the index cannot place is an error among them.
/// They end there if the storage is at fault, since each further sample could wait out a timeout.
fn spans(dataset: Dataset, mut index: usize) -> impl Iterator<Item = Result<Span>> {
    let (merging, length) = (dataset.split.merging(), dataset.len());
    let place = move |index| {
        dataset
            .position(index)
            .and_then(|position| dataset.split.place(position))
    };
    let mut places = (index..length).map(place).peekable();
    let mut has_ended = false;
    std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let first = places.next()?;
        has_ended = first.as_ref().is_err_and(ends_spans);
        index += 1;
        Some(first.map(|first| {
            let mut span = Span::new(index - 1, first);
            while places
                .next_if(|next| {
                    next.as_ref()
                        .is_ok_and(|&next| span.absorb(index, next, merging))
                })
                .is_some()
            {
                index += 1;
            }
            span
        }))
    })
}

fn ends_spans(error: &Error) -> bool {
    error.kind() != ErrorKind::Data
}

fn read_ahead(dataset: Dataset, index: usize) -> ReadAhead {
    if !dataset.split.has_remote_pages {
        return start_reads(dataset, index);
    }
    // Planning the reads waits for the index. On the caller's thread, Ctrl-C would become one sample's error,
    // and wait its turn behind the reads that hang.
    let reads = Arc::new(Mutex::new(start_reads(dataset, index)));
    let steps = std::iter::repeat_with(move || {
        let reads = Arc::clone(&reads);
        Job::new(0, move || {
            let next = reads.lock().unwrap_or_else(PoisonError::into_inner).next();
            next.unwrap_or(Ok(Vec::new()))
        })
    });
    Pool::new(1).ahead(steps, 1, 0)
}

fn start_reads(dataset: Dataset, index: usize) -> ReadAhead {
    let split = Arc::clone(&dataset.split);
    let (pool, span_bytes) = (split.pool().clone(), split.merging().span_bytes);
    let (spans_ahead, per_job) = if split.is_remote() {
        (NETWORK_SPANS_AHEAD, 1)
    } else {
        (DISK_SPANS_AHEAD, DISK_READS_PER_JOB)
    };
    let mut spans = spans(dataset, index);
    let jobs = std::iter::from_fn(move || {
        let (mut reads, mut bytes) = (Vec::new(), 0);
        while reads.len() < per_job
            && 2 * bytes < span_bytes
            && let Some(span) = spans.next()
        {
            bytes += span.as_ref().map_or(0, Span::bytes);
            reads.push(span);
        }
        let split = (!reads.is_empty()).then(|| Arc::clone(&split))?;
        Some(Job::new(bytes, move || Ok(read(&split, reads))))
    });
    pool.ahead(jobs, MAX_JOBS_AHEAD, spans_ahead * span_bytes)
}

fn read(split: &Split, spans: Vec<Result<Span>>) -> Vec<Result<Fetched>> {
    let is_small = |span: &Result<Span>| {
        span.as_ref()
            .is_ok_and(|span| span.bytes() < SMALL_SPAN_BYTES)
    };
    if spans.len() > 1 && spans.iter().all(is_small) {
        return vec![Ok(
            split.read_spans(&Vec::from_iter(spans.into_iter().flatten()))
        )];
    }
    spans
        .into_iter()
        .map(|span| Ok(split.read_span(span?)))
        .collect()
}

impl Iterator for Samples {
    type Item = Result<Sample>;

    #[inline]
    fn next(&mut self) -> Option<Result<Sample>> {
        if !self.has_sample() {
            self.at_hand = None;
            if self.rest_of_job.len() == 0 {
                match self
                    .ahead
                    .get_mut_or(|| read_ahead(self.dataset.clone(), self.next_index))
                    .next()?
                {
                    Ok(fetched) => self.rest_of_job = fetched.into_iter(),
                    Err(error) if error.kind() == ErrorKind::Interrupted => {
                        return Some(Err(error));
                    }
                    // The job has hung, which is the error of its first sample.
                    Err(error) => self.rest_of_job = vec![Err(error)].into_iter(),
                }
            }
            match self.rest_of_job.next()? {
                Ok(mut fetched) => {
                    self.loans.retain(|loan| loan.strong_count() > 0);
                    self.loans.extend(
                        (self.loans.len() < MAX_LOANS)
                            .then(|| fetched.lend())
                            .flatten(),
                    );
                    self.at_hand = Some(fetched);
                }
                Err(misplaced) => {
                    self.next_index += 1;
                    if ends_spans(&misplaced) {
                        self.ahead = PerProcess::new();
                    }
                    return Some(Err(misplaced));
                }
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

/// What the Python bindings ask of [`Samples`].
pub trait SamplesExt {
    /// Whether the next sample is at hand, so that [`Iterator::next`] will not wait for it.
    fn is_ready(&self) -> bool;
}

impl SamplesExt for Samples {
    fn is_ready(&self) -> bool {
        self.has_sample() || self.rest_of_job.len() > 0
    }
}
