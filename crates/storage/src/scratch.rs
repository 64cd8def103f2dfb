//! Room on the local disk for what must be read out of order, but comes as a stream.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Arc;
use std::{env, fs};

use bytes::Bytes;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};

use crate::local::{os, read_patiently};
use crate::{Backend, Entry, EntryKind, File, Filter, Store, StoreExt, Stream};

/// Files, one after another in a temporary file that has no name, so that nothing is left of it however
/// the program ends.
pub struct Scratch {
    file: Arc<fs::File>,
    files: BTreeMap<Vec<u8>, Range<u64>>,
    /// Where the file that is being added starts, and how far it has come.
    open: Range<u64>,
}

impl Scratch {
    /// An empty one, in the folder for temporary files.
    pub fn new() -> Result<Self> {
        Ok(Self {
            file: Arc::new(tempfile::tempfile().map_err(no_room)?),
            files: BTreeMap::new(),
            open: 0..0,
        })
    }

    /// Appends to the file that is being added, and returns that file's size so far.
    pub fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        self.file.write_all(bytes).map_err(no_room)?;
        self.open.end += bytes.len() as u64;
        Ok(self.open.end - self.open.start)
    }

    /// Appends all that is left of a stream.
    pub fn write_stream(&mut self, stream: &mut Stream, progress: &dyn Progress) -> Result<()> {
        while let read @ [_, ..] = stream.fill_buf()? {
            let bytes = self.write(read).map(|_| read.len())?;
            stream.consume(bytes);
            progress.advance(bytes as u64);
        }
        Ok(())
    }

    /// Names what was written since the last call.
    pub fn end_file(&mut self, path: impl AsRef<[u8]>) {
        self.files.insert(path.as_ref().to_vec(), self.open.clone());
        self.open.start = self.open.end;
    }

    /// The files as a store, which errors call what they call `origin`.
    pub fn into_store(self, origin: &Store) -> Store {
        origin.with_backend(Arc::new(self))
    }

    fn part(&self, path: &[u8]) -> Result<Part> {
        let range = self
            .files
            .get(path)
            .ok_or_else(|| Error::from(io::Error::from(io::ErrorKind::NotFound)))?;
        Ok(Part {
            file: Arc::clone(&self.file),
            range: range.clone(),
        })
    }
}

fn no_room(error: io::Error) -> Error {
    let folder = printable(env::temp_dir().as_os_str().as_encoded_bytes());
    Error::new(
        ErrorKind::Storage,
        format!("a temporary file in {folder} cannot be written: {error}"),
    )
    .remedy(format!(
        "set {} to a folder with room",
        os::TEMPORARY_FOLDER_VARIABLE
    ))
}

impl Backend for Scratch {
    fn is_remote(&self) -> bool {
        false
    }

    fn names(&self, _: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(self.files.keys().cloned().collect())
    }

    fn walk(&self, _: usize, _: Filter<'_>, _: &dyn Progress) -> Result<Vec<Entry>> {
        let entry = |(path, range): (&Vec<u8>, &Range<u64>)| Entry {
            path: path.clone(),
            kind: EntryKind::File {
                bytes: range.end - range.start,
                stamp: 0,
            },
        };
        Ok(self.files.iter().map(entry).collect())
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        self.part(path)
            .map(|part| part.range.end - part.range.start)
    }

    fn open(&self, path: &[u8], _: u64, _: String) -> Result<Box<dyn File>> {
        Ok(Box::new(self.part(path)?))
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        self.part(path)?
            .read(0..bytes)
            .map(|read| out.extend_from_slice(&read))
    }
}

struct Part {
    file: Arc<fs::File>,
    range: Range<u64>,
}

impl File for Part {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.range.end - self.range.start {
            return Err(Error::data(format!("it ends before byte {}", range.end)));
        }
        let (wanted, mut bytes) = ((range.end - range.start) as usize, Vec::new());
        read_patiently(
            &self.file,
            self.range.start + range.start,
            wanted,
            wanted,
            &mut bytes,
        )?;
        Ok(bytes.into())
    }
}
