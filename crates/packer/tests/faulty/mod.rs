//! A store in memory that fails or waits on cue, and that can forget whatever was not synced.

// Each of the test programs uses a part of it.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use shardpack_reader_core::Bytes;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result};
use shardpack_storage::{
    Backend, Entry, EntryKind, File, Filter, Sink, Store, StoreExt, replace_in_steps,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// It renames in one step.
    Disk,
    /// It cannot rename, and a file shows while it is written.
    BlobMount,
    /// It cannot rename, a file appears whole, and all that was answered is durable.
    ObjectStore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The operation fails and does nothing. At the end of a file, that is a failure at close.
    Error,
    /// A write stores half of its bytes, and fails.
    ShortWrite,
    /// The operation happens, and is reported as failed.
    LostReply,
    /// This operation and all later ones fail, as if the program had died.
    Death,
}

/// What a power cut loses. File systems differ in the order in which they keep things.
#[derive(Debug, Clone, Copy)]
pub enum Loss {
    Nothing,
    /// The bytes of files that were not synced, but no change of a name.
    Bytes,
    /// Those, and the changes of names in folders that were not synced.
    Everything,
    /// Those bytes, and such changes in the work folder alone.
    WorkNames,
    /// Those bytes, and such changes outside it.
    OtherNames,
}

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    synced_bytes: usize,
}

#[derive(Clone, Default)]
struct State {
    contents: Vec<Content>,
    /// Each path with its place among the contents, as programs see it and as the disk has it.
    names: BTreeMap<Vec<u8>, usize>,
    synced_names: BTreeMap<Vec<u8>, usize>,
    operations: usize,
    /// How many operations may have changed something.
    changes: usize,
    cue: Option<(usize, Fault)>,
}

/// It is called before each operation, and may wait or fail.
type Gate = Arc<dyn Fn() -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Faulty {
    medium: Medium,
    state: Arc<Mutex<State>>,
    gate: Option<Gate>,
    /// Names are counted and not drawn, so that a case goes the same way each time.
    names_given: Arc<AtomicUsize>,
}

/// A file as it is now. Its id is that of its content, which keeps it when it is renamed.
pub struct Seen<'a> {
    pub id: usize,
    pub bytes: &'a [u8],
}

impl Faulty {
    pub fn new(medium: Medium) -> Self {
        Self {
            medium,
            state: Arc::default(),
            gate: None,
            names_given: Arc::default(),
        }
    }

