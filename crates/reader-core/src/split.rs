//! An open split: from a position to its index and shard, and from there to checked bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_format::manifest::{Compression, Shard, Split as SplitRecord};
use shardpack_format::{Codec, limits};
use shardpack_runtime::memory::check_available;
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, PerProcess, Pool, Result, parallel_map, printable,
};
use shardpack_storage::{Cache, File, StoreExt, gather};

use crate::fetched::{Extent, Fetched, Member};
use crate::handles::Handles;
use crate::spans::{Merging, Place, Span};
use crate::{Catalog, SegmentIndex};

/// Reads in flight at once, which is also what hides a network's latency.
const DISK_THREADS: usize = 4;
const NETWORK_THREADS: usize = 32;
/// Half of what an index keeps, so that none is dropped before it is used.
const MAX_PAGES_AT_ONCE: usize = 512;

pub(crate) struct Split {
    pub(crate) catalog: Catalog,
    pub(crate) name: String,
    pub(crate) samples: u64,
    /// Each with the positions that it covers.
    pub(crate) segments: Vec<(Range<u64>, SegmentIndex)>,
    /// Whether a look at an index may wait for the network.
    pub(crate) has_remote_pages: bool,
    /// Whether a label is better taken from its sample, which is at hand, than from the index, where each sample
    /// of a shuffled batch would have another page to fetch and check.
    pub(crate) labels_from_samples: bool,
    codecs: Vec<Codec>,
    pub(crate) shards: Vec<Shard>,
    /// The position after each shard's last sample.
    shard_ends: Vec<u64>,
    cache: Option<Cache>,
    handles: PerProcess<Handles>,
    pool: PerProcess<Pool>,
}

impl Split {
    pub(crate) fn open(catalog: Catalog, name: &str, record: &SplitRecord) -> Result<Self> {
        let (mut segments, mut samples) = (Vec::new(), 0);
        for segment in &record.segments {
            segments.push((
                samples..samples + segment.samples(),
                catalog.index(segment)?,
            ));
            samples += segment.samples();
        }
        let shard_ends = record.shards().scan(0, |end, shard| {
            *end += shard.samples;
            Some(*end)
        });
        let files = record
            .shards()
            .map(|shard| (shard.blake3.as_str(), shard.bytes));
        let is_large = record
            .segments
            .iter()
            .any(|segment| segment.index.bytes > crate::index::SMALL_INDEX_BYTES);
        Ok(Self {
            has_remote_pages: is_large && catalog.store().is_remote(),
            labels_from_samples: is_large
                && !catalog.manifest().multi_label
                && record.shards().all(|shard| shard.owned),
            cache: catalog
                .cache()
                .map(|(place, most_bytes)| Cache::new(place, *most_bytes, files)),
            catalog,
            name: name.into(),
            samples,
            segments,
            codecs: record.segments.iter().map(Codec::new).collect(),
            shards: record.shards().cloned().collect(),
            shard_ends: shard_ends.collect(),
            handles: PerProcess::new(),
            pool: PerProcess::new(),
        })
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.catalog.shard_store().is_remote()
    }

    pub(crate) fn merging(&self) -> Merging {
        if self.is_remote() {
            Merging::NETWORK
        } else {
            Merging::DISK
        }
    }

    pub(crate) fn threads(&self) -> usize {
        if self.is_remote() {
            NETWORK_THREADS
        } else {
            DISK_THREADS
        }
    }

    pub(crate) fn pool(&self) -> &Pool {
        self.pool
            .get_or(|| Pool::for_reads(self.threads(), self.is_remote()))
    }

    /// The index that covers a position, and the position within it.
    #[inline]
    pub(crate) fn index(&self, position: u64) -> (&SegmentIndex, u64) {
        let (positions, index) =
            &self.segments[self.segments.partition_point(|(at, _)| at.end <= position)];
        (index, position - positions.start)
    }

    #[inline]
    pub(crate) fn codec(&self, position: u64) -> &Codec {
        &self.codecs[self.segments.partition_point(|(at, _)| at.end <= position)]
    }

