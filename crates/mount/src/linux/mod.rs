//! A mount's life on Linux: check, build the tree, serve, unmount.

// Each module uses only those above it.
mod fetch;
mod mount_point;
mod read_ahead;
mod signals;
mod tree;

mod files;

mod open_files;

mod file_system;

use std::ffi::OsStr;
use std::fs;
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::available_parallelism;

use fuser::{Config, MountOption, Session, SessionACL};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, Pool, Progress, Result, Task, interrupt, to_text};
use shardpack_storage::CachePlace;

use self::file_system::FileSystem;
use self::files::Files;
use self::mount_point::describe;
use self::signals::StopSignals;
use crate::options::{MountOptions, Mounted};

/// They take the kernel's requests, and never wait for storage.
const MAX_REQUEST_THREADS: usize = 4;

pub(crate) fn mount(
    dataset: &OsStr,
    folder: &Path,
    options: &MountOptions,
    progress: &dyn Progress,
    ready: impl FnOnce(&Mounted) -> Result<()>,
) -> Result<()> {
    let folder = mount_point::check_folder(folder)?;
    if let Some(CachePlace::Folder(cache)) = &options.reading.cache {
        mount_point::check_apart(cache, &folder)?;
    }
    mount_point::check_device()?;
    let catalog = Catalog::open_with(dataset, &options.reading)?;
    let (files, mut mounted) = Files::list(&catalog, &options.tree, progress)?;
    mounted.path = to_text(folder.as_os_str().as_encoded_bytes()).into();
    let file_system = FileSystem::new(files, &mounted);

    let signals = StopSignals::catch();
    let config = config(&catalog, options.allow_other);
    let session = Session::new(file_system, &folder, &config);
    let mut session = session.map_err(|error| mount_point::explain_refusal(error, &folder))?;
    let mut unmounter = session.unmount_callable();
    let serving = Pool::new(1).spawn(move || Ok(session.run()?));
    let device = device_of(&folder);

    let outcome = ready(&mounted).and_then(|()| serve_until_stopped(serving, &signals));
    // After a lazy unmount from outside, the folder may have another mount by now.
    if device.is_none() || device_of(&folder) == device {
        // This one is lazy too, so a program that still has a file open cannot hold it up.
        let unmounted = unmounter.unmount();
        unmounted.map_err(|error| Error::from(error).at(describe(&folder)))?;
    }
    outcome
}

fn config(catalog: &Catalog, allow_other: bool) -> Config {
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::RO,
        MountOption::NoAtime,
        MountOption::DefaultPermissions,
        MountOption::Subtype("shardpack".into()),
        MountOption::FSName(catalog.store().to_string()),
    ];
    if allow_other {
        config.acl = SessionACL::All;
    }
    let cores = available_parallelism().map_or(1, NonZero::get);
    config.n_threads = Some(cores.min(MAX_REQUEST_THREADS));
    config
}

/// Each mount has a device number of its own.
fn device_of(folder: &Path) -> Option<u64> {
    Some(fs::metadata(folder).ok()?.dev())
}

/// Waits for a signal, or for the session to end, as it does after an unmount from outside.
fn serve_until_stopped(serving: Task<()>, signals: &StopSignals) -> Result<()> {
    while !signals.has_come() {
        if serving.wait_for(interrupt::SLICE)? {
            return serving.wait();
        }
    }
    Ok(())
}
