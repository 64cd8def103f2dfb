//! Memory in which processes keep numbered blocks of bytes for each other, with no lock.
//!
//! ```text
//! | bytes used | a word for each block | the blocks, as they came |
//! ```
//!
//! A block's word says that it is empty, that it is being written, or where it starts.
//!
//! Room is handed out once and never again, so the bytes of a finished block never change.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::{fs, io, ptr, slice};

use bytes::Bytes;
use memmap2::{MmapMut, MmapRaw};
use shardpack_runtime::limits::max_kept_files;
use shardpack_runtime::memory::{ancestors_memory_file, memory_file};

const EMPTY: u64 = 0;
const BEING_WRITTEN: u64 = 1;
const WORD_BYTES: u64 = 8;

/// How many [`SharedFile`]s this process has open.
static SHARED_FILES: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Arena {
    map: Arc<MmapRaw>,
    blocks: u64,
    #[cfg_attr(not(unix), allow(dead_code))]
    shared_file: Option<SharedFile>,
}

/// The open file by which spawned processes find an arena. Forked ones inherit the mapping.
#[cfg_attr(not(unix), allow(dead_code))]
struct SharedFile {
    file: fs::File,
}

impl Arena {
    /// The arena of this name that an ancestor has, or else a new one. The name must stand for the
    /// blocks and their sizes. Where memory cannot be shared, it is this process's own.
    pub(super) fn open(name: &str, blocks: u64, room_bytes: u64) -> io::Result<Self> {
        let table_bytes = table_bytes(blocks);
        let bytes = table_bytes.saturating_add(room_bytes);
        let file = ancestors_memory_file(name).or_else(|| memory_file(name, bytes).ok());
        let map = match &file {
            Some(file) => MmapRaw::map_raw(file)?,
            None => {
                let bytes = usize::try_from(bytes).map_err(io::Error::other)?;
                MmapMut::map_anon(bytes)?.into()
            }
        };
        if (map.len() as u64) < table_bytes {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            map: Arc::new(map),
            blocks,
            shared_file: file.and_then(SharedFile::new),
        })
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping starts on a page and holds the table, which is only ever used through
        // atomics.
        unsafe { slice::from_raw_parts(self.map.as_ptr().cast(), self.blocks as usize + 1) }
    }

    fn used_bytes(&self) -> &AtomicU64 {
        &self.words()[0]
    }

    fn word(&self, block: u64) -> &AtomicU64 {
        &self.words()[block as usize + 1]
    }

    fn room_bytes(&self) -> u64 {
        self.map.len() as u64 - table_bytes(self.blocks)
    }

    pub(super) fn has_room(&self, bytes: u64) -> bool {
        self.used_bytes().load(Relaxed) + bytes <= self.room_bytes()
    }

    /// Part of a block, if it is there. The part must lie within what was put.
    pub(super) fn get(&self, block: u64, part: Range<u64>) -> Option<Bytes> {
        let start = self.word(block).load(Acquire);
        if matches!(start, EMPTY | BEING_WRITTEN)
            || start.checked_add(part.end)? > self.map.len() as u64
        {
            return None;
        }
        let range = (start + part.start) as usize..(start + part.end) as usize;
        Some(Bytes::from_owner(Part {
            map: Arc::clone(&self.map),
            range,
        }))
    }

    /// Keeps a block, if there is room and nobody else has or is about to.
    pub(super) fn put(&self, block: u64, bytes: &[u8]) {
        let word = self.word(block);
        let claimed = word.compare_exchange(EMPTY, BEING_WRITTEN, Relaxed, Relaxed);
        if claimed.is_err() {
            return;
        }
        let Some(start) = self.allocate(bytes.len() as u64) else {
            word.store(EMPTY, Relaxed);
            return;
        };
        match self.write(start, bytes) {
            Ok(()) => word.store(start, Release),
            Err(_) => word.store(EMPTY, Release),
        }
    }

    /// Hands out room, and says where it starts in the mapping.
    fn allocate(&self, bytes: u64) -> Option<u64> {
        let room_bytes = self.room_bytes();
        let grow = |used: u64| used.checked_add(bytes).filter(|&end| end <= room_bytes);
        let used = self
            .used_bytes()
            .fetch_update(Relaxed, Relaxed, grow)
            .ok()?;
        Some(table_bytes(self.blocks) + used)
    }

    /// Fills room that was handed out to the caller alone.
    fn write(&self, start: u64, bytes: &[u8]) -> io::Result<()> {
        // Through the file it takes no page faults, and the pages do not count as this process's.
        #[cfg(unix)]
        if let Some(SharedFile { file }) = &self.shared_file {
            return std::os::unix::fs::FileExt::write_all_at(file, bytes, start);
        }
        // SAFETY: the range lies in the mapping, and is not published yet.
        unsafe {
            let target = self.map.as_mut_ptr().add(start as usize);
            ptr::copy_nonoverlapping(bytes.as_ptr(), target, bytes.len());
        }
        Ok(())
    }

    /// Forgets a block. Its room stays taken, since another process may be reading it.
    pub(super) fn remove(&self, block: u64) {
        let clear = |start| (start != BEING_WRITTEN).then_some(EMPTY);
        let _ = self.word(block).fetch_update(Relaxed, Relaxed, clear);
    }
}

fn table_bytes(blocks: u64) -> u64 {
    blocks.saturating_add(1).saturating_mul(WORD_BYTES)
}

/// Bytes of a block, which keep the mapping alive.
struct Part {
    map: Arc<MmapRaw>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range lies in the mapping, and in a finished block, which nothing writes to
        // again.
        unsafe { slice::from_raw_parts(self.map.as_ptr().add(self.range.start), self.range.len()) }
    }
}

impl SharedFile {
    /// `None` if the process has so many that they would use up its open files.
    fn new(file: fs::File) -> Option<Self> {
        let others = SHARED_FILES.fetch_add(1, Relaxed);
        // If it is not kept, dropping it takes it off the count again.
        let shared_file = Self { file };
        (others < max_kept_files() / 4).then_some(shared_file)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        SHARED_FILES.fetch_sub(1, Relaxed);
    }
}
