//! The timed reads. No two read the same bytes, so none is served by a cache that another filled.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{File, Store, StoreExt};

use super::clock::{self, Run, timed};
use super::sample::{choose, sample};

const SHORT: Duration = Duration::from_millis(400);
const LONG: Duration = Duration::from_millis(1200);
const LATENCY_PROBES: usize = 15;
const MAX_SHARDS: usize = 16;
const STREAMS: usize = 16;
const RANGE_BYTES: Range<u64> = 256 << 10..8 << 20;
/// Small reads lie this far apart at least, beyond the kernel's read-ahead.
const GAP_BYTES: u64 = 128 << 10;
/// More of a shard than this cannot be read in the time, and would only lengthen the lists of ranges.
const MAX_SHARD_BYTES: u64 = 1 << 30;

/// What lies at a location.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Holds {
    /// Loose files, each of which counts as a sample.
    Files,
    /// A packed dataset.
    Dataset,
}

/// The figures of one location.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Measurements {
    /// What lies there.
    pub holds: Holds,
    /// Whether it is a network mount or a URL.
    pub remote: bool,
    /// How many samples there are.
    pub samples: u64,
    /// Whether that number is estimated from some of the folders.
    pub samples_estimated: bool,
    /// The mean size of a sample.
    pub mean_sample_bytes: u64,
    /// The median time of the smallest request.
    pub latency_ms: f64,
    /// How often a file can be opened and a sample read from it, one at a time.
    pub opens_per_second: f64,
    /// The same with many in flight.
    pub parallel_opens_per_second: f64,
    /// How many were in flight.
    pub parallel_opens: usize,
    /// The bandwidth: of large ranges for a dataset, and of whole files otherwise.
    pub bytes_per_second: f64,
    /// How many bytes that figure rests on.
    pub measured_bytes: u64,
}

pub(super) fn loose_files(store: &Store) -> Result<Measurements> {
    let found = sample(store)?;
    if found.paths.is_empty() {
        return Err(nothing_to_read(store));
    }
    let [probed, serial, parallel] = share_out(found.paths);
    let prober = store.clone();
    let latency = clock::run(probed, 1, SHORT, move |path| {
        // A mount may know sizes from the listing, or hold contents but not names: the slower counts.
        let (bytes, to_find) = timed(|| Ok(readable(prober.size(&path))?.flatten()))?;
        let (_, to_open) = timed(|| readable(read_start(&prober, &path, bytes.unwrap_or(0), 1)))?;
        Ok(to_find.max(to_open))
    })?;
    let read = |paths, threads, time| {
        let reader = store.clone();
        answered(
            store,
            clock::run(paths, threads, time, move |path: Vec<u8>| {
                read_loose(&reader, &path)
            })?,
        )
    };
    let (serial, parallel) = (
        read(serial, 1, SHORT)?,
        read(parallel, store.concurrency(), LONG)?,
    );
    let sizes: Vec<u64> = parallel
        .results
        .iter()
        .flatten()
        .map(|read| read.file_bytes)
        .collect();
    let bytes: u64 = parallel
        .results
        .iter()
        .flatten()
        .map(|read| read.bytes)
        .sum();
    if bytes == 0 {
        return Err(nothing_to_read(store));
    }
    Ok(Measurements {
        holds: Holds::Files,
        remote: store.is_remote(),
        samples: found.files.round() as u64,
        samples_estimated: !found.complete,
        mean_sample_bytes: sizes.iter().sum::<u64>().div_ceil(sizes.len() as u64),
        latency_ms: median_ms(answered(store, latency)?),
        opens_per_second: per_second(&serial),
        parallel_opens_per_second: per_second(&parallel),
        parallel_opens: store.concurrency().min(parallel.results.len()),
        bytes_per_second: bytes as f64 / parallel.seconds,
        measured_bytes: bytes,
    })
}

struct LooseRead {
    bytes: u64,
    file_bytes: u64,
}

/// Reads a file whole, or the start of a large one.
fn read_loose(store: &Store, path: &[u8]) -> Result<Option<LooseRead>> {
    if let Some(content) = readable(store.read(path, RANGE_BYTES.start * 8))?.flatten() {
        return Ok(Some(LooseRead {
            bytes: content.len() as u64,
            file_bytes: content.len() as u64,
        }));
    }
    let Some(file_bytes) = readable(store.size(path))?.flatten() else {
        return Ok(None);
    };
    let bytes = readable(read_start(store, path, file_bytes, RANGE_BYTES.start * 8))?;
    Ok(bytes.map(|bytes| LooseRead { bytes, file_bytes }))
}

fn read_start(store: &Store, path: &[u8], file_bytes: u64, most_bytes: u64) -> Result<u64> {
    Ok(store
        .open(path, file_bytes)?
        .read(0..file_bytes.min(most_bytes))?
        .len() as u64)
}

/// A broken link or the like says nothing about the speed of the storage.
fn readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

struct Shard {
    path: String,
    bytes: u64,
    file: Arc<dyn File>,
}

pub(super) fn dataset(catalog: &Catalog) -> Result<Measurements> {
    measure_shards(catalog).map_err(|error| catalog.explain(error))
}

