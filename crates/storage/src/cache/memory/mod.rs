//! Chunks in memory, which a process shares with the workers that it starts.

mod arena;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use shardpack_runtime::memory::{MemoryUse, memory_use, spare_address_space};
use shardpack_runtime::warning;

use self::arena::Arena;
use super::chunk::{CHUNK_BYTES, ChunkId, ChunkStore};

/// The default size where the system does not say how much is free.
const FALLBACK_BYTES: u64 = 2 << 30;
/// Room beyond the dataset's size, since a chunk that was found damaged keeps its place.
const SLACK_BYTES: u64 = 16 * CHUNK_BYTES;

pub(super) struct MemoryStore {
    /// `None` if it could not be had.
    arena: Option<Arena>,
    files: HashMap<Box<str>, Extent>,
    /// With no size given, it takes chunks for as long as the machine has room.
    has_default_size: bool,
    is_machine_full: AtomicBool,
}

/// Where a file's chunks are among the arena's blocks.
struct Extent {
    first_block: u64,
    bytes: u64,
}

impl MemoryStore {
    pub(super) fn new<'a>(
        max_bytes: Option<u64>,
        files: impl Iterator<Item = (&'a str, u64)>,
    ) -> Self {
        let mut extents = HashMap::new();
        let mut blocks = 0u64;
        let mut total_bytes = SLACK_BYTES;
        let mut identity = DefaultHasher::new();
        max_bytes.hash(&mut identity);
        for (hash, bytes) in files {
            (hash, bytes).hash(&mut identity);
            let extent = Extent {
                first_block: blocks,
                bytes,
            };
            extents.insert(hash.into(), extent);
            blocks = blocks.saturating_add(bytes.div_ceil(CHUNK_BYTES));
            total_bytes = total_bytes.saturating_add(bytes);
        }
        let name = format!("shardpack-cache-{:016x}", identity.finish());
        let room_bytes = max_bytes.unwrap_or_else(default_bytes).min(total_bytes);
        let arena = Arena::open(&name, blocks, room_bytes);
        if let Err(error) = &arena {
            warning::report(&format!(
                "there is no memory for the cache ({error}), so reading goes on from the source; \
                 lower cache_size"
            ));
        }
        Self {
            arena: arena.ok(),
            files: extents,
            has_default_size: max_bytes.is_none(),
            is_machine_full: AtomicBool::new(false),
        }
    }

    /// The block of a chunk, if that is one of the dataset's and has this size.
    fn block(&self, chunk: ChunkId<'_>, bytes: u64) -> Option<u64> {
        let extent = self.files.get(chunk.hash)?;
        let rest = extent.bytes.checked_sub(chunk.number * CHUNK_BYTES)?;
        if rest == 0 || rest.min(CHUNK_BYTES) != bytes {
            return None;
        }
        Some(extent.first_block + chunk.number)
    }
}

/// Half of what is free, within the limits of the container and the process.
fn default_bytes() -> u64 {
    let free_bytes = memory_use().iter().map(|memory| memory.free_bytes).min();
    match free_bytes {
        Some(bytes) => bytes.min(spare_address_space().unwrap_or(u64::MAX)) / 2,
        None => FALLBACK_BYTES / ranks_on_this_machine().unwrap_or(1).max(1),
    }
}

fn ranks_on_this_machine() -> Option<u64> {
    std::env::var("LOCAL_WORLD_SIZE").ok()?.trim().parse().ok()
}

/// Whether shared memory has taken half of what would be free without it. The system counts every
/// cache there, so datasets, workers and ranks keep to one budget without knowing of each other.
fn is_half_taken(memory: &MemoryUse) -> bool {
    memory.shared_bytes >= memory.free_bytes
}

impl ChunkStore for MemoryStore {
    fn get(&self, chunk: ChunkId<'_>, bytes: u64, part: Range<u64>) -> Option<Bytes> {
        self.arena.as_ref()?.get(self.block(chunk, bytes)?, part)
    }

    fn has_room(&self, bytes: u64) -> bool {
        let Some(arena) = &self.arena else {
            return false;
        };
        !self.is_machine_full.load(Ordering::Relaxed) && arena.has_room(bytes)
    }

    fn put(&self, chunk: ChunkId<'_>, bytes: &[u8]) {
        if self.has_default_size && memory_use().iter().any(is_half_taken) {
            self.is_machine_full.store(true, Ordering::Relaxed);
        } else if let Some(arena) = &self.arena
            && let Some(block) = self.block(chunk, bytes.len() as u64)
        {
            arena.put(block, bytes);
        }
    }

    fn remove(&self, chunk: ChunkId<'_>) {
        if let Some(arena) = &self.arena
            && let Some(extent) = self.files.get(chunk.hash)
            && chunk.number < extent.bytes.div_ceil(CHUNK_BYTES)
        {
            arena.remove(extent.first_block + chunk.number);
        }
    }
}
