//! Chunks in a folder that the processes of a machine share.
//!
//! ```text
//! shardpack-cache/
//!   ledger           the changes to the bytes held
//!   users/<id>       the hashes that one open dataset needs
//!   unfinished-<id>  a chunk that is being written
//!   <hash>/<number>  a chunk, renamed into place once it is whole
//! ```
//!
//! No process waits for another, so one that is stopped or killed at any point blocks nobody. Nothing is synced.
//! A chunk that a power cut has spoiled has the wrong size or fails its samples' checksums, and is fetched again.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use shardpack_runtime::{PerProcess, lock, printable, warning};

use super::ledger::Ledger;
use super::{Chunk, Shelf, users};
use crate::local::free_bytes;

const ROOT: &str = "shardpack-cache";
const LEDGER: &str = "ledger";
const USERS: &str = "users";
const UNFINISHED: &str = "unfinished";
/// An unfinished chunk of this age is removed. If its writer is alive after all, it only misses that chunk.
const MAX_UNFINISHED_AGE: Duration = Duration::from_secs(60);

pub(super) struct Folder {
    root: PathBuf,
    max_bytes: Option<u64>,
    /// Its lock keeps this dataset's chunks from being evicted.
    _in_use: Option<File>,
    /// Set when it is full or has failed; what it holds is still read.
    closed: AtomicBool,
    account: PerProcess<Mutex<Option<Account>>>,
}

struct Account {
    ledger: Ledger,
    max_bytes: u64,
}

