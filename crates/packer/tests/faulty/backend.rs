//! The fake store as the code under test uses it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use shardpack_reader_core::Bytes;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result};
use shardpack_storage::{Backend, Entry, EntryKind, File, Filter, Sink};

use super::replace;
use super::state::Content;
use super::store::{Faulty, Medium};

impl Backend for Faulty {
    fn is_remote(&self) -> bool {
        false
    }

    fn concurrency(&self) -> usize {
        1
    }

    fn unique_name(&self) -> String {
        // The factor mixes them, so that their order says nothing of their age.
        let count = self.names_given.fetch_add(1, Ordering::Relaxed) as u16;
        format!("{:04x}", count.wrapping_mul(40503))
    }

    fn renames(&self) -> bool {
        self.medium == Medium::Disk
    }

    fn writes_whole(&self) -> bool {
        self.medium == Medium::ObjectStore
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.step(|state, _| Ok(state.list(folder)))
    }

    fn walk(&self, _: usize, _: Filter<'_>, _: &dyn Progress) -> Result<Vec<Entry>> {
        let mut kinds = BTreeMap::new();
        for (path, content) in self.files() {
            for (slash, _) in path.match_indices('/') {
                kinds.insert(path[..slash].into(), EntryKind::Folder);
            }
            // An image's first byte after its header stands for the time at which it was changed.
            let stamp = content.get(11).copied().unwrap_or(0).into();
            let bytes = content.len() as u64;
            kinds.insert(path.into_bytes(), EntryKind::File { bytes, stamp });
        }
        let entries = kinds.into_iter().map(|(path, kind)| Entry { path, kind });
        Ok(entries.collect())
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        self.step(|state, _| Ok(state.content(path)?.len() as u64))
    }

    fn open(&self, path: &[u8], bytes: u64, _: String) -> Result<Box<dyn File>> {
        let mut content = Vec::new();
        self.read_into(path, bytes, &mut content)?;
        Ok(Box::new(Opened(content.into())))
    }

    fn read(&self, path: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
        let content = self.step(|state, _| state.content(path).map(Vec::from))?;
        if content.len() as u64 > max_bytes {
            return Err(Error::data("it is too large"));
        }
        Ok(content)
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let content = self.read(path, bytes)?;
        out.extend(&content);
        if content.len() as u64 != bytes {
            return Err(Error::data("it is too small"));
        }
        Ok(())
    }

    fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    fn create(&self, path: &[u8], _: String) -> Result<Box<dyn Sink>> {
        Created::begin(self, path, false)
    }

    fn overwrite(&self, path: &[u8], _: String) -> Result<Box<dyn Sink>> {
        if !self.writes_whole() {
            self.change(|state, _| Ok(state.names.remove(path)))?;
        }
        Created::begin(self, path, true)
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        self.step(|state, _| state.check_free(path))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        assert!(self.renames());
        self.change(|state, _| {
            let id = state.unlink(from)?;
            state.names.insert(to.to_vec(), id);
            Ok(())
        })
    }

    fn replace(
        &self,
        path: &[u8],
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &[u8],
    ) -> Result<()> {
        if !self.writes_whole() {
            return replace::in_steps(self, path, expected, bytes, spare);
        }
        self.change(|state, _| {
            if state.content(path).ok() != expected {
                return Err(Error::new(ErrorKind::AlreadyExists, "it has changed"));
            }
            let id = state.add(Content {
                bytes: bytes.to_vec(),
                synced_bytes: bytes.len(),
            });
            state.names.insert(path.to_vec(), id);
            Ok(())
        })
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        self.change(|state, _| state.unlink(path).map(drop))
    }

    fn remove_folder(&self, _: &[u8]) -> Result<()> {
        self.step(|_, _| Ok(()))
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        self.step(|state, _| {
            state.sync_folder(folder);
            Ok(())
        })
    }
}

struct Opened(Bytes);

impl File for Opened {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }
}

struct Created {
    store: Faulty,
    path: Vec<u8>,
    /// That of its content.
    id: usize,
    replaces: bool,
}

impl Created {
    fn begin(store: &Faulty, path: &[u8], replaces: bool) -> Result<Box<dyn Sink>> {
        let id = store.change(|state, _| {
            let id = state.add(Content::default());
            if !store.writes_whole() {
                state.link(path, id)?;
            }
            Ok(id)
        })?;
        Ok(Box::new(Self {
            store: store.clone(),
            path: path.to_vec(),
            id,
            replaces,
        }))
    }

    fn end(&self, is_durable: bool) -> Result<()> {
        self.store.change(|state, _| {
            let content = &mut state.contents[self.id];
            let bytes = content.bytes.len();
            content.synced_bytes = if is_durable { bytes } else { bytes / 2 };
            if !self.store.writes_whole() {
                return Ok(());
            }
            if self.replaces {
                state.names.remove(&self.path);
            }
            state.link(&self.path, self.id)
        })
    }
}

impl Sink for Created {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.store.change(|state, is_short| {
            let stored = if is_short {
                &bytes[..bytes.len() / 2]
            } else {
                bytes
            };
            state.contents[self.id].bytes.extend(stored);
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.end(true)
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.end(false)
    }
}
