//! Windows. The Unix module documents what each item is for.

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::{self, File, FileType, Metadata, OpenOptions};
use std::ops::Range;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::windows::io::IntoRawHandle;
use std::path::{Component, Path, PathBuf, Prefix};
use std::{io, ptr};

use shardpack_runtime::ErrorExt;
use windows_sys::Win32::Foundation as win;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, GetDiskFreeSpaceExW, GetDriveTypeW, GetVolumeInformationW,
    GetVolumePathNameW,
};
use windows_sys::Win32::System::WindowsProgramming::DRIVE_REMOTE;

use super::{Fault, FileSystem, Medium, Naming};
use crate::local::naming::{is_one_name_on_windows, to_utf16};
use crate::{EntryKind, StoreExt};

/// A mapped file could not be removed, so a reader would keep a dataset from being replaced.
pub const MAPS_FILES: bool = false;

#[cfg(feature = "scratch")]
pub const TEMPORARY_FOLDER_VARIABLE: &str = "TMP";

pub fn os_string(bytes: &[u8]) -> Option<OsString> {
    to_utf16(bytes).map(|units| OsString::from_wide(&units))
}

/// It starts with `\\?\`, after which `aux.jpg` is no device, a last dot is kept, and a path may be long.
pub struct Root(PathBuf);

