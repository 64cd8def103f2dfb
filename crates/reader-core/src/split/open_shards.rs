//! The shards that are kept open, since an open costs a round trip on a mount. All the datasets
//! of a process share one bound.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use shardpack_runtime::limits::max_kept_files;
use shardpack_runtime::{PerProcess, Result, lock};
use shardpack_storage::{File, FileSlot};

/// The slots of a dataset, and the number of one that is filled.
type Kept = (Weak<[FileSlot]>, usize);

static OLDEST_FIRST: PerProcess<Mutex<VecDeque<Kept>>> = PerProcess::new();

fn oldest_first() -> MutexGuard<'static, VecDeque<Kept>> {
    lock(OLDEST_FIRST.get_or(Mutex::default))
}

pub(super) struct OpenShards {
    slots: Arc<[FileSlot]>,
    max_kept: usize,
}

impl OpenShards {
    pub(super) fn new(shards: usize) -> Self {
        Self {
            slots: (0..shards).map(|_| FileSlot::default()).collect(),
            max_kept: max_kept_files(),
        }
    }

    #[inline]
    pub(super) fn get(
        &self,
        shard: usize,
        open: impl FnOnce() -> Result<Arc<dyn File>>,
    ) -> Result<Arc<dyn File>> {
        let mut is_new = false;
        let file = self.slots[shard].get_or_open(|| {
            is_new = true;
            open()
        })?;
        if is_new {
            self.keep(shard);
        }
        Ok(file)
    }

    /// The handle closes once the reads that use it have ended.
    pub(super) fn close(&self, shard: usize) {
        self.slots[shard].clear();
    }

    /// Counts a newly opened shard, and closes the oldest of any dataset if there are too many.
    fn keep(&self, shard: usize) {
        let mut kept = oldest_first();
        kept.push_back((Arc::downgrade(&self.slots), shard));
        if kept.len() <= self.max_kept {
            return;
        }
        let evicted = kept.pop_front();
        drop(kept);
        if let Some((slots, oldest)) = evicted
            && let Some(slots) = slots.upgrade()
        {
            slots[oldest].clear();
        }
    }
}

impl Drop for OpenShards {
    fn drop(&mut self) {
        let own = Arc::downgrade(&self.slots);
        oldest_first().retain(|(slots, _)| !slots.ptr_eq(&own));
    }
}
