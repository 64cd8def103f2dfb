use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use super::chunk::CHUNK_BYTES;
use super::*;

const FILE_BYTES: u64 = 5 * CHUNK_BYTES + 100;

/// A file whose byte at each offset is known, and which counts what is read of it.
struct Source(Arc<AtomicU64>);

fn content(range: Range<u64>) -> Bytes {
    range.map(|offset| (offset % 251) as u8).collect()
}

impl File for Source {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.0.fetch_add(range.end - range.start, Ordering::Relaxed);
        Ok(content(range))
    }
}

/// Reads a whole file in uneven pieces, and says how much came from the source.
fn read_through(cache: &Cache, hash: &str) -> u64 {
    let fetched = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&fetched);
    let file = cache.file(hash, FILE_BYTES, move || {
        Ok(Arc::new(Source(Arc::clone(&counter))))
    });
    let mut read = Vec::new();
    for start in (0..FILE_BYTES).step_by(1_300_000) {
        let end = FILE_BYTES.min(start + 1_300_000);
        read.extend_from_slice(&file.read(start..end).unwrap());
    }
    assert!(read == content(0..FILE_BYTES));
    fetched.load(Ordering::Relaxed)
}

fn cache(place: &CachePlace, chunks: u64, hash: &str) -> Cache {
    let files = [(hash, FILE_BYTES)].into_iter();
    Cache::new(place, Some(chunks * CHUNK_BYTES), files)
}

#[test]
fn a_cache_saves_its_own_size_in_every_later_pass() {
    for chunks in [2, 6] {
        let folder = tempfile::tempdir().unwrap();
        let hash = "a".repeat(64);
        for place in [CachePlace::Memory, CachePlace::Folder(folder.path().into())] {
            let cache = cache(&place, chunks, &hash);
            assert!(read_through(&cache, &hash) >= FILE_BYTES);
            for _ in 0..2 {
                assert_eq!(
                    read_through(&cache, &hash),
                    FILE_BYTES.saturating_sub(chunks * CHUNK_BYTES),
                    "{place:?}"
                );
            }
        }
    }
}

#[test]
fn another_datasets_chunks_make_way_only_once_it_is_closed() {
    let folder = tempfile::tempdir().unwrap();
    let place = CachePlace::Folder(folder.path().into());
    let a = "a".repeat(64);
    let b = "b".repeat(64);
    let first = cache(&place, 6, &a);
    read_through(&first, &a);
    read_through(&cache(&place, 6, &b), &b);
    assert_eq!(read_through(&first, &a), 0);
    drop(first);
    read_through(&cache(&place, 6, &b), &b);
    assert_eq!(read_through(&cache(&place, 6, &b), &b), 0);
}

#[test]
fn a_cut_chunk_is_fetched_again() {
    let folder = tempfile::tempdir().unwrap();
    let hash = "a".repeat(64);
    let cache = cache(&CachePlace::Folder(folder.path().into()), 9, &hash);
    read_through(&cache, &hash);
    let shard = folder.path().join("shardpack-cache").join(&hash[..32]);
    std::fs::write(shard.join("2"), b"cut").unwrap();
    assert_eq!(read_through(&cache, &hash), CHUNK_BYTES);
    assert_eq!(read_through(&cache, &hash), 0);
}
