//! Linux, macOS and their kin.
//!
//! The standard library's `metadata` is avoided. It asks for a file's time of birth, which FUSE
//! never answers from its cache, and which some FUSE drivers never answer at all.

#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, retry_on_intr};

use super::ErrorClass;
use crate::EntryKind;

/// A mapped file can be renamed and removed like any other.
pub const MAPS_FILES: bool = true;

/// The variable that names the folder for temporary files.
#[cfg(feature = "scratch")]
pub const TEMPORARY_FOLDER_VARIABLE: &str = "TMPDIR";

/// The string whose encoded bytes these are, if there is one.
pub fn os_string(bytes: &[u8]) -> Option<OsString> {
    Some(OsStr::from_bytes(bytes).into())
}

/// A folder, and the way to what lies below it.
pub struct Root {
    path: PathBuf,
    /// Starting from an open folder spares the kernel a walk from the root, which costs as much as
    /// reading a small file. It is opened when the folder is first used as a source of many files.
    open: OnceLock<File>,
}

impl Root {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.into(),
            open: OnceLock::new(),
        }
    }

    pub fn join(&self, path: &[u8]) -> io::Result<PathBuf> {
        if path.is_empty() {
            return Ok(self.path.clone());
        }
        Ok(self.path.join(OsStr::from_bytes(path)))
    }

    /// As [`open`], for one of many files.
    pub fn open(&self, path: &[u8]) -> io::Result<File> {
        open_from(self.descriptor()?, Path::new(OsStr::from_bytes(path)))
    }

    /// As [`examine`], for one of many files.
    pub fn examine(&self, path: &[u8]) -> io::Result<EntryKind> {
        examine_from(self.descriptor()?, Path::new(OsStr::from_bytes(path)))
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        if let Some(folder) = self.open.get() {
            return Ok(folder.as_fd());
        }
        let folder = open(&self.path)?;
        Ok(self.open.get_or_init(|| folder).as_fd())
    }
}

/// Opens for reading, without waiting should the path have become a pipe.
pub fn open(path: &Path) -> io::Result<File> {
    open_from(CWD, path)
}

fn open_from(start: BorrowedFd<'_>, path: &Path) -> io::Result<File> {
    let open = |flags| {
        let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC;
        retry_on_intr(|| rustix::fs::openat(start, path, flags, Mode::empty()))
    };
    match open(OFlags::NONBLOCK) {
        // A file server holds a lease on it, which an ordinary open waits for.
        Err(Errno::WOULDBLOCK) => Ok(open(OFlags::empty())?.into()),
        opened => Ok(opened?.into()),
    }
}

/// What a path leads to.
pub fn examine(path: &Path) -> io::Result<EntryKind> {
    examine_from(CWD, path)
}

fn examine_from(start: BorrowedFd<'_>, path: &Path) -> io::Result<EntryKind> {
    let stat = retry_on_intr(|| rustix::fs::statat(start, path, AtFlags::empty()))?;
    Ok(kind_of(&stat))
}

/// What an open file is.
pub fn examine_open(file: &File) -> io::Result<EntryKind> {
    let stat = retry_on_intr(|| rustix::fs::fstat(file))?;
    Ok(kind_of(&stat))
}

/// What is at a path itself, if anything, without following a link there.
pub fn file_type(path: &Path) -> Option<FileType> {
    let stat = retry_on_intr(|| rustix::fs::lstat(path)).ok()?;
    Some(FileType::from_raw_mode(stat.st_mode))
}

fn kind_of(stat: &Stat) -> EntryKind {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => {
            let modified =
                i128::from(stat.st_mtime) * 1_000_000_000 + i128::from(stat.st_mtime_nsec);
            EntryKind::File {
                bytes: stat.st_size as u64,
                stamp: modified as u64,
            }
        }
        FileType::Directory => EntryKind::Folder,
        _ => EntryKind::Unreadable("it is not a regular file".into()),
    }
}

/// The device that a path lies on, if the kernel knows without asking any file system.
#[cfg(target_os = "linux")]
pub fn cached_device(path: &Path) -> Option<u64> {
    use rustix::fs::{ResolveFlags, StatxFlags, makedev, openat2, statx};

    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let found = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED).ok()?;
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let stat = statx(found, "", flags, StatxFlags::empty()).ok()?;
    Some(makedev(stat.stx_dev_major, stat.stx_dev_minor))
}

#[cfg(not(target_os = "linux"))]
pub fn cached_device(_: &Path) -> Option<u64> {
    None
}

/// The free space on the disk that a folder lies on.
pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let stat = retry_on_intr(|| rustix::fs::statvfs(folder))?;
    Ok(stat.f_bavail.saturating_mul(stat.f_frsize))
}

