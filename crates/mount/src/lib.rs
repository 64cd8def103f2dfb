//! Shows a dataset as a read-only folder: the tree that `unpack` would write, served through FUSE.
//!
//! It serves the `shardpack` command and the Python package, and its Rust API may change in any
//! release. On other systems than Linux it compiles, and gives an error.
//!
//! ```no_run
//! use shardpack_mount::{MountOptions, mount};
//!
//! let options = MountOptions::default();
//! mount("shards".as_ref(), "view".as_ref(), &options, &(), |mounted| {
//!     println!("{} has {} files", mounted.path, mounted.files);
//!     Ok(())
//! })?;
//! # Ok::<(), shardpack_runtime::Error>(())
//! ```

#[cfg(target_os = "linux")]
mod linux;
mod options;

use std::ffi::OsStr;
use std::path::Path;

use shardpack_runtime::{Progress, Result};

pub use options::{MountOptions, Mounted};

/// Mounts a dataset on an empty folder, calls `ready`, and serves the files until the folder is
/// unmounted or the process gets SIGINT, SIGTERM or SIGHUP.
///
/// It takes over those signals meanwhile, so it is for a process that does nothing else. Nor must
/// that process read the files: if it were killed in a read, it would wait for itself for ever.
///
/// A file that cannot be read fails with `EIO`, and is reported as a warning.
///
/// # Errors
///
/// If the folder is missing or not empty, if FUSE cannot be used, if the dataset cannot be opened,
/// or as `ready` does. Nothing is left mounted then.
pub fn mount(
    dataset: &OsStr,
    folder: &Path,
    options: &MountOptions,
    progress: &dyn Progress,
    ready: impl FnOnce(&Mounted) -> Result<()>,
) -> Result<()> {
    #[cfg(target_os = "linux")]
    {
        linux::mount(dataset, folder, options, progress, ready)
    }
    #[cfg(not(target_os = "linux"))]
    {
        use shardpack_runtime::{Error, ErrorExt, ErrorKind};

        let _ = (dataset, folder, options, progress, ready);
        let cause = "mounting needs FUSE on Linux, and this is another system";
        Err(Error::new(ErrorKind::Storage, cause)
            .remedy("`shardpack unpack` writes the same tree on any")
            .remedy("or mount in WSL 2, a Linux container or a virtual machine"))
    }
}
