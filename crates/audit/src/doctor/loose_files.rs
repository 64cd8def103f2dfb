//! Times reads of a folder of loose files.

use std::time::Duration;

use shardpack_runtime::{ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

use super::clock::{self, LONG, Run, SHORT, timed};
use super::listing::list_some;
use super::measurements::{LocationKind, Measurements, nothing_to_read};
use super::workload::Workload;

/// Of a larger file only the start is read.
const MAX_READ_BYTES: u64 = 2 << 20;

struct FileRead {
    read_bytes: u64,
    file_bytes: u64,
}

pub(super) fn measure(store: &Store) -> Result<Measurements> {
    let listing = list_some(store)?;
    if listing.paths.is_empty() {
        return Err(nothing_to_read(store));
    }
    let paths = Workload::new(listing.paths);
    let prober = store.clone();
    let probe = move |path: Vec<u8>| latency_seconds(&prober, &path);
    let latency = clock::run(paths.latency, 1, SHORT, probe)?;
    let serial = read_files(store, paths.serial, 1, SHORT)?;
    let parallel = read_files(store, paths.parallel, store.concurrency(), LONG)?;

    let reads: Vec<&FileRead> = parallel.results.iter().flatten().collect();
    let read_bytes: u64 = reads.iter().map(|read| read.read_bytes).sum();
    let file_bytes: u64 = reads.iter().map(|read| read.file_bytes).sum();
    if read_bytes == 0 {
        return Err(nothing_to_read(store));
    }
    Ok(Measurements {
        holds: LocationKind::Files,
        remote: store.is_remote(),
        samples: listing.estimated_files.round() as u64,
        samples_estimated: !listing.is_complete,
        mean_sample_bytes: file_bytes.div_ceil(reads.len() as u64),
        latency_ms: latency.require_results(store)?.median_ms(),
        opens_per_second: serial.per_second(),
        parallel_opens_per_second: parallel.per_second(),
        parallel_opens: store.concurrency().min(parallel.results.len()),
        bytes_per_second: read_bytes as f64 / parallel.seconds,
        measured_bytes: read_bytes,
    })
}

/// A mount may know sizes from the listing, or hold contents but not names, so the slower of the
/// two requests counts.
fn latency_seconds(store: &Store, path: &[u8]) -> Result<f64> {
    let (size, size_seconds) = timed(|| if_readable(store.size(path)))?;
    let file_bytes = size.flatten().unwrap_or(0);
    let (_, read_seconds) = timed(|| if_readable(read_start(store, path, file_bytes, 1)))?;
    Ok(size_seconds.max(read_seconds))
}

fn read_files(
    store: &Store,
    paths: Vec<Vec<u8>>,
    threads: usize,
    time: Duration,
) -> Result<Run<Option<FileRead>>> {
    let reader = store.clone();
    let read = move |path: Vec<u8>| read_file(&reader, &path);
    clock::run(paths, threads, time, read)?.require_results(store)
}

/// Reads a file whole, or the start of a large one.
fn read_file(store: &Store, path: &[u8]) -> Result<Option<FileRead>> {
    if let Some(content) = if_readable(store.read(path, MAX_READ_BYTES))?.flatten() {
        return Ok(Some(FileRead {
            read_bytes: content.len() as u64,
            file_bytes: content.len() as u64,
        }));
    }
    let Some(file_bytes) = if_readable(store.size(path))?.flatten() else {
        return Ok(None);
    };
    let read_bytes = if_readable(read_start(store, path, file_bytes, MAX_READ_BYTES))?;
    Ok(read_bytes.map(|read_bytes| FileRead {
        read_bytes,
        file_bytes,
    }))
}

/// Returns how many bytes were read.
fn read_start(store: &Store, path: &[u8], file_bytes: u64, max_bytes: u64) -> Result<u64> {
    let file = store.open(path, file_bytes)?;
    let start = file.read(0..file_bytes.min(max_bytes))?;
    Ok(start.len() as u64)
}

/// A broken link or the like says nothing about the speed of the storage.
fn if_readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}