    /// The same files, for a program whose operations pass through `gate`.
    pub fn behind(&self, gate: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            gate: Some(Arc::new(gate)),
            ..self.clone()
        }
    }

    /// The same files on another kind of store.
    pub fn on(self, medium: Medium) -> Self {
        Self { medium, ..self }
    }

    pub fn changes(&self) -> usize {
        self.state().changes
    }

    /// Looks at all files by their paths. That is no operation.
    pub fn inspect<T>(&self, look: impl FnOnce(&BTreeMap<&str, Seen<'_>>) -> T) -> T {
        let state = self.state();
        let mut files = BTreeMap::new();
        for (path, &id) in &state.names {
            files.insert(
                str::from_utf8(path).unwrap(),
                Seen {
                    id,
                    bytes: &state.contents[id].bytes,
                },
            );
        }
        look(&files)
    }

    pub fn store(&self) -> Store {
        self.store_named("faulty")
    }

    pub fn store_named(&self, name: &str) -> Store {
        static PLAIN: Mutex<BTreeMap<String, Store>> = Mutex::new(BTreeMap::new());
        let mut plain = PLAIN.lock().unwrap();
        plain
            .entry(name.into())
            .or_insert_with(|| Store::new(name).unwrap())
            .with_backend(Arc::new(self.clone()))
    }

    /// Makes the operation with this number fail, counted from now.
    pub fn fail_at(&self, operation: usize, fault: Fault) {
        let mut state = self.state();
        (state.operations, state.cue) = (0, Some((operation, fault)));
    }

    pub fn operations(&self) -> usize {
        self.state().operations
    }

    /// A store of its own with what a restart would find.
    pub fn restarted(&self, loss: Loss) -> Self {
        let mut state = State {
            operations: 0,
            cue: None,
            ..self.state().clone()
        };
        let is_lost = |path: &[u8]| match loss {
            Loss::Nothing | Loss::Bytes => false,
            Loss::Everything => true,
            Loss::WorkNames => path.contains(&b'/'),
            Loss::OtherNames => !path.contains(&b'/'),
        };
        if self.medium != Medium::ObjectStore && !matches!(loss, Loss::Nothing) {
            // A rename is one step: a file that has lost its new name still has the old.
            let moved: Vec<usize> = state
                .names
                .iter()
                .filter(|(path, _)| is_lost(path))
                .map(|(_, &content)| content)
                .collect();
            let restored = state.synced_names.iter().filter(|(path, content)| {
                is_lost(path) || moved.contains(content) && !state.names.contains_key(*path)
            });
            let kept = state.names.iter().filter(|(path, _)| !is_lost(path));
            state.names = kept
                .chain(restored)
                .map(|(path, &content)| (path.clone(), content))
                .collect();
            state
                .contents
                .iter_mut()
                .for_each(|content| content.bytes.truncate(content.synced_bytes));
            state.synced_names = state.names.clone();
        }
        let names_given = Arc::new(self.names_given.load(Ordering::Relaxed).into());
        Self {
            state: Arc::new(Mutex::new(state)),
            names_given,
            ..Self::new(self.medium)
        }
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state();
        state
            .names
            .iter()
            .map(|(path, &at)| {
                (
                    String::from_utf8(path.clone()).unwrap(),
                    state.contents[at].bytes.clone(),
                )
            })
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change<T>(&self, operation: impl FnOnce(&mut State, bool) -> Result<T>) -> Result<T> {
        self.step(|state, is_short| {
            state.changes += 1;
            operation(state, is_short)
        })
    }

    fn begin(&self, path: &[u8], replaces: bool) -> Result<Box<dyn Sink>> {
        let content = self.change(|state, _| {
            state.contents.push(Content::default());
            let content = state.contents.len() - 1;
            if self.writes_whole() {
                Ok(content)
            } else {
                state.link(path, content).map(|()| content)
            }
        })?;
        Ok(Box::new(Created {
            store: self.clone(),
            path: path.to_vec(),
            content,
            replaces,
        }))
    }

    /// Runs one operation, which hears whether it is to be cut short.
    fn step<T>(&self, operation: impl FnOnce(&mut State, bool) -> Result<T>) -> Result<T> {
        self.gate.iter().try_for_each(|gate| gate())?;
        let mut state = self.state();
        let number = state.operations;
        state.operations += 1;
        let fault = state
            .cue
            .filter(|&(at, fault)| at == number || at < number && fault == Fault::Death);
        match fault.map(|(_, fault)| fault) {
            None => return operation(&mut state, false),
            Some(Fault::Error | Fault::Death) => {}
            Some(fault) => drop(operation(&mut state, fault == Fault::ShortWrite)),
        }
        Err(Error::new(ErrorKind::Storage, "it failed on cue"))
    }
}

impl State {
    fn content(&self, path: &[u8]) -> Result<&[u8]> {
        Ok(&self.contents[*self.names.get(path).ok_or_else(missing)?].bytes)
    }

    fn link(&mut self, path: &[u8], content: usize) -> Result<()> {
        if self.names.contains_key(path) {
            return Err(io::Error::from(io::ErrorKind::AlreadyExists).into());
        }
        self.names.insert(path.to_vec(), content);
        Ok(())
    }
}

fn missing() -> Error {
    io::Error::from(io::ErrorKind::NotFound).into()
}

fn in_folder<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    if folder.is_empty() {
        Some(path)
    } else {
        path.strip_prefix(folder)?.strip_prefix(b"/")
    }
}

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
        self.step(|state, _| {
            let below = state
                .names
                .keys()
                .filter_map(|path| in_folder(folder, path)?.split(|&byte| byte == b'/').next());
            let mut names: Vec<Vec<u8>> = below.map(Vec::from).collect();
            names.dedup();
            Ok(names)
        })
    }

    fn walk(&self, _: usize, _: Filter<'_>, _: &dyn Progress) -> Result<Vec<Entry>> {
        let mut entries = BTreeMap::new();
        for (path, bytes) in self.files() {
            for (slash, _) in path.match_indices('/') {
                entries.insert(path[..slash].to_owned(), EntryKind::Folder);
            }
            // An image's first byte after its header stands for the time at which it was changed.
            let stamp = bytes.get(11).copied().unwrap_or(0).into();
            entries.insert(
                path,
                EntryKind::File {
                    bytes: bytes.len() as u64,
                    stamp,
                },
            );
        }
        Ok(entries
            .into_iter()
            .map(|(path, kind)| Entry {
                path: path.into(),
                kind,
            })
            .collect())
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        self.step(|state, _| Ok(state.content(path)?.len() as u64))
    }

    fn open(&self, path: &[u8], bytes: u64, _: String) -> Result<Box<dyn File>> {
        let mut content = Vec::new();
        self.read_into(path, bytes, &mut content)?;
        Ok(Box::new(Opened(content.into())))
    }

    fn read(&self, path: &[u8], most_bytes: u64) -> Result<Vec<u8>> {
        let content = self.step(|state, _| state.content(path).map(Vec::from))?;
        if content.len() as u64 > most_bytes {
            Err(Error::data("it is too large"))
        } else {
            Ok(content)
        }
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let content = self.read(path, bytes)?;
        out.extend(&content);
        if content.len() as u64 == bytes {
            Ok(())
        } else {
            Err(Error::data("it is too small"))
        }
    }

    fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    fn create(&self, path: &[u8], _: String) -> Result<Box<dyn Sink>> {
        self.begin(path, false)
    }

    fn overwrite(&self, path: &[u8], _: String) -> Result<Box<dyn Sink>> {
        if !self.writes_whole() {
            self.change(|state, _| Ok(state.names.remove(path)))?;
        }
        self.begin(path, true)
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        self.step(|state, _| {
            if state.names.contains_key(path) {
                state.link(path, 0)
            } else {
                Ok(())
            }
        })
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        assert!(self.renames());
        self.change(|state, _| {
            state
                .names
                .remove(from)
                .map(|content| _ = state.names.insert(to.to_vec(), content))
                .ok_or_else(missing)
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
            let rename = |from: &[u8]| {
                if self.renames() {
                    self.rename(from, path).map(|()| true)
                } else {
                    Ok(false)
                }
            };
            return replace_in_steps(self, [path, spare], expected, bytes, rename);
        }
        self.change(|state, _| {
            if state.content(path).ok() != expected {
                return Err(Error::new(ErrorKind::AlreadyExists, "it has changed"));
            }
            state.contents.push(Content {
                bytes: bytes.to_vec(),
                synced_bytes: bytes.len(),
            });
            state.names.insert(path.to_vec(), state.contents.len() - 1);
            Ok(())
        })
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        self.change(|state, _| state.names.remove(path).map(drop).ok_or_else(missing))
    }

    fn remove_folder(&self, _: &[u8]) -> Result<()> {
        self.step(|_, _| Ok(()))
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        let is_in_it =
            |path: &Vec<u8>| in_folder(folder, path).is_some_and(|name| !name.contains(&b'/'));
        self.step(
            |State {
                 names,
                 synced_names,
                 ..
             },
             _| {
                synced_names.retain(|path, _| !is_in_it(path));
                synced_names.extend(names.clone().into_iter().filter(|(path, _)| is_in_it(path)));
                Ok(())
            },
        )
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
    content: usize,
    replaces: bool,
}

impl Created {
    fn end(&self, is_durable: bool) -> Result<()> {
        self.store.change(|state, _| {
            let content = &mut state.contents[self.content];
            content.synced_bytes = if is_durable {
                content.bytes.len()
            } else {
                content.bytes.len() / 2
            };
            if self.store.writes_whole() && self.replaces {
                state.names.remove(&self.path);
            }
            if self.store.writes_whole() {
                state.link(&self.path, self.content)
            } else {
                Ok(())
            }
        })
    }
}

impl Sink for Created {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.store.change(|state, is_short| {
            state.contents[self.content].bytes.extend(
                &bytes[..if is_short {
                    bytes.len() / 2
                } else {
                    bytes.len()
                }],
            );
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
