//! Chunks in this process's memory.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;

use super::{Chunk, Shelf};
use crate::PerProcess;
use crate::pool::lock;

/// The default size where the system does not say how much is free.
const FALLBACK_BYTES: u64 = 2 << 30;

pub(super) struct Memory {
    most_bytes: u64,
    held: PerProcess<Mutex<Held>>,
}

#[derive(Default)]
struct Held {
    chunks: HashMap<(Box<str>, u64), Bytes>,
    bytes: u64,
}

impl Memory {
    pub(super) fn new(most_bytes: Option<u64>) -> Self {
        Self { most_bytes: most_bytes.unwrap_or_else(default_bytes), held: PerProcess::new() }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        lock(self.held.get_or(Mutex::default))
    }
}

/// Half of what is free, within the container's limit, shared among the ranks on this machine.
fn default_bytes() -> u64 {
    let number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let free =
        read("/proc/meminfo").split_once("MemAvailable:").and_then(|(_, rest)| Some(number(rest)? << 10));
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let usable =
        free.map(|free| limits.into_iter().filter_map(|path| number(&read(path))).fold(free, u64::min));
    let ranks = number(&std::env::var("LOCAL_WORLD_SIZE").unwrap_or_default()).unwrap_or(1).max(1);
    usable.map_or(FALLBACK_BYTES, |bytes| bytes / 2) / ranks
}

impl Shelf for Memory {
    fn get(&self, (hash, chunk): Chunk<'_>, bytes: u64, part: Range<u64>) -> Option<Bytes> {
        let held = self.held();
        let whole = held.chunks.get(&(hash.into(), chunk)).filter(|whole| whole.len() as u64 == bytes)?;
        Some(whole.slice(part.start as usize..part.end as usize))
    }

    fn has_room(&self, bytes: u64) -> bool {
        self.held().bytes + bytes <= self.most_bytes
    }

    fn put(&self, (hash, chunk): Chunk<'_>, bytes: &[u8]) {
        let (copy, size) = (Bytes::copy_from_slice(bytes), bytes.len() as u64);
        let mut held = self.held();
        if held.bytes + size <= self.most_bytes && held.chunks.insert((hash.into(), chunk), copy).is_none() {
            held.bytes += size;
        }
    }

    fn remove(&self, (hash, chunk): Chunk<'_>) {
        let mut held = self.held();
        held.bytes -= held.chunks.remove(&(hash.into(), chunk)).map_or(0, |bytes| bytes.len() as u64);
    }
}
