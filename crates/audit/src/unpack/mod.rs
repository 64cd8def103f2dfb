//! Restores the packed files at their source paths.

mod files;
mod renaming;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use shardpack_format::index::{Original, SourceFile};
use shardpack_format::manifest::Split;
use shardpack_format::{content_hash, names};
use shardpack_reader_core::{Bytes, Catalog, Sample};
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, Job, Pool, Progress, Result, Unit, parallel_map, printable,
};
use shardpack_storage::{Store, StoreExt};

use self::renaming::Renaming;

/// What is read and not yet written.
const HELD_BYTES: u64 = 64 << 20;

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
    /// How many of them have another path than at their source, because the file system cannot hold that one.
    pub renamed: u64,
}

/// Writes the files of one split, or of all for `None`, below `folder`.
///
/// A file that is there with the right bytes is kept, so the same call finishes a run that has failed.
///
/// Splits that were packed from different sources each get a folder of their own. A sample that came from no
/// files gets one for each field, called `<key>.<field>`.
///
/// What a file system cannot hold in a name is written as `%3F`. A name that it would take for an earlier one, as
/// `Cat` for `cat` on Windows and macOS, gets a mark such as `~1f3a9c` before its extension.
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
    let origins: HashSet<_> = splits
        .iter()
        .map(|(_, split)| split.segments.first().map(|s| s.generation))
        .collect();
    let unpacking = Unpacking {
        catalog,
        splits,
        has_split_folders: origins.len() > 1,
        folder,
        progress,
    };
    let is_occupied = match folder.names("") {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        names => !names?.is_empty(),
    };
    if unpacking.finds_a_path_taken(is_occupied)? {
        unpacking.for_each_file("comparing", |folder, path, data| {
            files::is_restored(folder, path, data).map(drop)
        })?;
    }
    unpacking.for_each_file(
        "unpacking",
        if is_occupied {
            files::resume
        } else {
            files::write
        },
    )
}

struct Unpacking<'a> {
    catalog: &'a Catalog,
    splits: Vec<(&'a str, &'a Split)>,
    has_split_folders: bool,
    folder: &'a Store,
    progress: &'a dyn Progress,
}

/// What is done with a file's path and its bytes.
type Action = fn(&Store, &[u8], &[u8]) -> Result<()>;

impl Unpacking<'_> {
    fn prefix(&self, split: &str) -> String {
        if self.has_split_folders {
            format!("{split}/")
        } else {
            String::new()
        }
    }

    /// Whether anything is where a file, or a folder above one, is to be. Fails if a path leads out of the folder.
    fn finds_a_path_taken(&self, is_occupied: bool) -> Result<bool> {
        let mut renaming = Renaming::new(self.folder.naming());
        let mut paths = Vec::new();
        for (name, split) in &self.splits {
            for targets in targets(self.catalog, split, &self.prefix(name))? {
                let targets = targets?;
                if is_occupied {
                    paths.extend(
                        targets
                            .into_iter()
                            .map(|file| renaming.path(&file.path).unwrap_or(file.path)),
                    );
                }
            }
        }
        match parallel_map(&paths, self.folder.concurrency(), |path| {
            self.folder.check_creatable(path)
        }) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(true),
            checked => checked.map(|_| false),
        }
    }

    fn for_each_file(&self, stage: &str, action: Action) -> Result<Unpacked> {
        let Self {
            catalog,
            folder,
            progress,
            ..
        } = *self;
        let split_bytes = |split: &Split| split.shards().map(|shard| shard.bytes).sum::<u64>();
        progress.begin(
            stage,
            Unit::Bytes(
                self.splits
                    .iter()
                    .map(|(_, split)| split_bytes(split))
                    .sum(),
            ),
        );
        let pool = Pool::new(folder.concurrency());
        let mut paths = Paths {
            renaming: Renaming::new(folder.naming()),
            shared: HashSet::new(),
            renamed: 0,
        };
        let mut unpacked = Unpacked::default();
        for (name, split) in &self.splits {
            let (dataset, prefix) = (catalog.dataset(Some(name))?, self.prefix(name));
            let sample_bytes = split_bytes(split) / dataset.len().max(1) as u64;
            let jobs =
                dataset
                    .iter()
                    .zip(targets(catalog, split, &prefix)?)
                    .map(|(sample, targets)| {
                        let files = sample.and_then(|sample| paths.files_of(&sample, targets?));
                        let bytes = files
                            .iter()
                            .flatten()
                            .map(|(_, data)| data.len() as u64)
                            .sum();
                        let folder = folder.clone();
                        Job::new(bytes, move || {
                            let files = files?;
                            files
                                .iter()
                                .try_for_each(|(path, data)| action(&folder, path, data))?;
                            Ok((files.len() as u64, bytes))
                        })
                    });
            let has_failed = AtomicBool::new(false);
            let jobs = jobs.take_while(|_| !has_failed.load(Ordering::Relaxed));
            let mut results = pool.ahead(jobs, 4 * folder.concurrency(), HELD_BYTES);
            while let Some(done) = results.next() {
                if done.as_ref().is_err_and(|error| !is_interrupted(error)) {
                    // A file that was left half written would be in the next run's way.
                    has_failed.store(true, Ordering::Relaxed);
                    results
                        .find_map(|later| later.err().filter(is_interrupted))
                        .map_or(Ok(()), Err)?;
                }
                let (files, bytes) = done?;
                unpacked.samples += 1;
                unpacked.files += files;
                unpacked.bytes += bytes;
                progress.advance(sample_bytes);
            }
        }
        Ok(Unpacked {
            renamed: paths.renamed,
            ..unpacked
        })
    }
}

