//! Folders in the file system.
//!
//! [`Local`] makes the system calls, and serves a disk by itself. On a mount any of them may hang,
//! so there a [`Mount`] wraps it.

mod backend;
mod file;
mod mount;
pub(crate) mod os;
mod retry;
mod tree;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shardpack_runtime::Result;

use self::backend::{Local, file_system};
use self::mount::{Mount, Watchdog};
use crate::{Backend, StorageOptions};

#[cfg(feature = "scratch")]
pub(crate) use file::read_with_retries;

/// A mount's driver retries by itself, so this must outlast what it recovers from, such as the 90
/// seconds for which an NFS server holds requests back after a restart.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// The device that was last found to be a disk. A path on it cannot hang, so no thread is spent on
/// finding out.
static LAST_DISK: AtomicU64 = AtomicU64::new(u64::MAX);

/// The back end for an absolute path, on a disk or a mount. Finding out which may already hang.
pub(crate) fn open(path: PathBuf, options: &StorageOptions) -> Result<Arc<dyn Backend>> {
    let timeout = options.time("read_timeout").unwrap_or(Ok(DEFAULT_TIMEOUT));
    let probed = path.clone();
    let probe = move || {
        file_system(&probed);
    };
    let watchdog = Watchdog::new(timeout.clone().unwrap_or(DEFAULT_TIMEOUT), probe);
    let device = os::cached_device(&path);
    let (local, path_on_mount) = if device == Some(LAST_DISK.load(Ordering::Relaxed)) {
        inspect(path)
    } else {
        watchdog.run_first(move || inspect(path))?
    };
    let Some(real_path) = path_on_mount else {
        if let Some(device) = device {
            LAST_DISK.store(device, Ordering::Relaxed);
        }
        return Ok(local);
    };
    // A disk takes no options, so only a mount minds a wrong one.
    timeout?;
    Ok(Arc::new(Mount::new(local, real_path, watchdog)))
}

/// The folder, and if it is on a mount, its path with the links resolved.
fn inspect(path: PathBuf) -> (Arc<Local>, Option<PathBuf>) {
    let local = Arc::new(Local::new(path));
    if !local.is_remote() {
        return (local, None);
    }
    let real_path = local.real_path();
    (local, real_path)
}
