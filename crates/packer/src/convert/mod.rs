//! Makes one dataset of others: merges, drops, relabels, reshards, reshuffles, and changes format.
//!
//! It is a pack whose samples come from shards. The plan is made from the indexes, and holds a few numbers
//! for each sample.

mod choose;
mod fields;
mod inputs;
mod options;
mod plan;
mod recipe;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Progress, Result};
use shardpack_source::Source;
use shardpack_storage::{Store, StoreExt};

use self::plan::Conversion;
use crate::build::{Builder, gather, is_empty};
use crate::destination::Destination;
use crate::destination::claim::Job;
use crate::edition::{Edition, Wish};
use crate::options::Mode;
use crate::shard::tally::Tally;
use crate::{Report, bad_files};

pub use self::options::ConvertOptions;

/// Converts datasets, or folders of shards that have no index, into one dataset. Those that cannot be
/// read at random may be `.tar.gz`, gzip or zlib TFRecord, or Hugging Face's Parquet.
///
/// Input that is compressed, or remote and to be reordered, passes through a temporary file of its size.
///
/// # Errors
///
/// - [`Data`](crate::ErrorKind::Data) if an input is damaged or keys clash, and `skip_bad` is not set.
/// - [`NotFound`](crate::ErrorKind::NotFound) if an input does not exist.
/// - [`Usage`](crate::ErrorKind::Usage) if an input has no shards, an option is one of `pack` alone, or the
///   destination holds something else.
/// - Those that [any job](crate#errors) may have.
pub fn convert(
    inputs: &[Store],
    destination: &Store,
    options: &ConvertOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    options.check()?;
    if inputs.is_empty() {
        return Err(Error::usage("convert takes at least one input"));
    }
    let destination = Destination::open(destination)?.check_unused()?;
    let mut found = Source::default();
    let catalogs = inputs
        .iter()
        .map(|input| inputs::open(input, options, &mut found.warnings, progress))
        .collect::<Result<Vec<_>>>()?;
    let (drop, options) = (options.drop.as_deref(), &options.pack);
    let chosen = choose::choose(&catalogs, drop, options, &mut found)?;

    let splits: Vec<&str> = chosen
        .splits
        .iter()
        .map(|(name, _)| name.as_str())
        .collect();
    // Unless it is asked to change, the format stays what it was.
    let first = catalogs[0]
        .manifest()
        .segments()
        .flat_map(|segment| &segment.shards)
        .next();
    let format = options
        .format
        .or(first.map(|shard| shard.format).filter(|_| {
            !options.zstd && (destination.catalog().is_none() || options.mode() == Mode::ReplaceAll)
        }));
    let wish = Wish {
        format,
        ..Wish::new(options, &splits, found.multi_label)
    };
    let mut edition = Edition::new(&destination, &wish)?;
    let fingerprints: Vec<&str> = catalogs
        .iter()
        .map(|catalog| &*catalog.manifest().fingerprint)
        .collect();
    edition.generation.options = options.recorded(&edition.style);
    edition.generation.options.extend([
        ("convert".into(), fingerprints.into()),
        ("chosen".into(), chosen.digest().into()),
    ]);
    for earlier in catalogs
        .iter()
        .flat_map(|catalog| &catalog.manifest().generations)
    {
        edition.generation.inputs.extend(earlier.inputs.clone());
        edition.generation.outside.extend(earlier.outside.clone());
    }
    let mut report = Report::begin(&destination.manifest, &found, options);
    if destination
        .manifest
        .generations
        .last()
        .is_some_and(|last| last.options == edition.generation.options)
        && !options.overwrite
    {
        report.present_samples = chosen
            .splits
            .iter()
            .map(|(_, picks)| picks.len() as u64)
            .sum();
        return destination.keep().map(|()| report.unchanged(found));
    }
    if let Some(split) = splits.iter().find(|&&split| {
        options.mode() == Mode::Add && destination.manifest.splits.contains_key(split)
    }) {
        return Err(destination.refuse(
            format!("it holds a dataset with the split {split} already"),
            "pass --overwrite, or choose another folder",
        ));
    }
    if bad_files::stop_the_run(&found.skipped, options) {
        return Err(bad_files::refuse(&inputs[0], &mut found.skipped, options));
    }
    if splits.is_empty() {
        return Err(Error::data("no sample is left to convert").at(inputs[0].to_string()));
    }
    let job = Job {
        work: format!(
            "a conversion with {}",
            Value::from(edition.generation.options.clone())
        ),
        input: inputs[0].identity(),
        ..Job::default()
    };
    if !options.overwrite {
        destination.admit(&job)?;
    }
    let mut hasher = DefaultHasher::new();
    (&job.work, options.check, &edition.style.classes).hash(&mut hasher);
    let conversion = Arc::new(Conversion::new(
        chosen,
        &found,
        edition,
        options,
        hasher.finish(),
        progress,
    )?);

    let indexes = conversion
        .splits
        .iter()
        .map(|split| conversion.edition.index_path(&split.name));
    let files = Vec::from_iter(
        conversion
            .shards
            .iter()
            .map(|shard| shard.path.clone())
            .chain(indexes),
    );
    let run = destination.claim(Some(job), &files)?;
    let (builder, mut tally) = (Builder::new(&conversion, progress), Tally::default());
    let outcome = builder.build(&conversion.shards, &run).and_then(|built| {
        let splits = gather(built, &conversion.splits, &mut found.skipped, &mut tally);
        if bad_files::stop_the_run(&found.skipped, options) || is_empty(&splits) {
            return Err(bad_files::refuse(&inputs[0], &mut found.skipped, options));
        }
        let mut edition = conversion.edition.clone();
        edition.record_skips(&mut found);
        edition.conclude(splits, &run)
    });
    report.resumed_shards = builder.resumed.load(Ordering::Relaxed);
    let manifest = destination.commit(&run, run.end_if_failed(outcome)?)?;
    Ok(report.conclude(&manifest, found, &tally))
}
