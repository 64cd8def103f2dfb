//! Files that are hashed as they are written, and the check of a file against such a hash.

use std::io::BufRead;

use serde::{Deserialize, Serialize};
use shardpack_runtime::{ErrorKind, Result};
use shardpack_storage::{Sink, Store, StoreExt, Stream};

use super::work::is_inside_work;

/// On a mount each write is a request, so small ones are gathered up to this size.
const WRITE_BYTES: usize = 256 << 10;

/// A durable file, not yet part of the dataset.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    /// Where it is now.
    pub(crate) location: String,
    /// The name that was wished for it.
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
    let (mut stream, mut hasher) = (Stream::open(store, path, bytes)?, blake3::Hasher::new());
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
    gathered: Vec<u8>,
    hasher: blake3::Hasher,
    written: Written,
    /// An object store tells only on the way that a file exists. Then the hash is still wanted.
    pub(super) survives_clash: bool,
    clash: Option<shardpack_runtime::Error>,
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
        (self.sink, self.clash) = (None, None);
        let location = std::mem::take(&mut self.written.location);
        self.shown_in
            .take()
            .map_or(Ok(()), |store| store.remove(location))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.hasher.count() + self.gathered.len() as u64
    }

    pub(crate) fn blake3(&mut self) -> Result<String> {
        self.flush().map(|()| self.hasher.finalize().to_string())
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= WRITE_BYTES {
            return self.flush().and_then(|()| self.pass_on(bytes));
        }
        self.gathered.extend_from_slice(bytes);
        if self.gathered.len() >= WRITE_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    pub(crate) fn finish(self) -> Result<Written> {
        self.end().map(|(written, _)| written)
    }

    pub(super) fn end(mut self) -> Result<(Written, Option<shardpack_runtime::Error>)> {
        let blake3 = self.blake3()?;
        let finished = self.sink.take().map_or(Ok(()), Sink::finish);
        self.notice(finished)?;
        self.shown_in = None;
        Ok((
            Written {
                bytes: self.bytes(),
                blake3,
                ..self.written.clone()
            },
            self.clash.take(),
        ))
    }

    fn flush(&mut self) -> Result<()> {
        let mut gathered = std::mem::take(&mut self.gathered);
        let passed = if gathered.is_empty() {
            Ok(())
        } else {
            self.pass_on(&gathered)
        };
        gathered.clear();
        self.gathered = gathered;
        passed
    }

    fn pass_on(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        let written = self.sink.as_mut().map_or(Ok(()), |sink| sink.write(bytes));
        self.notice(written)
    }

    fn notice(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.survives_clash => {
                (self.sink, self.clash) = (None, Some(error));
                Ok(())
            }
            result => result,
        }
    }
}
