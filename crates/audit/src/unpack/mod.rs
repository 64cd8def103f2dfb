//! Restores the packed files at their source paths.

mod files;
mod renaming;
mod targets;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use shardpack_format::manifest::Split;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorKind, Job, Pool, Progress, Result, Unit, parallel_map};
use shardpack_storage::{Store, StoreExt};

use self::renaming::Renaming;
use self::targets::{OutputFile, PathAssigner, targets};

/// What is read and not yet written.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// What `unpack --json` prints.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Unpacked {
    /// How many samples were read.
    pub samples: u64,
    /// How many files were written, or were there already.
    pub files: u64,
    /// Their size together.
    pub bytes: u64,
    /// How many of them have another path than at their source, because the file system cannot hold
    /// that one.
    pub renamed: u64,
}

/// Writes the files of one split, or of all for `None`, below `folder`.
///
/// A file that is there with the right bytes is kept, so the same call finishes a run that has
/// failed.
///
/// Splits that were packed from different sources each get a folder of their own. A sample that
/// came from no files gets one for each field, called `<key>.<field>`.
///
/// What a file system cannot hold in a name is written as `%3F`. A name that it would take for an
/// earlier one, as `Cat` for `cat` on Windows and macOS, gets a suffix such as `~1f3a9c` before its
/// extension.
///
/// # Errors
///
/// [`ErrorKind::AlreadyExists`], before anything is written, if another file is in the way, and
/// [`ErrorKind::Data`] if a sample is damaged or its path leads out of the folder.
pub fn unpack(
    catalog: &Catalog,
    split: Option<&str>,
    folder: &Store,
    progress: &dyn Progress,
) -> Result<Unpacked> {
    folder.check_writable()?;
    let splits = catalog.splits(split)?;
    let generations: HashSet<_> = splits
        .iter()
        .map(|(_, split)| first_generation(split))
        .collect();
    let unpacker = Unpacker {
        catalog,
        splits,
        has_split_folders: generations.len() > 1,
        folder,
        progress,
    };
    let is_empty = match folder.names("") {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        names => names?.is_empty(),
    };
    if unpacker.is_any_path_taken(is_empty)? {
        let compare: Action = |folder, path, data| files::is_restored(folder, path, data).map(drop);
        unpacker.for_each_file("comparing", compare)?;
    }
    let write = if is_empty {
        files::write
    } else {
        files::resume
    };
    unpacker.for_each_file("unpacking", write)
}

struct Unpacker<'a> {
    catalog: &'a Catalog,
    splits: Vec<(&'a str, &'a Split)>,
    has_split_folders: bool,
    folder: &'a Store,
    progress: &'a dyn Progress,
}

/// What is done with a file's path and its bytes.
type Action = fn(&Store, &[u8], &[u8]) -> Result<()>;

/// The files of one sample.
struct Totals {
    files: u64,
    bytes: u64,
}

impl Unpacker<'_> {
    fn prefix(&self, split: &str) -> String {
        if self.has_split_folders {
            format!("{split}/")
        } else {
            String::new()
        }
    }

    /// Whether anything is where a file, or a folder above one, is to be. Fails if a path leads out
    /// of the folder, even one that is empty.
    fn is_any_path_taken(&self, is_empty: bool) -> Result<bool> {
        let folder = self.folder;
        let mut renaming = Renaming::new(folder.naming());
        let mut paths = Vec::new();
        for (name, split) in &self.splits {
            for files in targets(self.catalog, split, &self.prefix(name))? {
                for file in files? {
                    if !is_empty {
                        paths.push(renaming.path(&file.path).unwrap_or(file.path));
                    }
                }
            }
        }
        let check = |path: &Vec<u8>| folder.check_creatable(path);
        match parallel_map(&paths, folder.concurrency(), check) {
            Ok(_) => Ok(false),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn for_each_file(&self, stage: &str, action: Action) -> Result<Unpacked> {
        let folder = self.folder;
        let total_bytes = self.splits.iter().map(|(_, split)| stored_bytes(split));
        self.progress.begin(stage, Unit::Bytes(total_bytes.sum()));
        let pool = Pool::new(folder.concurrency());
        let mut paths = PathAssigner::new(folder.naming());
        let mut unpacked = Unpacked::default();
        for (name, split) in &self.splits {
            let dataset = self.catalog.dataset(Some(name))?;
            let prefix = self.prefix(name);
            let mean_sample_bytes = stored_bytes(split) / dataset.len().max(1) as u64;
            let samples = dataset.iter().zip(targets(self.catalog, split, &prefix)?);
            let jobs = samples.map(|(sample, targets)| {
                let files = sample.and_then(|sample| paths.files_of(&sample, targets?));
                job(folder.clone(), files, action)
            });
            let has_failed = AtomicBool::new(false);
            let jobs = jobs.take_while(|_| !has_failed.load(Ordering::Relaxed));
            let mut results = pool.ahead(jobs, 4 * folder.concurrency(), MAX_HELD_BYTES);
            while let Some(result) = results.next() {
                let totals = match result {
                    Ok(totals) => totals,
                    Err(error) if is_interrupted(&error) => return Err(error),
                    Err(error) => {
                        // The jobs that have started are waited for: a file that was left half
                        // written would be in the next run's way.
                        has_failed.store(true, Ordering::Relaxed);
                        let interruption = results.filter_map(Result::err).find(is_interrupted);
                        return Err(interruption.unwrap_or(error));
                    }
                };
                unpacked.samples += 1;
                unpacked.files += totals.files;
                unpacked.bytes += totals.bytes;
                self.progress.advance(mean_sample_bytes);
            }
        }
        unpacked.renamed = paths.renamed;
        Ok(unpacked)
    }
}

/// A failure to read the files is the job's, so that it comes in its turn.
fn job(folder: Store, files: Result<Vec<OutputFile>>, action: Action) -> Job<Totals> {
    let sizes = files.iter().flatten().map(|file| file.data.len() as u64);
    let bytes = sizes.sum();
    Job::new(bytes, move || {
        let files = files?;
        for file in &files {
            action(&folder, &file.path, &file.data)?;
        }
        let files = files.len() as u64;
        Ok(Totals { files, bytes })
    })
}

fn first_generation(split: &Split) -> Option<u32> {
    split.segments.first().map(|segment| segment.generation)
}

fn stored_bytes(split: &Split) -> u64 {
    split.shards().map(|shard| shard.bytes).sum()
}

fn is_interrupted(error: &Error) -> bool {
    error.kind() == ErrorKind::Interrupted
}