    pub(crate) fn find(&self, key: &str) -> Result<Option<u64>> {
        for (positions, index) in &self.segments {
            if let Some(within) = index.find(key)? {
                return Ok(Some(positions.start + within));
            }
        }
        Ok(None)
    }

    /// Fetches the pages of the index that these samples need together, where each would be a round trip in turn.
    pub(crate) fn fetch_pages(&self, positions: impl Iterator<Item = u64>) -> Result<()> {
        let mut wanted = BTreeMap::new();
        for position in positions {
            let (index, within) = self.index(position);
            let pages = index
                .missing_pages(within)
                .into_iter()
                .zip([true, false])
                .filter(|&(_, is_row)| is_row || !self.labels_from_samples);
            wanted.extend(pages.filter_map(|(page, is_row)| {
                Some(((position - within, page?), (index, within, is_row)))
            }));
            if wanted.len() >= MAX_PAGES_AT_ONCE {
                break;
            }
        }
        let fetch = |&(index, within, is_row): &(&SegmentIndex, u64, bool)| match if is_row {
            index.row(within).err()
        } else {
            index.label(within).err()
        } {
            // Damage is reported for the sample that it concerns.
            Some(error) if error.kind() != ErrorKind::Data => Err(error),
            _ => Ok(()),
        };
        parallel_map(
            &Vec::from_iter(wanted.into_values()),
            4 * NETWORK_THREADS,
            fetch,
        )
        .map(drop)
    }

    #[inline]
    pub(crate) fn shard_of(&self, position: u64) -> usize {
        self.shard_ends.partition_point(|&end| end <= position)
    }

    #[inline]
    pub(crate) fn place(&self, position: u64) -> Result<Place> {
        let (index, within) = self.index(position);
        let place = Place {
            position,
            shard: self.shard_of(position),
            row: index.row(within)?,
        };
        let extent = place.row.range();
        if extent.end > self.shards[place.shard].bytes
            || extent.end - extent.start > limits::EXTENT_BYTES
        {
            return Err(self.blame(position, Error::data("the index puts it outside the shard")));
        }
        Ok(place)
    }

    /// One sample's checked extent, no longer compressed.
    #[inline]
    pub(crate) fn read(&self, place: &Place) -> Result<Bytes> {
        let extent = self.read_range(place.shard, place.row.range());
        let extent =
            extent.map_err(|error| self.blame(place.position, self.catalog.explain(error)))?;
        if place.row.check(&extent).is_ok() {
            self.decompress(place, extent)
        } else {
            self.read_again(place)
        }
    }

    #[inline]
    fn decompress(&self, place: &Place, extent: Bytes) -> Result<Bytes> {
        Ok(self.decompressed(place, &extent)?.unwrap_or(extent))
    }

    /// `None` if its shard is not compressed.
    #[inline]
    fn decompressed(&self, place: &Place, extent: &[u8]) -> Result<Option<Bytes>> {
        let compression = self.shards[place.shard].compression;
        let plain_bytes = compression.plain_bytes(extent).unwrap_or(0);
        check_available(plain_bytes).map_err(|error| self.blame(place.position, error))?;
        let plain = compression.decompress(extent);
        Ok(plain
            .map_err(|error| self.blame(place.position, Error::data(error)))?
            .map(Bytes::from))
    }

    /// Reads a span and checks its samples. One sample's damage does not spoil the others.
    pub(crate) fn read_span(&self, span: Span) -> Fetched {
        let (read, mut members) = (self.read_range(span.shard, span.range.clone()), Vec::new());
        self.check_span(
            &span,
            read.as_deref().map_err(Error::clone),
            0,
            &mut members,
        );
        Fetched::new(read.unwrap_or_default(), members)
    }

