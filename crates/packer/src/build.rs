//! Builds shards. A pool reads and encodes pieces in any order; each shard's lane writes them in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use shardpack_runtime::memory::check_available;
use shardpack_runtime::{ErrorExt, Job, Pool, Progress, Result, Unit, parallel_map, printable};
use shardpack_source::{Skip, SkipKind};
use shardpack_storage::{Store, StoreExt};

use crate::bad_files;
use crate::destination::output::{Output, Written};
use crate::destination::{NewFile, Run, Target};
use crate::recipe::{PlannedShard, PlannedSplit, Recipe};
use crate::shard::piece::{Contents, Piece, Shards};
use crate::shard::tally::Tally;

/// Shards written at once, so that one's wait for the disk is another's turn.
const LANES: usize = 4;
/// What a lane may hold of pieces that are not written yet.
const LANE_BYTES: u64 = 48 << 20;
/// The entries of fewer samples grow when they are compressed.
const MIN_SAMPLES_TO_COMPACT: usize = 4;
/// Without `--skip-bad` the pack goes on after a bad file, so that one run finds them all and the
/// next has its shards ready. This many suggest that there is nothing worth going on for.
pub(crate) const MAX_BAD_FILES: usize = 1000;

pub(crate) struct Builder<'a, R> {
    plan: &'a Arc<R>,
    progress: &'a dyn Progress,
    pool: Pool,
    threads: usize,
    bad_files: AtomicUsize,
    /// How many shards an earlier run had finished.
    pub(crate) resumed: AtomicUsize,
}

impl<'a, R: Recipe> Builder<'a, R> {
    pub(crate) fn new(plan: &'a Arc<R>, progress: &'a dyn Progress) -> Self {
        let threads = plan.options().threads.unwrap_or_else(|| {
            plan.stores()
                .iter()
                .map(|store| store.concurrency())
                .max()
                .unwrap_or(1)
        });
        Self {
            plan,
            progress,
            pool: Pool::for_reads(threads, plan.stores().iter().any(Store::is_remote)),
            threads,
            bad_files: AtomicUsize::new(0),
            resumed: AtomicUsize::new(0),
        }
    }

    /// Does something to each of these shards, a few at a time, as a stage of the progress.
    pub(crate) fn each<T: Send>(
        &self,
        stage: &str,
        shards: &[PlannedShard],
        work: impl Fn(usize, &PlannedShard) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.progress.begin(
            stage,
            Unit::Bytes(shards.iter().map(|shard| shard.bytes).sum()),
        );
        let numbered = Vec::from_iter(shards.iter().enumerate());
        parallel_map(&numbered, self.lanes(), |&(at, shard)| work(at, shard))
    }

    fn lanes(&self) -> usize {
        LANES.min(self.threads)
    }

    /// Makes it possible to write these shards.
    pub(crate) fn prepare(&self, shards: &[PlannedShard], run: &Run) -> Result<Vec<Target>> {
        let new_file =
            |shard: &PlannedShard| Ok(NewFile::new(&shard.path, self.plan.digest(shard)));
        run.prepare(parallel_map(shards, self.lanes(), new_file)?)
    }

    /// Builds those of the shards that have no receipt.
    pub(crate) fn build(&self, shards: &[PlannedShard], run: &Run) -> Result<Shards> {
        let targets = self.prepare(shards, run)?;
        self.each("packing", shards, |at, shard| {
            let target = &targets[at];
            if let Some(receipt) = run.receipt(target, |contents| self.can_keep(contents))? {
                self.progress.advance(shard.bytes);
                self.resumed.fetch_add(1, Ordering::Relaxed);
                return Ok(receipt);
            }
            let (written, contents) = run.write(target, |output| {
                let contents = self.fill(shard, output)?;
                // Other readers fail on an empty shard.
                if contents.index.samples() == 0 {
                    output.discard()?;
                }
                Ok(contents)
            })?;
            run.put_receipt(target, &written, &contents)?;
            Ok((written, contents))
        })
    }

    /// What made a file bad, such as its permissions, may have been mended without a trace.
    /// And a file that one machine could not read may be fine on this one.
    fn can_keep(&self, contents: &Contents) -> bool {
        let stands = |skip: &Skip| !matches!(skip.kind, SkipKind::Unreadable | SkipKind::Changed);
        contents
            .bad
            .iter()
            .all(|skip| self.plan.options().skip_bad && stands(skip))
    }

