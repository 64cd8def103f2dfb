//! How many bytes a cache's folder holds, agreed among processes with no lock.
//!
//! Each change is appended to one file, as eight bytes. A process counts the folder once, and from
//! then on follows that file. So whatever a killed process or a user's `rm` has left untrue is
//! mended by the next run.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

const RECORD_BYTES: usize = size_of::<i64>();

pub(super) struct UsageLog {
    file: File,
    /// How much of the file `held_bytes` accounts for.
    read_bytes: u64,
    held_bytes: u64,
}

impl UsageLog {
    /// A change that is made during `count` may be counted twice.
    pub(super) fn open(path: &Path, count: impl FnOnce() -> io::Result<u64>) -> io::Result<Self> {
        let mut file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path)?;
        let read_bytes = file.seek(SeekFrom::End(0))?;
        Ok(Self {
            file,
            read_bytes,
            held_bytes: count()?,
        })
    }

    /// Notes a new chunk, and returns the bytes held with it.
    pub(super) fn add(&mut self, bytes: u64) -> io::Result<u64> {
        self.append(bytes as i64)
    }

    /// Notes that a chunk has gone, and returns the bytes held without it.
    pub(super) fn subtract(&mut self, bytes: u64) -> io::Result<u64> {
        self.append(-(bytes as i64))
    }

    fn append(&mut self, change: i64) -> io::Result<u64> {
        self.file.write_all(&change.to_le_bytes())?;
        self.held_bytes()
    }

    pub(super) fn held_bytes(&mut self) -> io::Result<u64> {
        let mut unread = Vec::new();
        self.file.seek(SeekFrom::Start(self.read_bytes))?;
        self.file.read_to_end(&mut unread)?;
        let (records, _incomplete) = unread.as_chunks::<RECORD_BYTES>();
        for record in records {
            let change = i64::from_le_bytes(*record);
            self.held_bytes = self.held_bytes.saturating_add_signed(change);
            self.read_bytes += RECORD_BYTES as u64;
        }
        Ok(self.held_bytes)
    }
}