fn is_interrupted(error: &Error) -> bool {
    error.kind() == ErrorKind::Interrupted
}

/// The paths that have been given out.
struct Paths {
    renaming: Renaming,
    /// Images that differ only in extension share the files beside them.
    shared: HashSet<u128>,
    renamed: u64,
}

impl Paths {
    /// The path and the bytes of each of a sample's files that no earlier sample has.
    fn files_of(
        &mut self,
        sample: &Sample,
        targets: Vec<SourceFile>,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        let mut files = Vec::new();
        for (at, target) in targets.into_iter().enumerate() {
            if at > 0 && !self.shared.insert(content_hash(&target.path)) {
                continue;
            }
            let data = content(sample, &target)?;
            let other_path = self.renaming.path(&target.path);
            self.renamed += u64::from(other_path.is_some());
            files.push((other_path.unwrap_or(target.path), data));
        }
        Ok(files)
    }
}

/// For each sample in order, its files with the paths that they are to have.
fn targets(
    catalog: &Catalog,
    split: &Split,
    prefix: &str,
) -> Result<impl Iterator<Item = Result<Vec<SourceFile>>> + Send> {
    let open = |segment| Ok((catalog.index(segment)?, segment));
    let indexes = split
        .segments
        .iter()
        .map(open)
        .collect::<Result<Vec<_>>>()?;
    Ok(indexes.into_iter().flat_map(move |(index, segment)| {
        (0..segment.samples()).map(move |position| {
            let mut files = index.sources(position)?;
            if files.is_empty() {
                let key = index.key(position)?;
                // `tar cf shard.tar .` puts this before every name.
                let key = key.trim_start_matches("./");
                let named = |(field, _)| SourceFile {
                    path: format!("{key}.{field}").into(),
                    field,
                    original: Original::Same,
                };
                files = index.fields(position)?.into_iter().map(named).collect();
            }
            for SourceFile { path, .. } in &mut files {
                if !names::is_inside(path) {
                    let cause = format!(
                        "it gives the path {}, which leads out of the folder",
                        printable(path)
                    );
                    return Err(
                        Error::data(cause).at(catalog.store().describe(&segment.index.path))
                    );
                }
                if !path
                    .get(..prefix.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
                {
                    path.splice(..0, prefix.bytes());
                }
            }
            Ok(files)
        })
    }))
}

fn content(sample: &Sample, file: &SourceFile) -> Result<Bytes> {
    match &file.original {
        Original::Kept(bytes) => Ok(Bytes::copy_from_slice(bytes)),
        _ => sample
            .view(Some(&file.field))
            .map_err(|error| error.with_kind(ErrorKind::Data)),
    }
}