impl Root {
    pub fn new(path: &Path) -> Self {
        let mut parts = path.components();
        let Some(Component::Prefix(prefix)) = parts.next() else {
            return Self(path.into());
        };
        let start = match prefix.kind() {
            Prefix::Disk(letter) => OsString::from(format!(r"\\?\{}:\", char::from(letter))),
            Prefix::UNC(server, share) => [
                r"\\?\UNC\".as_ref(),
                server,
                r"\".as_ref(),
                share,
                r"\".as_ref(),
            ]
            .into_iter()
            .collect(),
            _ => return Self(path.into()),
        };
        let mut root = PathBuf::from(start);
        root.extend(parts.filter(|part| *part != Component::RootDir));
        Self(root)
    }

    /// Fails for a part such as `..\x` or `C:x`, which a manifest from elsewhere may hold.
    pub fn join(&self, path: &[u8]) -> io::Result<PathBuf> {
        let mut full = self.0.clone();
        for name in path
            .split(|&byte| byte == b'/')
            .filter(|name| !name.is_empty())
        {
            let refusal = || {
                io::Error::new(
                    io::ErrorKind::InvalidFilename,
                    "Windows cannot hold such a name",
                )
            };
            full.push(
                os_string(name)
                    .filter(|_| is_one_name_on_windows(name))
                    .ok_or_else(refusal)?,
            );
        }
        Ok(full)
    }

    pub fn open(&self, path: &[u8]) -> io::Result<File> {
        open(&self.join(path)?)
    }

    pub fn examine(&self, path: &[u8]) -> io::Result<EntryKind> {
        examine(&self.join(path)?)
    }
}

/// The standard library lets others rename and remove a file that it has open. The flag lets a folder be opened.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}

pub fn examine(path: &Path) -> io::Result<EntryKind> {
    fs::metadata(path).map(|metadata| kind_of(&metadata))
}

pub fn examine_open(file: &File) -> io::Result<EntryKind> {
    file.metadata().map(|metadata| kind_of(&metadata))
}

/// A junction counts as a link.
pub fn file_type(path: &Path) -> Option<FileType> {
    fs::symlink_metadata(path)
        .ok()
        .map(|metadata| metadata.file_type())
}

fn kind_of(metadata: &Metadata) -> EntryKind {
    if metadata.is_dir() {
        EntryKind::Folder
    } else {
        EntryKind::File {
            bytes: metadata.len(),
            stamp: metadata.last_write_time(),
        }
    }
}

fn terminated(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub fn cached_device(_: &Path) -> Option<u64> {
    None
}

pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    // The call wants a share's path to end in a separator.
    let (folder, mut free) = (terminated(&folder.join("")), 0);
    // SAFETY: the path ends in a zero, `free` outlives the call, and the other two results may be null.
    checked(unsafe {
        GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, ptr::null_mut(), ptr::null_mut())
    })?;
    Ok(free)
}

pub fn file_system(path: &Path) -> io::Result<FileSystem> {
    // A link may lead to another volume.
    let path = terminated(&fs::canonicalize(path).or_else(|_| examine(path).map(|_| path.into()))?);
    let (mut volume, mut name) = (vec![0; path.len() + 261], [0; 261]);
    // SAFETY: the path ends in a zero, and the buffer is as long as the call is told.
    checked(unsafe {
        GetVolumePathNameW(path.as_ptr(), volume.as_mut_ptr(), volume.len() as u32)
    })?;
    // SAFETY: the last call has left a path that ends in a zero in `volume`.
    let is_remote = unsafe { GetDriveTypeW(volume.as_ptr()) } == DRIVE_REMOTE;
    let (none, room) = (ptr::null_mut(), name.len() as u32);
    // SAFETY: as above, `name` is as long as the call is told, and the other results may be null. If the call
    // fails, the name stays empty.
    unsafe {
        GetVolumeInformationW(
            volume.as_ptr(),
            ptr::null_mut(),
            0,
            none,
            none,
            none,
            name.as_mut_ptr(),
            room,
        )
    };
    let medium = match is_remote {
        // WinFsp, which rclone and sshfs mount through, names its volumes so.
        _ if String::from_utf16_lossy(&name).starts_with("FUSE") => Medium::Fuse,
        true => Medium::Share,
        false => Medium::Disk,
    };
    Ok(FileSystem {
        medium,
        naming: Naming::Windows,
    })
}

pub fn fault(error: &io::Error) -> Fault {
    match error.raw_os_error().unwrap_or(0) as u32 {
        win::ERROR_NETNAME_DELETED
        | win::ERROR_NETWORK_BUSY
        | win::ERROR_UNEXP_NET_ERR
        | win::ERROR_SEM_TIMEOUT
        | win::ERROR_IO_DEVICE => Fault::Passing,
        // Access is also denied to a file that a virus scanner holds, or that is about to go.
        win::ERROR_SHARING_VIOLATION | win::ERROR_ACCESS_DENIED | win::ERROR_USER_MAPPED_FILE => {
            Fault::Busy
        }
        win::ERROR_NOT_SUPPORTED
        | win::ERROR_INVALID_FUNCTION
        | win::ERROR_CALL_NOT_IMPLEMENTED
        | win::ERROR_NOT_SAME_DEVICE => Fault::Unsupported,
        win::ERROR_CANT_RESOLVE_FILENAME => Fault::LinkLoop,
        _ => Fault::Other,
    }
}

/// It moves the file's cursor, which no reader uses.
pub fn read_at(
    file: &File,
    offset: u64,
    least: usize,
    most: usize,
    out: &mut Vec<u8>,
) -> io::Result<usize> {
    let (start, mut done) = (out.len(), 0);
    out.resize(start + most, 0);
    let ended = loop {
        match file.seek_read(&mut out[start + done..], offset + done as u64) {
            Ok(read) => {
                done += read;
                if read == 0 || done >= least {
                    break Ok(done);
                }
            }
            Err(error) => break Err(error),
        }
    };
    out.truncate(start + done);
    ended
}

pub fn close(file: File) -> io::Result<()> {
    // SAFETY: `into_raw_handle` gives up the handle, so nothing else uses or closes it.
    checked(unsafe { win::CloseHandle(file.into_raw_handle()) })
}

pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| {
        if fault(&error) == Fault::Unsupported {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// Only what is open for writing can be synced.
pub fn open_folder(folder: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(folder)
}

/// The cache manager writes back without being asked.
pub fn start_write_back(_: &File, _: Range<u64>) {}
