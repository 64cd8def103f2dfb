//! Opens what is to be converted, whether it has an index or not.

use shardpack_foreign::{Located, LoneIndex, SurveyOptions, locate, stage, survey};
use shardpack_format::manifest::Shard;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit};
use shardpack_source::Warning;
use shardpack_storage::{Scratch, Store, Stream};

use super::options::ConvertOptions;
use crate::survey::{accept, warning};

pub(super) fn open(
    location: &Store,
    options: &ConvertOptions,
    warnings: &mut Vec<Warning>,
    progress: &dyn Progress,
) -> Result<Catalog> {
    let shards = match locate(location, LoneIndex::Ignore, progress)? {
        Located::Dataset(catalog) => return Ok(catalog),
        Located::Shards(shards) => shards,
    };
    if shards.is_empty() {
        return Err(
            Error::usage("it holds neither a dataset nor tar, TFRecord or Parquet files")
                .at(location.to_string())
                .remedy("for loose images, use `pack`"),
        );
    }
    let surveyed = survey(
        stage(shards, progress)?,
        &SurveyOptions {
            number_keys: options.number_keys,
            generation: 1,
        },
        progress,
    )?;
    let surveyed = accept(surveyed, options.pack.skip_bad)?;
    warnings.extend(surveyed.problems.iter().cloned().map(warning));
    Ok(surveyed.catalog())
}

/// The same split, read from a temporary copy of its shards. Its checksums still guard every sample.
pub(super) fn fetch(dataset: &Dataset, progress: &dyn Progress) -> Result<Dataset> {
    let (catalog, mut scratch) = (dataset.catalog(), Scratch::new()?);
    let shards = catalog.manifest().splits[dataset.split()].shards();
    progress.begin(
        "fetching",
        Unit::Bytes(shards.clone().map(|shard| shard.bytes).sum()),
    );
    for Shard { path, bytes, .. } in shards {
        let fetched = Stream::open(catalog.shard_store(), path, *bytes)
            .and_then(|mut stream| scratch.write_stream(&mut stream, progress));
        fetched.map_err(|error| catalog.explain(error))?;
        scratch.end_file(path);
    }
    catalog
        .clone()
        .with_shard_store(scratch.into_store(catalog.shard_store()))
        .dataset(Some(dataset.split()))
}
