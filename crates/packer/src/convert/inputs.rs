//! Opens what is to be converted, whether it has an index or not.

use shardpack_foreign::{IndexingOptions, Located, LoneIndex, index_shards, locate, stage};
use shardpack_format::manifest::Shard;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit};
use shardpack_source::Warning;
use shardpack_storage::{Scratch, Store, Stream};

use super::options::ConvertOptions;
use crate::foreign_problems::{accept, warning};

/// One split of one of the datasets.
pub(super) struct Input {
    pub(super) dataset: Dataset,
    /// The position of each of its classes among those of all inputs.
    pub(super) ids: Vec<u32>,
}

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
        let cause = "it holds neither a dataset nor tar, TFRecord or Parquet files";
        let error = Error::usage(cause).at(location.to_string());
        return Err(error.remedy("for loose images, use `pack`"));
    }
    let indexing_options = IndexingOptions {
        number_keys: options.number_keys,
        generation: 1,
        entry_points: false,
    };
    let indexed = index_shards(stage(shards, progress)?, &indexing_options, progress)?;
    let indexed = accept(indexed, options.pack.skip_bad)?;
    warnings.extend(indexed.problems.iter().cloned().map(warning));
    indexed.catalog()
}

/// The same split, read from a temporary copy of its shards. Its checksums still guard every
/// sample.
pub(super) fn fetch(dataset: &Dataset, progress: &dyn Progress) -> Result<Dataset> {
    let catalog = dataset.catalog();
    let remote = catalog.shard_store();
    let explain = |error| catalog.explain(error);
    let mut scratch = Scratch::new()?;
    let shards = catalog.manifest().splits[dataset.split()].shards();
    let total_bytes = shards.clone().map(|shard| shard.bytes).sum();
    progress.begin("fetching", Unit::Bytes(total_bytes));
    for Shard { path, bytes, .. } in shards {
        let mut stream = Stream::open(remote, path, *bytes).map_err(explain)?;
        scratch
            .write_stream(&mut stream, progress)
            .map_err(explain)?;
        scratch.end_file(path);
    }
    let local = catalog.clone().with_shard_store(scratch.into_store(remote));
    local.dataset(Some(dataset.split()))
}
