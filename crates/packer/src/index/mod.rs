//! Makes a dataset of shards where they lie, or gives one of ours its lost index again.

mod indexed;
mod rebuild;

use shardpack_foreign::{Survey, SurveyOptions};
use shardpack_format::manifest::{Manifest, Segment};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt};

use crate::destination::claim::Job;
use crate::destination::output::has_content;
use crate::destination::{Destination, NewFile, Outcome};
use crate::survey::{accept, warning};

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
}

/// Indexes the WebDataset or TFRecord shards in a folder, reading each once and changing none. In one of
/// our datasets it rebuilds the indexes that are lost or damaged.
///
/// # Errors
///
/// - [`Data`](ErrorKind::Data), naming each file and offset, if shards are damaged, missing or compressed, or
///   if keys repeat.
/// - [`Usage`](ErrorKind::Usage) if the folder has no shards, or [`out`](IndexOptions::out) has another dataset.
/// - Those that [any job](crate#errors) may have.
pub fn index(folder: &Store, options: &IndexOptions, progress: &dyn Progress) -> Result<Indexed> {
    let shards = shardpack_foreign::find(folder, progress)?;
    let out = options.out.as_ref().unwrap_or(&shards.store).clone();
    let is_elsewhere = shards
        .store
        .path_of(&out)
        .is_none_or(|path| !path.is_empty());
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
    if destination
        .manifest
        .segments()
        .flat_map(|segment| &segment.shards)
        .any(|shard| shard.owned)
    {
        if is_elsewhere {
            return Err(destination.refuse(
                "it holds a dataset already".into(),
                "give --out a new or empty folder",
            ));
        }
        return rebuild::rebuild(&destination, job, progress);
    }
    if let Some(location) = destination
        .manifest
        .shard_location
        .as_ref()
        .filter(|_| shards.is_empty())
    {
        let cause = format!(
            "it holds no shards; those of the index lie in {}",
            printable(location)
        );
        return Err(Error::usage(cause)
            .at(folder.to_string())
            .remedy("index that folder, with --out"));
    } else if shards.is_empty() {
        return Err(Error::usage("it holds no tar or TFRecord shards")
            .at(folder.to_string())
            .remedy("for loose images, use `pack`"));
    }
    // Writing this first shows a place that can only be read before hours are spent on the shards.
    let run = destination.claim(None, &[]).map_err(advise)?;
    let generation = destination.next_generation();
    let surveyed = shardpack_foreign::survey(
        shards,
        &SurveyOptions {
            number_keys: options.number_keys,
            generation,
        },
        progress,
    );
    let Survey {
        store,
        mut manifest,
        indexes,
        problems,
    } = match surveyed.and_then(|survey| accept(survey, options.skip_bad)) {
        Ok(survey) => survey,
        Err(error) => return run.release().and(Err(error)),
    };
    manifest.shard_location = is_elsewhere.then(|| {
        store
            .local_path()
            .map_or_else(|| store.to_string(), |path| path.to_string_lossy().into())
    });
    let warnings = problems.into_iter().map(warning).collect();
    if is_current(&destination, &manifest)? {
        return run
            .finish_unchanged()
            .map(|()| Indexed::new(&destination.manifest, &out, Vec::new(), warnings));
    }
    destination.check_free(&Vec::from_iter(indexes.keys().cloned()))?;
    let write = |(path, bytes): (&String, &shardpack_reader_core::Bytes)| {
        let target = run.prepare_one(NewFile::new(path, blake3::hash(bytes).to_string()))?;
        Ok(run.write(&target, |output| output.write(bytes))?.0)
    };
    let files = run.end_if_failed(indexes.iter().map(write).collect())?;
    let manifest = destination.commit(
        &run,
        Outcome {
            manifest,
            sealed: None,
            files,
        },
    )?;
    let written = manifest
        .segments()
        .map(|segment| segment.index.path.clone())
        .collect();
    Ok(Indexed::new(&manifest, &out, written, warnings))
}

/// Whether the dataset that is there is this one but for the generation's number, with its indexes whole.
fn is_current(destination: &Destination, manifest: &Manifest) -> Result<bool> {
    let essence = |manifest: &Manifest| {
        let of = |segment: &Segment| {
            (
                segment.shards.clone(),
                segment.fields.clone(),
                segment.index.blake3.clone(),
            )
        };
        (
            manifest.segments().map(of).collect::<Vec<_>>(),
            manifest.classes.clone(),
            manifest.shard_location.clone(),
        )
    };
    let indexes = destination
        .manifest
        .segments()
        .map(|segment| &segment.index);
    let are_whole = indexes
        .map(|index| has_content(&destination.store, &index.path, index.bytes, &index.blake3));
    Ok(essence(&destination.manifest) == essence(manifest)
        && are_whole
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .all(|is_whole| is_whole))
}
