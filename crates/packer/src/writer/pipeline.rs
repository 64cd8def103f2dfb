//! Takes a writer's samples to threads that encode them, and from there in order into shards. Memory is bounded.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, Pool, Result, Task};

use super::content::Pending;
use super::options::WriterOptions;
use super::shards::ShardWriter;
use crate::destination::Run;
use crate::edition::Edition;
use crate::shard::piece::{Shards, Style};

/// Samples go to the threads in groups of up to this size, since handing over one costs more than a small one takes.
const GROUP_BYTES: u64 = 512 << 10;
const GROUP_SAMPLES: usize = 256;
/// What may be waiting to be encoded and written.
const MAX_HELD_BYTES: u64 = 64 << 20;
const MAX_HELD_GROUPS: usize = 256;

pub(super) struct Pipeline {
    /// Each sample brings its own labels, so this has no classes.
    style: Style,
    quality: u8,
    group: Vec<Pending>,
    group_bytes: u64,
    encoders: Pool,
    /// One thread, which writes the groups in order.
    lane: Pool,
    under_way: VecDeque<(u64, Task<()>)>,
    shards: Arc<Mutex<ShardWriter>>,
    failure: Option<Error>,
}

impl Pipeline {
    pub(super) fn new(run: Arc<Run>, edition: Edition, options: &WriterOptions) -> Self {
        Self {
            style: Style {
                classes: Vec::new(),
                ..edition.style
            },
            quality: options.quality,
            group: Vec::new(),
            group_bytes: 0,
            encoders: Pool::new(options.threads.unwrap_or_else(cores)),
            lane: Pool::new(1),
            under_way: VecDeque::new(),
            shards: Arc::new(Mutex::new(ShardWriter::new(
                run,
                options.split.clone(),
                edition,
                options.shard_size,
            ))),
            failure: None,
        }
    }

    /// Fails if an earlier sample is lost.
    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Takes a sample at once. Memory stays bounded only if [`Self::wait_for_room`] has found room.
    pub(super) fn add(&mut self, sample: Pending) {
        self.group_bytes += sample.bytes();
        self.group.push(sample);
        if self.group_bytes >= GROUP_BYTES || self.group.len() >= GROUP_SAMPLES {
            self.hand_over();
        }
    }

    /// Waits up to `limit` for each group that must go, and says whether there is room for more.
    pub(super) fn wait_for_room(&mut self, limit: Duration) -> Result<bool> {
        self.check()?;
        if self.group.is_empty() {
            self.wait_until(MAX_HELD_GROUPS, limit)
        } else {
            Ok(true)
        }
    }

    /// Waits for every sample, and closes the last shard.
    pub(super) fn finish(&mut self) -> Result<Shards> {
        self.check()?;
        self.hand_over();
        self.wait_until(0, Duration::MAX)?;
        lock(&self.shards).finish()
    }

    /// Stops the work. Nothing is written once the function that it returns has run.
    pub(super) fn abandon(&mut self) -> impl FnOnce() + Send + use<> {
        self.under_way.clear();
        let shards = Arc::clone(&self.shards);
        move || lock(&shards).abandon()
    }

    fn hand_over(&mut self) {
        let (group, quality) = (std::mem::take(&mut self.group), self.quality);
        let style = self.style.clone();
        let encoded = self.encoders.spawn(move || {
            group
                .into_iter()
                .map(|sample| sample.encode(&style, quality))
                .collect::<Result<Vec<_>>>()
        });
        let shards = Arc::clone(&self.shards);
        let written = self
            .lane
            .spawn(move || lock(&shards).add_all(encoded.wait()));
        self.under_way
            .push_back((std::mem::take(&mut self.group_bytes), written));
    }

    /// An interruption loses nothing: the next call waits for the same group.
    fn wait_until(&mut self, max_groups: usize, limit: Duration) -> Result<bool> {
        while let Some((_, oldest)) = self.under_way.front() {
            let held_bytes: u64 = self.under_way.iter().map(|(bytes, _)| bytes).sum();
            let has_room = self.under_way.len() <= max_groups && held_bytes <= MAX_HELD_BYTES;
            if !oldest.wait_for(if has_room { Duration::ZERO } else { limit })? {
                return Ok(has_room);
            }
            self.failure = self
                .under_way
                .pop_front()
                .and_then(|(_, oldest)| oldest.wait().err());
            self.check()?;
        }
        Ok(true)
    }
}

fn lock(shards: &Mutex<ShardWriter>) -> MutexGuard<'_, ShardWriter> {
    shards.lock().unwrap_or_else(PoisonError::into_inner)
}
