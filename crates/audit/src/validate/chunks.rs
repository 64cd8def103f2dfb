//! Reads a file from front to back, in chunks that never divide a sample.

use std::ops::Range;
use std::sync::Arc;

use shardpack_format::index::Row;
use shardpack_reader_core::Bytes;
use shardpack_runtime::{Job, Pool, Result, interrupt};
use shardpack_storage::{File, Store, StoreExt};

/// A read this small is still in the processor's cache when it is checked and hashed.
const DISK_READ_BYTES: u64 = 512 << 10;
const NETWORK_READ_BYTES: u64 = 8 << 20;
const NETWORK_READS_AHEAD: usize = 4;

pub(super) struct Chunk {
    /// Where it lies in the file.
    pub(super) range: Range<u64>,
    pub(super) bytes: Bytes,
}

/// Reads `0..end` in order. A disk reads ahead by itself; over a network that is our job.
pub(super) fn read_chunks<'a>(
    store: &Store,
    file: Arc<dyn File>,
    rows: &'a [Row],
    end: u64,
) -> Box<dyn Iterator<Item = Result<Chunk>> + 'a> {
    if !store.is_remote() {
        let ranges = chunk_ranges(rows, end, DISK_READ_BYTES);
        return Box::new(ranges.map(move |range| read_chunk(&*file, range)));
    }
    let jobs = chunk_ranges(rows, end, NETWORK_READ_BYTES).map(move |range| {
        let file = Arc::clone(&file);
        Job::new(0, move || read_chunk(&*file, range))
    });
    Box::new(Pool::new(NETWORK_READS_AHEAD).ahead(jobs, NETWORK_READS_AHEAD, 0))
}

fn read_chunk(file: &dyn File, range: Range<u64>) -> Result<Chunk> {
    interrupt::check()?;
    let bytes = file.read(range.clone())?;
    Ok(Chunk { range, bytes })
}

/// Cuts `0..end` into ranges of `step` bytes, each lengthened to the end of a row that it divides.
fn chunk_ranges(rows: &[Row], end: u64, step: u64) -> impl Iterator<Item = Range<u64>> + Send {
    let mut start = 0;
    std::iter::from_fn(move || {
        let mut cut = start + step;
        let rows_begun = rows.partition_point(|row| row.range().start < cut);
        if let Some(last) = rows[..rows_begun].last() {
            cut = cut.max(last.range().end);
        }
        let range = start..cut.min(end);
        start = range.end;
        (!range.is_empty()).then_some(range)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_the_file_and_divide_no_row() {
        let rows = [Row::new(0, &[0; 6]), Row::new(6, &[0; 19])];
        let ranges: Vec<_> = chunk_ranges(&rows, 40, 10).collect();
        assert_eq!(ranges, [0..25, 25..35, 35..40]);
    }
}
