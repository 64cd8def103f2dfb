//! What a walk asks of a file system: what is in a folder, and where a name leads.

use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind as Io};
use std::path::{Path, PathBuf};

use shardpack_runtime::memory::drain_releasing;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::os::{self, ErrorClass, Root};
use super::retry;
use crate::EntryKind;
use crate::path::join;

/// A walk as a whole may take hours, so on a mount each of these calls is watched by itself.
pub(super) trait Tree: Sync {
    fn root(&self) -> &Root;

    /// Where the root really is.
    fn real_root(&self) -> Result<PathBuf>;

    /// A folder's entries, sorted by name. Sorting here, in parallel, leaves the last sort little
    /// to do.
    fn list(&self, folder: &[u8]) -> Result<Vec<Child>>;

    /// What a path leads to.
    fn follow(&self, path: &[u8], is_link: bool) -> Result<Target>;
}

pub(super) struct Child {
    pub(super) path: Vec<u8>,
    /// `None` if the listing gives no type and it has gone since.
    pub(super) file_type: Option<FileType>,
}

pub(super) enum Target {
    /// Anything that a walk does not go into.
    Leaf(EntryKind),
    /// A folder, by where it really is.
    Folder(PathBuf),
}

impl Target {
    pub(super) fn unreadable(reason: impl Into<String>) -> Self {
        Self::Leaf(EntryKind::Unreadable(reason.into()))
    }
}

impl Tree for Root {
    fn root(&self) -> &Root {
        self
    }

    fn real_root(&self) -> Result<PathBuf> {
        Ok(real_path(self.join(b"")?)?)
    }

    fn list(&self, folder: &[u8]) -> Result<Vec<Child>> {
        let entries = read_folder(&self.join(folder)?)?;
        let children = drain_releasing(entries).map(|(name, file_type)| Child {
            path: join(folder, name.as_encoded_bytes()),
            file_type,
        });
        Ok(children.collect())
    }

    fn follow(&self, path: &[u8], is_link: bool) -> Result<Target> {
        match retry::query(|| self.examine(path)) {
            Ok(EntryKind::Folder) => Ok(Target::Folder(real_path(self.join(path)?)?)),
            Ok(kind) => Ok(Target::Leaf(kind)),
            Err(error) if os::error_class(&error) == ErrorClass::LinkLoop => {
                Ok(Target::unreadable("it is a link in a loop of links"))
            }
            Err(error) if is_link && matches!(error.kind(), Io::NotFound | Io::NotADirectory) => {
                let target = fs::read_link(self.join(path)?)?;
                let target = printable(target.as_os_str().as_encoded_bytes());
                Ok(Target::unreadable(format!(
                    "it is a broken link to {target}"
                )))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The names in a folder, sorted, with their types.
pub(super) fn read_folder(path: &Path) -> Result<Vec<(OsString, Option<FileType>)>> {
    let read = || {
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            entries.push((entry.file_name(), entry.file_type().ok()));
        }
        Ok(entries)
    };
    // Windows may say that the path was not found.
    let is_file = || cfg!(windows) && matches!(os::examine(path), Ok(EntryKind::File { .. }));
    let mut entries = match retry::query(read) {
        Err(error) if error.kind() == Io::NotADirectory || is_file() => {
            return Err(Error::usage("it is not a folder"));
        }
        entries => entries?,
    };
    entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    // A share lists in pages, and may give a name twice if the folder changes between them.
    entries.dedup_by(|(a, _), (b, _)| a == b);
    Ok(entries)
}

/// Where a folder really is.
fn real_path(folder: PathBuf) -> io::Result<PathBuf> {
    match retry::query(|| fs::canonicalize(&folder)) {
        // Some of Windows' virtual drives cannot say.
        Err(_) if cfg!(windows) => os::examine(&folder).map(|_| folder),
        real => real,
    }
}
