//! What differs between operating systems. Each module here offers the same items, and no file
//! is touched but through them or the standard library.

#[cfg(unix)]
mod file_system;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use file_system::file_system;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

use crate::Naming;

/// What a folder lies on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileSystem {
    pub medium: Medium,
    pub naming: Naming,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Disk,
    /// NFS, SMB or a cluster's file system: slow, but with all operations.
    Share,
    /// It may stand for an object store, where rename is missing or a copy.
    Fuse,
}

/// What an error code means, where the standard library has no kind for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// A lost connection or the like: the same read may succeed a moment later.
    Transient,
    /// Another program has the file open, which on Windows and SMB keeps it from being renamed or
    /// removed.
    Busy,
    /// The file system has no such operation. Each driver says so in its own way.
    Unsupported,
    LinkLoop,
    Other,
}
