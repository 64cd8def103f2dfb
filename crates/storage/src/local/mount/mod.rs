//! Folders on a mount, where any call may hang.
//!
//! Nothing can break off such a call, so a helper thread makes it, and the caller waits as it does
//! for any other store: until it is interrupted or the time is up. The jobs that make many small
//! reads do without: see [`ReadWatch`].

mod file;
mod helper;
mod watchdog;

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use shardpack_runtime::{Progress, ReadWatch, Result, printable};

use self::file::{MountFile, MountSink};
use self::watchdog::Load;
use super::backend::Local;
use super::os::Root;
use super::tree::{Child, Target, Tree};
use super::walk;
use crate::{Backend, Entry, EntryKind, File, Filter, Naming, Sink, replace_in_steps};

pub(super) use self::watchdog::Watchdog;

pub(super) struct Mount {
    local: Arc<Local>,
    real_path: PathBuf,
    watchdog: Watchdog,
}

impl Mount {
    pub(super) fn new(local: Arc<Local>, real_path: PathBuf, watchdog: Watchdog) -> Self {
        Self {
            local,
            real_path,
            watchdog,
        }
    }

    /// Makes a call on a helper, which gets its own copy of the path.
    fn run<T: Send + 'static>(
        &self,
        load: Load,
        path: &[u8],
        call: impl FnOnce(&Local, &[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let local = Arc::clone(&self.local);
        let path = path.to_vec();
        self.watchdog.run(load, move || call(&local, &path))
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

    /// The buffer, with the whole file appended.
    fn read_after(&self, mut buffer: Vec<u8>, path: &[u8], bytes: u64) -> Result<Vec<u8>> {
        self.run(Load::Read(bytes), path, move |local, path| {
            local.read_into(path, bytes, &mut buffer)?;
            Ok(buffer)
        })
    }
}

impl Tree for Mount {
    fn root(&self) -> &Root {
        &self.local.root
    }

    fn real_root(&self) -> Result<PathBuf> {
        self.run(Load::Read(0), b"", |local, _| local.root.real_root())
    }

    fn list(&self, folder: &[u8]) -> Result<Vec<Child>> {
        self.run(Load::Unsized, folder, |local, folder| {
            local.root.list(folder)
        })
    }

    fn follow(&self, path: &[u8], is_link: bool) -> Result<Target> {
        self.run(Load::Read(0), path, move |local, path| {
            local.root.follow(path, is_link)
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
        walk::walk(self, threads, wanted, progress)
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

    fn read(&self, path: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
        self.run(Load::Unsized, path, move |local, path| {
            local.read(path, max_bytes)
        })
    }

    /// A helper that hangs keeps its buffer, so either the file or what `out` holds is copied: the
    /// smaller.
    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        if let Some(watch) = ReadWatch::current() {
            let local = Arc::clone(&self.local);
            let own_path = path.to_vec();
            let name = move || {
                let folder = local.path.as_os_str().as_encoded_bytes();
                printable([folder, b"/", &own_path].concat())
            };
            let read = || self.local.read_into(path, bytes, out);
            return self.watchdog.read_watched(&watch, bytes, name, read);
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
        // A driver may rename by copying.
        let load = Load::Change(bytes.len() as u64);
        let rename = |from: &[u8]| {
            let to = path.to_vec();
            self.run(load, from, move |local, from| local.try_rename(from, &to))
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
