//! A stored file in the form that the Parquet library reads.

use std::io::{BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{ChunkReader, Length};
use bytes::Bytes;
use shardpack_runtime::{Error, Result};
use shardpack_storage::{File, Stream};

#[derive(Clone)]
pub(super) struct Chunks {
    file: Arc<ErrorKeepingFile>,
    bytes: u64,
}

/// Keeps the storage's first failure, which the library would report as damage to the file.
struct ErrorKeepingFile {
    inner: Arc<dyn File>,
    error: OnceLock<Error>,
}

impl Chunks {
    pub(super) fn new(inner: Arc<dyn File>, bytes: u64) -> Self {
        let error = OnceLock::new();
        let file = Arc::new(ErrorKeepingFile { inner, error });
        Self { file, bytes }
    }

    /// The first read that failed, through this or any clone.
    pub(super) fn storage_error(&self) -> Option<Error> {
        self.file.error.get().cloned()
    }
}

impl File for ErrorKeepingFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let read = self.inner.read(range);
        if let Err(error) = &read {
            self.error.get_or_init(|| error.clone());
        }
        read
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.bytes
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Stream>;

    /// It is for a page's header, so nothing is read ahead.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut stream = Stream::new(self.file.clone(), self.bytes, false);
        stream.seek(SeekFrom::Start(start))?;
        Ok(BufReader::new(stream))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = match start.checked_add(length as u64) {
            Some(end) if end <= self.bytes => end,
            _ => return Err(ParquetError::EOF("a page passes the end".into())),
        };
        self.file
            .read(start..end)
            .map_err(|error| ParquetError::External(error.into()))
    }
}
