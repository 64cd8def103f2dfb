//! Restores the packed files, at their source paths or by label.

mod by_label;
mod disagreements;
mod entry;
mod files;
mod renaming;
mod source_folders;
pub(crate) mod sources;
mod tree;

use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use shardpack_reader_core::{Bytes, Catalog, Sample};
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, Job, Pool, Progress, Result, Unit, parallel_map,
};
use shardpack_source::Warning;
use shardpack_storage::{Store, StoreExt};

pub use self::entry::{EntryContent, TreeEntry};
use self::renaming::Renaming;
pub(crate) use self::tree::Walk;
pub use self::tree::{FileTree, TreeOptions};

/// What is read and not yet written.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// What to unpack, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct UnpackOptions {
    /// Which files, and at which paths.
    pub tree: TreeOptions,
    /// Say what would be written, and write nothing.
    pub dry_run: bool,
}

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
    /// How many of them described the source, as a COCO file or a table does.
    pub kept: u64,
    /// Whether nothing was written.
    pub dry_run: bool,
    /// Where the files do not agree with the dataset, or with the source.
    pub warnings: Vec<Warning>,
}

/// Writes the files of a [`FileTree`] below `folder`.
///
/// A file that is there with the right bytes is kept, so the same call finishes a run that has
/// failed.
///
/// What a file system cannot hold in a name is written as `%3F`. A name that it would take for an
/// earlier one, as `Cat` for `cat` on Windows and macOS, gets a suffix such as `~1f3a9c` before its
/// extension.
///
/// # Errors
///
/// [`ErrorKind::AlreadyExists`], before anything is written, if another file is in the way, and
/// [`ErrorKind::Data`] if a sample or a kept file is damaged or its path leads out of the folder.
pub fn unpack(
    catalog: &Catalog,
    folder: &Store,
    options: &UnpackOptions,
    progress: &dyn Progress,
) -> Result<Unpacked> {
    folder.check_writable()?;
    let tree = FileTree::new(catalog, &options.tree, progress)?;
    let is_empty = match folder.names("") {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        names => names?.is_empty(),
    };
    let unpacker = Unpacker {
        tree: &tree,
        folder,
        progress,
    };
    let (mut unpacked, paths_to_check) = unpacker.survey(is_empty)?;
    unpacked.dry_run = options.dry_run;
    if unpacker.is_any_taken(&paths_to_check)? {
        let compare: Action = |folder, path, data| files::is_restored(folder, path, data).map(drop);
        unpacker.for_each_file("comparing", unpacked.bytes, compare)?;
    }
    drop(paths_to_check);
    if !options.dry_run {
        let write = if is_empty {
            files::write
        } else {
            files::resume
        };
        unpacker.for_each_file("unpacking", unpacked.bytes, write)?;
    }
    Ok(unpacked)
}

impl FileTree {
    /// Where its files do not agree with the dataset, or with the source. `rewritten` counts the
    /// entries that [are rewritten](TreeEntry::is_rewritten).
    pub fn warnings(&self, rewritten: u64) -> Result<Vec<Warning>> {
        disagreements::warnings(self, rewritten)
    }
}

struct Unpacker<'a> {
    tree: &'a FileTree,
    folder: &'a Store,
    progress: &'a dyn Progress,
}

/// What is done with a file's path and its bytes.
type Action = fn(&Store, &[u8], &[u8]) -> Result<()>;

struct OutputFile {
    path: Vec<u8>,
    data: Bytes,
}

