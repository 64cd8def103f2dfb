//! Builds shards. A pool reads and encodes pieces in any order, and a thread for each open shard
//! writes them in order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use shardpack_format::index;
use shardpack_runtime::memory::check_available;
use shardpack_runtime::{ErrorExt, Job, Pool, Progress, Result, Unit, parallel_map, printable};
use shardpack_source::{Skip, SkipKind};
use shardpack_storage::{Spill, StoreExt};

use crate::bad_files;
use crate::destination::output::{Output, Written};
use crate::destination::{NewFile, Run, Target};
use crate::plan::{Plan, PlannedShard, PlannedSplit};
use crate::shard::piece::{Contents, Piece, Shards};
use crate::shard::stats::Stats;

/// Shards written at once, so that one's wait for the disk is another's turn.
const MAX_OPEN_SHARDS: usize = 4;
/// What each of them may hold of pieces that are not written yet.
const MAX_BYTES_AHEAD: u64 = 48 << 20;
/// The entries of fewer samples grow when they are compressed.
const MIN_SAMPLES_TO_COMPACT: usize = 4;
/// Without `--skip-bad` the pack goes on after a bad file, so that one run finds them all and the
/// next has its shards ready. This many suggest that there is nothing worth going on for.
pub(crate) const MAX_BAD_FILES: usize = 1000;

pub(crate) struct Builder<'a> {
    plan: Arc<dyn Plan>,
    progress: &'a dyn Progress,
    pool: Pool,
    threads: usize,
    spill: Spill,
    bad_files: AtomicUsize,
    resumed_shards: AtomicUsize,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(plan: Arc<dyn Plan>, progress: &'a dyn Progress) -> Self {
        let threads = plan.options().threads.unwrap_or_else(|| {
            let concurrencies = plan.stores().iter().map(|store| store.concurrency());
            concurrencies.max().unwrap_or(1)
        });
        Self {
            pool: Pool::for_reads(threads, plan.is_remote()),
            plan,
            progress,
            threads,
            spill: Spill::default(),
            bad_files: AtomicUsize::new(0),
            resumed_shards: AtomicUsize::new(0),
        }
    }

    /// How many shards an earlier run had finished.
    pub(crate) fn resumed_shards(&self) -> usize {
        self.resumed_shards.load(Ordering::Relaxed)
    }

    /// Does something to each of these shards, a few at a time, as a stage of the progress.
    pub(crate) fn map_shards<T: Send>(
        &self,
        stage: &str,
        shards: &[PlannedShard],
        work: impl Fn(usize, &PlannedShard) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let bytes = shards.iter().map(|shard| shard.bytes).sum();
        self.progress.begin(stage, Unit::Bytes(bytes));
        let numbered = Vec::from_iter(shards.iter().enumerate());
        parallel_map(&numbered, self.open_shards(), |&(at, shard)| {
            work(at, shard)
        })
    }

    fn open_shards(&self) -> usize {
        MAX_OPEN_SHARDS.min(self.threads)
    }

    /// Makes it possible to write the plan's shards.
    pub(crate) fn prepare(&self, run: &Run) -> Result<Vec<Target>> {
        let shards = &self.plan.partition().shards;
        let files = parallel_map(shards, self.open_shards(), |shard| {
            Ok(NewFile::new(&shard.path, self.plan.digest(shard)))
        })?;
        run.prepare(files)
    }

    /// Builds those of the plan's shards that have no receipt.
    pub(crate) fn build(&self, run: &Run) -> Result<Shards> {
        let targets = self.prepare(run)?;
        let shards = &self.plan.partition().shards;
        self.map_shards("packing", shards, |at, shard| {
            let (written, mut contents) = self.build_shard(shard, &targets[at], run)?;
            self.set_aside(&mut contents.index)?;
            Ok((written, contents))
        })
    }

    /// Moves the entry points of a finished shard out of memory, until the index is written.
    pub(crate) fn set_aside(&self, index: &mut index::Builder) -> Result<()> {
        index
            .entry_points()
            .move_out(|bytes| self.spill.keep(bytes))
    }

    fn build_shard(
        &self,
        shard: &PlannedShard,
        target: &Target,
        run: &Run,
    ) -> Result<(Written, Contents)> {
        if let Some(receipt) = run.receipt(target, |contents| self.can_keep(contents))? {
            self.progress.advance(shard.bytes);
            self.resumed_shards.fetch_add(1, Ordering::Relaxed);
            return Ok(receipt);
        }
        let fill = |output: &mut Output| {
            let contents = self.fill(shard, output)?;
            // Other readers fail on an empty shard.
            if contents.index.samples() == 0 {
                output.discard()?;
            }
            Ok(contents)
        };
        let (written, contents) = run.write(target, &fill)?;
        run.put_receipt(target, &written, &contents)?;
        Ok((written, contents))
    }

    /// What made a file bad, such as its permissions, may have been mended without a trace.
    /// And a file that one machine could not read may be fine on this one.
    fn can_keep(&self, contents: &Contents) -> bool {
        let skip_bad = self.plan.options().skip_bad;
        let is_transient =
            |skip: &Skip| matches!(skip.kind, SkipKind::Unreadable | SkipKind::Changed);
        contents
            .bad
            .iter()
            .all(|skip| skip_bad && !is_transient(skip))
    }

    /// Builds a shard but writes it nowhere, to learn its hash and its bad files.
    pub(crate) fn dry_build(&self, shard: &PlannedShard) -> Result<(Written, Contents)> {
        let mut output = Output::default();
        let mut contents = self.fill(shard, &mut output)?;
        self.set_aside(&mut contents.index)?;
        Ok((output.finish()?, contents))
    }

    pub(crate) fn fill(&self, shard: &PlannedShard, output: &mut Output) -> Result<Contents> {
        let mut contents = Contents::default();
        let mut samples = shard.samples.clone();
        let plan = &self.plan;
        let piece_bytes = plan.piece_bytes();
        let jobs = std::iter::from_fn(move || next_job(plan, &mut samples, piece_bytes));
        for encoded in self.pool.ahead(jobs, 2 * self.threads, MAX_BYTES_AHEAD) {
            let (piece, expected_bytes) = encoded?;
            self.count_bad_files(&piece.contents.bad)?;
            piece.write(output, &mut contents)?;
            self.progress.advance(expected_bytes);
        }
        if shard.samples.len() >= MIN_SAMPLES_TO_COMPACT {
            contents.index.compact();
        }
        output.write(&plan.schema().trailer())?;
        Ok(contents)
    }

    /// Tells the user of the first bad file that will fail the pack, and fails after too many.
    fn count_bad_files(&self, skips: &[Skip]) -> Result<()> {
        if self.plan.options().skip_bad {
            return Ok(());
        }
        for skip in skips.iter().filter(|skip| skip.kind.is_bad()) {
            let earlier = self.bad_files.fetch_add(1, Ordering::Relaxed);
            if earlier == 0 {
                self.progress.note(&format!(
                    "{}: {}; the pack will fail, but goes on to find any other bad files",
                    printable(&skip.path),
                    printable(&skip.reason)
                ));
            } else if earlier >= MAX_BAD_FILES {
                let source = &self.plan.stores()[0];
                let how_many = format!("more than {MAX_BAD_FILES} files");
                let skips = Vec::from_iter(skips);
                return Err(bad_files::refuse_these(source, &how_many, &skips));
            }
        }
        Ok(())
    }
}

