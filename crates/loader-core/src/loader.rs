//! The loader, as its users see it.

use std::fmt;
use std::sync::Arc;

use shardpack_reader_core::Dataset;
use shardpack_runtime::Result;

use crate::draft::Native;
use crate::extras::Extras;
use crate::options::Options;
use crate::pass::Batches;
use crate::picks::Point;
use crate::prefetch::Handover;
use crate::shared::Shared;
use crate::state::State;
use crate::stats::Stats;

/// Makes batches of a dataset, one epoch for each pass.
pub struct Loader(pub(crate) Arc<Shared>, pub(crate) Arc<Handover>);

impl Loader {
    /// Checks the options. Nothing is read, and no thread is started, before the first pass.
    ///
    /// # Errors
    ///
    /// [`Usage`](shardpack_runtime::ErrorKind::Usage) if an option is wrong, or if the ranks cannot
    /// get equally many batches with each sample in one of them.
    pub fn new(dataset: Dataset, options: Options) -> Result<Self> {
        let shared = Shared::new(dataset.into(), options, Extras::default())?;
        Ok(Self(Arc::new(shared), Arc::default()))
    }

    /// Starts the next epoch, or goes on from a loaded state. Fails as [`Self::len`] does.
    pub fn iter(&self) -> Result<Batches> {
        Batches::start(Arc::clone(&self.0), Arc::clone(&self.1), Native)
    }

    /// How many batches the pass under way has in all, or else the next one. It is the same on
    /// every rank, and less than a whole epoch's after [`Self::load_state`].
    ///
    /// Fails if the ranks cannot share what is left of the epoch.
    #[expect(
        clippy::len_without_is_empty,
        reason = "an empty pass needs no special treatment"
    )]
    pub fn len(&self) -> Result<u64> {
        let cursor = self.0.cursor();
        match cursor.running_batches {
            Some(count) => Ok(count),
            None => Ok(self.0.schedule(cursor.next, cursor.ranks)?.len()),
        }
    }

    /// Chooses the epoch of the next pass. A loaded state is kept if it is in that epoch.
    pub fn set_epoch(&self, epoch: u64) {
        let mut cursor = self.0.cursor();
        if cursor.next.epoch != epoch {
            cursor.next = Point::start_of(epoch);
        }
        if cursor.running_batches.is_none() {
            cursor.reached = None;
        }
    }

    /// Where the loader stands, counting the batches that were handed out and none that are ready.
    ///
    /// After an epoch's last batch that is the epoch's end, and once the pass has ended, the start
    /// of the next epoch.
    pub fn state(&self) -> State {
        let cursor = self.0.cursor();
        self.0.start.at(cursor.reached.unwrap_or(cursor.next))
    }

    /// Makes the next pass go on from a state, which may have been saved with another batch size or
    /// number of ranks. Fails if it is from another dataset, view, seed or kind of order.
    pub fn load_state(&self, state: &State) -> Result<()> {
        self.0.start.check_compatible(state, &self.0.picker)?;
        let mut cursor = self.0.cursor();
        cursor.next = state.point();
        cursor.begin_pass(None);
        Ok(())
    }

    /// Where the time has gone.
    pub fn stats(&self) -> Stats {
        let mut stats = self.0.cursor().stats.clone();
        stats.threads = self.0.workers.count();
        stats.entry_point_bytes = self.0.entry_points.bytes();
        match &self.0.pixel_cache {
            Some(cache) => stats.with_verdict().with_pixel_cache(cache),
            None => stats.with_verdict(),
        }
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
