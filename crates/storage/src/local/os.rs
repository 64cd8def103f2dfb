//! The system calls that the standard library lacks.
//!
//! Its own `metadata` is avoided too. That asks for a file's time of birth, which FUSE never answers
//! from its cache, and which some FUSE drivers never answer at all.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::Medium;
use crate::EntryKind;

/// How many files this process may have open at once.
pub fn open_files_limit() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// Hands freed memory back to the system. glibc would keep millions of small blocks for good, so that each stage
/// of a large job came on top of the last.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointers, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

pub(super) fn path_from_bytes(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

/// Opens for reading, without waiting should the path have become a pipe. Starting from an open
/// folder spares the kernel a walk from the root, which costs as much as reading a small file.
pub(super) fn open(folder: Option<&File>, path: &Path) -> io::Result<File> {
    let open = |flags| {
        let (start, flags) = (folder.map_or(CWD, File::as_fd), flags | OFlags::RDONLY | OFlags::CLOEXEC);
        rustix::io::retry_on_intr(|| rustix::fs::openat(start, path, flags, Mode::empty()))
    };
    match open(OFlags::NONBLOCK) {
        // A file server holds a lease on it, which an ordinary open waits for.
        Err(Errno::WOULDBLOCK) => Ok(open(OFlags::empty())?.into()),
        opened => Ok(opened?.into()),
    }
}

/// What a path leads to, from an open folder or else as it is.
pub(super) fn examine(folder: Option<&File>, path: &Path) -> io::Result<EntryKind> {
    Ok(kind_of(&rustix::fs::statat(folder.map_or(CWD, File::as_fd), path, AtFlags::empty())?))
}

pub(super) fn examine_open(file: &File) -> io::Result<EntryKind> {
    Ok(kind_of(&rustix::fs::fstat(file)?))
}

/// What is at a path itself, if anything, without following a link there.
pub(super) fn file_type(path: &Path) -> Option<FileType> {
    rustix::fs::lstat(path).ok().map(|stat| FileType::from_raw_mode(stat.st_mode))
}

fn kind_of(stat: &Stat) -> EntryKind {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => {
            let modified = i128::from(stat.st_mtime) * 1_000_000_000 + i128::from(stat.st_mtime_nsec);
            EntryKind::File { bytes: stat.st_size as u64, stamp: modified as u64 }
        }
        FileType::Directory => EntryKind::Folder,
        _ => EntryKind::Unreadable("it is not a regular file".into()),
    }
}

/// The free space on the disk that a folder lies on.
pub(crate) fn free_bytes(folder: &Path) -> io::Result<u64> {
    let stat = rustix::fs::statvfs(folder)?;
    Ok(stat.f_bavail.saturating_mul(stat.f_frsize))
}

fn is_one_of(error: &io::Error, codes: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|code| codes.contains(&code))
}

/// Whether the same read may succeed a moment later.
pub(super) fn may_pass(error: &io::Error) -> bool {
    is_one_of(error, &[Errno::IO, Errno::TIMEDOUT, Errno::AGAIN, Errno::CONNRESET, Errno::HOSTDOWN])
}

/// Whether a rename failed because the file system has none. Each driver says so in its own way.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    is_one_of(error, &[Errno::NOTSUP, Errno::NOSYS, Errno::PERM, Errno::XDEV, Errno::INVAL])
}

pub(super) fn is_link_loop(error: &io::Error) -> bool {
    is_one_of(error, &[Errno::LOOP])
}

/// Appends at least `least` and at most `most` bytes, or fewer at the end of the file, and says
/// how many. It reads into spare capacity, since zeroing a buffer first costs as much as the read.
pub(super) fn read_at(
    file: &File,
    offset: u64,
    least: usize,
    most: usize,
    out: &mut Vec<u8>,
) -> io::Result<usize> {
    out.reserve(most);
    let mut done = 0;
    loop {
        let spare = &mut out.spare_capacity_mut()[..most - done];
        let read = rustix::io::retry_on_intr(|| {
            rustix::io::pread(file, &mut *spare, offset + done as u64).map(|(filled, _)| filled.len())
        })?;
        // SAFETY: the kernel has just filled that many bytes of the spare capacity.
        unsafe { out.set_len(out.len() + read) };
        done += read;
        if read == 0 || done >= least {
            return Ok(done);
        }
    }
}

/// Closes a file and reports the result. Blob mounts upload at close, and `drop` hides a failure.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_fd` gives up the descriptor, so nothing else uses or closes it.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Syncs a file or folder, unless its file system has no such operation.
pub(super) fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if is_one_of(&error, &[Errno::INVAL, Errno::NOTSUP, Errno::NOSYS]) => Ok(()),
        other => other,
    }
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder) {
        // A folder may be writable without being readable.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        opened => sync(&opened?),
    }
}

/// Asks the disk to begin taking a range. It is only a hint: the final sync reports any failure.
#[cfg(target_os = "linux")]
pub(super) fn start_write_back(file: &File, range: Range<u64>) {
    use std::os::fd::AsRawFd;
    let (offset, bytes) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: the call takes no pointers, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, bytes, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_write_back(_: &File, _: Range<u64>) {}

#[cfg(target_os = "linux")]
pub(super) fn medium(path: &Path) -> io::Result<Medium> {
    const FUSE_MAGIC: u32 = 0x6573_5546;
    const SHARE_MAGICS: [u32; 12] = [
        0x6969,      // NFS
        0x517B,      // SMB
        0xFE53_4D42, // SMB2
        0xFF53_4D42, // CIFS
        0x0102_1997, // 9p
        0x00C3_6400, // Ceph
        0x0BD0_0BD0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0x1803_1977, // Weka
        0xAAD7_AAEA, // PanFS
        0x5346_414F, // AFS
    ];
    Ok(match rustix::fs::statfs(path)?.f_type as u32 {
        FUSE_MAGIC => Medium::Fuse,
        magic if SHARE_MAGICS.contains(&magic) => Medium::Share,
        _ => Medium::Disk,
    })
}

#[cfg(not(target_os = "linux"))]
pub(super) fn medium(path: &Path) -> io::Result<Medium> {
    let name: Vec<u8> = rustix::fs::statfs(path)?.f_fstypename.iter().map(|&c| c as u8).collect();
    let is = |kind: &str| String::from_utf8_lossy(&name).contains(kind);
    Ok(match () {
        () if is("fuse") => Medium::Fuse,
        () if ["nfs", "smb", "afp", "webdav"].into_iter().any(is) => Medium::Share,
        () => Medium::Disk,
    })
}
