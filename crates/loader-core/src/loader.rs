//! The loader: its settings, and where it stands between passes.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use shardpack_augment::Transform;
use shardpack_reader_core::Dataset;
use shardpack_runtime::{Error, ErrorExt, PerProcess, Pool, Result, Workers};

use crate::assemble::Assembler;
use crate::hosting::{Native, WorkTimes};
use crate::picks::Sampler;
use crate::steps::Steps;
use crate::threads::share_of_cores;
use crate::{Batches, Options, Ranks, State, Stats};

const MAX_THREADS: usize = 1024;

/// Makes batches of a dataset, one epoch for each pass.
pub struct Loader(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) sampler: Sampler,
    pub(crate) options: Options,
    pub(crate) workers: Workers,
    pub(crate) batch_pool: PerProcess<Pool>,
    pub(crate) read_pool: PerProcess<Pool>,
    start: State,
    cursor: Mutex<Cursor>,
}

/// A position in an epoch.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Point {
    pub(crate) epoch: u64,
    pub(crate) position: u64,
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

impl Shared {
    pub(crate) fn cursor(&self) -> MutexGuard<'_, Cursor> {
        self.cursor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn steps(&self, position: u64, ranks: Ranks) -> Result<Steps> {
        let Options {
            batch_size,
            drop_last,
            ..
        } = self.options;
        Steps::new(
            self.sampler.samples(),
            position,
            batch_size as u64,
            ranks.world_size,
            drop_last,
        )
    }

    pub(crate) fn set_transforms(
        &self,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
    ) -> Result<()> {
        let assembler = Assembler::new(
            &self.sampler.dataset,
            &self.options,
            transform,
            batch_transform,
        )?;
        let mut cursor = self.cursor();
        cursor.assembler = Arc::new(assembler);
        cursor.times = WorkTimes::default();
        Ok(())
    }
}

impl Loader {
    /// Checks the options. Nothing is read, and no thread is started, before the first pass.
    ///
    /// # Errors
    ///
    /// [`shardpack_runtime::ErrorKind::Usage`] if an option is wrong, or if the ranks cannot get equally many
    /// batches with each sample in one of them.
    pub fn new(dataset: Dataset, mut options: Options) -> Result<Self> {
        let threads = options.threads.unwrap_or_else(share_of_cores);
        if options.batch_size == 0 || !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::usage(format!(
                "batch_size must be at least 1, and threads from 1 to {MAX_THREADS}"
            )));
        }
        let assembler = Assembler::new(
            &dataset,
            &options,
            options.transform.as_deref(),
            &options.batch_transform,
        )?;
        let sampler = Sampler::new(dataset, &options)?;
        options.weights = None;
        let start = State::new(&sampler, &options);
        let cursor = Mutex::new(Cursor {
            assembler: Arc::new(assembler),
            ranks: options.ranks,
            next: Point::default(),
            reached: None,
            latest_pass: 0,
            running_batches: None,
            stats: Stats::default(),
            times: WorkTimes::default(),
        });
        let loader = Self(Arc::new(Shared {
            sampler,
            options,
            workers: Workers::new(threads),
            batch_pool: PerProcess::new(),
            read_pool: PerProcess::new(),
            start,
            cursor,
        }));
        loader.len().map(|_| loader)
    }

    /// Starts the next epoch, or goes on from a loaded state. Fails as [`Self::len`] does.
    pub fn iter(&self) -> Result<Batches> {
        Batches::start(Arc::clone(&self.0), Native)
    }

    /// How many batches the pass under way has in all, or else the next one. It is the same on every
    /// rank, and less than a whole epoch's after [`Self::load_state`].
    ///
    /// Fails if the ranks cannot share what is left of the epoch.
    #[expect(
        clippy::len_without_is_empty,
        reason = "an empty pass needs no special treatment"
    )]
    pub fn len(&self) -> Result<u64> {
        let cursor = self.0.cursor();
        cursor.running_batches.map_or_else(
            || Ok(self.0.steps(cursor.next.position, cursor.ranks)?.count),
            Ok,
        )
    }

    /// Chooses the epoch of the next pass. A loaded state is kept if it is in that epoch.
    pub fn set_epoch(&self, epoch: u64) {
        let mut cursor = self.0.cursor();
        if cursor.next.epoch != epoch {
            cursor.next = Point { epoch, position: 0 };
        }
        cursor.reached = cursor.reached.filter(|_| cursor.running_batches.is_some());
    }

    /// Where the loader stands, counting the batches that were handed out and none that are ready.
    ///
    /// After an epoch's last batch that is the epoch's end, and once the pass has ended, the start
    /// of the next epoch.
    pub fn state(&self) -> State {
        let cursor = self.0.cursor();
        let Point { epoch, position } = cursor.reached.unwrap_or(cursor.next);
        self.0.start.at(epoch, position)
    }

    /// Makes the next pass go on from a state, which may have been saved with another batch size or
    /// number of ranks. Fails if it is from another dataset, view, seed or kind of order.
    pub fn load_state(&self, state: &State) -> Result<()> {
        self.0.start.admit(state)?;
        let mut cursor = self.0.cursor();
        cursor.next = Point {
            epoch: state.epoch,
            position: state.position,
        };
        (cursor.reached, cursor.running_batches) = (None, None);
        cursor.latest_pass += 1;
        Ok(())
    }

    /// Where the time has gone.
    pub fn stats(&self) -> Stats {
        Stats {
            threads: self.0.workers.count(),
            ..self.0.cursor().stats.clone()
        }
        .concluded()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("options", &self.0.options)
            .field("state", &self.state())
            .finish()
    }
}
