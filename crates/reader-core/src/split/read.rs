//! Reads samples from a split's shards, checks them, and decompresses them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_format::manifest::Compression;
use shardpack_runtime::{Error, ErrorExt, Result, memory};
use shardpack_storage::{File, StoreExt, gather};

use super::Split;
use super::fetched::{Extent, Fetched, Member};
use super::open_shards::OpenShards;
use crate::spans::{Place, Span};

impl Split {
    /// One sample's checked extent, no longer compressed.
    #[inline]
    pub(crate) fn read(&self, place: &Place) -> Result<Bytes> {
        let stored = self.read_range(place.shard, place.row.range());
        let stored = stored.map_err(|error| self.failed_read(place, error))?;
        self.check(place, stored)
    }

    #[inline]
    fn check(&self, place: &Place, stored: Bytes) -> Result<Bytes> {
        if place.row.check(&stored).is_err() {
            return self.read_again(place);
        }
        Ok(self.decompress(place, &stored)?.unwrap_or(stored))
    }

    /// As [`Self::read_span`], for samples that will not share a buffer. Large ones are read
    /// straight into their own.
    pub(crate) fn read_span_apart(&self, span: Span) -> Fetched {
        let Some(extents) = span.large_extents() else {
            return self.read_span(span);
        };
        let file = self.file(span.shard);
        let mut members = Vec::with_capacity(extents.len());
        match file.and_then(|file| file.read_parts(&extents)) {
            Ok(parts) => {
                for (&(tag, place), stored) in span.members.iter().zip(parts) {
                    let extent = Extent::Apart(self.check(&place, stored));
                    members.push(Member { tag, place, extent });
                }
            }
            Err(error) => self.check_span(&span, Err(error), 0, &mut members),
        }
        Fetched::new(Bytes::new(), members)
    }

    /// Reads a span and checks its samples. One sample's damage does not spoil the others.
    pub(crate) fn read_span(&self, span: Span) -> Fetched {
        let read = self.read_range(span.shard, span.range.clone());
        let mut members = Vec::new();
        self.check_span(
            &span,
            read.as_deref().map_err(Error::clone),
            0,
            &mut members,
        );
        Fetched::new(read.unwrap_or_default(), members)
    }

    /// As [`Self::read_span`], for small spans that then share one buffer. An allocation for each,
    /// which another thread frees, would cost as much as their reads.
    pub(crate) fn read_spans(&self, spans: &[Span]) -> Fetched {
        let mut members = Vec::with_capacity(spans.len());
        let total_bytes: u64 = spans.iter().map(Span::bytes).sum();
        let bytes = gather(total_bytes as usize, |buffer| {
            for span in spans {
                let start = buffer.len();
                let file = self.file(span.shard);
                let read = file.and_then(|file| file.read_onto(span.range.clone(), buffer));
                self.check_span(span, read.map(|()| &buffer[start..]), start, &mut members);
            }
        });
        Fetched::new(bytes, members)
    }

    /// Adds a span's samples to `members`. What was read of it lies at `start` in their buffer.
    #[inline]
    fn check_span(
        &self,
        span: &Span,
        read: Result<&[u8]>,
        start: usize,
        members: &mut Vec<Member>,
    ) {
        let read = read.map_err(|error| self.catalog.explain(error));
        let is_plain = self.shards[span.shard].compression == Compression::None;
        let check = |place: &Place| {
            let within = span.within(place);
            let stored = match &read {
                Ok(bytes) => &bytes[within.clone()],
                Err(error) => {
                    return Extent::Apart(Err(self.add_context(place.position, error.clone())));
                }
            };
            if place.row.check(stored).is_err() {
                Extent::Apart(self.read_again(place))
            } else if is_plain {
                Extent::Within(start + within.start..start + within.end)
            } else {
                let plain = self.decompress(place, stored);
                Extent::Apart(plain.map(Option::unwrap_or_default))
            }
        };
        members.reserve(span.members.len());
        for &(tag, place) in &span.members {
            let extent = check(&place);
            members.push(Member { tag, place, extent });
        }
    }

    /// Bytes can be damaged on their way, so the shard counts as damaged only after a second read.
    #[cold]
    fn read_again(&self, place: &Place) -> Result<Bytes> {
        if let Ok(file) = self.file(place.shard) {
            file.forget(place.row.range());
        }
        self.open_shards().close(place.shard);
        let stored = self.read_range(place.shard, place.row.range());
        let stored = stored.map_err(|error| self.failed_read(place, error))?;
        if let Err(mismatch) = place.row.check(&stored) {
            return Err(self.failed_read(place, Error::data(mismatch)));
        }
        Ok(self.decompress(place, &stored)?.unwrap_or(stored))
    }

    #[cold]
    fn failed_read(&self, place: &Place, error: Error) -> Error {
        self.add_context(place.position, self.catalog.explain(error))
    }

    /// `None` if its shard is not compressed.
    #[inline]
    fn decompress(&self, place: &Place, stored: &[u8]) -> Result<Option<Bytes>> {
        let add_context = |error| self.add_context(place.position, error);
        let compression = self.shards[place.shard].compression;
        let plain_bytes = compression.plain_bytes(stored).unwrap_or(0);
        memory::check_available(plain_bytes).map_err(add_context)?;
        match compression.decompress(stored) {
            Ok(plain) => Ok(plain.map(Bytes::from)),
            Err(error) => Err(add_context(Error::data(error))),
        }
    }

    #[inline]
    fn read_range(&self, shard: usize, range: Range<u64>) -> Result<Bytes> {
        memory::check_available(range.end - range.start)?;
        self.file(shard)?.read(range)
    }

    #[inline]
    fn file(&self, shard: usize) -> Result<Arc<dyn File>> {
        self.open_shards().get(shard, || self.open_file(shard))
    }

    fn open_file(&self, shard: usize) -> Result<Arc<dyn File>> {
        let shard = &self.shards[shard];
        let store = self.catalog.shard_store().clone();
        let path = shard.path.clone();
        let bytes = shard.bytes;
        let open = move || store.open(&path, bytes);
        match &self.cache {
            Some(cache) => Ok(cache.file(&shard.blake3, bytes, open)),
            None => open(),
        }
    }

    #[inline]
    fn open_shards(&self) -> &OpenShards {
        let make = || OpenShards::new(self.shards.len());
        self.open_shards.get_or(make)
    }
}
