//! Files that are hashed as they are written, and the check of a file against such a hash.

use std::io::BufRead;

use serde::{Deserialize, Serialize};
use shardpack_runtime::{Error, ErrorKind, Result};
use shardpack_storage::{Sink, Store, StoreExt, Stream};

use super::work::is_inside_work;

/// On a mount each write is a request, so small ones are gathered up to this size.
const WRITE_BYTES: usize = 256 << 10;

/// A durable file, not yet part of the dataset.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    /// Where it is now.
    pub(crate) location: String,
    /// Its preferred name.
    pub(crate) path: String,
    pub(crate) bytes: u64,
    pub(crate) blake3: String,
}

impl Written {
    /// Whether it was [discarded](Output::discard), and so lies nowhere.
    pub(super) fn is_discarded(&self) -> bool {
        self.location.is_empty()
    }
}

/// Whether a file is there with this size and BLAKE3.
pub(crate) fn has_content(store: &Store, path: &str, bytes: u64, blake3: &str) -> Result<bool> {
    if store.size(path)? != Some(bytes) {
        return Ok(false);
    }
    let mut stream = Stream::open(store, path, bytes)?;
    let mut hasher = blake3::Hasher::new();
    while let read @ [_, ..] = stream.fill_buf()? {
        let bytes = read.len();
        hasher.update(read);
        stream.consume(bytes);
    }
    Ok(hasher.finalize().to_hex().as_str() == blake3)
}

/// Hashes a file as it is written. The default writes nowhere.
#[derive(Default)]
pub(crate) struct Output {
    sink: Option<Box<dyn Sink>>,
    buffer: Vec<u8>,
    hasher: blake3::Hasher,
    written: Written,
    /// An object store tells only on the way that a file exists. Then the hash is still wanted.
    pub(super) survives_clash: bool,
    clash: Option<Error>,
    /// The store, if the file shows there while it is unfinished.
    shown_in: Option<Store>,
}

impl Drop for Output {
    /// Removes a staged file that was not finished, which on a full disk gives back room.
    fn drop(&mut self) {
        if is_inside_work(&self.written.location) {
            let _ = self.discard();
        }
    }
}

impl Output {
    pub(super) fn new(store: &Store, sink: Box<dyn Sink>, location: &str, path: &str) -> Self {
        let mut output = Self::default();
        output.sink = Some(sink);
        output.written = Written {
            location: location.into(),
            path: path.into(),
            ..Written::default()
        };
        output.shown_in = (!store.writes_whole()).then(|| store.clone());
        output
    }

    /// Gives up the file. It is still hashed.
    pub(crate) fn discard(&mut self) -> Result<()> {
        self.sink = None;
        self.clash = None;
        let location = std::mem::take(&mut self.written.location);
        match self.shown_in.take() {
            Some(store) => store.remove(location),
            None => Ok(()),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.hasher.count() + self.buffer.len() as u64
    }

    pub(crate) fn blake3(&mut self) -> Result<String> {
        self.flush()?;
        Ok(self.hasher.finalize().to_string())
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= WRITE_BYTES {
            self.flush()?;
            return self.write_through(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= WRITE_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Written> {
        self.end().map(|(written, _)| written)
    }

    /// As [`Self::finish`], with the error that said that the name was taken, if there was one.
    pub(super) fn end(mut self) -> Result<(Written, Option<Error>)> {
        let blake3 = self.blake3()?;
        if let Some(sink) = self.sink.take() {
            self.catch_clash(sink.finish())?;
        }
        self.shown_in = None;
        let written = Written {
            bytes: self.bytes(),
            blake3,
            ..self.written.clone()
        };
        Ok((written, self.clash.take()))
    }

    fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        let result = self.write_through(&buffer);
        buffer.clear();
        self.buffer = buffer;
        result
    }

    fn write_through(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        let Some(sink) = &mut self.sink else {
            return Ok(());
        };
        let result = sink.write(bytes);
        self.catch_clash(result)
    }

    fn catch_clash(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.survives_clash => {
                self.sink = None;
                self.clash = Some(error);
                Ok(())
            }
            result => result,
        }
    }
}
