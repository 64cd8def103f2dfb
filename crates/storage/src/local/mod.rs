//! Folders in the file system, on a disk or a mount.

mod file;
mod os;
mod replace;
mod walk;

use std::collections::HashSet;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fs, io::ErrorKind as Io};

pub(crate) use os::free_bytes;
pub use os::{open_files_limit, release_memory};

use self::file::{LocalFile, LocalSink, read_patiently};
use crate::backend::{Backend, Filter, parent};
use crate::{Entry, EntryKind, Error, ErrorKind, File, PerProcess, Progress, Result, Sink, printable};

/// What a folder lies on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Medium {
    Disk,
    /// NFS, SMB or a cluster's file system: slow, but with all operations.
    Share,
    /// It may stand for an object store, where rename is missing or a copy.
    Fuse,
}

pub(crate) struct Local {
    root: PathBuf,
    medium: Medium,
    /// Opened when the folder is first used as a source of many files.
    open_root: OnceLock<fs::File>,
    /// Folders known to exist and not to be links. Asking a mount again would cost a round trip.
    made: PerProcess<Mutex<HashSet<Vec<u8>>>>,
}

impl Local {
    pub(crate) fn new(root: PathBuf) -> Self {
        let medium = root.ancestors().find_map(|folder| os::medium(folder).ok()).unwrap_or(Medium::Disk);
        Self { root, medium, open_root: OnceLock::new(), made: PerProcess::new() }
    }

    fn full(&self, path: &[u8]) -> PathBuf {
        if path.is_empty() { self.root.clone() } else { self.root.join(os::path_from_bytes(path)) }
    }

    fn open_root(&self) -> io::Result<&fs::File> {
        match self.open_root.get() {
            Some(root) => Ok(root),
            None => os::open(None, &self.root).map(|root| self.open_root.get_or_init(|| root)),
        }
    }

    fn made(&self) -> MutexGuard<'_, HashSet<Vec<u8>>> {
        self.made.get_or(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make_folder(&self, folder: &[u8]) -> Result<()> {
        if self.made().contains(folder) {
            return Ok(());
        }
        let full = self.full(folder);
        if folder.is_empty() {
            make_root(&full)?;
        } else {
            self.make_folder(parent(folder))?;
            match fs::create_dir(&full) {
                Err(error) if error.kind() == Io::AlreadyExists => self.check_folder(folder)?,
                other => other?,
            }
        }
        self.made().insert(folder.to_vec());
        Ok(())
    }

    /// Fails if something else than a true folder is there.
    fn check_folder(&self, folder: &[u8]) -> Result<()> {
        let what = match os::file_type(&self.full(folder)) {
            Some(found) if found.is_symlink() => "a link, which could lead elsewhere",
            Some(found) if !found.is_dir() => "a file, where a folder is needed",
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::AlreadyExists, format!("{} is {what}", printable(folder))))
    }

    fn open_regular(&self, path: &[u8]) -> Result<(fs::File, u64)> {
        let file = os::open(None, &self.full(path))?;
        file_bytes(os::examine_open(&file)?).map(|bytes| (file, bytes))
    }
}

fn file_bytes(kind: EntryKind) -> Result<u64> {
    match kind {
        EntryKind::File { bytes, .. } => Ok(bytes),
        _ => Err(Error::data("it is not a regular file")),
    }
}

/// Creates a folder and those above it, durably: a synced file is lost if its folder is.
fn make_root(root: &Path) -> io::Result<()> {
    let missing: Vec<&Path> =
        root.ancestors().take_while(|folder| os::examine(None, folder).is_err()).collect();
    for folder in missing.into_iter().rev() {
        match fs::create_dir(folder) {
            Err(error) if error.kind() != Io::AlreadyExists => return Err(error),
            _ => folder.parent().map_or(Ok(()), os::sync_folder)?,
        }
    }
    Ok(())
}

/// An absolute path with its links resolved, as far as it exists.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = fs::canonicalize(&real).unwrap_or(real);
        }
    }
    real
}

impl Backend for Local {
    fn local_path(&self) -> Option<&Path> {
        Some(&self.root)
    }

    fn is_remote(&self) -> bool {
        self.medium != Medium::Disk
    }

    fn renames(&self) -> bool {
        self.medium != Medium::Fuse
    }

    fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let entries = walk::read_folder(&self.full(folder))?;
        Ok(entries.map(|entry| Ok(entry?.file_name().into_encoded_bytes())).collect::<io::Result<_>>()?)
    }

    fn walk(&self, threads: usize, wanted: Filter<'_>, progress: &dyn Progress) -> Result<Vec<Entry>> {
        walk::walk(self, threads, wanted, progress)
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        file_bytes(os::examine(None, &self.full(path))?)
    }

    fn examine(&self, path: &[u8]) -> Result<EntryKind> {
        Ok(os::examine(Some(self.open_root()?), os::path_from_bytes(path))?)
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>> {
        match self.open_regular(path)? {
            (file, found) if found == bytes => {
                Ok(Box::new(LocalFile { file, name, remote: self.is_remote() }))
            }
            (_, found) => Err(Error::wrong_size(bytes, found)),
        }
    }

    fn read(&self, path: &[u8], most_bytes: u64) -> Result<Vec<u8>> {
        let (file, bytes) = self.open_regular(path)?;
        if bytes > most_bytes {
            return Err(Error::too_large(bytes, most_bytes));
        }
        let mut content = Vec::new();
        read_patiently(&file, 0, bytes as usize, bytes as usize, &mut content)?;
        Ok(content)
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let file = os::open(Some(self.open_root()?), os::path_from_bytes(path))?;
        // Asking for one byte more shows a file that has grown, without a second call.
        let read = read_patiently(&file, 0, bytes as usize, bytes as usize + 1, out)?;
        if read as u64 == bytes {
            Ok(())
        } else {
            Err(Error::wrong_size(bytes, file_bytes(os::examine_open(&file)?)?))
        }
    }

    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        let attempt = || -> Result<fs::File> {
            self.make_folder(parent(path))?;
            Ok(fs::File::create_new(self.full(path))?)
        };
        let file = attempt().or_else(|error| match error.kind() {
            // Someone removed a folder that was made earlier.
            ErrorKind::NotFound => {
                self.made().clear();
                attempt()
            }
            _ => Err(error),
        })?;
        Ok(Box::new(LocalSink::new(file, name, !self.is_remote())))
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        if os::file_type(&self.full(path)).is_some() {
            return Err(io::Error::from(Io::AlreadyExists).into());
        }
        let folders = std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)));
        folders.take_while(|folder| !folder.is_empty()).try_for_each(|folder| self.check_folder(folder))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        // Other programs' shards may lie in folders, and so must copies of them.
        if let Some(slash) = to.iter().rposition(|&byte| byte == b'/').filter(|_| !to.starts_with(b".")) {
            fs::create_dir_all(self.full(&to[..slash]))?;
        }
        Ok(fs::rename(self.full(from), self.full(to))?)
    }

    fn replace(&self, path: &[u8], expected: Option<&[u8]>, bytes: &[u8], spare: &[u8]) -> Result<()> {
        self.replace_file(path, expected, bytes, spare)
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        Ok(fs::remove_file(self.full(path))?)
    }

    fn remove_folder(&self, folder: &[u8]) -> Result<()> {
        match fs::remove_dir(self.full(folder)) {
            Err(error) if error.kind() == Io::DirectoryNotEmpty => Ok(()),
            other => Ok(other?),
        }
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        Ok(os::sync_folder(&self.full(folder))?)
    }
}