fn measure_shards(catalog: &Catalog) -> Result<Measurements> {
    let store = catalog.shard_store();
    let splits = catalog.manifest().splits.values();
    let all: Vec<_> = splits
        .flat_map(|split| split.shards())
        .filter(|shard| shard.bytes > 0)
        .collect();
    let samples: u64 = all.iter().map(|shard| shard.samples).sum();
    if samples == 0 {
        return Err(nothing_to_read(store));
    }
    let sample_bytes = all
        .iter()
        .map(|shard| shard.bytes)
        .sum::<u64>()
        .div_ceil(samples);
    let chosen = choose(
        all.iter()
            .map(|shard| (shard.path.clone(), shard.bytes))
            .collect(),
        MAX_SHARDS,
    );
    let opener = store.clone();
    let opened = clock::run(chosen, MAX_SHARDS, SHORT, move |(path, bytes)| {
        Ok(Arc::new(Shard {
            file: opener.open(&path, bytes)?,
            path,
            bytes,
        }))
    })?;
    let shards = answered(store, opened)?.results;

    // Of each shard, the first quarter serves the small reads, an eighth the trial and the rest the bandwidth.
    let small_bytes = sample_bytes.min(RANGE_BYTES.end);
    let [probed, serial, parallel] = share_out(ranges(&shards, 0..2, small_bytes, GAP_BYTES));
    let latency = clock::run(probed, 1, SHORT, |(shard, range)| {
        Ok(timed(|| shard.file.read(range.start..range.start + 1))?.1)
    })?;
    let stream = |ranges, time| {
        let read = |(shard, range): Place| Ok(shard.file.read(range)?.len() as u64);
        let run = answered(store, clock::run(ranges, STREAMS, time, read)?)?;
        let bytes: u64 = run.results.iter().sum();
        Ok::<_, Error>((bytes, bytes as f64 / run.seconds))
    };
    // Ranges as long as training's would take a slow link many seconds, so a trial sets their length.
    let (_, trial) = stream(ranges(&shards, 2..3, RANGE_BYTES.start, 0), SHORT / 2)?;
    let range_bytes = (trial as u64 / STREAMS as u64).clamp(RANGE_BYTES.start, RANGE_BYTES.end);
    let (measured_bytes, bytes_per_second) = stream(ranges(&shards, 3..8, range_bytes, 0), LONG)?;
    let reopen = |places, threads| {
        let reader = store.clone();
        let read = move |(shard, range): Place| {
            reader.open(&shard.path, shard.bytes)?.read(range).map(drop)
        };
        answered(store, clock::run(places, threads, SHORT, read)?)
    };
    let (serial, parallel) = (reopen(serial, 1)?, reopen(parallel, store.concurrency())?);
    Ok(Measurements {
        holds: Holds::Dataset,
        remote: store.is_remote(),
        samples,
        samples_estimated: false,
        mean_sample_bytes: sample_bytes,
        latency_ms: median_ms(answered(store, latency)?),
        opens_per_second: per_second(&serial),
        parallel_opens_per_second: per_second(&parallel),
        parallel_opens: store.concurrency().min(parallel.results.len()),
        bytes_per_second,
        measured_bytes,
    })
}

type Place = (Arc<Shard>, Range<u64>);

/// Ranges within the given eighths of each shard, in random order.
fn ranges(
    shards: &[Arc<Shard>],
    eighths: Range<u64>,
    range_bytes: u64,
    gap_bytes: u64,
) -> Vec<Place> {
    let mut found = Vec::new();
    for (number, shard) in shards.iter().enumerate() {
        let bytes = shard.bytes.min(MAX_SHARD_BYTES);
        let (start, end) = (bytes * eighths.start / 8, (bytes * eighths.end).div_ceil(8));
        let starts = (start..end).step_by((range_bytes + gap_bytes) as usize);
        found.extend(starts.map(|start| (number, start..end.min(start + range_bytes))));
    }
    choose(found, usize::MAX)
        .into_iter()
        .map(|(number, range)| (Arc::clone(&shards[number]), range))
        .collect()
}

/// Items for the latency, for reads one at a time, and for parallel reads. Too few serve all three.
fn share_out<T: Clone>(mut items: Vec<T>) -> [Vec<T>; 3] {
    if items.len() < 3 {
        return [items.clone(), items.clone(), items];
    }
    let share = items.len().div_ceil(8);
    let probed = items.split_off(items.len() - share.min(LATENCY_PROBES));
    let serial = items.split_off(items.len() - share);
    [probed, serial, items]
}

fn answered<R>(store: &Store, run: Run<R>) -> Result<Run<R>> {
    if !run.results.is_empty() {
        return Ok(run);
    }
    Err(Error::new(
        ErrorKind::Storage,
        "a single read takes more than five seconds",
    )
    .at(store.to_string())
    .remedy("if this is a mount that downloads a whole file to open it, make it read in blocks"))
}

fn nothing_to_read(store: &Store) -> Error {
    Error::usage("no file to read was found there")
        .at(store.to_string())
        .remedy("give a folder of images or a dataset")
}

fn per_second<R>(run: &Run<R>) -> f64 {
    run.results.len() as f64 / run.seconds
}

fn median_ms(mut run: Run<f64>) -> f64 {
    run.results.sort_by(f64::total_cmp);
    1000.0 * run.results[run.results.len() / 2]
}
