//! What a loader shares with its passes: its settings, its threads, and where it stands.

use std::sync::{Arc, Mutex, MutexGuard};

use shardpack_augment::Transform;
use shardpack_reader_core::Sample;
use shardpack_runtime::{Error, ErrorExt, PerProcess, Pool, Result, Workers, lock, memory};

use crate::assemble::Assembler;
use crate::draft::WorkTimes;
use crate::entry_points::LearnedEntryPoints;
use crate::extras::Extras;
use crate::mix::Mix;
use crate::options::{Options, Ranks};
use crate::picks::{Pick, Picker, Point, Schedule};
use crate::pixel_cache::PixelCache;
use crate::state::State;
use crate::stats::Stats;
use crate::threads::stackers;

const MAX_THREADS: usize = 1024;

pub(crate) struct Shared {
    pub(crate) mix: Mix,
    pub(crate) picker: Picker,
    pub(crate) options: Options,
    pub(crate) extras: Extras,
    /// It outlasts a change of transforms, since what is decoded does not depend on them.
    pub(crate) pixel_cache: Option<Arc<PixelCache>>,
    /// So do these.
    pub(crate) entry_points: Arc<LearnedEntryPoints>,
    pub(crate) workers: Workers,
    pub(crate) stackers: Workers,
    pub(crate) batch_pool: PerProcess<Pool>,
    pub(crate) disk_pool: PerProcess<Pool>,
    pub(crate) read_pool: PerProcess<Pool>,
    /// The start of the first epoch.
    pub(crate) start: State,
    cursor: Mutex<Cursor>,
}

pub(crate) struct Cursor {
    /// What later passes make their batches with.
    pub(crate) assembler: Arc<Assembler>,
    pub(crate) ranks: Ranks,
    /// Where the next pass starts.
    pub(crate) next: Point,
    /// How far the latest pass came, if it has not run to its end.
    pub(crate) reached: Option<Point>,
    /// Only the pass with this number moves the cursor.
    pub(crate) latest_pass: u64,
    /// How many batches that pass has in all, while it is under way.
    pub(crate) running_batches: Option<u64>,
    pub(crate) stats: Stats,
    /// Of the steps that `assembler` has.
    pub(crate) times: WorkTimes,
}

impl Cursor {
    /// Takes the cursor from earlier passes, for one of so many batches or for none.
    pub(crate) fn begin_pass(&mut self, batches: Option<u64>) {
        self.reached = None;
        self.running_batches = batches;
        self.latest_pass += 1;
    }
}

impl Shared {
    pub(crate) fn new(mix: Mix, mut options: Options, extras: Extras) -> Result<Self> {
        let threads = options.thread_count();
        if options.batch_size == 0 || !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::usage(format!(
                "batch_size must be at least 1, and threads from 1 to {MAX_THREADS}"
            )));
        }
        let cache_bytes = options.pixel_cache.filter(|&bytes| bytes > 0);
        let pixel_cache = cache_bytes.map(|bytes| Arc::new(PixelCache::new(mix.datasets(), bytes)));
        let entry_points = Arc::new(LearnedEntryPoints::new(mix.datasets()));
        let assembler = Assembler::new(
            &mix,
            &options,
            &extras,
            options.transform.as_deref(),
            &options.batch_transform,
            pixel_cache.clone(),
            Arc::clone(&entry_points),
        )?;
        let picker = Picker::new(&mix, &options, &extras)?;
        // The picker has what it needs of them, and they are as many as the samples.
        options.weights = None;
        memory::reuse_freed_blocks();
        let cursor = Cursor {
            assembler: Arc::new(assembler),
            ranks: options.ranks,
            next: Point::default(),
            reached: None,
            latest_pass: 0,
            running_batches: None,
            stats: Stats::default(),
            times: WorkTimes::default(),
        };
        let shared = Self {
            start: State::new(&picker, &options),
            mix,
            picker,
            options,
            extras,
            pixel_cache,
            entry_points,
            workers: Workers::new(threads),
            stackers: Workers::new(stackers(threads)),
            batch_pool: PerProcess::new(),
            disk_pool: PerProcess::new(),
            read_pool: PerProcess::new(),
            cursor: Mutex::new(cursor),
        };
        shared.schedule(Point::default(), shared.options.ranks)?;
        Ok(shared)
    }

    pub(crate) fn cursor(&self) -> MutexGuard<'_, Cursor> {
        lock(&self.cursor)
    }

    /// A sample that need not be read again.
    pub(crate) fn kept_sample(&self, pick: Pick) -> Option<Sample> {
        self.pixel_cache.as_ref()?.sample(pick)
    }

    /// The steps from a point to its epoch's end. Fails if these ranks cannot share them.
    pub(crate) fn schedule(&self, start: Point, ranks: Ranks) -> Result<Schedule> {
        let Options {
            batch_size,
            drop_last,
            ..
        } = self.options;
        self.picker.schedule(start, batch_size, ranks, drop_last)
    }

    pub(crate) fn set_transforms(
        &self,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
    ) -> Result<()> {
        let Self {
            mix,
            options,
            extras,
            ..
        } = self;
        let cache = self.pixel_cache.clone();
        let assembler = Assembler::new(
            mix,
            options,
            extras,
            transform,
            batch_transform,
            cache,
            Arc::clone(&self.entry_points),
        )?;
        let mut cursor = self.cursor();
        cursor.assembler = Arc::new(assembler);
        cursor.times = WorkTimes::default();
        Ok(())
    }
}
