//! Builds shards. A pool reads and encodes pieces in any order; each shard's lane writes them in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use shardpack_format::index;
use shardpack_source::Skip;
use shardpack_storage::{Job, Pool, Progress, Result, Store, Unit, parallel_map, printable};

use crate::encode::{Piece, encode};
use crate::plan::{Plan, PlannedShard};
use crate::report::refuse_bad;
use crate::tally::Tally;
use crate::work::{Work, Written};

/// Shards written at once, so that one's wait for the disk is another's turn.
const LANES: usize = 4;
/// What a lane may hold of pieces that are not written yet.
const LANE_BYTES: u64 = 48 << 20;
/// A piece this small is still in the processor's cache when it is hashed and written.
const PIECE_BYTES: u64 = 512 << 10;
/// Without `--skip-bad` the pack goes on after a bad file, so that one run finds them all and the
/// next has its shards ready. This many suggest that there is nothing worth going on for.
const MOST_BAD_FILES: usize = 1000;

/// All that the commit needs to know of a finished shard, which its receipt keeps.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) index: index::Builder,
    pub(crate) bad: Vec<Skip>,
    pub(crate) tally: Tally,
}

pub(crate) struct Builder<'a> {
    source: &'a Store,
    plan: &'a Arc<Plan>,
    work: &'a Work,
    progress: &'a dyn Progress,
    pool: Pool,
    threads: usize,
    bad_files: AtomicUsize,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        source: &'a Store,
        plan: &'a Arc<Plan>,
        work: &'a Work,
        progress: &'a dyn Progress,
    ) -> Self {
        let threads = plan.options.threads.unwrap_or_else(|| source.concurrency());
        Self {
            source,
            plan,
            work,
            progress,
            pool: Pool::new(threads),
            threads,
            bad_files: AtomicUsize::new(0),
        }
    }

    pub(crate) fn build_all(&self) -> Result<Vec<(Written, Contents)>> {
        self.progress.begin("packing", Unit::Bytes(self.plan.shards.iter().map(|shard| shard.bytes).sum()));
        parallel_map(&self.plan.shards, LANES.min(self.threads), |shard| {
            let digest = format!("{:016x}", self.plan.digest(shard));
            // What made a file bad, such as its permissions, may have been mended without a trace.
            let usable =
                |(_, contents): &(_, Contents)| contents.bad.is_empty() || self.plan.options.skip_bad;
            if let Some(receipt) = self.work.receipt(&shard.path, &digest)?.filter(usable) {
                self.progress.advance(shard.bytes);
                return Ok(receipt);
            }
            self.build(shard, &digest)
        })
    }

    fn build(&self, shard: &PlannedShard, digest: &str) -> Result<(Written, Contents)> {
        let (mut writer, mut contents) = (self.work.create(&shard.path)?, Contents::default());
        for piece in self.pool.ahead(self.jobs(shard), 2 * self.threads, LANE_BYTES) {
            let (piece, expected_bytes) = piece?;
            self.notice(&piece.bad)?;
            contents.index.append(piece.index, writer.bytes());
            contents.bad.extend(piece.bad);
            contents.tally.merge(&piece.tally);
            writer.write(&piece.bytes)?;
            self.progress.advance(expected_bytes);
        }
        writer.write(self.plan.format().trailer())?;
        let written = writer.finish()?;
        self.work.put_receipt(digest, &written, &contents)?;
        Ok((written, contents))
    }

    fn jobs(&self, shard: &PlannedShard) -> impl Iterator<Item = Job<(Piece, u64)>> + Send + use<> {
        // On a mount the wait for a file is all that counts, and a piece's files wait in turn.
        let piece_bytes = if self.source.is_remote() { 1 } else { PIECE_BYTES };
        let (source, plan, mut left) = (self.source.clone(), Arc::clone(self.plan), shard.samples.clone());
        std::iter::from_fn(move || {
            let (start, mut bytes) = (left.start, 0);
            while let Some(at) = (bytes < piece_bytes).then(|| left.next()).flatten() {
                bytes += plan.extent_bytes(&plan.samples[at]);
            }
            let (source, plan, samples) = (source.clone(), Arc::clone(&plan), start..left.start);
            (bytes > 0).then(|| Job::new(bytes, move || Ok((encode(&source, &plan, samples, bytes)?, bytes))))
        })
    }

    fn notice(&self, bad: &[Skip]) -> Result<()> {
        for skip in bad.iter().filter(|_| !self.plan.options.skip_bad) {
            match self.bad_files.fetch_add(1, Ordering::Relaxed) {
                0 => self.progress.note(&format!(
                    "{}: {}; the pack will fail, but goes on to find any other bad files",
                    printable(&skip.path),
                    skip.reason
                )),
                MOST_BAD_FILES.. => {
                    return Err(refuse_bad(
                        self.source,
                        &format!("more than {MOST_BAD_FILES} files"),
                        bad.iter(),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