impl Folder {
    pub(super) fn new<'a>(
        path: &Path,
        max_bytes: Option<u64>,
        hashes: impl Iterator<Item = &'a str>,
    ) -> Self {
        let root = std::path::absolute(path)
            .unwrap_or_else(|_| path.into())
            .join(ROOT);
        let mut folder = Self {
            root,
            max_bytes,
            _in_use: None,
            closed: AtomicBool::new(false),
            account: PerProcess::new(),
        };
        let names: Vec<&str> = hashes.filter_map(name_of).collect();
        match users::register(&folder.root.join(USERS), &names) {
            Ok(in_use) => folder._in_use = Some(in_use),
            Err(error) => folder.give_up(&error),
        }
        folder
    }

    fn give_up(&self, error: &io::Error) {
        if !self.closed.swap(true, Ordering::Relaxed) {
            let root = printable(self.root.as_os_str().as_encoded_bytes());
            warning::report(&format!(
                "the cache {root} cannot be written ({error}); reading goes on from the source"
            ));
        }
    }

    fn path(&self, (hash, chunk): Chunk<'_>) -> Option<PathBuf> {
        Some(self.root.join(name_of(hash)?).join(chunk.to_string()))
    }

    /// The threads of this process take turns at the account.
    fn with_account<T>(&self, work: impl FnOnce(&mut Account) -> io::Result<T>) -> io::Result<T> {
        match &mut *lock(self.account.get_or(Mutex::default)) {
            Some(account) => work(account),
            none => work(none.insert(self.open_account()?)),
        }
    }

    fn open_account(&self) -> io::Result<Account> {
        self.remove_leftovers()?;
        let mut ledger = Ledger::open(&self.root.join(LEDGER), || self.count_bytes())?;
        let max_bytes = match self.max_bytes {
            Some(bytes) => bytes,
            None => (free_bytes(&self.root)? + ledger.held_bytes()?) / 2,
        };
        Ok(Account { ledger, max_bytes })
    }

    fn unfinished_chunks(&self) -> io::Result<Vec<PathBuf>> {
        let mut chunks = children(&self.root)?;
        chunks.retain(|path| file_name(path).starts_with(UNFINISHED));
        Ok(chunks)
    }

    fn remove_leftovers(&self) -> io::Result<()> {
        for path in self.unfinished_chunks()? {
            if age(&path).is_some_and(|age| age > MAX_UNFINISHED_AGE) {
                if_present(fs::remove_file(path))?;
            }
        }
        Ok(())
    }

    /// The unfinished chunks come first, so that one which is moved into place meanwhile is not missed.
    fn count_bytes(&self) -> io::Result<u64> {
        let mut bytes = size_of(&self.unfinished_chunks()?)?;
        for shard in self.shards()? {
            bytes += size_of(&children(&shard)?)?;
        }
        Ok(bytes)
    }

    /// The folders of all cached files.
    fn shards(&self) -> io::Result<Vec<PathBuf>> {
        let mut shards = children(&self.root)?;
        shards.retain(|path| name_of(file_name(path)).is_some());
        Ok(shards)
    }

    /// Enters a chunk in the ledger before it is written, and says whether there was room.
    fn reserve(&self, Account { ledger, max_bytes }: &mut Account, bytes: u64) -> io::Result<bool> {
        if ledger.add(bytes as i64)? > *max_bytes {
            self.evict(ledger, *max_bytes)?;
            if ledger.held_bytes()? > *max_bytes {
                ledger.add(-(bytes as i64))?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Removes files that no open dataset needs, oldest first, until no more than `max_bytes` are held.
    fn evict(&self, ledger: &mut Ledger, max_bytes: u64) -> io::Result<()> {
        let in_use = users::names_in_use(&self.root.join(USERS))?;
        let mut unused = self.shards()?;
        unused.retain(|shard| !in_use.contains(file_name(shard)));
        unused.sort_by_cached_key(|shard| {
            fs::metadata(shard)
                .and_then(|metadata| metadata.modified())
                .ok()
        });
        for shard in unused {
            if ledger.held_bytes()? <= max_bytes {
                break;
            }
            for chunk in children(&shard)? {
                discard(ledger, &chunk)?;
            }
            // Another process may have removed it, or begun to fill it.
            let _ = fs::remove_dir(shard);
        }
        Ok(())
    }

    fn store(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if path.exists() {
            return Ok(());
        }
        let id = RandomState::new().hash_one(std::process::id());
        let unfinished = self.root.join(format!("{UNFINISHED}-{id:016x}"));
        let stored = self.store_through(&unfinished, path, bytes);
        if !matches!(stored, Ok(true)) {
            let _ = fs::remove_file(&unfinished);
        }
        stored.map(drop)
    }

    /// Says whether `unfinished` has become the chunk at `path`.
    fn store_through(&self, unfinished: &Path, path: &Path, bytes: &[u8]) -> io::Result<bool> {
        let size = bytes.len() as u64;
        let reserved = self.with_account(|account| {
            // A process that comes later does not read this entry of the ledger, and counts the file instead.
            let file = File::create_new(unfinished)?;
            file.set_len(size)?;
            Ok(self.reserve(account, size)?.then_some(file))
        })?;
        let Some(mut file) = reserved else {
            self.closed.store(true, Ordering::Relaxed);
            return Ok(false);
        };
        let written = file.write_all(bytes);
        drop(file);
        let placed = written.and_then(|()| place(unfinished, path));
        if !matches!(placed, Ok(true)) {
            self.with_account(|account| account.ledger.add(-(size as i64)))?;
        }
        placed
    }
}

/// Moves a chunk into place, and says whether it did. Another process may have been first, or have removed it.
fn place(unfinished: &Path, path: &Path) -> io::Result<bool> {
    if let Some(shard) = path.parent() {
        fs::create_dir_all(shard)?;
    }
    Ok(!path.exists() && if_present(fs::rename(unfinished, path))?.is_some())
}

/// Removes a chunk. Of several processes that try, the one that succeeds enters it in the ledger.
fn discard(ledger: &mut Ledger, chunk: &Path) -> io::Result<()> {
    if let Some(metadata) = if_present(fs::metadata(chunk))?
        && if_present(fs::remove_file(chunk))?.is_some()
    {
        ledger.add(-(metadata.len() as i64))?;
    }
    Ok(())
}

/// The name of a file's folder. A hash comes from a manifest, so it is not trusted to be one.
fn name_of(hash: &str) -> Option<&str> {
    hash.get(..32)
        .filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn size_of(chunks: &[PathBuf]) -> io::Result<u64> {
    let mut bytes = 0;
    for chunk in chunks {
        bytes += if_present(fs::metadata(chunk))?.map_or(0, |metadata| metadata.len());
    }
    Ok(bytes)
}

fn age(path: &Path) -> Option<Duration> {
    fs::metadata(path).ok()?.modified().ok()?.elapsed().ok()
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = if_present(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// Anything here may be removed by another process at any moment.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Shelf for Folder {
    fn get(&self, chunk: Chunk<'_>, bytes: u64, part: Range<u64>) -> Option<Bytes> {
        let mut file = File::open(self.path(chunk)?).ok()?;
        if file.metadata().ok()?.len() != bytes {
            self.remove(chunk);
            return None;
        }
        let wanted = part.end - part.start;
        let mut content = crate::buffer::take(wanted as usize);
        file.seek(SeekFrom::Start(part.start)).ok()?;
        (file.take(wanted).read_to_end(&mut content).ok()? as u64 == wanted)
            .then(|| crate::buffer::share(content))
    }

    fn has_room(&self, _: u64) -> bool {
        !self.closed.load(Ordering::Relaxed)
    }

    fn put(&self, chunk: Chunk<'_>, bytes: &[u8]) {
        let Some(path) = self.path(chunk).filter(|_| self.has_room(0)) else {
            return;
        };
        self.store(&path, bytes)
            .unwrap_or_else(|error| self.give_up(&error));
    }

    fn remove(&self, chunk: Chunk<'_>) {
        let Some(path) = self.path(chunk) else { return };
        let removed = self.with_account(|account| discard(&mut account.ledger, &path));
        removed.unwrap_or_else(|error| self.give_up(&error));
    }
}
