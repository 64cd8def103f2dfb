//! Frees a batch's samples away from the user's thread, which every batch has to pass through.
//!
//! Each sample has a buffer of its own, and the last of a window can set off the return of hundreds
//! of megabytes to the system.

use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{PerProcess, Pool};

/// Freeing less than this takes no longer than waking a thread.
const MIN_BYTES: usize = 1 << 20;
const THREADS: usize = 4;

/// A batch may outlive its loader, so these threads are the process's.
static POOL: PerProcess<Pool> = PerProcess::new();

/// Drops the samples on another thread, unless they are few or none can be started.
pub fn free_in_background(samples: Vec<Sample>) {
    let bytes: usize = samples.iter().map(Sample::stored_bytes).sum();
    if bytes < MIN_BYTES {
        return;
    }
    let pool = POOL.get_or(|| Pool::for_reads(THREADS, false));
    // Nobody waits for it. A job that is abandoned is dropped on the pool's thread all the same.
    drop(pool.spawn(move || {
        drop(samples);
        Ok(())
    }));
}
