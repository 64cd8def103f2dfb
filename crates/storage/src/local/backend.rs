//! A folder that is reached by system calls on the caller's own thread.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind as Io};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, PerProcess, Progress, Result, lock, printable,
};

use super::file::{self, LocalFile, LocalSink};
use super::os::{self, ErrorClass, FileSystem, Medium};
use super::{retry, tree, walk};
use crate::path::parent;
use crate::{Backend, Entry, EntryKind, File, Filter, Naming, Sink, errors, replace_in_steps};

pub(super) struct Local {
    pub(super) path: PathBuf,
    pub(super) root: os::Root,
    medium: Medium,
    naming: Naming,
    /// Folders known to exist and not to be links. Asking a mount again would cost a round trip.
    known_folders: PerProcess<Mutex<HashSet<Vec<u8>>>>,
}

impl Local {
    pub(super) fn new(path: PathBuf) -> Self {
        let FileSystem { medium, naming } = file_system(&path);
        Self {
            root: os::Root::new(&path),
            medium,
            naming,
            known_folders: PerProcess::new(),
            path,
        }
    }

    fn known_folders(&self) -> MutexGuard<'_, HashSet<Vec<u8>>> {
        lock(self.known_folders.get_or(Mutex::default))
    }

    fn make_folder(&self, folder: &[u8]) -> Result<()> {
        if self.known_folders().contains(folder) {
            return Ok(());
        }
        let full = self.root.join(folder)?;
        if folder.is_empty() {
            self.make_root(&full)?;
        } else {
            self.make_folder(parent(folder))?;
            match retry::change(|| fs::create_dir(&full)) {
                Err(error) if error.kind() == Io::AlreadyExists => self.check_folder(folder)?,
                other => other?,
            }
        }
        self.known_folders().insert(folder.to_vec());
        Ok(())
    }

    /// Fails if something else than a true folder is there.
    fn check_folder(&self, folder: &[u8]) -> Result<()> {
        let what = match os::file_type(&self.root.join(folder)?) {
            Some(found) if found.is_symlink() => "a link, which could lead elsewhere",
            Some(found) if !found.is_dir() => "a file, where a folder is needed",
            _ => return Ok(()),
        };
        let cause = format!("{} is {what}", printable(folder));
        Err(Error::new(ErrorKind::AlreadyExists, cause))
    }

    /// Creates a folder and those above it, durably: a synced file is lost if its folder is.
    fn make_root(&self, root: &Path) -> io::Result<()> {
        let missing: Vec<&Path> = root
            .ancestors()
            .take_while(|folder| os::examine(folder).is_err())
            .collect();
        for folder in missing.into_iter().rev() {
            if let Err(error) = retry::change(|| fs::create_dir(folder))
                && error.kind() != Io::AlreadyExists
            {
                return Err(error);
            }
            if let Some(above) = folder.parent() {
                self.sync_names(above)?;
            }
        }
        Ok(())
    }

    fn sync_names(&self, folder: &Path) -> io::Result<()> {
        let Err(error) = os::open_folder(folder).and_then(|folder| os::sync(&folder)) else {
            return Ok(());
        };
        match error.kind() {
            Io::NotFound => Err(error),
            // A folder may be writable without being readable.
            Io::PermissionDenied => Ok(()),
            // A mount's server has a name as soon as it is made, and drivers refuse this with any
            // error, even EIO. Windows does not promise it on any disk.
            _ if self.is_remote() || cfg!(windows) => Ok(()),
            _ => Err(error),
        }
    }

    /// A regular file and its size.
    fn open_regular(&self, path: &[u8]) -> Result<(fs::File, u64)> {
        let full = self.root.join(path)?;
        // BlobFuse downloads a whole file to open it, so an open fails as a read does.
        let file = retry::query(|| os::open(&full))?;
        let kind = retry::query(|| os::examine_open(&file))?;
        Ok((file, file_bytes(kind)?))
    }

    fn create_new(&self, path: &[u8]) -> Result<fs::File> {
        self.make_folder(parent(path))?;
        let created = fs::File::create_new(self.root.join(path)?);
        created.map_err(|error| self.with_mount_remedy(error, "mount it for writing"))
    }

    /// Moves a file onto another, and says whether this file system can.
    pub(super) fn try_rename(&self, from: &[u8], to: &[u8]) -> Result<bool> {
        let from = self.root.join(from)?;
        let to = self.root.join(to)?;
        let Err(error) = retry::change(|| fs::rename(&from, &to)) else {
            return Ok(true);
        };
        if !self.renames() && os::error_class(&error) == ErrorClass::Unsupported {
            return Ok(false);
        }
        Err(error.into())
    }

    /// Adds what to do about the ways in which a blob mount refuses a change.
    fn with_mount_remedy(&self, error: io::Error, if_denied: &str) -> Error {
        if self.medium != Medium::Fuse {
            return error.into();
        }
        match error.kind() {
            Io::PermissionDenied => Error::from(error).remedy(if_denied),
            Io::OutOfMemory => Error::from(error)
                .remedy("the mount may limit the files written at once, so use fewer threads"),
            _ => error.into(),
        }
    }
}

