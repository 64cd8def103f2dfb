//! Takes a writer's samples to threads that encode them, and from there in order into shards.
//! Memory is bounded.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use shardpack_runtime::{Error, Pool, Result, Task, Workers, lock};

use super::content::Pending;
use super::options::WriterOptions;
use super::shards::ShardWriter;
use crate::destination::Run;
use crate::draft::ManifestDraft;
use crate::shard::images::workers;
use crate::shard::piece::{Piece, Schema, Shards};

/// Samples go to the threads in groups of up to this size, since handing over one costs more than a
/// small one takes.
const GROUP_BYTES: u64 = 512 << 10;
const GROUP_SAMPLES: usize = 256;
/// What may be waiting to be encoded and written.
const MAX_HELD_BYTES: u64 = 64 << 20;
const MAX_HELD_GROUPS: usize = 256;

pub(super) struct Pipeline {
    /// Each sample brings its own labels, so this has no classes.
    schema: Schema,
    quality: u8,
    group: Vec<Pending>,
    group_bytes: u64,
    encoders: Workers,
    /// One thread, which writes the groups in order.
    writing_thread: Pool,
    in_flight: VecDeque<InFlight>,
    shards: Arc<Mutex<ShardWriter>>,
    failure: Option<Error>,
}

/// A group that has gone to the threads.
struct InFlight {
    bytes: u64,
    written: Task<()>,
}

impl Pipeline {
    pub(super) fn new(run: Arc<Run>, draft: ManifestDraft, options: &WriterOptions) -> Self {
        let schema = Schema {
            classes: Vec::new(),
            ..draft.schema
        };
        let shards = ShardWriter::new(run, options.split.clone(), draft, options.shard_size);
        Self {
            schema,
            quality: options.quality,
            group: Vec::new(),
            group_bytes: 0,
            encoders: workers(options.threads),
            writing_thread: Pool::new(1),
            in_flight: VecDeque::new(),
            shards: Arc::new(Mutex::new(shards)),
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
        self.in_flight.clear();
        let shards = Arc::clone(&self.shards);
        move || lock(&shards).abandon()
    }

    fn hand_over(&mut self) {
        let group = std::mem::take(&mut self.group);
        let bytes = std::mem::take(&mut self.group_bytes);
        let schema = self.schema.clone();
        let quality = self.quality;
        let encode = move || -> Result<Vec<Piece>> {
            let encode_one = |sample: Pending| sample.encode(&schema, quality);
            group.into_iter().map(encode_one).collect()
        };
        let encoded = self.encoders.spawn(encode);
        let shards = Arc::clone(&self.shards);
        let write = move || lock(&shards).add_all(encoded.wait());
        let written = self.writing_thread.spawn(write);
        self.in_flight.push_back(InFlight { bytes, written });
    }

    /// An interruption loses nothing: the next call waits for the same group.
    fn wait_until(&mut self, max_groups: usize, limit: Duration) -> Result<bool> {
        while let Some(oldest) = self.in_flight.front() {
            let held_bytes: u64 = self.in_flight.iter().map(|group| group.bytes).sum();
            let has_room = self.in_flight.len() <= max_groups && held_bytes <= MAX_HELD_BYTES;
            let timeout = if has_room { Duration::ZERO } else { limit };
            if !oldest.written.wait_for(timeout)? {
                return Ok(has_room);
            }
            let ended = self.in_flight.pop_front();
            self.failure = ended.and_then(|group| group.written.wait().err());
            self.check()?;
        }
        Ok(true)
    }
}
