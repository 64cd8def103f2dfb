//! Copies a dataset from one store to another, with the claim, receipts and commit of a pack.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use shardpack_format::Summary;
use shardpack_format::manifest::{Manifest, StoredFile};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{
    Error, ErrorExt, Job, Pool, Progress, Result, Unit, parallel_map, printable,
};
use shardpack_storage::{Store, StoreExt};

use crate::destination::output::{Output, Written};
use crate::destination::{Destination, NewFile, Outcome, Run, Target, claim};

/// Files written at once.
const MAX_OPEN_FILES: usize = 4;
/// Reads in flight for all of them together.
const MAX_READS: usize = 16;
const READ_BYTES: u64 = 8 << 20;

/// How to copy. The fields are the command's options.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CopyOptions {
    /// Bring an earlier state of the dataset up to date.
    pub sync: bool,
    /// Report, but write nothing.
    pub dry_run: bool,
}

/// What `copy --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// The dataset.
    #[serde(flatten)]
    pub summary: Summary,
    /// How many files this run copied, besides the manifest.
    pub copied_files: usize,
    /// Their size.
    pub copied_bytes: u64,
    /// How many were there already.
    pub kept_files: usize,
    /// How many files of an earlier state it removed.
    pub removed_files: usize,
    /// Whether this was only a plan.
    pub dry_run: bool,
}

/// Copies a dataset, checking each file against the manifest's hash. The manifest goes last.
///
/// Running it again keeps the files that are finished, and restores any that have since gone
/// missing.
///
/// # Errors
///
/// - [`Data`](crate::ErrorKind::Data) if the dataset is damaged.
/// - [`NotFound`](crate::ErrorKind::NotFound) if `from` does not exist.
/// - [`Usage`](crate::ErrorKind::Usage) if it is no dataset, or `to` holds anything but this one.
/// - Those that [any job](crate#errors) may have.
pub fn copy(from: &Store, to: &Store, progress: &dyn Progress) -> Result<Copied> {
    copy_with(from, to, &CopyOptions::default(), progress)
}

/// As [`copy`], with options. A sync moves only the files that `to` lacks, and then switches to the
/// new state in one step.
///
/// # Errors
///
/// As for [`copy`]. For a sync, `to` may also hold an earlier state of the dataset.
pub fn copy_with(
    from: &Store,
    to: &Store,
    options: &CopyOptions,
    progress: &dyn Progress,
) -> Result<Copied> {
    let source = Catalog::open(from.clone())?;
    let mut manifest = source.manifest().clone();
    // A copy of an index of shards that lie elsewhere has them beside it.
    let manifest_bytes = match manifest.shard_location.take() {
        Some(_) => manifest.seal(),
        None => source.manifest_bytes().to_vec(),
    };
    Destination::check_outside(to, from)?;
    let destination = Destination::open_unless(to, options.dry_run)?.check_unused()?;
    if destination.catalog().is_some() && destination.manifest.fingerprint != manifest.fingerprint {
        if !options.sync {
            let remedy = "choose a new or empty folder, or if that is an earlier state of this one, pass --sync";
            return Err(destination
                .refuse("it holds another dataset")
                .remedy(remedy));
        }
        destination.check_precedes(&manifest)?;
    }
    let wanted = missing_files(&manifest, &destination)?;
    check_foreign_shards(&destination, &wanted)?;

    let listed: HashSet<&str> = manifest.files().collect();
    let removed_files = destination
        .manifest
        .own_files()
        .filter(|path| !listed.contains(path))
        .count();
    let report = |sizes: Vec<u64>| Copied {
        summary: (&manifest).into(),
        copied_files: sizes.len(),
        copied_bytes: sizes.iter().sum(),
        kept_files: listed.len() - sizes.len(),
        removed_files,
        dry_run: options.dry_run,
    };
    if options.dry_run {
        return Ok(report(wanted.iter().map(|file| file.bytes).collect()));
    }

    // A sync that was stopped is taken up by the next, whichever state that brings.
    let work = if options.sync {
        "a copy --sync".into()
    } else {
        format!("a copy of the dataset {:.16}", manifest.fingerprint)
    };
    let job = claim::Job {
        work,
        input: from.identity(),
        ..Default::default()
    };
    destination.admit(&job)?;
    let paths: Vec<String> = wanted.iter().map(|file| file.path.into()).collect();
    let run = destination.claim(Some(job), &paths)?;
    let sizes = wanted.iter().map(|file| file.bytes);
    progress.begin("copying", Unit::Bytes(sizes.fold(0, u64::saturating_add)));
    let copier = Copier {
        source: &source,
        run: &run,
        pool: Pool::new(MAX_READS),
        reads_ahead: MAX_READS / wanted.len().clamp(1, MAX_OPEN_FILES / 2),
        progress,
    };
    let mut files = Vec::new();
    let mut copied_sizes = Vec::new();
    for (file, is_new) in run.end_if_failed(copier.copy_all(&wanted))? {
        if is_new {
            copied_sizes.push(file.bytes);
        }
        files.push(file);
    }
    let outcome = Outcome {
        manifest: manifest.clone(),
        sealed: Some(manifest_bytes),
        files,
    };
    destination.commit(&run, outcome)?;
    Ok(report(copied_sizes))
}

