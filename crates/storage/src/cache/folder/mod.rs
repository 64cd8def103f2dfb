//! Chunks in a folder that the processes of a machine share.
//!
//! No process waits for another, so one that is stopped or killed at any point blocks nobody.
//! Nothing is synced. A chunk that a power cut has spoiled has the wrong size or fails its samples'
//! checksums, and is fetched again.

mod layout;
mod pins;
mod usage_log;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use shardpack_runtime::{PerProcess, lock, printable, warning};

use self::layout::{Layout, children, file_name, if_present, shard_name};
use self::usage_log::UsageLog;
use super::chunk::{ChunkId, ChunkStore};
use crate::buffer;
use crate::local::os::free_bytes;

/// An unfinished chunk of this age is removed. If its writer is alive after all, it only misses
/// that chunk.
const MAX_UNFINISHED_AGE: Duration = Duration::from_secs(60);

pub(super) struct FolderStore {
    layout: Layout,
    max_bytes: Option<u64>,
    /// Its lock keeps this dataset's chunks from being evicted.
    _pin: Option<File>,
    /// Set when it is full or has failed; what it holds is still read.
    is_closed: AtomicBool,
    quota: PerProcess<Mutex<Option<Quota>>>,
}

/// How much the folder holds, and how much it may.
struct Quota {
    usage: UsageLog,
    max_bytes: u64,
}

impl FolderStore {
    pub(super) fn new<'a>(
        path: &Path,
        max_bytes: Option<u64>,
        hashes: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut store = Self {
            layout: Layout::new(path),
            max_bytes,
            _pin: None,
            is_closed: AtomicBool::new(false),
            quota: PerProcess::new(),
        };
        let names: Vec<&str> = hashes.filter_map(shard_name).collect();
        match pins::pin(&store.layout.pins(), &names) {
            Ok(pin) => store._pin = Some(pin),
            Err(error) => store.give_up(&error),
        }
        store
    }

    fn give_up(&self, error: &io::Error) {
        if !self.is_closed.swap(true, Ordering::Relaxed) {
            let root = printable(self.layout.root.as_os_str().as_encoded_bytes());
            warning::report(&format!(
                "the cache {root} cannot be written ({error}); reading goes on from the source"
            ));
        }
    }

    /// The threads of this process take turns at the quota.
    fn with_quota<T>(&self, work: impl FnOnce(&mut Quota) -> io::Result<T>) -> io::Result<T> {
        match &mut *lock(self.quota.get_or(Mutex::default)) {
            Some(quota) => work(quota),
            unopened => work(unopened.insert(self.open_quota()?)),
        }
    }

    fn open_quota(&self) -> io::Result<Quota> {
        self.remove_abandoned_chunks()?;
        let mut usage = UsageLog::open(&self.layout.usage_log(), || self.layout.count_bytes())?;
        let max_bytes = match self.max_bytes {
            Some(bytes) => bytes,
            None => (free_bytes(&self.layout.root)? + usage.held_bytes()?) / 2,
        };
        Ok(Quota { usage, max_bytes })
    }

    fn remove_abandoned_chunks(&self) -> io::Result<()> {
        for path in self.layout.unfinished_chunks()? {
            let age = modified(&path).and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > MAX_UNFINISHED_AGE) {
                if_present(fs::remove_file(path))?;
            }
        }
        Ok(())
    }

    /// Enters a chunk in the log before it is written, and says whether there was room.
    fn reserve(&self, quota: &mut Quota, bytes: u64) -> io::Result<bool> {
        if quota.usage.add(bytes)? <= quota.max_bytes {
            return Ok(true);
        }
        self.evict(quota)?;
        if quota.usage.held_bytes()? <= quota.max_bytes {
            return Ok(true);
        }
        quota.usage.subtract(bytes)?;
        Ok(false)
    }

    /// Removes files that no open dataset has pinned, oldest first, until the quota is kept.
    fn evict(&self, quota: &mut Quota) -> io::Result<()> {
        let pinned = pins::pinned_names(&self.layout.pins())?;
        let mut unused = self.layout.shards()?;
        unused.retain(|shard| !pinned.contains(file_name(shard)));
        unused.sort_by_cached_key(|shard| modified(shard));
        for shard in unused {
            if quota.usage.held_bytes()? <= quota.max_bytes {
                break;
            }
            for chunk in children(&shard)? {
                remove_chunk(&mut quota.usage, &chunk)?;
            }
            // Another process may have removed it, or begun to fill it.
            let _ = fs::remove_dir(shard);
        }
        Ok(())
    }

    fn write_chunk(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if path.exists() {
            return Ok(());
        }
        let unfinished = self.layout.new_unfinished_chunk();
        let stored = self.write_through(&unfinished, path, bytes);
        if !matches!(stored, Ok(true)) {
            let _ = fs::remove_file(&unfinished);
        }
        stored.map(drop)
    }

    /// Says whether `unfinished` has become the chunk at `path`.
    fn write_through(&self, unfinished: &Path, path: &Path, bytes: &[u8]) -> io::Result<bool> {
        let size = bytes.len() as u64;
        let reserved = self.with_quota(|quota| {
            // A process that comes later does not read this entry of the log, and counts the file
            // instead.
            let file = File::create_new(unfinished)?;
            file.set_len(size)?;
            let has_room = self.reserve(quota, size)?;
            Ok(has_room.then_some(file))
        })?;
        let Some(mut file) = reserved else {
            self.is_closed.store(true, Ordering::Relaxed);
            return Ok(false);
        };
        let written = file.write_all(bytes);
        drop(file);
        let moved = written.and_then(|()| move_into_place(unfinished, path));
        if !matches!(moved, Ok(true)) {
            self.with_quota(|quota| quota.usage.subtract(size))?;
        }
        moved
    }
}

