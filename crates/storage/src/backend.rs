//! What each kind of storage provides. Paths are bytes, relative to the store, with `/` between the
//! parts.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytes::Bytes;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Progress, Result};

use crate::errors::{self, if_found};
use crate::{Naming, SignInReport};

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
    /// Exactly the bytes of a range. Fails with [`shardpack_runtime::ErrorKind::Data`] if the file
    /// ends before it does.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// As [`Self::read`], after the bytes that `out` holds. After a failure `out` may have gained
    /// some.
    fn read_onto(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&self.read(range)?);
        Ok(())
    }

    /// As [`Self::read`] for each of several ranges, but with one request, which also covers the
    /// gaps. They must be in order and not overlap. Each gets memory of its own.
    fn read_parts(&self, parts: &[Range<u64>]) -> Result<Vec<Bytes>> {
        copy_parts(self, parts)
    }

    /// The whole file mapped into memory, where that is safe.
    fn map(&self) -> Option<Bytes> {
        None
    }

    /// Drops whatever a cache holds of a range, because those bytes turned out wrong.
    fn forget(&self, _range: Range<u64>) {}
}

/// From the start of the first part to the end of the last.
pub(crate) fn range_of(parts: &[Range<u64>]) -> Range<u64> {
    match (parts.first(), parts.last()) {
        (Some(first), Some(last)) => first.start..last.end,
        _ => 0..0,
    }
}

/// [`File::read_parts`], by way of one buffer.
pub(crate) fn copy_parts(file: &(impl File + ?Sized), parts: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let range = range_of(parts);
    let whole = file.read(range.clone())?;
    let mut copies = Vec::with_capacity(parts.len());
    for part in parts {
        let within = (part.start - range.start) as usize..(part.end - range.start) as usize;
        copies.push(Bytes::copy_from_slice(&whole[within]));
    }
    Ok(copies)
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
pub type Filter<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

/// The methods are those of [`crate::StoreExt`], which documents them and names the file in errors.
/// A back end that can only be read leaves out those that write.
///
/// It is public for the other shardpack crates, and may change with any release.
#[allow(missing_docs)]
pub trait Backend: Send + Sync {
    fn local_path(&self) -> Option<&Path> {
        None
    }

    /// [`Self::local_path`] with its links resolved.
    fn real_path(&self) -> Option<PathBuf> {
        None
    }

    fn naming(&self) -> Naming {
        Naming::Any
    }

    /// The same for every URL of one folder, and ending in `/`.
    fn address(&self) -> Option<&str> {
        None
    }

    /// For a store with revisions, its URL at the commit that is read, once that is known.
    fn pinned_location(&self) -> Option<&str> {
        None
    }

    fn is_remote(&self) -> bool;

    fn concurrency(&self) -> usize {
        if self.is_remote() {
            128
        } else {
            (4 * cores()).min(64)
        }
    }

    fn unique_name(&self) -> String {
        let unique = (std::process::id(), Instant::now());
        format!("{:016x}", RandomState::new().hash_one(unique))
    }

    fn renames(&self) -> bool {
        false
    }

    fn writes_whole(&self) -> bool {
        false
    }

    fn sign_in(&self) -> Result<Option<SignInReport>> {
        Ok(None)
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>>;

    fn walk(
        &self,
        threads: usize,
        wanted: Filter<'_>,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>>;

    fn size(&self, path: &[u8]) -> Result<u64>;

    fn examine(&self, path: &[u8]) -> Result<EntryKind> {
        let bytes = self.size(path)?;
        Ok(EntryKind::File { bytes, stamp: 0 })
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>>;

    fn read(&self, path: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
        let bytes = self.size(path)?;
        if bytes > max_bytes {
            return Err(errors::too_large(bytes, max_bytes));
        }
        let mut content = Vec::new();
        self.read_into(path, bytes, &mut content)?;
        Ok(content)
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()>;

    fn check_writable(&self) -> Result<()> {
        read_only()
    }

    fn create(&self, _path: &[u8], _name: String) -> Result<Box<dyn Sink>> {
        read_only()
    }

    fn overwrite(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        if_found(self.remove(path))?;
        self.create(path, name)
    }

    fn check_creatable(&self, _path: &[u8]) -> Result<()> {
        read_only()
    }

    fn rename(&self, _from: &[u8], _to: &[u8]) -> Result<()> {
        read_only()
    }

    fn replace(
        &self,
        _path: &[u8],
        _expected: Option<&[u8]>,
        _bytes: &[u8],
        _spare: &[u8],
    ) -> Result<()> {
        read_only()
    }

    fn remove(&self, _path: &[u8]) -> Result<()> {
        read_only()
    }

    fn remove_folder(&self, _folder: &[u8]) -> Result<()> {
        read_only()
    }

    fn sync_folder(&self, _folder: &[u8]) -> Result<()> {
        Ok(())
    }

    fn abort_uploads(&self, _paths: &[&str]) -> Result<()> {
        Ok(())
    }
}

fn read_only<T>() -> Result<T> {
    Err(Error::usage("it can only be read"))
}