    /// As [`Self::read_span`], for small spans that then share one buffer. An allocation for each, which another
    /// thread frees, would cost as much as their reads.
    pub(crate) fn read_spans(&self, spans: &[Span]) -> Fetched {
        let mut members = Vec::with_capacity(spans.len());
        let bytes = gather(
            spans.iter().map(Span::bytes).sum::<u64>() as usize,
            |buffer| {
                for span in spans {
                    let start = buffer.len();
                    let read = self
                        .file(span.shard)
                        .and_then(|file| file.read_onto(span.range.clone(), buffer));
                    self.check_span(span, read.map(|()| &buffer[start..]), start, &mut members);
                }
            },
        );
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
        members.extend(span.members.iter().map(|&(tag, place)| {
            let within = span.within(&place);
            let extent = match read.as_ref().map(|bytes| &bytes[within.clone()]) {
                Err(error) => Extent::Apart(Err(self.blame(place.position, error.clone()))),
                Ok(stored) if place.row.check(stored).is_err() => {
                    Extent::Apart(self.read_again(&place))
                }
                Ok(_) if is_plain => Extent::Within(start + within.start..start + within.end),
                Ok(stored) => Extent::Apart(
                    self.decompressed(&place, stored)
                        .map(Option::unwrap_or_default),
                ),
            };
            (tag, place, extent)
        }));
    }

    #[inline]
    fn read_range(&self, shard: usize, range: Range<u64>) -> Result<Bytes> {
        check_available(range.end - range.start)?;
        self.file(shard)?.read(range)
    }

    #[inline]
    fn file(&self, shard: usize) -> Result<Arc<dyn File>> {
        self.handles().get(shard, || {
            let (
                store,
                Shard {
                    path,
                    bytes,
                    blake3,
                    ..
                },
            ) = (
                self.catalog.shard_store().clone(),
                self.shards[shard].clone(),
            );
            let open = move || store.open(&path, bytes);
            match &self.cache {
                Some(cache) => Ok(cache.file(&blake3, bytes, open)),
                None => open(),
            }
        })
    }

    #[inline]
    fn handles(&self) -> &Handles {
        self.handles.get_or(|| Handles::new(self.shards.len()))
    }

    /// Bytes can be damaged on their way, so the shard is only blamed after a second read.
    #[cold]
    fn read_again(&self, place: &Place) -> Result<Bytes> {
        self.file(place.shard)
            .iter()
            .for_each(|file| file.forget(place.row.range()));
        self.handles().close(place.shard);
        self.read_range(place.shard, place.row.range())
            .and_then(|extent| {
                place
                    .row
                    .check(&extent)
                    .map(|()| extent)
                    .map_err(Error::data)
            })
            .map_err(|error| self.blame(place.position, self.catalog.explain(error)))
            .and_then(|extent| self.decompress(place, extent))
    }

    /// Names the sample in an error about it.
    #[cold]
    pub(crate) fn blame(&self, position: u64, error: Error) -> Error {
        let is_unreachable = matches!(error.kind(), ErrorKind::Storage | ErrorKind::Interrupted);
        if is_unreachable && self.has_remote_pages {
            // Asking the index for each sample's key would wait for the same storage again.
            return error.at(format!(
                "{}, sample {position}",
                self.describe_shard(position)
            ));
        }
        error.at(self.describe(position))
    }

    fn describe_shard(&self, position: u64) -> String {
        self.catalog
            .shard_store()
            .describe(&self.shards[self.shard_of(position)].path)
    }

    /// A sample's shard, key and source path, as far as the index still gives them.
    pub(crate) fn describe(&self, position: u64) -> String {
        let (index, within) = self.index(position);
        let shard = self.describe_shard(position);
        let sample = index.key(within).map_or_else(
            |_| format!("sample {position}"),
            |key| format!("key {key:?}"),
        );
        match self.source_path(position) {
            Ok(Some(path)) => format!("{shard}, {sample} (packed from {})", printable(path)),
            _ => format!("{shard}, {sample}"),
        }
    }

    pub(crate) fn source_path(&self, position: u64) -> Result<Option<Vec<u8>>> {
        let (index, within) = self.index(position);
        Ok(index
            .sources(within)?
            .into_iter()
            .next()
            .map(|source| source.path))
    }
}
