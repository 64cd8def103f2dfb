//! Copies a dataset from one store to another, with the claim, receipts and commit of a pack.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use shardpack_format::Summary;
use shardpack_format::manifest::StoredFile;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{
    Error, ErrorExt, Job, Pool, Progress, Result, Unit, parallel_map, printable,
};
use shardpack_storage::{Store, StoreExt};

use crate::destination::output::{Output, Written};
use crate::destination::{Destination, NewFile, Outcome, Run, Target, claim};

/// Files written at once, and reads in flight for all of them together.
const LANES: usize = 4;
const READS: usize = 16;
const READ_BYTES: u64 = 8 << 20;

/// What `copy --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// The dataset.
    #[serde(flatten)]
    pub summary: Summary,
    /// How many shards and indexes this run copied.
    pub copied_files: usize,
    /// Their size.
    pub copied_bytes: u64,
    /// How many were there already.
    pub kept_files: usize,
}

/// Copies a dataset, checking each file against the manifest's hash. The manifest goes last.
///
/// Running it again keeps the files that are finished, and restores any that have since gone missing.
///
/// # Errors
///
/// - [`Data`](crate::ErrorKind::Data) if the dataset is damaged.
/// - [`NotFound`](crate::ErrorKind::NotFound) if `from` does not exist.
/// - [`Usage`](crate::ErrorKind::Usage) if it is no dataset, or `to` holds anything but this one.
/// - Those that [any job](crate#errors) may have.
pub fn copy(from: &Store, to: &Store, progress: &dyn Progress) -> Result<Copied> {
    let source = Catalog::open(from.clone())?;
    // A copy of an index of shards that lie elsewhere has them beside it.
    let (mut manifest, mut manifest_bytes) =
        (source.manifest().clone(), source.manifest_bytes().to_vec());
    if manifest.shard_location.take().is_some() {
        manifest_bytes = manifest.seal();
    }
    let manifest = &manifest;
    Destination::check_outside(to, from)?;
    let destination = Destination::open(to)?.check_unused()?;
    if destination.catalog().is_some() && destination.manifest.fingerprint != manifest.fingerprint {
        return Err(destination.refuse(
            "it holds another dataset".into(),
            "choose a new or empty folder, or update that one with `pack SOURCE DEST --append`",
        ));
    }
    let all: Vec<StoredFile<'_>> = manifest.stored_files().collect();
    let is_there = |file: &StoredFile<'_>| {
        Ok(destination.catalog().is_some() && to.size(file.path)? == Some(file.bytes))
    };
    let there = parallel_map(&all, to.concurrency(), is_there)?;
    let wanted: Vec<_> = all
        .iter()
        .zip(there)
        .filter(|(_, there)| !there)
        .map(|(file, _)| file)
        .collect();
    let wanted_paths: HashSet<&str> = wanted.iter().map(|file| file.path).collect();
    for shard in destination
        .manifest
        .segments()
        .flat_map(|segment| &segment.shards)
    {
        if !shard.owned && wanted_paths.contains(&*shard.path) && to.size(&shard.path)?.is_some() {
            let cause = format!(
                "its {} has changed, and is another program's",
                printable(&shard.path)
            );
            return Err(destination.refuse(cause, "move that file away"));
        }
    }

    let job = claim::Job {
        work: format!("a copy of the dataset {:.16}", manifest.fingerprint),
        input: from.identity(),
        ..Default::default()
    };
    destination.admit(&job)?;
    let run = destination.claim(
        Some(job),
        &Vec::from_iter(wanted.iter().map(|file| file.path.into())),
    )?;
    progress.begin(
        "copying",
        Unit::Bytes(
            wanted
                .iter()
                .map(|file| file.bytes)
                .fold(0, u64::saturating_add),
        ),
    );
    let (pool, reads_ahead) = (Pool::new(READS), READS / wanted.len().clamp(1, LANES / 2));
    let copier = Copier {
        source: &source,
        run: &run,
        pool,
        reads_ahead,
        progress,
    };
    let results = run.end_if_failed(copier.copy_all(&wanted))?;
    let copied: Vec<u64> = results
        .iter()
        .filter(|(_, fresh)| *fresh)
        .map(|(file, _)| file.bytes)
        .collect();
    let files: Vec<Written> = results.into_iter().map(|(file, _)| file).collect();
    destination.commit(
        &run,
        Outcome {
            manifest: manifest.clone(),
            sealed: Some(manifest_bytes),
            files,
        },
    )?;
    Ok(Copied {
        summary: manifest.into(),
        copied_files: copied.len(),
        copied_bytes: copied.iter().sum(),
        kept_files: all.len() - copied.len(),
    })
}

struct Copier<'a> {
    source: &'a Catalog,
    run: &'a Run,
    pool: Pool,
    reads_ahead: usize,
    progress: &'a dyn Progress,
}

impl Copier<'_> {
    fn copy_all(&self, files: &[&StoredFile<'_>]) -> Result<Vec<(Written, bool)>> {
        let new_files = files
            .iter()
            .map(|file| NewFile::fixed(file.path, file.blake3));
        let targets = self.run.prepare(new_files.collect())?;
        let pairs = Vec::from_iter(files.iter().zip(&targets));
        parallel_map(
            &pairs,
            LANES.min(self.run.store().concurrency()),
            |(file, target)| self.copy(file, target),
        )
    }

    /// The file at the destination, and whether it was this run that wrote it.
    fn copy(&self, file: &StoredFile<'_>, target: &Target) -> Result<(Written, bool)> {
        if let Some((written, ())) = self.run.receipt(target, |()| true)? {
            self.progress.advance(file.bytes);
            return Ok((written, false));
        }
        let (written, ()) = self.run.write(target, |output| self.fill(file, output))?;
        self.run.put_receipt(target, &written, &())?;
        Ok((written, true))
    }

    fn fill(
        &self,
        &StoredFile {
            path,
            bytes,
            blake3,
        }: &StoredFile<'_>,
        output: &mut Output,
    ) -> Result<()> {
        let explain = |error| self.source.explain(error);
        let is_index = self
            .source
            .manifest()
            .segments()
            .any(|segment| segment.index.path == path);
        let store = if is_index {
            self.source.store()
        } else {
            self.source.shard_store()
        };
        let original = store.open(path, bytes).map_err(explain)?;
        let reads = (0..bytes).step_by(READ_BYTES as usize).map(|start| {
            let original = Arc::clone(&original);
            Job::new(0, move || {
                original.read(start..bytes.min(start + READ_BYTES))
            })
        });
        for read in self.pool.ahead(reads, self.reads_ahead, 0) {
            let read = read.map_err(explain)?;
            output.write(&read)?;
            self.progress.advance(read.len() as u64);
        }
        match output.blake3()? {
            found if found == blake3 => Ok(()),
            found => {
                let cause =
                    format!("its BLAKE3 is {found:.16}…, where the manifest has {blake3:.16}…");
                Err(explain(Error::data(cause).at(store.describe(path))))
            }
        }
    }
}