impl ChunkStore for FolderStore {
    fn get(&self, chunk: ChunkId<'_>, bytes: u64, part: Range<u64>) -> Option<Bytes> {
        let mut file = File::open(self.layout.chunk(chunk)?).ok()?;
        if file.metadata().ok()?.len() != bytes {
            self.remove(chunk);
            return None;
        }
        let wanted = part.end - part.start;
        let mut content = buffer::take(wanted as usize);
        file.seek(SeekFrom::Start(part.start)).ok()?;
        let read = file.take(wanted).read_to_end(&mut content).ok()?;
        if read as u64 != wanted {
            return None;
        }
        Some(buffer::share(content))
    }

    fn has_room(&self, _: u64) -> bool {
        !self.is_closed.load(Ordering::Relaxed)
    }

    fn put(&self, chunk: ChunkId<'_>, bytes: &[u8]) {
        if self.has_room(bytes.len() as u64)
            && let Some(path) = self.layout.chunk(chunk)
            && let Err(error) = self.write_chunk(&path, bytes)
        {
            self.give_up(&error);
        }
    }

    fn remove(&self, chunk: ChunkId<'_>) {
        if let Some(path) = self.layout.chunk(chunk)
            && let Err(error) = self.with_quota(|quota| remove_chunk(&mut quota.usage, &path))
        {
            self.give_up(&error);
        }
    }
}

/// Says whether it did. Another process may have been first, or have removed the unfinished chunk.
fn move_into_place(unfinished: &Path, path: &Path) -> io::Result<bool> {
    if let Some(shard) = path.parent() {
        fs::create_dir_all(shard)?;
    }
    if path.exists() {
        return Ok(false);
    }
    Ok(if_present(fs::rename(unfinished, path))?.is_some())
}

/// Of several processes that try, the one that succeeds enters it in the log.
fn remove_chunk(usage: &mut UsageLog, chunk: &Path) -> io::Result<()> {
    if let Some(metadata) = if_present(fs::metadata(chunk))?
        && if_present(fs::remove_file(chunk))?.is_some()
    {
        usage.subtract(metadata.len())?;
    }
    Ok(())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}
