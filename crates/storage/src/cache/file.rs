//! A file whose reads go through a cache.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

use bytes::Bytes;
use shardpack_runtime::{PerProcess, Result, interrupt, lock, with_helper};

use super::chunk::{CHUNK_BYTES, ChunkId, ChunkStore};
use crate::{File, FileSlot, buffer};

type Open = Box<dyn Fn() -> Result<Arc<dyn File>> + Send + Sync>;

pub(super) struct CachedFile {
    pub(super) store: Arc<dyn ChunkStore>,
    pub(super) in_flight: Arc<PerProcess<InFlight>>,
    pub(super) hash: Arc<str>,
    pub(super) bytes: u64,
    pub(super) open: Open,
    pub(super) source: FileSlot,
}

/// The chunks on their way from the source. Neighbouring reads share a chunk, and only one fetches
/// it.
#[derive(Default)]
pub(super) struct InFlight {
    /// Each by its file's hash and its number.
    chunks: Mutex<HashSet<(Arc<str>, u64)>>,
    arrived: Condvar,
}

/// Chunks that this thread is fetching, until it is dropped.
struct Claim<'a> {
    file: &'a CachedFile,
    chunks: Range<u64>,
}

/// What a read wants of one chunk.
struct Piece {
    chunk: u64,
    bytes: Option<Bytes>,
}

impl CachedFile {
    fn source(&self) -> Result<Arc<dyn File>> {
        self.source.get_or_open(&self.open)
    }

    fn in_flight(&self) -> &InFlight {
        self.in_flight.get_or(InFlight::default)
    }

    fn id(&self, number: u64) -> ChunkId<'_> {
        ChunkId {
            hash: &self.hash,
            number,
        }
    }

    /// Where some consecutive chunks lie in the file.
    fn span(&self, chunks: Range<u64>) -> Range<u64> {
        let end = self.bytes.min(chunks.end * CHUNK_BYTES);
        chunks.start * CHUNK_BYTES..end
    }

    fn cached(&self, chunk: u64, wanted: &Range<u64>) -> Option<Bytes> {
        let span = self.span(chunk..chunk + 1);
        let part = part_within(&span, wanted);
        self.store.get(self.id(chunk), span.end - span.start, part)
    }

    /// Claims the first run of these chunks that no other thread is fetching.
    fn claim(&self, mut missing: impl Iterator<Item = u64>) -> Option<Claim<'_>> {
        let mut in_flight = lock(&self.in_flight().chunks);
        let mut try_claim = |chunk| in_flight.insert((Arc::clone(&self.hash), chunk));
        let first = missing.find(|&chunk| try_claim(chunk))?;
        let mut end = first + 1;
        while missing.next() == Some(end) && try_claim(end) {
            end += 1;
        }
        Some(Claim {
            file: self,
            chunks: first..end,
        })
    }

    /// Waits a short while for another thread to fetch a chunk. Fails if interrupted.
    fn wait_for(&self, chunk: u64) -> Result<()> {
        let InFlight { chunks, arrived } = self.in_flight();
        let awaited = (Arc::clone(&self.hash), chunk);
        let is_in_flight = |chunks: &mut HashSet<_>| chunks.contains(&awaited);
        drop(arrived.wait_timeout_while(lock(chunks), interrupt::SLICE, is_in_flight));
        interrupt::check()
    }

    /// Reads a run of chunks with one request, and gives what is wanted of each. They are read
    /// whole only if the cache is to `keep` them.
    fn fetch(&self, chunks: Range<u64>, wanted: &Range<u64>, keep: bool) -> Result<Vec<Bytes>> {
        let mut range = self.span(chunks.clone());
        if !keep {
            range = intersection(&range, wanted);
        }
        let bytes = self.source()?.read(range.clone())?;
        let slice = |of_file: &Range<u64>| {
            let Range { start, end } = part_within(&range, of_file);
            bytes.slice(start as usize..end as usize)
        };
        let mut pieces = Vec::with_capacity((chunks.end - chunks.start) as usize);
        for chunk in chunks {
            let span = self.span(chunk..chunk + 1);
            if keep {
                self.store.put(self.id(chunk), &slice(&span));
            }
            pieces.push(slice(&intersection(&span, wanted)));
        }
        Ok(pieces)
    }

    /// Gets the bytes of all pieces, and says whether any chunk was fetched for the cache.
    fn fill(&self, pieces: &mut [Piece], wanted: &Range<u64>) -> Result<bool> {
        let mut has_cached = false;
        loop {
            for piece in pieces.iter_mut().filter(|piece| piece.bytes.is_none()) {
                piece.bytes = self.cached(piece.chunk, wanted);
            }
            let Some(first) = missing(pieces).next() else {
                return Ok(has_cached);
            };
            let span = self.span(first..first + 1);
            if !self.store.has_room(span.end - span.start) {
                let run = first_run(first, missing(pieces));
                let fetched = self.fetch(run, wanted, false)?;
                set_pieces(pieces, first, fetched);
            } else if let Some(claim) = self.claim(missing(pieces)) {
                has_cached = true;
                let fetched = with_helper(|| self.fetch(claim.chunks.clone(), wanted, true))?;
                set_pieces(pieces, claim.chunks.start, fetched);
            } else {
                self.wait_for(first)?;
            }
        }
    }
}

impl File for CachedFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() || range.end > self.bytes {
            return self.source()?.read(range);
        }
        let mut pieces: Vec<Piece> = chunks_of(&range)
            .map(|chunk| Piece { chunk, bytes: None })
            .collect();
        let has_cached = self.fill(&mut pieces, &range)?;
        // A slice would keep its whole chunk, or a whole request, alive.
        let mut whole = buffer::take((range.end - range.start) as usize);
        for bytes in pieces.into_iter().filter_map(|piece| piece.bytes) {
            whole.extend_from_slice(&bytes);
        }
        // Each worker would otherwise keep the buffers of its busiest moment, on top of the cache.
        if has_cached && lock(&self.in_flight().chunks).is_empty() {
            buffer::free_spares(CHUNK_BYTES as usize);
        }
        Ok(buffer::share(whole))
    }

    fn forget(&self, range: Range<u64>) {
        for chunk in chunks_of(&range) {
            self.store.remove(self.id(chunk));
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let InFlight { chunks, arrived } = self.file.in_flight();
        lock(chunks)
            .retain(|(hash, chunk)| !self.chunks.contains(chunk) || *hash != self.file.hash);
        arrived.notify_all();
    }
}

/// The chunks of the pieces that have no bytes yet.
fn missing(pieces: &[Piece]) -> impl Iterator<Item = u64> {
    pieces
        .iter()
        .filter(|piece| piece.bytes.is_none())
        .map(|piece| piece.chunk)
}

/// As many of `chunks` as count up from `first` without a gap.
fn first_run(first: u64, mut chunks: impl Iterator<Item = u64>) -> Range<u64> {
    let mut end = first;
    while chunks.next() == Some(end) {
        end += 1;
    }
    first..end
}

fn set_pieces(pieces: &mut [Piece], first_chunk: u64, fetched: Vec<Bytes>) {
    let start = (first_chunk - pieces[0].chunk) as usize;
    for (piece, bytes) in pieces[start..].iter_mut().zip(fetched) {
        piece.bytes = Some(bytes);
    }
}

fn chunks_of(range: &Range<u64>) -> Range<u64> {
    range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES)
}

fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The part of `outer` that `other` covers, counted from the start of `outer`.
fn part_within(outer: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    let shared = intersection(outer, other);
    shared.start - outer.start..shared.end - outer.start
}
