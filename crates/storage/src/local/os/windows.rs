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

use windows_sys::Win32::Foundation as win;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, GetDiskFreeSpaceExW, GetDriveTypeW, GetVolumeInformationW,
    GetVolumePathNameW,
};
use windows_sys::Win32::System::WindowsProgramming::DRIVE_REMOTE;

use super::{ErrorClass, FileSystem, Medium};
use crate::naming::{is_one_name_on_windows, to_utf16};
use crate::{EntryKind, Naming};

/// `MAX_PATH`, and the zero at the end.
const NAME_UNITS: usize = 261;

/// A mapped file could not be removed, so a reader would keep a dataset from being replaced.
pub const MAPS_FILES: bool = false;

#[cfg(feature = "scratch")]
pub const TEMPORARY_FOLDER_VARIABLE: &str = "TMP";

pub fn os_string(bytes: &[u8]) -> Option<OsString> {
    to_utf16(bytes).map(|units| OsString::from_wide(&units))
}

/// It starts with `\\?\`, after which `aux.jpg` is no device, a last dot is kept, and a path may be
/// long.
pub struct Root(PathBuf);

impl Root {
    pub fn new(path: &Path) -> Self {
        let mut parts = path.components();
        let Some(Component::Prefix(prefix)) = parts.next() else {
            return Self(path.into());
        };
        let start = match prefix.kind() {
            Prefix::Disk(letter) => OsString::from(format!(r"\\?\{}:\", char::from(letter))),
            Prefix::UNC(server, share) => {
                let mut start = OsString::from(r"\\?\UNC\");
                for part in [server, share] {
                    start.push(part);
                    start.push(r"\");
                }
                start
            }
            _ => return Self(path.into()),
        };
        let mut root = PathBuf::from(start);
        root.extend(parts.filter(|part| *part != Component::RootDir));
        Self(root)
    }

    /// Fails for a part such as `..\x` or `C:x`, which a manifest from elsewhere may hold.
    pub fn join(&self, path: &[u8]) -> io::Result<PathBuf> {
        let mut full = self.0.clone();
        for name in path.split(|&byte| byte == b'/') {
            if name.is_empty() {
                continue;
            }
            match os_string(name) {
                Some(part) if is_one_name_on_windows(name) => full.push(part),
                _ => {
                    let cause = "Windows cannot hold such a name";
                    return Err(io::Error::new(io::ErrorKind::InvalidFilename, cause));
                }
            }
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

/// The standard library lets others rename and remove a file that it has open. The flag lets a
/// folder be opened.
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
    let metadata = fs::symlink_metadata(path).ok()?;
    Some(metadata.file_type())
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

fn to_wide_c_string(path: &Path) -> Vec<u16> {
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
    let folder = to_wide_c_string(&folder.join(""));
    let mut free = 0;
    let unwanted = ptr::null_mut();
    // SAFETY: the path ends in a zero, `free` outlives the call, and the other two results may be
    // null.
    checked(unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, unwanted, unwanted) })?;
    Ok(free)
}

pub fn file_system(path: &Path) -> io::Result<FileSystem> {
    let volume = Volume::of(path)?;
    // WinFsp, which rclone and sshfs mount through, names its volumes so.
    let medium = if volume.file_system_name().starts_with("FUSE") {
        Medium::Fuse
    } else if volume.is_remote() {
        Medium::Share
    } else {
        Medium::Disk
    };
    Ok(FileSystem {
        medium,
        naming: Naming::Windows,
    })
}

/// The path of a volume's root, which ends in a zero.
struct Volume(Vec<u16>);

impl Volume {
    fn of(path: &Path) -> io::Result<Self> {
        // A link may lead to another volume.
        let real_path = match fs::canonicalize(path) {
            Ok(real_path) => real_path,
            Err(_) => examine(path).map(|_| path.into())?,
        };
        let path = to_wide_c_string(&real_path);
        let mut root = vec![0; path.len() + NAME_UNITS];
        let room = root.len() as u32;
        // SAFETY: the path ends in a zero, and the buffer is as long as the call is told.
        checked(unsafe { GetVolumePathNameW(path.as_ptr(), root.as_mut_ptr(), room) })?;
        Ok(Self(root))
    }

    fn is_remote(&self) -> bool {
        // SAFETY: the path ends in a zero.
        unsafe { GetDriveTypeW(self.0.as_ptr()) == DRIVE_REMOTE }
    }

    /// It is padded with zeros, and has nothing else if the volume does not say.
    fn file_system_name(&self) -> String {
        let mut name = [0; NAME_UNITS];
        let unwanted = ptr::null_mut();
        // SAFETY: the path ends in a zero, `name` is as long as the call is told, and the other
        // results may be null.
        unsafe {
            GetVolumeInformationW(
                self.0.as_ptr(),
                ptr::null_mut(),
                0,
                unwanted,
                unwanted,
                unwanted,
                name.as_mut_ptr(),
                NAME_UNITS as u32,
            )
        };
        String::from_utf16_lossy(&name)
    }
}

pub fn error_class(error: &io::Error) -> ErrorClass {
    match error.raw_os_error().unwrap_or(0) as u32 {
        win::ERROR_NETNAME_DELETED
        | win::ERROR_NETWORK_BUSY
        | win::ERROR_UNEXP_NET_ERR
        | win::ERROR_SEM_TIMEOUT
        | win::ERROR_IO_DEVICE => ErrorClass::Transient,
        // Access is also denied to a file that a virus scanner holds, or that is about to go.
        win::ERROR_SHARING_VIOLATION | win::ERROR_ACCESS_DENIED | win::ERROR_USER_MAPPED_FILE => {
            ErrorClass::Busy
        }
        win::ERROR_NOT_SUPPORTED
        | win::ERROR_INVALID_FUNCTION
        | win::ERROR_CALL_NOT_IMPLEMENTED
        | win::ERROR_NOT_SAME_DEVICE => ErrorClass::Unsupported,
        win::ERROR_CANT_RESOLVE_FILENAME => ErrorClass::LinkLoop,
        _ => ErrorClass::Other,
    }
}

/// Windows scatters only reads that bypass its cache.
pub fn read_scattered(_: &File, _: u64, _: &mut [(Vec<u8>, usize)]) -> bool {
    false
}

/// It moves the file's cursor, which no reader uses.
pub fn read_at(
    file: &File,
    offset: u64,
    min_bytes: usize,
    max_bytes: usize,
    out: &mut Vec<u8>,
) -> io::Result<usize> {
    let start = out.len();
    let mut done = 0;
    out.resize(start + max_bytes, 0);
    let ended = loop {
        match file.seek_read(&mut out[start + done..], offset + done as u64) {
            Ok(read) => {
                done += read;
                if read == 0 || done >= min_bytes {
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
    match file.sync_all() {
        Err(error) if error_class(&error) == ErrorClass::Unsupported => Ok(()),
        synced => synced,
    }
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
