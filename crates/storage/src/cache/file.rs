//! A file whose reads go through a cache.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use bytes::Bytes;
use shardpack_runtime::{Result, interrupt, lock, with_helper};

use super::{CHUNK_BYTES, Cache};
use crate::{File, FileSlot, buffer};

type Open = Box<dyn Fn() -> Result<Arc<dyn File>> + Send + Sync>;

pub(super) struct CachedFile {
    cache: Cache,
    hash: Arc<str>,
    bytes: u64,
    open: Open,
    source: FileSlot,
}

/// The chunks on their way from the source. Neighbouring reads share a chunk, and only one fetches it.
#[derive(Default)]
pub(super) struct Fetching {
    chunks: Mutex<HashSet<(Arc<str>, u64)>>,
    arrived: Condvar,
}

/// Chunks that this thread is fetching, until it is dropped.
struct Claim<'a>(&'a CachedFile, Range<u64>);

impl CachedFile {
    pub(super) fn new(cache: Cache, hash: &str, bytes: u64, open: Open) -> Self {
        Self {
            cache,
            hash: hash.into(),
            bytes,
            open,
            source: FileSlot::default(),
        }
    }

    fn source(&self) -> Result<Arc<dyn File>> {
        self.source.get_or_open(&self.open)
    }

    fn fetching(&self) -> &Fetching {
        self.cache.fetching.get_or(Fetching::default)
    }

    /// Where some consecutive chunks lie in the file.
    fn span(&self, chunks: Range<u64>) -> Range<u64> {
        chunks.start * CHUNK_BYTES..self.bytes.min(chunks.end * CHUNK_BYTES)
    }

    fn cached(&self, chunk: u64, wanted: &Range<u64>) -> Option<Bytes> {
        let span = self.span(chunk..chunk + 1);
        self.cache.shelf.get(
            (&self.hash, chunk),
            span.end - span.start,
            overlap(&span, wanted),
        )
    }

    /// Claims the first run of these chunks that are missing and that no other thread is fetching.
    fn claim(&self, mut missing: impl Iterator<Item = u64>) -> Option<Claim<'_>> {
        let mut fetching = lock(&self.fetching().chunks);
        let first = missing.find(|&chunk| fetching.insert((Arc::clone(&self.hash), chunk)))?;
        let follows = |(expected, chunk): &(u64, u64)| {
            expected == chunk && fetching.insert((Arc::clone(&self.hash), *chunk))
        };
        let more = (first + 1..).zip(missing).take_while(follows).count() as u64;
        Some(Claim(self, first..first + 1 + more))
    }

    /// Waits a short while for another thread to fetch a chunk. Fails if interrupted.
    fn wait_for(&self, chunk: u64) -> Result<()> {
        let (Fetching { chunks, arrived }, awaited) =
            (self.fetching(), (Arc::clone(&self.hash), chunk));
        drop(
            arrived
                .wait_timeout_while(lock(chunks), interrupt::SLICE, |all| all.contains(&awaited)),
        );
        interrupt::check()
    }

    /// Reads a run of chunks with one request: whole if the cache will take them, else just what is wanted.
    fn fetch(&self, chunks: Range<u64>, wanted: &Range<u64>, keep: bool) -> Result<Vec<Bytes>> {
        let span = self.span(chunks.clone());
        let range = if keep {
            span
        } else {
            span.start.max(wanted.start)..span.end.min(wanted.end)
        };
        let bytes = self.source()?.read(range.clone())?;
        let part = |of: Range<u64>| {
            let Range { start, end } = overlap(&range, &of);
            bytes.slice(start as usize..end as usize)
        };
        let each = chunks.map(|chunk| {
            let span = self.span(chunk..chunk + 1);
            if keep {
                self.cache
                    .shelf
                    .put((&self.hash, chunk), &part(span.clone()));
            }
            part(span.start.max(wanted.start)..span.end.min(wanted.end))
        });
        Ok(each.collect())
    }
}

/// The part of `outer` that `other` covers, counted from the start of `outer`.
fn overlap(outer: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    other.start.max(outer.start) - outer.start..other.end.min(outer.end) - outer.start
}

fn chunks_of(range: &Range<u64>) -> Range<u64> {
    range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES)
}

impl File for CachedFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() || range.end > self.bytes {
            return self.source()?.read(range);
        }
        let chunks = chunks_of(&range);
        let mut parts: Vec<(u64, Option<Bytes>)> =
            chunks.clone().map(|chunk| (chunk, None)).collect();
        let mut has_filled = false;
        loop {
            parts
                .iter_mut()
                .filter(|(_, part)| part.is_none())
                .for_each(|(chunk, part)| *part = self.cached(*chunk, &range));
            let missing = || {
                parts
                    .iter()
                    .filter(|(_, part)| part.is_none())
                    .map(|&(chunk, _)| chunk)
            };
            let Some(first) = missing().next() else { break };
            let has_room = self
                .cache
                .shelf
                .has_room(CHUNK_BYTES.min(self.bytes - first * CHUNK_BYTES));
            let (run, fetched) = if !has_room {
                let in_a_row = (first..)
                    .zip(missing())
                    .take_while(|(expected, chunk)| expected == chunk);
                let run = first..first + in_a_row.count() as u64;
                (run.clone(), self.fetch(run, &range, false)?)
            } else if let Some(claim) = self.claim(missing()) {
                has_filled = true;
                (
                    claim.1.clone(),
                    with_helper(|| self.fetch(claim.1.clone(), &range, true))?,
                )
            } else {
                self.wait_for(first)?;
                continue;
            };
            run.zip(fetched)
                .for_each(|(chunk, bytes)| parts[(chunk - chunks.start) as usize].1 = Some(bytes));
        }
        // A slice would keep its whole chunk, or a whole request, alive.
        let mut whole = buffer::take((range.end - range.start) as usize);
        parts
            .iter()
            .flat_map(|(_, part)| part)
            .for_each(|part| whole.extend_from_slice(part));
        drop(parts);
        // Each worker would otherwise keep the buffers of its busiest moment, on top of the cache.
        if has_filled && lock(&self.fetching().chunks).is_empty() {
            buffer::free_spares(CHUNK_BYTES as usize);
        }
        Ok(buffer::share(whole))
    }

    fn forget(&self, range: Range<u64>) {
        chunks_of(&range).for_each(|chunk| self.cache.shelf.remove((&self.hash, chunk)));
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Self(file, chunks) = self;
        lock(&file.fetching().chunks)
            .retain(|(hash, chunk)| !(chunks.contains(chunk) && *hash == file.hash));
        file.fetching().arrived.notify_all();
    }
}
