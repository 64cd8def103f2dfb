//! Folders in the file system, on a disk or a mount.

mod file;
mod mount;
mod naming;
pub(crate) mod os;
mod patience;
mod walk;

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind as Io};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, PerProcess, Progress, Result, lock, printable,
};

use self::file::{LocalFile, LocalSink};
use self::os::{Fault, FileSystem, Medium};
use crate::backend::{Backend, Filter, parent};
use crate::{Entry, EntryKind, File, Sink, errors, replace_in_steps};

#[cfg(feature = "scratch")]
pub(crate) use file::read_patiently;
pub(crate) use mount::open;
pub use naming::Naming;
pub(crate) use os::free_bytes;

struct Local {
    path: PathBuf,
    root: os::Root,
    medium: Medium,
    naming: Naming,
    /// Folders known to exist and not to be links. Asking a mount again would cost a round trip.
    made: PerProcess<Mutex<HashSet<Vec<u8>>>>,
}

impl Local {
    fn new(path: PathBuf) -> Self {
        let FileSystem { medium, naming } = file_system(&path);
        Self {
            root: os::Root::new(&path),
            medium,
            naming,
            made: PerProcess::new(),
            path,
        }
    }

    fn made(&self) -> MutexGuard<'_, HashSet<Vec<u8>>> {
        lock(self.made.get_or(Mutex::default))
    }

    fn make_folder(&self, folder: &[u8]) -> Result<()> {
        if self.made().contains(folder) {
            return Ok(());
        }
        let full = self.root.join(folder)?;
        if folder.is_empty() {
            self.make_root(&full)?;
        } else {
            self.make_folder(parent(folder))?;
            match patience::change(|| fs::create_dir(&full)) {
                Err(error) if error.kind() == Io::AlreadyExists => self.check_folder(folder)?,
                other => other?,
            }
        }
        self.made().insert(folder.to_vec());
        Ok(())
    }

    /// Fails if something else than a true folder is there.
    fn check_folder(&self, folder: &[u8]) -> Result<()> {
        let what = match os::file_type(&self.root.join(folder)?) {
            Some(found) if found.is_symlink() => "a link, which could lead elsewhere",
            Some(found) if !found.is_dir() => "a file, where a folder is needed",
            _ => return Ok(()),
        };
        Err(Error::new(
            ErrorKind::AlreadyExists,
            format!("{} is {what}", printable(folder)),
        ))
    }

    /// Creates a folder and those above it, durably: a synced file is lost if its folder is.
    fn make_root(&self, root: &Path) -> io::Result<()> {
        let missing: Vec<&Path> = root
            .ancestors()
            .take_while(|folder| os::examine(folder).is_err())
            .collect();
        for folder in missing.into_iter().rev() {
            match patience::change(|| fs::create_dir(folder)) {
                Err(error) if error.kind() != Io::AlreadyExists => return Err(error),
                _ => folder
                    .parent()
                    .map_or(Ok(()), |above| self.sync_names(above))?,
            }
        }
        Ok(())
    }

    fn sync_names(&self, folder: &Path) -> io::Result<()> {
        match os::open_folder(folder).and_then(|folder| os::sync(&folder)) {
            // A folder may be writable without being readable.
            Err(error) if error.kind() == Io::PermissionDenied => Ok(()),
            // A mount's server has a name as soon as it is made, and drivers refuse this with any error, even EIO.
            // Windows does not promise it on any disk.
            Err(error) if (self.is_remote() || cfg!(windows)) && error.kind() != Io::NotFound => {
                Ok(())
            }
            synced => synced,
        }
    }

    fn open_regular(&self, path: &[u8]) -> Result<(fs::File, u64)> {
        let full = self.root.join(path)?;
        // BlobFuse downloads a whole file to open it, so an open fails as a read does.
        let file = patience::ask(|| os::open(&full))?;
        file_bytes(patience::ask(|| os::examine_open(&file))?).map(|bytes| (file, bytes))
    }

    /// Moves a file onto another, and says whether this file system can.
    fn try_rename(&self, from: &[u8], to: &[u8]) -> Result<bool> {
        let (from, to) = (self.root.join(from)?, self.root.join(to)?);
        match patience::change(|| fs::rename(&from, &to)) {
            Ok(()) => Ok(true),
            Err(error) if !self.renames() && os::fault(&error) == Fault::Unsupported => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Adds what to do about the ways in which a blob mount refuses a change.
    fn refusal(&self, error: io::Error, if_denied: &str) -> Error {
        match error.kind() {
            _ if self.medium != Medium::Fuse => error.into(),
            Io::PermissionDenied => Error::from(error).remedy(if_denied),
            Io::OutOfMemory => Error::from(error)
                .remedy("the mount may limit the files written at once, so use fewer threads"),
            _ => error.into(),
        }
    }
}

/// What a folder lies on, or will once it is made.
fn file_system(path: &Path) -> FileSystem {
    let naming = if cfg!(windows) {
        Naming::Windows
    } else {
        Naming::Any
    };
    let found = path
        .ancestors()
        .find_map(|folder| os::file_system(folder).ok());
    found.unwrap_or(FileSystem {
        medium: Medium::Disk,
        naming,
    })
}

fn file_bytes(kind: EntryKind) -> Result<u64> {
    match kind {
        EntryKind::File { bytes, .. } => Ok(bytes),
        _ => Err(Error::data("it is not a regular file")),
    }
}

/// An absolute path with its links resolved, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    if let Ok(real) = fs::canonicalize(path) {
        return real;
    }
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            // `C:` alone is the working folder of that drive.
            Component::Prefix(_) => real.push(part),
            _ => {
                real.push(part);
                real = fs::canonicalize(&real).unwrap_or(real);
            }
        }
    }
    real
}

