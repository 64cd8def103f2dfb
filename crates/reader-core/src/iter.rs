//! Reading in sequence: large reads, made and checked on other threads ahead of the caller.

use std::iter::Peekable;
use std::sync::{Arc, Mutex, Weak};
use std::vec;

use bytes::Bytes;
use shardpack_runtime::{Ahead, Error, ErrorKind, Job, PerProcess, Pool, Result, lock};

use crate::dataset::Dataset;
use crate::sample::Sample;
use crate::spans::{Merging, Place, Span};
use crate::split::{Fetched, FetchedSample, Split};

/// The most that is read ahead, in spans of the largest size.
const DISK_SPANS_AHEAD: u64 = 4;
const NETWORK_SPANS_AHEAD: u64 = 16;
/// It bounds the jobs ahead where they are small, as in a sparse view.
const MAX_JOBS_AHEAD: usize = 64;
/// On a disk, a small read takes less than handing it to a thread, so a job has up to this many.
const DISK_READS_PER_JOB: usize = 128;
/// From this size on, a read gets a recycled buffer of its own.
const SMALL_SPAN_BYTES: u64 = 32 << 10;

/// Samples share the buffer of their span, which saves a copy. Once the caller keeps samples of
/// this many, further ones are copied, so that keeping a few does not keep the whole dataset.
const MAX_SHARED_BUFFERS: usize = 4;

type ReadAhead = Ahead<'static, Vec<Result<Fetched>>>;

impl Dataset {
    /// All samples in order, fetched ahead in large reads. A damaged sample gives an error in its
    /// place, and the rest still follow.
    pub fn iter(&self) -> Samples {
        Samples {
            dataset: self.clone(),
            next_index: 0,
            current: None,
            rest_of_job: vec::IntoIter::default(),
            shared_buffers: Vec::new(),
            ahead: PerProcess::new(),
        }
    }
}

impl IntoIterator for &Dataset {
    type Item = Result<Sample>;
    type IntoIter = Samples;

    fn into_iter(self) -> Samples {
        self.iter()
    }
}

/// The samples of a dataset in order; see [`Dataset::iter`].
pub struct Samples {
    dataset: Dataset,
    next_index: usize,
    current: Option<Fetched>,
    /// What came with it.
    rest_of_job: vec::IntoIter<Result<Fetched>>,
    shared_buffers: Vec<Weak<Bytes>>,
    /// A forked child has none of the threads, and starts reading ahead afresh.
    ahead: PerProcess<ReadAhead>,
}

impl Samples {
    #[inline]
    fn has_sample(&self) -> bool {
        matches!(&self.current, Some(fetched) if !fetched.is_empty())
    }

