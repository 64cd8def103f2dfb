//! An open split: from a position to its index and shard, and from there to checked bytes.

mod entry_points;
mod fetched;
mod open_shards;
mod read;

use std::collections::BTreeMap;
use std::ops::Range;

use shardpack_format::manifest::{Shard, Split as SplitRecord};
use shardpack_format::{Codec, limits};
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, PerProcess, Pool, Result, parallel_map, printable,
};
use shardpack_storage::{Cache, StoreExt};

pub(crate) use self::fetched::{Fetched, FetchedSample};
use self::open_shards::OpenShards;
use crate::catalog::Catalog;
use crate::index::{MAX_CACHED_PAGES, SMALL_INDEX_BYTES, SegmentIndex};
use crate::spans::{Merging, Place};

/// Reads in flight at once, which is also what hides a network's latency.
const DISK_THREADS: usize = 4;
const NETWORK_THREADS: usize = 32;
/// Half of what an index keeps, so that none is dropped before it is used.
const MAX_PAGES_AT_ONCE: usize = MAX_CACHED_PAGES / 2;

pub(crate) struct Split {
    pub(crate) catalog: Catalog,
    pub(crate) name: String,
    pub(crate) samples: u64,
    pub(crate) segments: Vec<OpenSegment>,
    /// Whether a look at an index may wait for the network.
    pub(crate) has_remote_pages: bool,
    /// Whether a label is better taken from its sample, which is at hand, than from the index,
    /// where each sample of a shuffled batch would have another page to fetch and check.
    pub(crate) labels_from_samples: bool,
    pub(crate) shards: Vec<Shard>,
    /// The position after each shard's last sample.
    shard_ends: Vec<u64>,
    cache: Option<Cache>,
    open_shards: PerProcess<OpenShards>,
    pool: PerProcess<Pool>,
}

pub(crate) struct OpenSegment {
    /// Those of its samples in the split.
    pub(crate) positions: Range<u64>,
    pub(crate) index: SegmentIndex,
    codec: Codec,
    generation: u32,
}

/// A look at an index that brings one of its pages in.
enum Lookup {
    Row(u64),
    Label(u64),
}