impl Backend for Local {
    fn local_path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn real_path(&self) -> Option<PathBuf> {
        Some(resolve(&self.path))
    }

    fn naming(&self) -> Naming {
        self.naming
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
        let entries = walk::read_folder(&self.root.join(folder)?)?;
        Ok(entries
            .into_iter()
            .map(|(name, _)| name.into_encoded_bytes())
            .collect())
    }

    fn walk(
        &self,
        threads: usize,
        wanted: Filter<'_>,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        walk::walk(walk::Tree::Disk(self), threads, wanted, progress)
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        let full = self.root.join(path)?;
        file_bytes(patience::ask(|| os::examine(&full))?)
    }

    fn examine(&self, path: &[u8]) -> Result<EntryKind> {
        Ok(patience::ask(|| self.root.examine(path))?)
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>> {
        match self.open_regular(path)? {
            (file, found) if found == bytes => Ok(Box::new(LocalFile {
                file,
                name,
                remote: self.is_remote(),
            })),
            (_, found) => Err(errors::wrong_size(bytes, found)),
        }
    }

    fn read(&self, path: &[u8], most_bytes: u64) -> Result<Vec<u8>> {
        let (file, bytes) = self.open_regular(path)?;
        file::read_to_end(&file, bytes, most_bytes)
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let file = patience::ask(|| self.root.open(path))?;
        // Asking for one byte more shows a file that has grown, without a second call.
        let read = file::read_patiently(&file, 0, bytes as usize, bytes as usize + 1, out)?;
        if read as u64 == bytes {
            Ok(())
        } else {
            Err(errors::wrong_size(
                bytes,
                file_bytes(os::examine_open(&file)?)?,
            ))
        }
    }

    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        let attempt = || -> Result<fs::File> {
            self.make_folder(parent(path))?;
            fs::File::create_new(self.root.join(path)?)
                .map_err(|error| self.refusal(error, "mount it for writing"))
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
        if os::file_type(&self.root.join(path)?).is_some() {
            return Err(io::Error::from(Io::AlreadyExists).into());
        }
        let folders = std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)));
        folders
            .take_while(|folder| !folder.is_empty())
            .try_for_each(|folder| self.check_folder(folder))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        // Other programs' shards may lie in folders, and so must copies of them.
        if let Some(slash) = to
            .iter()
            .rposition(|&byte| byte == b'/')
            .filter(|_| !to.starts_with(b"."))
        {
            fs::create_dir_all(self.root.join(&to[..slash])?)?;
        }
        let (from, to) = (self.root.join(from)?, self.root.join(to)?);
        Ok(patience::change(|| fs::rename(&from, &to))?)
    }

    fn replace(
        &self,
        path: &[u8],
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &[u8],
    ) -> Result<()> {
        replace_in_steps(self, [path, spare], expected, bytes, |from| {
            self.try_rename(from, path)
        })
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        let full = self.root.join(path)?;
        patience::change(|| fs::remove_file(&full)).map_err(|error| {
            self.refusal(
                error,
                "let the mount remove files: Mountpoint for S3 needs --allow-delete",
            )
        })
    }

    fn remove_folder(&self, folder: &[u8]) -> Result<()> {
        let full = self.root.join(folder)?;
        match patience::change(|| fs::remove_dir(&full)) {
            // POSIX allows either for a folder that is not empty.
            Err(error) if matches!(error.kind(), Io::DirectoryNotEmpty | Io::AlreadyExists) => {
                Ok(())
            }
            // Mountpoint for S3 removes no folder that has held a file: it goes by itself with the last one.
            Err(error) if self.medium == Medium::Fuse && error.kind() == Io::PermissionDenied => {
                Ok(())
            }
            other => Ok(other?),
        }
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        Ok(self.sync_names(&self.root.join(folder)?)?)
    }
}