    /// Builds a shard but writes it nowhere, to learn its hash and its bad files.
    pub(crate) fn rehearse(&self, shard: &PlannedShard) -> Result<(Written, Contents)> {
        let mut output = Output::default();
        let contents = self.fill(shard, &mut output)?;
        Ok((output.finish()?, contents))
    }

    pub(crate) fn fill(&self, shard: &PlannedShard, output: &mut Output) -> Result<Contents> {
        let mut contents = Contents::default();
        for piece in self
            .pool
            .ahead(self.jobs(shard), 2 * self.threads, LANE_BYTES)
        {
            let (piece, expected_bytes) = piece?;
            self.notice(&piece.contents.bad)?;
            piece.write(output, &mut contents)?;
            self.progress.advance(expected_bytes);
        }
        if shard.samples.len() >= MIN_SAMPLES_TO_COMPACT {
            contents.index.compact();
        }
        output
            .write(&self.plan.style().trailer())
            .map(|()| contents)
    }

    fn jobs(
        &self,
        shard: &PlannedShard,
    ) -> impl Iterator<Item = Job<(Piece, u64)>> + Send + use<R> {
        let (plan, mut left, piece_bytes) = (
            Arc::clone(self.plan),
            shard.samples.clone(),
            self.plan.piece_bytes(),
        );
        std::iter::from_fn(move || {
            let (start, mut bytes, mut held_bytes) = (left.start, 0, 0);
            while let Some([stored, held]) = (held_bytes < piece_bytes)
                .then(|| left.next())
                .flatten()
                .map(|at| plan.sizes(at))
            {
                (bytes, held_bytes) = (bytes + stored, held_bytes + held.max(1));
            }
            let (plan, samples) = (Arc::clone(&plan), start..left.start);
            if samples.is_empty() {
                return None;
            }
            Some(Job::new(held_bytes, move || {
                // A sample is held as it was read, and as it is to be stored.
                check_available(held_bytes + bytes)
                    .map_err(|error| error.at(plan.stores()[0].to_string()))?;
                Ok((plan.encode(samples, bytes)?, bytes))
            }))
        })
    }

    fn notice(&self, bad: &[Skip]) -> Result<()> {
        for skip in bad
            .iter()
            .filter(|skip| skip.kind.is_bad() && !self.plan.options().skip_bad)
        {
            match self.bad_files.fetch_add(1, Ordering::Relaxed) {
                0 => self.progress.note(&format!(
                    "{}: {}; the pack will fail, but goes on to find any other bad files",
                    printable(&skip.path),
                    printable(&skip.reason)
                )),
                MAX_BAD_FILES.. => {
                    return Err(bad_files::refuse_these(
                        &self.plan.stores()[0],
                        &format!("more than {MAX_BAD_FILES} files"),
                        bad.iter(),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Sorts built shards into their splits, and notes their bad files and their tallies.
pub(crate) fn gather(
    mut built: Shards,
    splits: &[PlannedSplit],
    skips: &mut Vec<Skip>,
    tally: &mut Tally,
) -> Vec<(String, Shards)> {
    skips.extend(
        built
            .iter_mut()
            .flat_map(|(_, contents)| contents.bad.drain(..)),
    );
    let mut built = built.into_iter();
    let splits: Vec<(String, Shards)> = splits
        .iter()
        .map(|split| {
            (
                split.name.clone(),
                built.by_ref().take(split.shards.len()).collect(),
            )
        })
        .collect();
    // Other readers begin with the training split.
    let (train, others): (Vec<_>, Vec<_>) = splits
        .iter()
        .partition(|(name, _)| name.starts_with("train"));
    for (_, contents) in train
        .into_iter()
        .chain(others)
        .flat_map(|(_, shards)| shards)
    {
        tally.merge(&contents.tally);
    }
    splits
}

pub(crate) fn is_empty(splits: &[(String, Shards)]) -> bool {
    splits
        .iter()
        .flat_map(|(_, shards)| shards)
        .all(|(_, contents)| contents.index.samples() == 0)
}