/// The manifest's files that the destination's dataset lacks, or has with another size.
fn missing_files<'a>(
    manifest: &'a Manifest,
    destination: &Destination,
) -> Result<Vec<StoredFile<'a>>> {
    let store = &destination.store;
    let listed: HashSet<&str> = destination.manifest.files().collect();
    let files: Vec<StoredFile<'_>> = manifest.stored_files().collect();
    let missing = parallel_map(&files, store.concurrency(), |&file| {
        let is_there = listed.contains(file.path) && store.size(file.path)? == Some(file.bytes);
        Ok((!is_there).then_some(file))
    })?;
    Ok(missing.into_iter().flatten().collect())
}

/// Fails if the copy would replace a shard that another program wrote.
fn check_foreign_shards(destination: &Destination, wanted: &[StoredFile<'_>]) -> Result<()> {
    let wanted: HashSet<&str> = wanted.iter().map(|file| file.path).collect();
    let segments = destination.manifest.segments();
    for shard in segments.flat_map(|segment| &segment.shards) {
        let is_at_risk = !shard.owned && wanted.contains(shard.path.as_str());
        if is_at_risk && destination.store.size(&shard.path)?.is_some() {
            let path = printable(&shard.path);
            let cause = format!("its {path} has changed, and is another program's");
            return Err(destination.refuse(&cause).remedy("move that file away"));
        }
    }
    Ok(())
}

struct Copier<'a> {
    source: &'a Catalog,
    run: &'a Run,
    pool: Pool,
    reads_ahead: usize,
    progress: &'a dyn Progress,
}

impl Copier<'_> {
    fn copy_all(&self, files: &[StoredFile<'_>]) -> Result<Vec<(Written, bool)>> {
        let new_file = |file: &StoredFile<'_>| NewFile::fixed(file.path, file.blake3);
        let targets = self.run.prepare(files.iter().map(new_file).collect())?;
        let pairs = Vec::from_iter(files.iter().zip(&targets));
        let threads = MAX_OPEN_FILES.min(self.run.store().concurrency());
        parallel_map(&pairs, threads, |(file, target)| self.copy(file, target))
    }

    /// The file at the destination, and whether it was this run that wrote it.
    fn copy(&self, file: &StoredFile<'_>, target: &Target) -> Result<(Written, bool)> {
        if let Some((written, ())) = self.run.receipt(target, |()| true)? {
            self.progress.advance(file.bytes);
            return Ok((written, false));
        }
        let (written, ()) = self.run.write(target, &|output| self.fill(file, output))?;
        self.run.put_receipt(target, &written, &())?;
        Ok((written, true))
    }

    fn fill(&self, file: &StoredFile<'_>, output: &mut Output) -> Result<()> {
        let explain = |error| self.source.explain(error);
        let store = self.store_of(file.path);
        let original = store.open(file.path, file.bytes).map_err(explain)?;
        let reads = (0..file.bytes).step_by(READ_BYTES as usize).map(|start| {
            let original = Arc::clone(&original);
            let end = file.bytes.min(start + READ_BYTES);
            Job::new(0, move || original.read(start..end))
        });
        for read in self.pool.ahead(reads, self.reads_ahead, 0) {
            let bytes = read.map_err(explain)?;
            output.write(&bytes)?;
            self.progress.advance(bytes.len() as u64);
        }
        let found = output.blake3()?;
        let listed = file.blake3;
        if found != listed {
            let cause = format!("its BLAKE3 is {found:.16}…, where the manifest has {listed:.16}…");
            return Err(explain(Error::data(cause).at(store.describe(file.path))));
        }
        Ok(())
    }

    /// The source's shards may lie elsewhere than its other files.
    fn store_of(&self, path: &str) -> &Store {
        let manifest = self.source.manifest();
        let is_index = manifest
            .segments()
            .any(|segment| segment.index.path == path);
        if is_index || manifest.kept_files().any(|file| file.path == path) {
            self.source.store()
        } else {
            self.source.shard_store()
        }
    }
}
