//! The fake store as tests control it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

use super::state::{Fault, Loss, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// It renames in one step.
    Disk,
    /// It cannot rename, and a file shows while it is written.
    BlobMount,
    /// It cannot rename, a file appears whole, and all that was answered is durable.
    ObjectStore,
}

/// It is called before each operation, and may wait or fail.
type Gate = Arc<dyn Fn() -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Faulty {
    pub(super) medium: Medium,
    state: Arc<Mutex<State>>,
    gate: Gate,
    /// Names are counted and not drawn, so that a case goes the same way each time.
    pub(super) names_given: Arc<AtomicUsize>,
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
            gate: Arc::new(|| Ok(())),
            names_given: Arc::default(),
        }
    }

    /// The same files, for a program whose operations pass through `gate`.
    pub fn behind(&self, gate: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            gate: Arc::new(gate),
            ..self.clone()
        }
    }

    /// The same files on another kind of store.
    pub fn on(self, medium: Medium) -> Self {
        Self { medium, ..self }
    }

    pub fn store(&self) -> Store {
        self.store_named("faulty")
    }

    pub fn store_named(&self, name: &str) -> Store {
        static PLAIN: Mutex<BTreeMap<String, Store>> = Mutex::new(BTreeMap::new());
        let mut stores = PLAIN.lock().unwrap();
        let plain = stores
            .entry(name.into())
            .or_insert_with(|| Store::new(name).unwrap());
        plain.with_backend(Arc::new(self.clone()))
    }

    /// Makes the operation with this number fail, counted from now.
    pub fn fail_at(&self, operation: usize, fault: Fault) {
        let mut state = self.state();
        state.operations = 0;
        state.cue = Some((operation, fault));
    }

    pub fn operations(&self) -> usize {
        self.state().operations
    }

    pub fn changes(&self) -> usize {
        self.state().changes
    }

    /// Looks at all files by their paths. That is no operation.
    pub fn inspect<T>(&self, look: impl FnOnce(&BTreeMap<&str, Seen<'_>>) -> T) -> T {
        let state = self.state();
        let mut files = BTreeMap::new();
        for (path, &id) in &state.names {
            let bytes = &state.contents[id].bytes;
            files.insert(str::from_utf8(path).unwrap(), Seen { id, bytes });
        }
        look(&files)
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let copy = |(path, seen): (&&str, &Seen<'_>)| (path.to_string(), seen.bytes.to_vec());
        self.inspect(|files| files.iter().map(copy).collect())
    }

    /// A store of its own with what a restart would find.
    pub fn restarted(&self, loss: Loss) -> Self {
        let mut state = self.state().clone();
        state.operations = 0;
        state.cue = None;
        if self.medium != Medium::ObjectStore && loss != Loss::Nothing {
            state.cut_power(loss);
        }
        let names_given = self.names_given.load(Ordering::Relaxed);
        Self {
            state: Arc::new(Mutex::new(state)),
            names_given: Arc::new(names_given.into()),
            ..Self::new(self.medium)
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Runs one operation, which hears whether it is to be cut short.
    pub(super) fn step<T>(
        &self,
        operation: impl FnOnce(&mut State, bool) -> Result<T>,
    ) -> Result<T> {
        (self.gate)()?;
        let mut state = self.state();
        match state.next_fault() {
            None => return operation(&mut state, false),
            Some(Fault::Error | Fault::Death) => {}
            Some(Fault::ShortWrite) => drop(operation(&mut state, true)),
            Some(Fault::LostReply) => drop(operation(&mut state, false)),
        }
        Err(Error::new(ErrorKind::Storage, "it failed on cue"))
    }

    /// As [`Self::step`], for an operation that may change something.
    pub(super) fn change<T>(
        &self,
        operation: impl FnOnce(&mut State, bool) -> Result<T>,
    ) -> Result<T> {
        self.step(|state, is_short| {
            state.changes += 1;
            operation(state, is_short)
        })
    }
}
