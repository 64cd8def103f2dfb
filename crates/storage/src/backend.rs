//! What each kind of storage provides. Paths are relative to the store, with `/` between the
//! parts; they are bytes because a local file's name need not be UTF-8.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use crate::{Progress, Result};

/// Something found in a store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its path below the store.
    pub path: Vec<u8>,
    /// What it is.
    pub kind: EntryKind,
}

/// What an [`Entry`] is. Links count as what they point to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File {
        /// Its size.
        bytes: u64,
        /// A number that changes when the file does, such as its time of modification.
        stamp: u64,
    },
    /// A folder.
    Folder,
    /// Something that the caller chose not to look at.
    Excluded,
    /// Something that cannot be read, such as a broken link, with the reason.
    Unreadable(String),
}

/// A file open for reading.
pub trait File: Send + Sync {
    /// Exactly the bytes of a range. Fails with [`crate::ErrorKind::Data`] if the file ends before it does.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// The whole file mapped into memory, where that is safe.
    fn map(&self) -> Option<Bytes> {
        None
    }

    /// Drops whatever a cache holds of a range, because those bytes turned out wrong.
    fn forget(&self, _range: Range<u64>) {}
}

/// A new file, written front to back. Dropping it unfinished may leave a part behind.
pub trait Sink: Send {
    /// Appends bytes.
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// Completes the file, so that its bytes survive a power cut.
    fn finish(self: Box<Self>) -> Result<()>;

    /// Completes the file without waiting for the disk.
    fn close(self: Box<Self>) -> Result<()> {
        self.finish()
    }
}

/// Says whether a path is worth looking at or into.
pub(crate) type Filter<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

/// The methods are those of [`crate::Store`], which documents them and names the file in errors.
pub(crate) trait Backend: Send + Sync {
    fn local_path(&self) -> Option<&Path>;
    /// The same for every URL of one folder, and ending in `/`.
    fn address(&self) -> Option<&str> {
        None
    }
    fn is_remote(&self) -> bool;
    fn renames(&self) -> bool;
    fn check_writable(&self) -> Result<()>;
    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>>;
    fn walk(&self, threads: usize, wanted: Filter<'_>, progress: &dyn Progress) -> Result<Vec<Entry>>;
    fn size(&self, path: &[u8]) -> Result<u64>;
    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>>;
    fn read(&self, path: &[u8], most_bytes: u64) -> Result<Vec<u8>>;
    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()>;
    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>>;
    fn check_creatable(&self, path: &[u8]) -> Result<()>;
    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()>;
    fn replace(&self, path: &[u8], expected: Option<&[u8]>, bytes: &[u8], spare: &[u8]) -> Result<()>;
    fn remove(&self, path: &[u8]) -> Result<()>;
    fn remove_folder(&self, folder: &[u8]) -> Result<()>;
    fn sync_folder(&self, folder: &[u8]) -> Result<()>;
}