    /// Goes on to the next read, if there is one. An error takes the place of one sample, unless it
    /// is an interruption.
    fn advance(&mut self) -> Result<()> {
        self.current = None;
        if self.rest_of_job.len() == 0 {
            self.rest_of_job = self.next_job()?.into_iter();
        }
        match self.rest_of_job.next() {
            None => {}
            Some(Ok(mut fetched)) => {
                self.shared_buffers
                    .retain(|buffer| buffer.strong_count() > 0);
                if self.shared_buffers.len() < MAX_SHARED_BUFFERS {
                    self.shared_buffers.extend(fetched.share());
                }
                self.current = Some(fetched);
            }
            Some(Err(error)) => {
                self.next_index += 1;
                if ends_spans(&error) {
                    self.ahead = PerProcess::new();
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// The reads of the next job, or none at the end. Fails only if interrupted.
    fn next_job(&mut self) -> Result<Vec<Result<Fetched>>> {
        let start = || read_ahead(self.dataset.clone(), self.next_index);
        match self.ahead.get_mut_or(start).next() {
            None => Ok(Vec::new()),
            // The job has hung, which is the error of its first sample.
            Some(Err(error)) if error.kind() != ErrorKind::Interrupted => Ok(vec![Err(error)]),
            Some(result) => result,
        }
    }
}

impl Iterator for Samples {
    type Item = Result<Sample>;

    #[inline]
    fn next(&mut self) -> Option<Result<Sample>> {
        if !self.has_sample()
            && let Err(error) = self.advance()
        {
            return Some(Err(error));
        }
        let FetchedSample { tag, place, extent } = self.current.as_mut()?.next()?;
        self.next_index = tag + 1;
        Some(extent.map(|extent| Sample::new(&self.dataset.split, place.position, tag, extent)))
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
    #[inline]
    fn is_ready(&self) -> bool {
        self.has_sample() || self.rest_of_job.len() > 0
    }
}

/// The reads for a run of samples, which are tagged by index.
///
/// A sample that the index cannot place is an error among them. They end there if the storage is
/// at fault, since each further sample could wait out a timeout.
struct Spans<I: Iterator> {
    places: Peekable<I>,
    merging: Merging,
    has_ended: bool,
}

impl<I: Iterator<Item = (usize, Result<Place>)>> Iterator for Spans<I> {
    type Item = Result<Span>;

    fn next(&mut self) -> Option<Result<Span>> {
        if self.has_ended {
            return None;
        }
        let mut span = match self.places.next()? {
            (index, Ok(first)) => Span::new(index, first),
            (_, Err(error)) => {
                self.has_ended = ends_spans(&error);
                return Some(Err(error));
            }
        };
        while let Some(&(index, Ok(place))) = self.places.peek()
            && span.absorb(index, place, self.merging)
        {
            self.places.next();
        }
        Some(Ok(span))
    }
}

fn ends_spans(error: &Error) -> bool {
    error.kind() != ErrorKind::Data
}

fn read_ahead(dataset: Dataset, first_index: usize) -> ReadAhead {
    if !dataset.split.has_remote_pages {
        return start_reads(dataset, first_index);
    }
    // Planning the reads waits for the index. On the caller's thread, Ctrl-C would become one
    // sample's error, and wait its turn behind the reads that hang.
    let reads = Arc::new(Mutex::new(start_reads(dataset, first_index)));
    let steps = std::iter::repeat_with(move || {
        let reads = Arc::clone(&reads);
        Job::new(0, move || lock(&reads).next().unwrap_or(Ok(Vec::new())))
    });
    Pool::new(1).ahead(steps, 1, 0)
}

fn start_reads(dataset: Dataset, first_index: usize) -> ReadAhead {
    let split = Arc::clone(&dataset.split);
    let pool = split.pool().clone();
    let merging = split.merging();
    let (spans_ahead, reads_per_job) = if split.is_remote() {
        (NETWORK_SPANS_AHEAD, 1)
    } else {
        (DISK_SPANS_AHEAD, DISK_READS_PER_JOB)
    };
    let places = (first_index..dataset.len()).map(move |index| (index, dataset.place(index)));
    let mut spans = Spans {
        places: places.peekable(),
        merging,
        has_ended: false,
    };
    let jobs = std::iter::from_fn(move || {
        let mut reads = Vec::new();
        let mut bytes = 0;
        while reads.len() < reads_per_job
            && 2 * bytes < merging.span_bytes
            && let Some(span) = spans.next()
        {
            bytes += span.as_ref().map_or(0, Span::bytes);
            reads.push(span);
        }
        if reads.is_empty() {
            return None;
        }
        let split = Arc::clone(&split);
        Some(Job::new(bytes, move || Ok(read(&split, reads))))
    });
    pool.ahead(jobs, MAX_JOBS_AHEAD, spans_ahead * merging.span_bytes)
}

fn read(split: &Split, spans: Vec<Result<Span>>) -> Vec<Result<Fetched>> {
    let is_small =
        |span: &Result<Span>| matches!(span, Ok(span) if span.bytes() < SMALL_SPAN_BYTES);
    if spans.len() > 1 && spans.iter().all(is_small) {
        let spans: Vec<Span> = spans.into_iter().flatten().collect();
        return vec![Ok(split.read_spans(&spans))];
    }
    let read_one = |span: Result<Span>| Ok(split.read_span(span?));
    spans.into_iter().map(read_one).collect()
}