/// What a folder lies on, or will once it is made.
pub(super) fn file_system(path: &Path) -> FileSystem {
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
            Component::ParentDir => {
                real.pop();
            }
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
        let entries = tree::read_folder(&self.root.join(folder)?)?;
        let names = entries
            .into_iter()
            .map(|(name, _)| name.into_encoded_bytes());
        Ok(names.collect())
    }

    fn walk(
        &self,
        threads: usize,
        wanted: Filter<'_>,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        walk::walk(&self.root, threads, wanted, progress)
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        let full = self.root.join(path)?;
        file_bytes(retry::query(|| os::examine(&full))?)
    }

    fn examine(&self, path: &[u8]) -> Result<EntryKind> {
        Ok(retry::query(|| self.root.examine(path))?)
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>> {
        let (file, found) = self.open_regular(path)?;
        if found != bytes {
            return Err(errors::wrong_size(bytes, found));
        }
        Ok(Box::new(LocalFile {
            file,
            name,
            is_remote: self.is_remote(),
        }))
    }

    fn read(&self, path: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
        let (file, bytes) = self.open_regular(path)?;
        file::read_to_end(&file, bytes, max_bytes)
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let file = retry::query(|| self.root.open(path))?;
        // Asking for one byte more shows a file that has grown, without a second call.
        let read = file::read_with_retries(&file, 0, bytes as usize, bytes as usize + 1, out)?;
        if read as u64 != bytes {
            let found = file_bytes(os::examine_open(&file)?)?;
            return Err(errors::wrong_size(bytes, found));
        }
        Ok(())
    }

    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        let file = match self.create_new(path) {
            // Someone removed a folder that was made earlier.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.known_folders().clear();
                self.create_new(path)?
            }
            file => file?,
        };
        Ok(Box::new(LocalSink::new(file, name, !self.is_remote())))
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        if os::file_type(&self.root.join(path)?).is_some() {
            return Err(io::Error::from(Io::AlreadyExists).into());
        }
        let mut folder = parent(path);
        while !folder.is_empty() {
            self.check_folder(folder)?;
            folder = parent(folder);
        }
        Ok(())
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        // Other programs' shards may lie in folders, and so must copies of them.
        if to.contains(&b'/') && !to.starts_with(b".") {
            fs::create_dir_all(self.root.join(parent(to))?)?;
        }
        let from = self.root.join(from)?;
        let to = self.root.join(to)?;
        Ok(retry::change(|| fs::rename(&from, &to))?)
    }

    fn replace(
        &self,
        path: &[u8],
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &[u8],
    ) -> Result<()> {
        let rename = |from: &[u8]| self.try_rename(from, path);
        replace_in_steps(self, [path, spare], expected, bytes, rename)
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        let full = self.root.join(path)?;
        let if_denied = "let the mount remove files: Mountpoint for S3 needs --allow-delete";
        let removed = retry::change(|| fs::remove_file(&full));
        removed.map_err(|error| self.with_mount_remedy(error, if_denied))
    }

    fn remove_folder(&self, folder: &[u8]) -> Result<()> {
        let full = self.root.join(folder)?;
        let Err(error) = retry::change(|| fs::remove_dir(&full)) else {
            return Ok(());
        };
        match error.kind() {
            // POSIX allows either for a folder that is not empty.
            Io::DirectoryNotEmpty | Io::AlreadyExists => Ok(()),
            // Mountpoint for S3 removes no folder that has held a file: it goes by itself with the
            // last one.
            Io::PermissionDenied if self.medium == Medium::Fuse => Ok(()),
            _ => Err(error.into()),
        }
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        Ok(self.sync_names(&self.root.join(folder)?)?)
    }
}
