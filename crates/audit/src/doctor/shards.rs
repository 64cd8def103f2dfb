//! Times reads of a dataset's shards.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use shardpack_format::manifest::{Shard, Split};
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;
use shardpack_storage::{File, Store, StoreExt};

use super::clock::{self, LONG, Run, SHORT, timed};
use super::measurements::{LocationKind, Measurements, nothing_to_read};
use super::workload::{Workload, random_subset, shuffle};

const MAX_SHARDS: usize = 16;
const STREAMS: usize = 16;
const MIN_RANGE_BYTES: u64 = 256 << 10;
const MAX_RANGE_BYTES: u64 = 8 << 20;
/// Small reads lie this far apart at least, beyond the kernel's read-ahead.
const GAP_BYTES: u64 = 128 << 10;
/// More of a shard than this cannot be read in the time, and would only lengthen the lists of
/// ranges.
const MAX_SHARD_BYTES: u64 = 1 << 30;

// Each measurement has eighths of every shard to itself.
const SMALL_READ_EIGHTHS: Range<u64> = 0..2;
const TRIAL_EIGHTHS: Range<u64> = 2..3;
const BANDWIDTH_EIGHTHS: Range<u64> = 3..8;

struct OpenShard {
    path: String,
    bytes: u64,
    file: Arc<dyn File>,
}

type ShardRange = (Arc<OpenShard>, Range<u64>);

struct Bandwidth {
    measured_bytes: u64,
    bytes_per_second: f64,
}

pub(super) fn measure(catalog: &Catalog) -> Result<Measurements> {
    measure_shards(catalog).map_err(|error| catalog.explain(error))
}

fn measure_shards(catalog: &Catalog) -> Result<Measurements> {
    let store = catalog.shard_store();
    let splits = catalog.manifest().splits.values();
    let mut records: Vec<&Shard> = splits.flat_map(Split::shards).collect();
    records.retain(|shard| shard.bytes > 0);
    let samples: u64 = records.iter().map(|shard| shard.samples).sum();
    if samples == 0 {
        return Err(nothing_to_read(store));
    }
    let total_bytes: u64 = records.iter().map(|shard| shard.bytes).sum();
    let mean_sample_bytes = total_bytes.div_ceil(samples);
    let shards = open_some(store, &records)?;

    let small_bytes = mean_sample_bytes.min(MAX_RANGE_BYTES);
    let small_reads = Workload::new(ranges(&shards, SMALL_READ_EIGHTHS, small_bytes, GAP_BYTES));
    let latency = clock::run(small_reads.latency, 1, SHORT, latency_seconds)?;
    let bandwidth = measure_bandwidth(store, &shards)?;
    let serial = open_and_read(store, small_reads.serial, 1)?;
    let parallel = open_and_read(store, small_reads.parallel, store.concurrency())?;
    Ok(Measurements {
        holds: LocationKind::Dataset,
        remote: store.is_remote(),
        samples,
        samples_estimated: false,
        mean_sample_bytes,
        latency_ms: latency.require_results(store)?.median_ms(),
        opens_per_second: serial.per_second(),
        parallel_opens_per_second: parallel.per_second(),
        parallel_opens: store.concurrency().min(parallel.results.len()),
        bytes_per_second: bandwidth.bytes_per_second,
        measured_bytes: bandwidth.measured_bytes,
    })
}

fn open_some(store: &Store, records: &[&Shard]) -> Result<Vec<Arc<OpenShard>>> {
    let path_and_size = |shard: &&Shard| (shard.path.clone(), shard.bytes);
    let chosen = random_subset(records.iter().map(path_and_size).collect(), MAX_SHARDS);
    let opener = store.clone();
    let open = move |(path, bytes): (String, u64)| {
        let file = opener.open(&path, bytes)?;
        Ok(Arc::new(OpenShard { path, bytes, file }))
    };
    let run = clock::run(chosen, MAX_SHARDS, SHORT, open)?;
    Ok(run.require_results(store)?.results)
}

fn latency_seconds((shard, range): ShardRange) -> Result<f64> {
    let (_, seconds) = timed(|| shard.file.read(range.start..range.start + 1))?;
    Ok(seconds)
}

/// Ranges as long as training's would take a slow link many seconds, so a trial sets their length.
fn measure_bandwidth(store: &Store, shards: &[Arc<OpenShard>]) -> Result<Bandwidth> {
    let trial_ranges = ranges(shards, TRIAL_EIGHTHS, MIN_RANGE_BYTES, 0);
    let trial = stream(store, trial_ranges, SHORT / 2)?;
    let per_stream = trial.bytes_per_second as u64 / STREAMS as u64;
    let range_bytes = per_stream.clamp(MIN_RANGE_BYTES, MAX_RANGE_BYTES);
    let long_ranges = ranges(shards, BANDWIDTH_EIGHTHS, range_bytes, 0);
    stream(store, long_ranges, LONG)
}

fn stream(store: &Store, ranges: Vec<ShardRange>, time: Duration) -> Result<Bandwidth> {
    let read = |(shard, range): ShardRange| Ok(shard.file.read(range)?.len() as u64);
    let run = clock::run(ranges, STREAMS, time, read)?.require_results(store)?;
    let measured_bytes: u64 = run.results.iter().sum();
    Ok(Bandwidth {
        measured_bytes,
        bytes_per_second: measured_bytes as f64 / run.seconds,
    })
}

/// Opens the shard anew for each range.
fn open_and_read(store: &Store, ranges: Vec<ShardRange>, threads: usize) -> Result<Run<()>> {
    let reader = store.clone();
    let read = move |(shard, range): ShardRange| {
        let file = reader.open(&shard.path, shard.bytes)?;
        file.read(range).map(drop)
    };
    clock::run(ranges, threads, SHORT, read)?.require_results(store)
}

/// Ranges within the given eighths of each shard, in random order.
fn ranges(
    shards: &[Arc<OpenShard>],
    eighths: Range<u64>,
    range_bytes: u64,
    gap_bytes: u64,
) -> Vec<ShardRange> {
    let mut numbered = Vec::new();
    for (number, shard) in shards.iter().enumerate() {
        let bytes = shard.bytes.min(MAX_SHARD_BYTES);
        let first = bytes * eighths.start / 8;
        let end = (bytes * eighths.end).div_ceil(8);
        for start in (first..end).step_by((range_bytes + gap_bytes) as usize) {
            numbered.push((number, start..end.min(start + range_bytes)));
        }
    }
    shuffle(&mut numbered);
    let with_shard = |(number, range): (usize, _)| (Arc::clone(&shards[number]), range);
    numbered.into_iter().map(with_shard).collect()
}