pub fn error_class(error: &io::Error) -> ErrorClass {
    // The first two are one code on Linux, and two on macOS.
    const UNSUPPORTED: [Errno; 7] = [
        Errno::NOTSUP,
        Errno::OPNOTSUPP,
        Errno::NOSYS,
        Errno::NOTTY,
        Errno::PERM,
        Errno::XDEV,
        Errno::INVAL,
    ];
    match Errno::from_io_error(error) {
        Some(Errno::IO | Errno::TIMEDOUT | Errno::AGAIN | Errno::CONNRESET | Errno::HOSTDOWN) => {
            ErrorClass::Transient
        }
        Some(Errno::BUSY | Errno::TXTBSY) => ErrorClass::Busy,
        Some(Errno::LOOP) => ErrorClass::LinkLoop,
        Some(code) if UNSUPPORTED.contains(&code) => ErrorClass::Unsupported,
        _ => ErrorClass::Other,
    }
}

/// Appends between `min_bytes` and `max_bytes`, or fewer at the end of the file, and says
/// how many. It reads into spare capacity, since zeroing a buffer first costs as much as the read.
pub fn read_at(
    file: &File,
    offset: u64,
    min_bytes: usize,
    max_bytes: usize,
    out: &mut Vec<u8>,
) -> io::Result<usize> {
    out.reserve(max_bytes);
    let mut done = 0;
    loop {
        let spare = &mut out.spare_capacity_mut()[..max_bytes - done];
        let read = retry_on_intr(|| {
            let (filled, _) = rustix::io::pread(file, &mut *spare, offset + done as u64)?;
            Ok(filled.len())
        })?;
        // SAFETY: the kernel has just filled that many bytes of the spare capacity.
        unsafe { out.set_len(out.len() + read) };
        done += read;
        if read == 0 || done >= min_bytes {
            return Ok(done);
        }
    }
}

/// Appends to each buffer in turn its number of bytes, in one call, and says whether all came. If
/// not, no buffer has gained any.
#[cfg(target_os = "linux")]
pub fn read_scattered(file: &File, offset: u64, buffers: &mut [(Vec<u8>, usize)]) -> bool {
    use std::os::fd::AsRawFd;

    let mut pieces = Vec::with_capacity(buffers.len());
    let mut total_bytes = 0;
    for (buffer, bytes) in buffers.iter_mut() {
        buffer.reserve(*bytes);
        total_bytes += *bytes;
        pieces.push(libc::iovec {
            iov_base: buffer.spare_capacity_mut().as_mut_ptr().cast(),
            iov_len: *bytes,
        });
    }
    let (Ok(count), Ok(offset)) = (pieces.len().try_into(), offset.try_into()) else {
        return false;
    };
    // SAFETY: each piece lies within the spare capacity of a buffer of its own, which stays put.
    let read = unsafe { libc::preadv(file.as_raw_fd(), pieces.as_ptr(), count, offset) };
    if usize::try_from(read) != Ok(total_bytes) {
        return false;
    }
    for (buffer, bytes) in buffers {
        // SAFETY: the kernel has just filled that many bytes of the spare capacity.
        unsafe { buffer.set_len(buffer.len() + *bytes) };
    }
    true
}

#[cfg(not(target_os = "linux"))]
pub fn read_scattered(_: &File, _: u64, _: &mut [(Vec<u8>, usize)]) -> bool {
    false
}

/// Closes a file and reports the result. Blob mounts upload at close, and `drop` hides a failure.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` gives up the descriptor, so nothing else uses or closes it.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Syncs a file or folder, unless its file system has no such operation.
pub fn sync(file: &File) -> io::Result<()> {
    // A mount that may not upload says EPERM here, and that is a failure.
    let is_missing = |error: &io::Error| {
        let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
        error_class(error) == ErrorClass::Unsupported && !is_denied
    };
    let synced = match file.sync_all() {
        // On macOS that is `F_FULLFSYNC`, which SMB and FUSE refuse although they have `fsync`.
        Err(error) if cfg!(target_vendor = "apple") && is_missing(&error) => {
            retry_on_intr(|| rustix::fs::fsync(file)).map_err(io::Error::from)
        }
        synced => synced,
    };
    match synced {
        Err(error) if is_missing(&error) => Ok(()),
        synced => synced,
    }
}

/// Opens a folder so that it can be synced.
pub fn open_folder(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Asks the disk to begin taking a range. It is only a hint: the final sync reports any failure.
#[cfg(target_os = "linux")]
pub fn start_write_back(file: &File, range: Range<u64>) {
    use std::os::fd::AsRawFd;

    let offset = range.start as _;
    let bytes = (range.end - range.start) as _;
    // SAFETY: the call takes no pointers, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, bytes, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub fn start_write_back(_: &File, _: Range<u64>) {}