/// Takes a piece's worth off the front of `samples`. The job gives the piece and its expected size.
fn next_job(
    plan: &Arc<dyn Plan>,
    samples: &mut Range<usize>,
    piece_bytes: u64,
) -> Option<Job<(Piece, u64)>> {
    let sizes = &plan.partition().sizes;
    let start = samples.start;
    let mut stored_bytes = 0;
    let mut held_bytes = 0;
    while held_bytes < piece_bytes
        && let Some(at) = samples.next()
    {
        stored_bytes += u64::from(sizes[at].stored_bytes);
        held_bytes += u64::from(sizes[at].held_bytes.max(1));
    }
    let taken = start..samples.start;
    if taken.is_empty() {
        return None;
    }
    let plan = Arc::clone(plan);
    let encode = move || {
        // A sample is held as it was read, and as it is to be stored.
        let available = check_available(held_bytes + stored_bytes);
        available.map_err(|error| error.at(plan.stores()[0].to_string()))?;
        Ok((plan.encode(taken, stored_bytes)?, stored_bytes))
    };
    Some(Job::new(held_bytes, encode))
}

/// Sorts built shards into their splits, and notes their bad files and their statistics.
pub(crate) fn group_by_split(
    mut built: Shards,
    planned: &[PlannedSplit],
    skips: &mut Vec<Skip>,
    stats: &mut Stats,
) -> Vec<(String, Shards)> {
    for (_, contents) in &mut built {
        skips.append(&mut contents.bad);
    }
    let mut built = built.into_iter();
    let mut splits = Vec::with_capacity(planned.len());
    for split in planned {
        let shards: Shards = built.by_ref().take(split.shards.len()).collect();
        splits.push((split.name.clone(), shards));
    }
    // Other readers begin with the training split.
    let is_train = |(name, _): &&(String, Shards)| name.starts_with("train");
    let (train, others): (Vec<_>, Vec<_>) = splits.iter().partition(is_train);
    for (_, shards) in train.into_iter().chain(others) {
        for (_, contents) in shards {
            stats.merge(&contents.stats);
        }
    }
    splits
}

pub(crate) fn has_samples(splits: &[(String, Shards)]) -> bool {
    let mut shards = splits.iter().flat_map(|(_, shards)| shards);
    shards.any(|(_, contents)| contents.index.samples() > 0)
}
