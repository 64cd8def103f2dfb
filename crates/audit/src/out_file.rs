//! The files that commands make of a dataset. One takes the place of an earlier file only once it
//! is whole, and never that of one of the dataset's own.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use shardpack_format::names::MANIFEST;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_storage::{EntryKind, Sink, Store, StoreExt, Stream};

const BUFFER_BYTES: usize = 1 << 20;

/// A file that a command makes of a dataset. Unless it is finished, what was there before stays.
pub(crate) struct OutFile {
    folder: Store,
    name: Vec<u8>,
    /// The file that is being written, to be removed unless it is finished. A pipe or an object
    /// store has none.
    unfinished: Option<Vec<u8>>,
    writer: Option<BufWriter<SinkWriter>>,
}

struct SinkWriter {
    sink: Box<dyn Sink>,
    /// The name that the user gave, for errors.
    shown: String,
}

/// A pipe or a device.
struct Device(fs::File);

/// Takes the bytes of a dry run.
struct Discard;

impl OutFile {
    pub(crate) fn at(catalog: &Catalog, location: &OsStr) -> Result<Self> {
        let (folder, name) = Store::of_file(location, catalog.store().options())?;
        let path = Path::new(location);
        if folder.local_path().is_none() || !is_device(path) {
            return Self::create(catalog, folder, name);
        }
        let device = fs::File::options().append(true).open(path);
        let device = device.map_err(|error| Error::from(error).at(folder.describe(&name)))?;
        Ok(Self::new(folder, name, None, Box::new(Device(device))))
    }

    /// It replaces a file of that name, unless that is one of the dataset's.
    pub(crate) fn create(catalog: &Catalog, folder: Store, name: Vec<u8>) -> Result<Self> {
        let shown = folder.describe(&name);
        check_not_of_dataset(catalog, &folder, &name)?;
        if folder.writes_whole() {
            let sink = folder.overwrite(&name)?;
            return Ok(Self::new(folder, name, None, sink));
        }
        folder.check_writable()?;
        let earlier = folder.examine(&name)?;
        if earlier == Some(EntryKind::Folder) {
            return Err(Error::usage("it is a folder")
                .at(shown)
                .remedy("give the name of a file"));
        }
        // On a blob mount a temporary name costs a copy, and a new file shows only once closed.
        let needs_temporary_name = folder.renames() || earlier.is_some();
        let first_name = if needs_temporary_name {
            partial_name(&name, &folder.unique_name())
        } else {
            name.clone()
        };
        let sink = folder
            .create(&first_name)
            .map_err(|error| error.at(shown))?;
        Ok(Self::new(folder, name, Some(first_name), sink))
    }

    /// As [`Self::create`], but nothing is written.
    pub(crate) fn discarding(catalog: &Catalog, folder: Store, name: Vec<u8>) -> Result<Self> {
        check_not_of_dataset(catalog, &folder, &name)?;
        Ok(Self::new(folder, name, None, Box::new(Discard)))
    }

    fn new(folder: Store, name: Vec<u8>, unfinished: Option<Vec<u8>>, sink: Box<dyn Sink>) -> Self {
        let shown = folder.describe(&name);
        let writer = BufWriter::with_capacity(BUFFER_BYTES, SinkWriter { sink, shown });
        Self {
            folder,
            name,
            unfinished,
            writer: Some(writer),
        }
    }

    /// Returns the file's full name.
    pub(crate) fn finish(mut self) -> Result<String> {
        let shown = self.folder.describe(&self.name);
        self.flush()?;
        if let Some(writer) = self.writer.take() {
            let (SinkWriter { sink, .. }, _) = writer.into_parts();
            sink.finish().map_err(|error| error.at(&shown))?;
        }
        if let Some(temporary) = self.unfinished.clone()
            && temporary != self.name
        {
            match self.folder.rename(&temporary, &self.name) {
                Ok(()) => {}
                Err(error) if self.folder.renames() => return Err(error.at(shown)),
                Err(_) => self.replace_by_copy(&temporary)?,
            }
        }
        self.unfinished = None;
        Ok(shown)
    }

    /// For a mount without rename. At every moment the earlier file or the new one is whole.
    fn replace_by_copy(&mut self, temporary: &[u8]) -> Result<()> {
        self.folder.remove(&self.name)?;
        self.unfinished = Some(self.name.clone());
        let whole = format!("the whole file is at {}", self.folder.describe(temporary));
        copy(&self.folder, temporary, &self.name).map_err(|error| error.remedy(whole))?;
        self.unfinished = None;
        self.folder.remove(temporary)
    }
}

fn check_not_of_dataset(catalog: &Catalog, folder: &Store, name: &[u8]) -> Result<()> {
    let mut paths = Vec::new();
    for store in [catalog.store(), catalog.shard_store()] {
        if let Some(prefix) = store.path_of(folder) {
            paths.push([&prefix, name].concat());
        }
    }
    let mut files = catalog.manifest().files().chain([MANIFEST]);
    if files.any(|file| paths.iter().any(|path| path == file.as_bytes())) {
        return Err(Error::usage("it is a file of the dataset")
            .at(folder.describe(name))
            .remedy("choose another name"));
    }
    Ok(())
}

/// Whether a path is to be written to and not replaced. `/dev/stdout` is, even where it leads to a
/// regular file.
pub(crate) fn is_device(path: &Path) -> bool {
    let Ok(metadata) = fs::metadata(path) else {
        return false;
    };
    let folder = path
        .parent()
        .and_then(|folder| fs::canonicalize(folder).ok())
        .unwrap_or_default();
    let is_descriptor = folder == Path::new("/dev")
        || folder == Path::new("/dev/fd")
        || folder.starts_with("/proc");
    !metadata.is_dir() && (!metadata.is_file() || is_descriptor)
}

/// The hidden name, beside the file at `path`, that it has until it is whole.
pub(crate) fn partial_name(path: &[u8], tag: &str) -> Vec<u8> {
    let folder_bytes = path
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1);
    [&path[..folder_bytes], format!(".{tag}.partial").as_bytes()].concat()
}

fn copy(folder: &Store, from: &[u8], to: &[u8]) -> Result<()> {
    let Some(size) = folder.size(from)? else {
        let removed = Error::from(io::Error::from(io::ErrorKind::NotFound));
        return Err(removed.at(folder.describe(from)));
    };
    let mut stream = Stream::open(folder, from, size)?;
    let mut sink = folder.create(to)?;
    loop {
        let bytes = stream.take_read()?;
        if bytes.is_empty() {
            return sink.finish();
        }
        sink.write(&bytes)?;
    }
}

impl Drop for OutFile {
    fn drop(&mut self) {
        // Taking the writer apart keeps it from writing what it holds.
        drop(self.writer.take().map(BufWriter::into_parts));
        if let Some(unfinished) = &self.unfinished {
            let _ = self.folder.remove(unfinished);
        }
    }
}

impl Write for OutFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer
            .as_mut()
            .map_or(Ok(0), |writer| writer.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.as_mut().map_or(Ok(()), Write::flush)
    }
}

impl Write for SinkWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink
            .write(bytes)
            .map_err(|error| io::Error::other(error.at(&self.shown)))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Discard {
    fn write(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Sink for Device {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self.0.write_all(bytes) {
            // The reader has seen enough, as `head` has.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
