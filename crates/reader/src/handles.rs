//! A bounded set of open shards. An open costs a round trip on a mount, so handles are kept.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shardpack_storage::{File, Result, open_files_limit};

type Slot = Mutex<Option<Arc<dyn File>>>;

pub(crate) struct Handles {
    /// A slot is locked while its shard is opened, so that threads that want it share one open.
    slots: Box<[Slot]>,
    oldest_first: Mutex<VecDeque<usize>>,
    most_open: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Handles {
    pub(crate) fn new(shards: usize) -> Self {
        Self {
            slots: (0..shards).map(|_| Mutex::new(None)).collect(),
            oldest_first: Mutex::default(),
            // The rest is left to the program and to its other datasets.
            most_open: (open_files_limit() / 4).max(1),
        }
    }

    #[inline]
    pub(crate) fn get(
        &self,
        shard: usize,
        open: impl FnOnce() -> Result<Arc<dyn File>>,
    ) -> Result<Arc<dyn File>> {
        let mut slot = lock(&self.slots[shard]);
        if let Some(file) = &*slot {
            return Ok(Arc::clone(file));
        }
        let file = Arc::clone(slot.insert(open()?));
        drop(slot);
        let evicted = {
            let mut open = lock(&self.oldest_first);
            open.push_back(shard);
            if open.len() > self.most_open { open.pop_front() } else { None }
        };
        evicted.into_iter().for_each(|shard| self.close(shard));
        Ok(file)
    }

    /// The handle closes once the reads that use it have ended.
    pub(crate) fn close(&self, shard: usize) {
        lock(&self.slots[shard]).take();
    }
}