impl Unpacker<'_> {
    /// What is to be written, and at which paths unless the folder is empty. Fails if a path leads
    /// out of the folder.
    fn survey(&self, is_empty: bool) -> Result<(Unpacked, Vec<Vec<u8>>)> {
        let mut renaming = Renaming::new(self.folder.naming());
        let mut unpacked = Unpacked::default();
        let mut rewritten = 0;
        let mut paths = Vec::new();
        self.tree.for_each_entry(|entry| {
            let other_path = renaming.path(&entry.path);
            unpacked.files += 1;
            unpacked.bytes += entry.bytes;
            unpacked.renamed += u64::from(other_path.is_some());
            unpacked.kept += u64::from(matches!(entry.content, EntryContent::Kept(_)));
            rewritten += u64::from(entry.is_rewritten);
            if !is_empty {
                paths.push(other_path.unwrap_or(entry.path));
            }
            Ok(())
        })?;
        unpacked.samples = self.tree.datasets().iter().map(|it| it.len() as u64).sum();
        unpacked.warnings = disagreements::warnings(self.tree, rewritten)?;
        Ok((unpacked, paths))
    }

    /// Whether anything is where a file, or a folder above one, is to be.
    fn is_any_taken(&self, paths: &[Vec<u8>]) -> Result<bool> {
        let folder = self.folder;
        let check = |path: &Vec<u8>| folder.check_creatable(path);
        match parallel_map(paths, folder.concurrency(), check) {
            Ok(_) => Ok(false),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn for_each_file(&self, stage: &str, total_bytes: u64, action: Action) -> Result<()> {
        let folder = self.folder;
        self.progress.begin(stage, Unit::Bytes(total_bytes));
        let pool = Pool::new(folder.concurrency());
        let mut renaming = Renaming::new(folder.naming());
        let mut walk = self.tree.walk();
        for (number, dataset) in self.tree.datasets().iter().enumerate() {
            let jobs = dataset.iter().enumerate().map(|(index, sample)| {
                let files = sample.and_then(|sample| {
                    let entries = walk.sample(number, index)?;
                    files_of(&sample, entries, &mut renaming)
                });
                job(folder.clone(), files, action)
            });
            self.run(&pool, jobs)?;
        }
        for entry in walk.kept_files() {
            if let EntryContent::Kept(input) = &entry.content {
                let data = self.tree.catalog().read_kept(input)?.unwrap_or_default();
                let path = renaming.path(&entry.path).unwrap_or(entry.path);
                action(folder, &path, &data)?;
                self.progress.advance(entry.bytes);
            }
        }
        Ok(())
    }

    fn run(&self, pool: &Pool, jobs: impl Iterator<Item = Job<u64>> + Send) -> Result<()> {
        let has_failed = AtomicBool::new(false);
        let jobs = jobs.take_while(|_| !has_failed.load(Ordering::Relaxed));
        let mut results = pool.ahead(jobs, 4 * self.folder.concurrency(), MAX_HELD_BYTES);
        while let Some(result) = results.next() {
            match result {
                Ok(bytes) => self.progress.advance(bytes),
                Err(error) if is_interrupted(&error) => return Err(error),
                Err(error) => {
                    // The jobs that have started are waited for: a file that was left half
                    // written would be in the next run's way.
                    has_failed.store(true, Ordering::Relaxed);
                    let interruption = results.filter_map(Result::err).find(is_interrupted);
                    return Err(interruption.unwrap_or(error));
                }
            }
        }
        Ok(())
    }
}

/// A sample's entries with their bytes, at paths that the file system can hold.
fn files_of(
    sample: &Sample,
    entries: Vec<TreeEntry>,
    renaming: &mut Renaming,
) -> Result<Vec<OutputFile>> {
    let mut files = Vec::new();
    for entry in entries {
        let data = match entry.content {
            EntryContent::Field { field, .. } => sample
                .view(Some(&field))
                .map_err(|error| error.with_kind(ErrorKind::Data))?,
            EntryContent::Inline(bytes) => bytes.into(),
            EntryContent::Kept(_) => continue,
        };
        let path = renaming.path(&entry.path).unwrap_or(entry.path);
        files.push(OutputFile { path, data });
    }
    Ok(files)
}

/// A failure to read the files is the job's, so that it comes in its turn. It gives their size.
fn job(folder: Store, files: Result<Vec<OutputFile>>, action: Action) -> Job<u64> {
    let sizes = files.iter().flatten().map(|file| file.data.len() as u64);
    let bytes = sizes.sum();
    Job::new(bytes, move || {
        for file in &files? {
            action(&folder, &file.path, &file.data)?;
        }
        Ok(bytes)
    })
}

fn is_interrupted(error: &Error) -> bool {
    error.kind() == ErrorKind::Interrupted
}
