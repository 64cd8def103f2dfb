//! Makes a dataset of shards where they lie, or gives one of ours its lost index or entry points.

mod entry_points;
mod indexed;
mod rebuild;

use shardpack_foreign::{IndexedShards, IndexingOptions};
use shardpack_format::manifest::{Manifest, Segment};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt};

use crate::destination::claim::Job;
use crate::destination::output::has_content;
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::foreign_problems::{accept, warning};
use crate::index_file;

pub use self::indexed::Indexed;

/// How to index. The fields are the command's options.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct IndexOptions {
    /// Where to write the manifest and the indexes, if not beside the shards.
    pub out: Option<Store>,
    /// Give each sample its shard's name and its number there for a key.
    pub number_keys: bool,
    /// Leave out damaged shards and accept missing ones, where they would otherwise stop it.
    pub skip_bad: bool,
    /// Keep entry points into the JPEGs in the index, as
    /// [`Options::entry_points`](crate::Options::entry_points) does. A dataset that has them keeps
    /// them in any case.
    pub entry_points: bool,
}

/// Indexes the WebDataset or TFRecord shards in a folder, reading each once and changing none. In
/// one of our datasets it rebuilds the indexes that are lost or damaged, and adds
/// [entry points](IndexOptions::entry_points) if asked.
///
/// # Errors
///
/// - [`Data`](ErrorKind::Data), naming each file and offset, if shards are damaged, missing or
///   compressed, or if keys repeat.
/// - [`Usage`](ErrorKind::Usage) if the folder has no shards, or [`out`](IndexOptions::out) has
///   another dataset.
/// - Those that [any job](crate#errors) may have.
pub fn index(folder: &Store, options: &IndexOptions, progress: &dyn Progress) -> Result<Indexed> {
    let shards = shardpack_foreign::find(folder, progress)?;
    let out = options.out.as_ref().unwrap_or(&shards.store).clone();
    let path_to_out = shards.store.path_of(&out);
    let is_elsewhere = path_to_out.is_none_or(|path| !path.is_empty());
    let advise = |error: Error| match error.kind() {
        ErrorKind::Denied | ErrorKind::Storage | ErrorKind::Usage if options.out.is_none() => {
            error.remedy("to keep the index in another place, pass --out")
        }
        _ => error,
    };
    let destination = Destination::open(&out).map_err(advise)?;
    let job = Job {
        work: "an indexing".into(),
        input: folder.identity(),
        ..Job::default()
    };
    destination.admit(&job)?;
    if has_own_shards(&destination.manifest) {
        if is_elsewhere {
            let error = destination.refuse("it holds a dataset already");
            return Err(error.remedy("give --out a new or empty folder"));
        }
        let rebuilt = rebuild::rebuild(&destination, job.clone(), progress)?;
        if !options.entry_points {
            return Ok(rebuilt);
        }
        return entry_points::add(&Destination::open(&out)?, job, rebuilt, progress);
    }
    if shards.is_empty() {
        return Err(no_shards(&destination.manifest).at(folder.to_string()));
    }

    // Writing this first shows a place that can only be read before hours are spent on the shards.
    let run = destination.claim(None, &[]).map_err(advise)?;
    let indexing_options = IndexingOptions {
        number_keys: options.number_keys,
        entry_points: options.entry_points || destination.manifest.has_entry_points(),
        generation: destination.next_generation(),
    };
    let indexed = shardpack_foreign::index_shards(shards, &indexing_options, progress);
    let mut indexed = match indexed.and_then(|indexed| accept(indexed, options.skip_bad)) {
        Ok(indexed) => indexed,
        Err(error) => {
            run.release()?;
            return Err(error);
        }
    };
    indexed.manifest.shard_location = is_elsewhere.then(|| absolute_location(&indexed.store));
    commit_indexes(&destination, &run, indexed)
}

fn has_own_shards(manifest: &Manifest) -> bool {
    let mut shards = manifest.segments().flat_map(|segment| &segment.shards);
    shards.any(|shard| shard.owned)
}

fn no_shards(existing: &Manifest) -> Error {
    let Some(location) = &existing.shard_location else {
        let cause = "it holds no tar or TFRecord shards";
        return Error::usage(cause).remedy("for loose images, use `pack`");
    };
    let location = printable(location);
    let cause = format!("it holds no shards; those of the index lie in {location}");
    Error::usage(cause).remedy("index that folder, with --out")
}

fn absolute_location(store: &Store) -> String {
    match store.local_path() {
        Some(path) => path.to_string_lossy().into(),
        None => store.pinned_identity(),
    }
}

/// Writes the indexes and its manifest, unless the destination has the same.
fn commit_indexes(destination: &Destination, run: &Run, indexed: IndexedShards) -> Result<Indexed> {
    let store = &destination.store;
    let warnings = indexed.problems.into_iter().map(warning).collect();
    if is_current(destination, &indexed.manifest)? {
        run.finish_unchanged()?;
        let manifest = &destination.manifest;
        return Ok(Indexed::new(manifest, store, Vec::new(), warnings));
    }
    destination.check_free(&Vec::from_iter(indexed.indexes.keys().cloned()))?;
    let mut files = Vec::new();
    for (path, layout) in &indexed.indexes {
        let file = NewFile::new(path, index_file::digest(layout));
        files.push(run.end_if_failed(index_file::write(run, file, layout))?);
    }
    let outcome = Outcome {
        manifest: indexed.manifest,
        sealed: None,
        files,
    };
    let manifest = destination.commit(run, outcome)?;
    let written = manifest
        .segments()
        .map(|segment| segment.index.path.clone())
        .collect();
    Ok(Indexed::new(&manifest, store, written, warnings))
}

/// Whether the dataset that is there is this one but for the generation's number, with its indexes
/// whole.
fn is_current(destination: &Destination, manifest: &Manifest) -> Result<bool> {
    let existing = &destination.manifest;
    let same_segment = |(a, b): (&Segment, &Segment)| {
        a.shards == b.shards && a.fields == b.fields && a.index.blake3 == b.index.blake3
    };
    let is_same = existing.classes == manifest.classes
        && existing.has_entry_points() == manifest.has_entry_points()
        && existing.shard_location == manifest.shard_location
        && existing.segments().count() == manifest.segments().count()
        && existing
            .segments()
            .zip(manifest.segments())
            .all(same_segment);
    if !is_same {
        return Ok(false);
    }
    let mut are_whole = true;
    for Segment { index, .. } in existing.segments() {
        are_whole &= has_content(&destination.store, &index.path, index.bytes, &index.blake3)?;
    }
    Ok(are_whole)
}
