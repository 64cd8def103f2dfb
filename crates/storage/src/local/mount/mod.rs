//! Folders on a mount, where any call may hang.
//!
//! Nothing can break off such a call, so a helper thread makes it, and the caller waits as it does for any other
//! store: until it is interrupted or the time is up. The jobs that make many small reads do without: see [`ReadWatch`].

mod file;
mod helper;
mod watchdog;

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shardpack_runtime::{Progress, ReadWatch, Result, printable};

use self::file::{MountFile, MountSink};
use super::{Local, file_system, os, walk};
use crate::backend::{Backend, Filter};
use crate::{Entry, EntryKind, File, Naming, Sink, StorageOptions, replace_in_steps};

pub(super) use self::watchdog::{Load, Watchdog};

/// The driver retries by itself, so this must outlast what it recovers from, such as the 90 seconds for which an
/// NFS server holds requests back after a restart.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// The device that was last found to be a disk. A path on it cannot hang, so no thread is spent on finding out.
static LAST_DISK: AtomicU64 = AtomicU64::new(u64::MAX);

struct Mount {
    local: Arc<Local>,
    real_path: PathBuf,
    watchdog: Watchdog,
}

/// The back end for an absolute path, on a disk or a mount. Finding out which may already hang.
pub(crate) fn open(path: PathBuf, options: &StorageOptions) -> Result<Arc<dyn Backend>> {
    let timeout = options.time("read_timeout").unwrap_or(Ok(DEFAULT_TIMEOUT));
    let probed = path.clone();
    let watchdog = Watchdog::new(timeout.clone().unwrap_or(DEFAULT_TIMEOUT), move || {
        _ = file_system(&probed)
    });
    let device = os::cached_device(&path);
    let look = move || {
        let local = Arc::new(Local::new(path));
        let real_path = local.is_remote().then(|| local.real_path()).flatten();
        (local, real_path)
    };
    let is_on_disk = device == Some(LAST_DISK.load(Ordering::Relaxed));
    let (local, real_path) = if is_on_disk {
        look()
    } else {
        watchdog.run_first(look)?
    };
    if let Some(device) = device.filter(|_| !local.is_remote()) {
        LAST_DISK.store(device, Ordering::Relaxed);
    }
    let Some(real_path) = real_path else {
        return Ok(local);
    };
    // A disk takes no options, so only a mount minds a wrong one.
    timeout?;
    Ok(Arc::new(Mount {
        local,
        real_path,
        watchdog,
    }))
}

impl Mount {
    fn tree(&self) -> walk::Tree<'_> {
        walk::Tree::Mount(&self.local, &self.watchdog)
    }

    fn run<T: Send + 'static>(
        &self,
        load: Load,
        path: &[u8],
        call: impl FnOnce(&Local, &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.tree().ask(load, path, call)
    }

    fn sink(
        &self,
        path: &[u8],
        name: String,
        create: impl FnOnce(&Local, &[u8], String) -> Result<Box<dyn Sink>> + Send + 'static,
    ) -> Result<Box<dyn Sink>> {
        let own_name = name.clone();
        let sink = self.run(Load::Change(0), path, move |local, path| {
            create(local, path, own_name)
        })?;
        Ok(Box::new(MountSink::new(sink, name, self.watchdog.clone())))
    }

    fn read_after(&self, mut buffer: Vec<u8>, path: &[u8], bytes: u64) -> Result<Vec<u8>> {
        self.run(Load::Read(bytes), path, move |local, path| {
            local.read_into(path, bytes, &mut buffer)?;
            Ok(buffer)
        })
    }
}

impl Backend for Mount {
    fn local_path(&self) -> Option<&Path> {
        self.local.local_path()
    }

    fn real_path(&self) -> Option<PathBuf> {
        Some(self.real_path.clone())
    }

    fn naming(&self) -> Naming {
        self.local.naming()
    }

    fn address(&self) -> Option<&str> {
        self.local.address()
    }

    fn is_remote(&self) -> bool {
        self.local.is_remote()
    }

    fn concurrency(&self) -> usize {
        self.local.concurrency()
    }

    fn unique_name(&self) -> String {
        self.local.unique_name()
    }

    fn renames(&self) -> bool {
        self.local.renames()
    }

    fn writes_whole(&self) -> bool {
        self.local.writes_whole()
    }

    fn check_writable(&self) -> Result<()> {
        self.local.check_writable()
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.run(Load::Unsized, folder, Local::names)
    }

    fn walk(
        &self,
        threads: usize,
        wanted: Filter<'_>,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        walk::walk(self.tree(), threads, wanted, progress)
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        self.run(Load::Read(0), path, Local::size)
    }

    fn examine(&self, path: &[u8]) -> Result<EntryKind> {
        self.run(Load::Read(0), path, Local::examine)
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>> {
        let own_name = name.clone();
        let file = self.run(Load::Read(bytes), path, move |local, path| {
            local.open(path, bytes, own_name)
        })?;
        Ok(Box::new(MountFile::new(file, name, self.watchdog.clone())))
    }

    fn read(&self, path: &[u8], most_bytes: u64) -> Result<Vec<u8>> {
        self.run(Load::Unsized, path, move |local, path| {
            local.read(path, most_bytes)
        })
    }

    /// A helper that hangs keeps its buffer, so either the file or what `out` holds is copied: the smaller.
    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        if let Some(post) = ReadWatch::current() {
            let (local, own_path) = (Arc::clone(&self.local), path.to_vec());
            let name = move || {
                printable([local.path.as_os_str().as_encoded_bytes(), b"/", &own_path].concat())
            };
            return self.watchdog.read_at_post(&post, bytes, name, || {
                self.local.read_into(path, bytes, out)
            });
        }
        if bytes < out.len() as u64 {
            out.extend_from_slice(&self.read_after(Vec::new(), path, bytes)?);
        } else {
            let copy = out.clone();
            *out = self.read_after(mem::replace(out, copy), path, bytes)?;
        }
        Ok(())
    }

    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        self.sink(path, name, Local::create)
    }

    fn overwrite(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        self.sink(path, name, Local::overwrite)
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        self.run(Load::Read(0), path, Local::check_creatable)
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        let to = to.to_vec();
        self.run(Load::Change(0), from, move |local, from| {
            local.rename(from, &to)
        })
    }

    /// Step by step, so that no further step is taken once one has been given up.
    fn replace(
        &self,
        path: &[u8],
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &[u8],
    ) -> Result<()> {
        let rename = |from: &[u8]| {
            let to = path.to_vec();
            // A driver may rename by copying.
            self.run(
                Load::Change(bytes.len() as u64),
                from,
                move |local, from| local.try_rename(from, &to),
            )
        };
        replace_in_steps(self, [path, spare], expected, bytes, rename)
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        self.run(Load::Change(0), path, Local::remove)
    }

    fn remove_folder(&self, folder: &[u8]) -> Result<()> {
        self.run(Load::Change(0), folder, Local::remove_folder)
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        self.run(Load::Change(0), folder, Local::sync_folder)
    }

    fn abort_uploads(&self, paths: &[&str]) -> Result<()> {
        self.local.abort_uploads(paths)
    }
}
