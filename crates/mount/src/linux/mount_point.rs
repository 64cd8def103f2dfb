//! Whether a folder can be mounted on, and what it means when the system refuses.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};

const DEVICE: &str = "/dev/fuse";
const IN_A_CONTAINER: &str = "start a container with `--device /dev/fuse --cap-add SYS_ADMIN`, \
                              and under AppArmor with `--security-opt apparmor=unconfined`";
const WITHOUT_FUSE: &str = "`shardpack unpack` writes the same tree with no FUSE";

pub(super) fn describe(path: &Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// The folder's full path. Fails unless it exists and is empty.
pub(super) fn check_folder(folder: &Path) -> Result<PathBuf> {
    let name = describe(folder);
    let explain = |error| explain_folder(error, &name).at(&name);
    if fs::read_dir(folder).map_err(explain)?.next().is_some() {
        let error = Error::usage("it is not empty, and a mount would hide what it holds");
        return Err(error.at(name).remedy("choose an empty folder"));
    }
    fs::canonicalize(folder).map_err(explain)
}

fn explain_folder(error: io::Error, name: &str) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => Error::new(ErrorKind::NotFound, "there is no such folder")
            .remedy("make an empty one to mount on"),
        io::ErrorKind::NotADirectory => {
            Error::usage("it is not a folder").remedy("choose an empty folder")
        }
        io::ErrorKind::NotConnected => Error::usage("it has a mount whose process has ended")
            .remedy(format!("run `fusermount3 -u {name}`")),
        _ => error.into(),
    }
}

/// Fails if the cache's folder would be hidden by the mount, which would then wait for itself.
pub(super) fn check_apart(cache: &Path, folder: &Path) -> Result<()> {
    let cache = std::path::absolute(cache)?;
    let nearest = cache.ancestors().find_map(|path| path.canonicalize().ok());
    if nearest.is_some_and(|path| path.starts_with(folder)) {
        let error = Error::usage("the cache is inside the folder to mount on");
        return Err(error.at(describe(&cache)).remedy("put it elsewhere"));
    }
    Ok(())
}

/// Fails unless this user can use FUSE's device.
pub(super) fn check_device() -> Result<()> {
    let Err(error) = OpenOptions::new().read(true).write(true).open(DEVICE) else {
        return Ok(());
    };
    let error = if error.kind() == io::ErrorKind::PermissionDenied {
        Error::new(ErrorKind::Denied, "this user may not open FUSE's device")
            .remedy("run `sudo chmod 666 /dev/fuse`, or join the group that owns it")
    } else {
        let cause = format!("this system has no FUSE: {error}");
        Error::new(ErrorKind::Storage, cause).remedy("run `sudo modprobe fuse`")
    };
    Err(error.at(DEVICE).remedy(IN_A_CONTAINER).remedy(WITHOUT_FUSE))
}

/// Says why mounting has failed, though the folder and the device are in order.
pub(super) fn explain_refusal(error: io::Error, folder: &Path) -> Error {
    // Only root can mount by itself. For others, `fuser` looks for this program and runs it.
    let error = if error.kind() == io::ErrorKind::NotFound {
        let cause = "this user needs the program fusermount3 to mount, and it is not installed";
        Error::new(ErrorKind::Storage, cause)
            .remedy("install the package fuse3, as with `sudo apt install fuse3`")
    } else {
        let reason = printable(error.to_string().trim());
        Error::new(ErrorKind::Denied, format!("mounting was refused: {reason}"))
            .remedy("choose a folder that this user owns")
            .remedy(IN_A_CONTAINER)
    };
    error.at(describe(folder)).remedy(WITHOUT_FUSE)
}
