//! Room on the local disk: for what must be read out of order but comes as a stream, and for what
//! is too large to wait in memory.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use bytes::Bytes;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, lock, printable};

use crate::local::{os, read_with_retries};
use crate::{Backend, Entry, EntryKind, File, Filter, Store, StoreExt, Stream};

/// Files, one after another in a temporary file that has no name, so that nothing is left of it
/// however the program ends.
pub struct Scratch {
    file: Arc<fs::File>,
    files: BTreeMap<Vec<u8>, Range<u64>>,
    /// Where the file that is being added starts, and how far it has come.
    current: Range<u64>,
}

impl Scratch {
    /// An empty one, in the folder for temporary files.
    pub fn new() -> Result<Self> {
        Ok(Self {
            file: Arc::new(tempfile::tempfile().map_err(no_room)?),
            files: BTreeMap::new(),
            current: 0..0,
        })
    }

    /// Appends to the file that is being added, and returns that file's size so far.
    pub fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        self.file.write_all(bytes).map_err(no_room)?;
        self.current.end += bytes.len() as u64;
        Ok(self.current.end - self.current.start)
    }

    /// Appends all that is left of a stream.
    pub fn write_stream(&mut self, stream: &mut Stream, progress: &dyn Progress) -> Result<()> {
        loop {
            let bytes = stream.take_read()?;
            if bytes.is_empty() {
                return Ok(());
            }
            self.write(&bytes)?;
            progress.advance(bytes.len() as u64);
        }
    }

    /// Names what was written since the last call.
    pub fn end_file(&mut self, path: impl AsRef<[u8]>) {
        self.files
            .insert(path.as_ref().to_vec(), self.current.clone());
        self.current.start = self.current.end;
    }

    /// The files as a store, which errors call what they call `origin`.
    pub fn into_store(self, origin: &Store) -> Store {
        origin.with_backend(Arc::new(self))
    }

    fn part(&self, path: &[u8]) -> Result<Part> {
        let Some(range) = self.files.get(path) else {
            return Err(io::Error::from(io::ErrorKind::NotFound).into());
        };
        Ok(Part {
            file: Arc::clone(&self.file),
            range: range.clone(),
        })
    }
}

/// Runs of bytes that wait in one temporary file with no name, which is made for the first of them.
#[derive(Default)]
pub struct Spill(Mutex<Option<Arc<Mutex<fs::File>>>>);

impl Spill {
    /// Stores bytes, and returns the way to read them back.
    pub fn keep(&self, bytes: &[u8]) -> Result<Arc<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>> {
        let shared = self.file().map_err(no_room)?;
        let mut file = lock(&shared);
        let start = file.seek(SeekFrom::End(0)).map_err(no_room)?;
        file.write_all(bytes).map_err(no_room)?;
        drop(file);

        let length = bytes.len();
        Ok(Arc::new(move || {
            let mut bytes = vec![0; length];
            let mut file = lock(&shared);
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes)?;
            Ok(bytes)
        }))
    }

    fn file(&self) -> io::Result<Arc<Mutex<fs::File>>> {
        let mut slot = lock(&self.0);
        let file = match slot.take() {
            Some(file) => file,
            None => Arc::new(Mutex::new(tempfile::tempfile()?)),
        };
        Ok(Arc::clone(slot.insert(file)))
    }
}

fn no_room(error: io::Error) -> Error {
    let folder = printable(env::temp_dir().as_os_str().as_encoded_bytes());
    let cause = format!("a temporary file in {folder} cannot be written: {error}");
    let variable = os::TEMPORARY_FOLDER_VARIABLE;
    Error::new(ErrorKind::Storage, cause).remedy(format!("set {variable} to a folder with room"))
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
        Ok(self.part(path)?.bytes())
    }

    fn open(&self, path: &[u8], _: u64, _: String) -> Result<Box<dyn File>> {
        Ok(Box::new(self.part(path)?))
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        self.part(path)?.read_onto(0..bytes, out)
    }
}

/// One of the files.
struct Part {
    file: Arc<fs::File>,
    range: Range<u64>,
}

impl Part {
    fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl File for Part {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.bytes() {
            return Err(Error::data(format!("it ends before byte {}", range.end)));
        }
        let offset = self.range.start + range.start;
        let wanted = (range.end - range.start) as usize;
        let mut bytes = Vec::new();
        read_with_retries(&self.file, offset, wanted, wanted, &mut bytes)?;
        Ok(bytes.into())
    }
}
