//! A file as a stream, for parsers that want one.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use shardpack_runtime::{Ahead, Job, Pool, Result, interrupt};

use crate::{File, Store, StoreExt};

const DISK_READ_BYTES: u64 = 1 << 20;
const NETWORK_READ_BYTES: u64 = 8 << 20;
const NETWORK_READS_AHEAD: usize = 4;

/// Reads a file front to back in large ranges. A disk reads ahead by itself; over a network this
/// does.
///
/// Its I/O errors hold the store's [`shardpack_runtime::Error`], which converting them gives back.
pub struct Stream {
    file: Arc<dyn File>,
    bytes: u64,
    is_remote: bool,
    position: u64,
    /// The bytes from `position` on that have been read.
    buffer: Bytes,
    /// The reads that follow the buffer.
    ahead: Option<Ahead<'static, Bytes>>,
}

impl Stream {
    /// Opens a file of a known size.
    pub fn open(store: &Store, path: impl AsRef<[u8]>, bytes: u64) -> Result<Self> {
        let file = store.open(path, bytes)?;
        Ok(Self::new(file, bytes, store.is_remote()))
    }

    /// A stream over an open file of this size.
    pub fn new(file: Arc<dyn File>, bytes: u64, is_remote: bool) -> Self {
        Self {
            file,
            bytes,
            is_remote,
            position: 0,
            buffer: Bytes::new(),
            ahead: None,
        }
    }

    /// Takes the next bytes, as many as one read gives. At the end there are none.
    pub fn take_read(&mut self) -> Result<Bytes> {
        self.fill_buf()?;
        self.position += self.buffer.len() as u64;
        Ok(std::mem::take(&mut self.buffer))
    }

    fn next_range(&mut self) -> Result<Bytes> {
        interrupt::check()?;
        if !self.is_remote {
            let end = self.bytes.min(self.position + DISK_READ_BYTES);
            return self.file.read(self.position..end);
        }
        let ahead = self
            .ahead
            .get_or_insert_with(|| read_ahead(Arc::clone(&self.file), self.position..self.bytes));
        let next = ahead.next().unwrap_or(Ok(Bytes::new()));
        if next.is_err() {
            self.ahead = None;
        }
        next
    }

    /// Where the bytes end that have been read or are on their way.
    fn requested_end(&self) -> u64 {
        let mut bytes = self.buffer.len() as u64;
        if self.ahead.is_some() {
            bytes += NETWORK_READ_BYTES * NETWORK_READS_AHEAD as u64;
        }
        self.bytes.min(self.position.saturating_add(bytes))
    }
}

fn read_ahead(file: Arc<dyn File>, range: Range<u64>) -> Ahead<'static, Bytes> {
    let file_end = range.end;
    let read_from = move |start: u64| {
        let file = Arc::clone(&file);
        let end = file_end.min(start + NETWORK_READ_BYTES);
        Job::new(0, move || file.read(start..end))
    };
    let reads = range.step_by(NETWORK_READ_BYTES as usize).map(read_from);
    Pool::new(NETWORK_READS_AHEAD).ahead(reads, NETWORK_READS_AHEAD, 0)
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.is_empty() && self.position < self.bytes {
            self.buffer = self.next_range().map_err(io::Error::other)?;
        }
        Ok(&self.buffer)
    }

    fn consume(&mut self, bytes: usize) {
        self.buffer.advance(bytes);
        self.position += bytes as u64;
    }
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(out)?;
        self.consume(read);
        Ok(read)
    }
}

impl Seek for Stream {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.bytes.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        if !(self.position..=self.requested_end()).contains(&target) {
            self.position = target;
            self.buffer = Bytes::new();
            self.ahead = None;
        }
        while self.position < target {
            let buffered = self.fill_buf()?.len() as u64;
            let step = buffered.min(target - self.position);
            self.consume(step as usize);
        }
        Ok(target)
    }
}
