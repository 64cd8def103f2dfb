//! The files that programs have open, and their reads.
//!
//! A file is fetched whole at its first read, and held until it is closed. The kernel keeps what it
//! was given, so a file that is opened again may cause no read at all.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use shardpack_runtime::{Pool, lock, printable, warning};

use super::fetch::Fetch;
use super::files::Files;
use super::read_ahead::ReadAhead;

/// Each has its own threads, so that no program waits for what is read ahead for another.
const DEMAND_THREADS: usize = 128;
const AHEAD_THREADS: usize = 32;

pub(super) struct OpenFiles {
    files: Arc<Files>,
    /// The folder that is mounted on, for messages.
    root: String,
    demand_pool: Pool,
    ahead_pool: Pool,
    state: Mutex<State>,
}

struct State {
    next_handle: u64,
    /// Those that have been read from, by handle.
    contents: HashMap<u64, Arc<Content>>,
    ahead: ReadAhead<Fetch>,
}

struct Content {
    fetch: Fetch,
    /// The kernel asks again after an error, and one message is enough.
    was_reported: Arc<AtomicBool>,
}

impl OpenFiles {
    pub(super) fn new(files: Arc<Files>, root: &str) -> Self {
        let state = State {
            next_handle: 0,
            contents: HashMap::new(),
            ahead: ReadAhead::new(),
        };
        Self {
            files,
            root: root.into(),
            demand_pool: Pool::new(DEMAND_THREADS),
            ahead_pool: Pool::new(AHEAD_THREADS),
            state: Mutex::new(state),
        }
    }

    /// Gives a new handle.
    pub(super) fn open(&self) -> u64 {
        let mut state = lock(&self.state);
        state.next_handle += 1;
        state.next_handle
    }

    pub(super) fn close(&self, handle: u64) {
        let closed = lock(&self.state).contents.remove(&handle);
        // Its memory is freed with no lock held.
        drop(closed);
    }

    /// Calls `answer` with all of a file, or with `None` if that cannot be read. It does so from
    /// another thread rather than wait.
    pub(super) fn read(
        &self,
        handle: u64,
        node: usize,
        answer: impl FnOnce(Option<&[u8]>) + Send + 'static,
    ) {
        let content = self.content(handle, node);
        let was_reported = Arc::clone(&content.was_reported);
        let files = Arc::clone(&self.files);
        let root = self.root.clone();
        content.fetch.then(move |fetched| match fetched {
            Ok(bytes) => answer(Some(bytes)),
            Err(error) => {
                if !was_reported.swap(true, Ordering::Relaxed) {
                    let path = [root.into_bytes(), files.tree.path(node)].join(&b'/');
                    warning::report(&format!("{} cannot be read: {error}", printable(path)));
                }
                answer(None);
            }
        });
    }

    fn content(&self, handle: u64, node: usize) -> Arc<Content> {
        let mut state = lock(&self.state);
        if let Some(content) = state.contents.get(&handle) {
            return Arc::clone(content);
        }
        // One that is still queued would wait behind others, and a failure may have passed.
        let started = state.ahead.take(node).filter(Fetch::is_promising);
        let content = Arc::new(Content {
            fetch: started.unwrap_or_else(|| self.fetch(&self.demand_pool, node)),
            was_reported: Arc::default(),
        });
        state.contents.insert(handle, Arc::clone(&content));

        let following = self.files.tree.files_from(node + 1);
        let sizes = following.map(|(next, file)| (next, file.bytes));
        let start = |next| self.fetch(&self.ahead_pool, next);
        state.ahead.follow(node, sizes, start);
        content
    }

    fn fetch(&self, pool: &Pool, node: usize) -> Fetch {
        let files = Arc::clone(&self.files);
        Fetch::start(pool, move || files.read(node))
    }
}