impl Split {
    pub(crate) fn open(catalog: &Catalog, name: &str, record: &SplitRecord) -> Result<Self> {
        let catalog = catalog.for_split(name);
        let mut segments = Vec::new();
        let mut samples = 0;
        for segment in &record.segments {
            segments.push(OpenSegment {
                positions: samples..samples + segment.samples(),
                index: catalog.index(segment)?,
                codec: Codec::new(segment),
                generation: segment.generation,
            });
            samples += segment.samples();
        }

        let shards: Vec<Shard> = record.shards().cloned().collect();
        let mut shard_ends = Vec::with_capacity(shards.len());
        for shard in &shards {
            shard_ends.push(shard_ends.last().unwrap_or(&0) + shard.samples);
        }
        let cache = catalog.cache().map(|(place, max_bytes)| {
            let files = shards.iter().map(|shard| (&*shard.blake3, shard.bytes));
            Cache::new(place, *max_bytes, files)
        });

        let mut index_sizes = record
            .segments
            .iter()
            .map(|segment| segment.index.essential_bytes());
        let has_large_index = index_sizes.any(|bytes| bytes > SMALL_INDEX_BYTES);
        let samples_have_label =
            !catalog.manifest().multi_label && shards.iter().all(|shard| shard.owned);
        Ok(Self {
            has_remote_pages: has_large_index && catalog.store().is_remote(),
            labels_from_samples: has_large_index && samples_have_label,
            catalog,
            name: name.into(),
            samples,
            segments,
            shards,
            shard_ends,
            cache,
            open_shards: PerProcess::new(),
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

    pub(crate) fn pool(&self) -> &Pool {
        self.pool.get_or(|| {
            let is_remote = self.is_remote();
            let threads = if is_remote {
                NETWORK_THREADS
            } else {
                DISK_THREADS
            };
            Pool::for_reads(threads, is_remote)
        })
    }

    #[inline]
    fn segment(&self, position: u64) -> &OpenSegment {
        let is_before = |segment: &OpenSegment| segment.positions.end <= position;
        &self.segments[self.segments.partition_point(is_before)]
    }

    /// The index that covers a position, and the position within it.
    #[inline]
    pub(crate) fn index(&self, position: u64) -> (&SegmentIndex, u64) {
        let segment = self.segment(position);
        (&segment.index, position - segment.positions.start)
    }

    #[inline]
    pub(crate) fn codec(&self, position: u64) -> &Codec {
        &self.segment(position).codec
    }

    pub(crate) fn generation(&self, position: u64) -> u32 {
        self.segment(position).generation
    }

    #[inline]
    pub(crate) fn shard_of(&self, position: u64) -> usize {
        self.shard_ends.partition_point(|&end| end <= position)
    }

    #[inline]
    pub(crate) fn place(&self, position: u64) -> Result<Place> {
        let (index, within) = self.index(position);
        let shard = self.shard_of(position);
        let row = index.row(within)?;
        let Range { start, end } = row.range();
        if end > self.shards[shard].bytes || end - start > limits::EXTENT_BYTES {
            let error = Error::data("the index puts it outside the shard");
            return Err(self.add_context(position, error));
        }
        Ok(Place {
            position,
            shard,
            row,
        })
    }

    pub(crate) fn find(&self, key: &str) -> Result<Option<u64>> {
        for segment in &self.segments {
            if let Some(within) = segment.index.find(key)? {
                return Ok(Some(segment.positions.start + within));
            }
        }
        Ok(None)
    }

    /// Where a key's hash points, among the samples that hold their own keys.
    pub(crate) fn likely_position(&self, key: &str) -> Result<Option<u64>> {
        for segment in &self.segments {
            if segment.codec.stores_keys()
                && let Some(within) = segment.index.likely_position(key)?
            {
                return Ok(Some(segment.positions.start + within));
            }
        }
        Ok(None)
    }

    /// Fetches together the pages of the index that these samples need. Each would otherwise be a
    /// round trip in turn.
    pub(crate) fn fetch_pages(&self, positions: impl Iterator<Item = u64>) -> Result<()> {
        let mut by_page = BTreeMap::new();
        for position in positions {
            let (index, within) = self.index(position);
            let segment_start = position - within;
            let [row_page, label_page] = index.missing_pages(within);
            if let Some(page) = row_page {
                by_page.insert((segment_start, page), (index, Lookup::Row(within)));
            }
            if let Some(page) = label_page
                && !self.labels_from_samples
            {
                by_page.insert((segment_start, page), (index, Lookup::Label(within)));
            }
            if by_page.len() >= MAX_PAGES_AT_ONCE {
                break;
            }
        }
        let lookups = Vec::from_iter(by_page.into_values());
        parallel_map(&lookups, 4 * NETWORK_THREADS, |(index, lookup)| {
            let result = match *lookup {
                Lookup::Row(within) => index.row(within).map(drop),
                Lookup::Label(within) => index.label(within).map(drop),
            };
            match result {
                // Damage is reported for the sample that it concerns.
                Err(error) if error.kind() == ErrorKind::Data => Ok(()),
                other => other,
            }
        })?;
        Ok(())
    }

    pub(crate) fn source_path(&self, position: u64) -> Result<Option<Vec<u8>>> {
        let (index, within) = self.index(position);
        let first = index.sources(within)?.into_iter().next();
        Ok(first.map(|source| source.path))
    }

    /// Names the sample in an error about it.
    #[cold]
    fn add_context(&self, position: u64, error: Error) -> Error {
        let is_unreachable = matches!(error.kind(), ErrorKind::Storage | ErrorKind::Interrupted);
        if is_unreachable && self.has_remote_pages {
            // Asking the index for each sample's key would wait for the same storage again.
            let shard = self.describe_shard(position);
            return error.at(format!("{shard}, sample {position}"));
        }
        error.at(self.describe(position))
    }

    fn describe_shard(&self, position: u64) -> String {
        let shard = &self.shards[self.shard_of(position)];
        self.catalog.shard_store().describe(&shard.path)
    }

    /// A sample's shard, key and source path, as far as the index still gives them.
    pub(crate) fn describe(&self, position: u64) -> String {
        let (index, within) = self.index(position);
        let shard = self.describe_shard(position);
        let sample = match index.key(within) {
            Ok(key) => format!("key {key:?}"),
            Err(_) => format!("sample {position}"),
        };
        match self.source_path(position) {
            Ok(Some(path)) => format!("{shard}, {sample} (packed from {})", printable(path)),
            _ => format!("{shard}, {sample}"),
        }
    }
}
