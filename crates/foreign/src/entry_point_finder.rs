//! Finds the entry points of images on all cores, while one thread reads them from a shard.

use std::collections::VecDeque;

use bytes::Bytes;
use shardpack_codec::{Format, find_entry_points};
use shardpack_format::index::{EntryPoints, ImageRow};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Result, Task, Workers};
use shardpack_storage::Spill;

/// What one shard may have waiting for the workers.
const MAX_PENDING_PER_WORKER: usize = 4;
const MAX_PENDING_BYTES: usize = 16 << 20;
/// So much of what was found in one shard stays in memory.
const MAX_HELD_BYTES: usize = 4 << 20;

/// The threads and the temporary file that all shards of a job share.
pub struct EntryPointFinder {
    workers: Workers,
    spill: Spill,
}

/// The entry points of one shard in the making.
pub struct EntryPointSearch<'a> {
    finder: &'a EntryPointFinder,
    pending: VecDeque<Pending>,
    pending_bytes: usize,
    found: EntryPoints,
    held_bytes: usize,
}

struct Pending {
    position: u64,
    image_bytes: usize,
    task: Task<Vec<u8>>,
}

impl Default for EntryPointFinder {
    fn default() -> Self {
        Self {
            workers: Workers::new(cores()),
            spill: Spill::default(),
        }
    }
}

impl EntryPointFinder {
    /// Begins on a shard.
    pub fn begin(&self) -> EntryPointSearch<'_> {
        EntryPointSearch {
            finder: self,
            pending: VecDeque::new(),
            pending_bytes: 0,
            found: EntryPoints::default(),
            held_bytes: 0,
        }
    }
}

impl EntryPointSearch<'_> {
    /// Starts on the image of a sample that comes after all so far, if `row` says that it is a
    /// JPEG.
    pub fn add(&mut self, position: u64, row: &ImageRow, image: &[u8]) -> Result<()> {
        if row.format() != Format::Jpeg.extension() {
            return Ok(());
        }
        let workers = &self.finder.workers;
        let image = Bytes::copy_from_slice(image);
        self.pending_bytes += image.len();
        self.pending.push_back(Pending {
            position,
            image_bytes: image.len(),
            task: workers.spawn(move || Ok(find_entry_points(&image))),
        });
        let max_pending = MAX_PENDING_PER_WORKER * workers.count();
        while self.pending.len() > max_pending || self.pending_bytes > MAX_PENDING_BYTES {
            self.wait_for_oldest()?;
        }
        Ok(())
    }

    /// All that were found, which then wait in the temporary file.
    pub fn finish(mut self) -> Result<EntryPoints> {
        while !self.pending.is_empty() {
            self.wait_for_oldest()?;
        }
        self.move_out()?;
        Ok(self.found)
    }

    fn wait_for_oldest(&mut self) -> Result<()> {
        let Some(oldest) = self.pending.pop_front() else {
            return Ok(());
        };
        self.pending_bytes -= oldest.image_bytes;
        let value = oldest.task.wait()?;
        self.found.add(oldest.position, &value);
        self.held_bytes += value.len();
        if self.held_bytes > MAX_HELD_BYTES {
            self.move_out()?;
        }
        Ok(())
    }

    fn move_out(&mut self) -> Result<()> {
        self.held_bytes = 0;
        self.found.move_out(|bytes| self.finder.spill.keep(bytes))
    }
}
