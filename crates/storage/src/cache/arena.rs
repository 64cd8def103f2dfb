//! Memory in which processes keep numbered blocks of bytes for each other, with no lock.
//!
//! ```text
//! | bytes used | a word for each block: empty, being written, or where it starts | the blocks, as they came |
//! ```
//!
//! Room is handed out once and never again, so the bytes of a finished block never change.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::{fs, io, ptr, slice};

use bytes::Bytes;
use memmap2::{MmapMut, MmapRaw};
use shardpack_runtime::limits::max_kept_files;

const EMPTY: u64 = 0;
const BEING_WRITTEN: u64 = 1;
const WORD_BYTES: u64 = 8;

static ANNOUNCEMENTS: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Arena {
    map: Arc<MmapRaw>,
    blocks: u64,
    #[cfg_attr(not(unix), allow(dead_code))]
    announcement: Option<Announcement>,
}

/// The open file by which spawned processes find an arena. Forked ones inherit the mapping.
#[cfg_attr(not(unix), allow(dead_code))]
struct Announcement {
    file: fs::File,
}

impl Arena {
    /// The arena of this name that an ancestor has, or else a new one. The name must stand for the blocks and
    /// their sizes. Where memory cannot be shared, it is this process's own.
    pub(super) fn open(name: &str, blocks: u64, room_bytes: u64) -> io::Result<Self> {
        let table_bytes = table_bytes(blocks);
        let bytes = table_bytes.saturating_add(room_bytes);
        let file = shardpack_runtime::memory::ancestors_memory_file(name)
            .or_else(|| shardpack_runtime::memory::memory_file(name, bytes).ok());
        let map = match &file {
            Some(file) => MmapRaw::map_raw(file)?,
            None => MmapMut::map_anon(bytes.try_into().map_err(io::Error::other)?)?.into(),
        };
        if (map.len() as u64) < table_bytes {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            map: Arc::new(map),
            blocks,
            announcement: file.and_then(Announcement::new),
        })
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping starts on a page and holds the table, which is only ever used through atomics.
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
        self.used_bytes().load(Ordering::Relaxed) + bytes <= self.room_bytes()
    }

    /// Part of a block, if it is there. The part must lie within what was put.
    pub(super) fn get(&self, block: u64, part: Range<u64>) -> Option<Bytes> {
        let start = self.word(block).load(Ordering::Acquire);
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
        if word
            .compare_exchange(EMPTY, BEING_WRITTEN, Ordering::Relaxed, Ordering::Relaxed)
            .is_err()
        {
            return;
        }
        let grow = |used: u64| {
            used.checked_add(bytes.len() as u64)
                .filter(|&end| end <= self.room_bytes())
        };
        let Ok(used) = self
            .used_bytes()
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow)
        else {
            return word.store(EMPTY, Ordering::Relaxed);
        };
        let start = table_bytes(self.blocks) + used;
        let is_written = self.write(start, bytes).is_ok();
        word.store(if is_written { start } else { EMPTY }, Ordering::Release);
    }

    /// Fills room that was handed out to the caller alone.
    fn write(&self, start: u64, bytes: &[u8]) -> io::Result<()> {
        // Through the file it takes no page faults, and the pages do not count as this process's.
        #[cfg(unix)]
        if let Some(Announcement { file }) = &self.announcement {
            return std::os::unix::fs::FileExt::write_all_at(file, bytes, start);
        }
        // SAFETY: the range lies in the mapping, and is not published yet.
        unsafe {
            ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                self.map.as_mut_ptr().add(start as usize),
                bytes.len(),
            )
        };
        Ok(())
    }

    /// Forgets a block. Its room stays taken, since another process may be reading it.
    pub(super) fn remove(&self, block: u64) {
        let clear = |start| (start != BEING_WRITTEN).then_some(EMPTY);
        let _ = self
            .word(block)
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, clear);
    }
}

fn table_bytes(blocks: u64) -> u64 {
    blocks.saturating_add(1).saturating_mul(WORD_BYTES)
}

struct Part {
    map: Arc<MmapRaw>,
    range: Range<usize>,
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range lies in the mapping, and in a finished block, which nothing writes to again.
        unsafe { slice::from_raw_parts(self.map.as_ptr().add(self.range.start), self.range.len()) }
    }
}

impl Announcement {
    /// `None` if the process has so many that they would use up its open files.
    fn new(file: fs::File) -> Option<Self> {
        let announcement = Self { file };
        (ANNOUNCEMENTS.fetch_add(1, Ordering::Relaxed) < max_kept_files() / 4)
            .then_some(announcement)
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        ANNOUNCEMENTS.fetch_sub(1, Ordering::Relaxed);
    }
}
