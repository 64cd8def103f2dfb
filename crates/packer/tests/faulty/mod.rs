//! A store in memory that fails on cue, and that can forget whatever was not synced.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use shardpack_reader::Bytes;
use shardpack_storage::{
    Backend, Entry, Error, ErrorKind, File, Filter, Progress, Result, Sink, Store, replace_in_steps,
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
    cue: Option<(usize, Fault)>,
}

type Interlude = (usize, Box<dyn FnOnce() + Send>);

#[derive(Clone)]
pub struct Faulty {
    medium: Medium,
    state: Arc<Mutex<State>>,
    interlude: Arc<Mutex<Option<Interlude>>>,
}

impl Faulty {
    pub fn new(medium: Medium) -> Self {
        Self { medium, state: Arc::default(), interlude: Arc::default() }
    }

    pub fn store(&self) -> Store {
        Store::new("faulty").unwrap().with_backend(Arc::new(self.clone()))
    }

    /// Makes the operation with this number fail, counted from now.
    pub fn fail_at(&self, operation: usize, fault: Fault) {
        let mut state = self.state();
        (state.operations, state.cue) = (0, Some((operation, fault)));
    }

    /// Lets something else happen just before the operation with this number, counted from now.
    pub fn pause_at(&self, operation: usize, interlude: impl FnOnce() + Send + 'static) {
        self.state().operations = 0;
        *self.interlude.lock().unwrap() = Some((operation, Box::new(interlude)));
    }

    pub fn operations(&self) -> usize {
        self.state().operations
    }

    /// A store of its own with what a restart would find.
    pub fn restarted(&self, loss: Loss) -> Self {
        let mut state = State { operations: 0, cue: None, ..self.state().clone() };
        let is_lost = |path: &[u8]| match loss {
            Loss::Nothing | Loss::Bytes => false,
            Loss::Everything => true,
            Loss::WorkNames => path.contains(&b'/'),
            Loss::OtherNames => !path.contains(&b'/'),
        };
        if self.medium != Medium::ObjectStore && !matches!(loss, Loss::Nothing) {
            // A rename is one step: a file that has lost its new name still has the old.
            let moved: Vec<usize> =
                state.names.iter().filter(|(path, _)| is_lost(path)).map(|(_, &content)| content).collect();
            let restored = state.synced_names.iter().filter(|(path, content)| {
                is_lost(path) || moved.contains(content) && !state.names.contains_key(*path)
            });
            let kept = state.names.iter().filter(|(path, _)| !is_lost(path));
            state.names = kept.chain(restored).map(|(path, &content)| (path.clone(), content)).collect();
            state.contents.iter_mut().for_each(|content| content.bytes.truncate(content.synced_bytes));
            state.synced_names = state.names.clone();
        }
        Self { state: Arc::new(Mutex::new(state)), ..Self::new(self.medium) }
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state();
        state
            .names
            .iter()
            .map(|(path, &at)| (String::from_utf8(path.clone()).unwrap(), state.contents[at].bytes.clone()))
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Runs one operation, which hears whether it is to be cut short.
    fn step<T>(&self, operation: impl FnOnce(&mut State, bool) -> Result<T>) -> Result<T> {
        let due = self.interlude.lock().unwrap().take_if(|(at, _)| *at <= self.operations());
        due.into_iter().for_each(|(_, interlude)| interlude());
        let mut state = self.state();
        let number = state.operations;
        state.operations += 1;
        let fault = state.cue.filter(|&(at, fault)| at == number || at < number && fault == Fault::Death);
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
    if folder.is_empty() { Some(path) } else { path.strip_prefix(folder)?.strip_prefix(b"/") }
}

impl Backend for Faulty {
    fn is_remote(&self) -> bool {
        false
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
        unreachable!("a destination is never walked")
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
        if content.len() as u64 > most_bytes { Err(Error::data("it is too large")) } else { Ok(content) }
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        *out = self.read(path, bytes)?;
        if out.len() as u64 == bytes { Ok(()) } else { Err(Error::data("it is too small")) }
    }

    fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    fn create(&self, path: &[u8], _: String) -> Result<Box<dyn Sink>> {
        let content = self.step(|state, _| {
            state.contents.push(Content::default());
            let content = state.contents.len() - 1;
            if self.writes_whole() { Ok(content) } else { state.link(path, content).map(|()| content) }
        })?;
        Ok(Box::new(Created { store: self.clone(), path: path.to_vec(), content }))
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        self.step(|state, _| if state.names.contains_key(path) { state.link(path, 0) } else { Ok(()) })
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        assert!(self.renames());
        self.step(|state, _| {
            state
                .names
                .remove(from)
                .map(|content| _ = state.names.insert(to.to_vec(), content))
                .ok_or_else(missing)
        })
    }

    fn replace(&self, path: &[u8], expected: Option<&[u8]>, bytes: &[u8], spare: &[u8]) -> Result<()> {
        if !self.writes_whole() {
            let rename =
                |from: &[u8]| if self.renames() { self.rename(from, path).map(|()| true) } else { Ok(false) };
            return replace_in_steps(self, [path, spare], expected, bytes, rename);
        }
        self.step(|state, _| {
            if state.content(path).ok() != expected {
                return Err(Error::new(ErrorKind::AlreadyExists, "it has changed"));
            }
            state.contents.push(Content { bytes: bytes.to_vec(), synced_bytes: bytes.len() });
            state.names.insert(path.to_vec(), state.contents.len() - 1);
            Ok(())
        })
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        self.step(|state, _| state.names.remove(path).map(drop).ok_or_else(missing))
    }

    fn remove_folder(&self, _: &[u8]) -> Result<()> {
        self.step(|_, _| Ok(()))
    }

    fn sync_folder(&self, folder: &[u8]) -> Result<()> {
        let is_in_it = |path: &Vec<u8>| in_folder(folder, path).is_some_and(|name| !name.contains(&b'/'));
        self.step(|State { names, synced_names, .. }, _| {
            synced_names.retain(|path, _| !is_in_it(path));
            synced_names.extend(names.clone().into_iter().filter(|(path, _)| is_in_it(path)));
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
    content: usize,
}

impl Created {
    fn end(&self, is_durable: bool) -> Result<()> {
        self.store.step(|state, _| {
            let content = &mut state.contents[self.content];
            content.synced_bytes = if is_durable { content.bytes.len() } else { content.bytes.len() / 2 };
            if self.store.writes_whole() { state.link(&self.path, self.content) } else { Ok(()) }
        })
    }
}

impl Sink for Created {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.store.step(|state, is_short| {
            state.contents[self.content]
                .bytes
                .extend(&bytes[..if is_short { bytes.len() / 2 } else { bytes.len() }]);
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
