//! Makes one dataset of others: merges, drops, relabels, reshards, reshuffles, and changes format.
//!
//! It is a pack whose samples come from shards. The plan is made from the indexes, and holds a few
//! numbers for each sample.

mod choose;
mod encode;
mod fields;
mod inputs;
mod objects;
mod options;
mod plan;

use std::sync::Arc;

use serde_json::Value;
use shardpack_format::manifest::{Edit, Input};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, Progress, Result};
use shardpack_source::{OptionsExt, SkipKind, Source};
use shardpack_storage::{Store, StoreExt};

use self::choose::Chosen;
use self::plan::ConversionPlan;
use crate::build::{Builder, group_by_split, has_samples};
use crate::destination::Destination;
use crate::destination::claim::Job;
use crate::draft::{ManifestDraft, WriteRequest};
use crate::options::{Mode, Options};
use crate::report::Report;
use crate::shard::stats::Stats;
use crate::{bad_files, edits, kept};

pub use self::options::ConvertOptions;

/// Converts datasets, or folders of shards that have no index, into one dataset. Those that cannot
/// be read at random may be `.tar.gz`, gzip or zlib TFRecord, or Hugging Face's Parquet.
///
/// Input that is compressed, or remote and to be reordered, passes through a temporary file of its
/// size.
///
/// # Errors
///
/// - [`Data`](crate::ErrorKind::Data) if an input is damaged or keys clash, and `skip_bad` is not
///   set.
/// - [`NotFound`](crate::ErrorKind::NotFound) if an input does not exist.
/// - [`Usage`](crate::ErrorKind::Usage) if an input has no shards, an option is one of `pack`
///   alone, or the destination holds something else.
/// - Those that [any job](crate#errors) may have.
pub fn convert(
    inputs: &[Store],
    destination: &Store,
    options: &ConvertOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    options.check()?;
    let Some(first_input) = inputs.first() else {
        return Err(Error::usage("convert takes at least one input"));
    };
    let destination = Destination::open(destination)?.check_unused()?;
    let mut found = Source::default();
    let mut catalogs = Vec::new();
    for input in inputs {
        catalogs.push(inputs::open(input, options, &mut found.warnings, progress)?);
    }
    let drop_list = options.drop.as_deref();
    let options = &options.pack;
    let chosen = choose::choose(&catalogs, drop_list, options, &mut found)?;
    let mut draft = draft_manifest(&destination, &catalogs, &chosen, &found, options)?;

    found
        .warnings
        .extend(draft.entry_point_warning(options.entry_points));

    let mut report = Report::begin(&destination.manifest, &found, options);
    let last_generation = destination.manifest.generations.last();
    let is_repeat = last_generation.is_some_and(|last| last.options == draft.generation.options);
    if is_repeat && !options.overwrite {
        report.present_samples = chosen.picks().count() as u64;
        destination.keep()?;
        return Ok(report.unchanged(found));
    }
    if options.mode() == Mode::Add {
        check_splits_are_new(&destination, &chosen)?;
    }
    if bad_files::stop_the_run(&found.skipped, options) {
        let error = bad_files::refuse(first_input, &mut found.skipped, options);
        let lacks_rows = found
            .skipped
            .iter()
            .any(|skip| skip.kind == SkipKind::BadLabel);
        if lacks_rows && options.source.labels.is_some() {
            let advice =
                "To relabel only the samples that the table names, use `shardpack edit --labels`.";
            return Err(Error::data(format!("{error}\n{advice}")));
        }
        return Err(error);
    }
    if chosen.splits.is_empty() {
        return Err(Error::data("no sample is left to convert").at(first_input.to_string()));
    }
    let recorded = Value::from(draft.generation.options.clone());
    let job = Job {
        work: format!("a conversion with {recorded}"),
        input: first_input.identity(),
        ..Job::default()
    };
    if !options.overwrite {
        destination.admit(&job)?;
    }

    let split = options.source.split.as_deref();
    draft.generation.objects = objects::merged_table(&catalogs, split, &mut found.warnings)?;
    let plan = ConversionPlan::new(chosen, &found, draft, options, &job, progress)?;
    let plan = Arc::new(plan);
    let run = destination.claim(Some(job), &plan.partition.files(&plan.draft))?;
    let builder = Builder::new(plan.clone(), progress);
    let built = run.end_if_failed(builder.build(&run))?;
    report.resumed_shards = builder.resumed_shards();
    let mut stats = Stats::default();
    let skips = &mut found.skipped;
    let splits = group_by_split(built, &plan.partition.splits, skips, &mut stats);
    if bad_files::stop_the_run(skips, options) || !has_samples(&splits) {
        return Err(run.end_with(bad_files::refuse(first_input, skips, options)));
    }
    let mut draft = plan.draft.clone();
    draft.record_skips(&mut found);
    let mut outcome = run.end_if_failed(draft.finish(splits, &run))?;
    let read = |input: &Input| read_kept(&catalogs, input);
    run.end_if_failed(kept::add_copies(&mut outcome, &destination, &run, &read))?;
    let manifest = destination.commit(&run, outcome)?;
    Ok(report.finish(&manifest, found, &stats))
}

fn draft_manifest(
    destination: &Destination,
    catalogs: &[Catalog],
    chosen: &Chosen,
    found: &Source,
    options: &Options,
) -> Result<ManifestDraft> {
    let splits: Vec<&str> = chosen.splits.iter().map(|(name, _)| &**name).collect();
    let mut request = WriteRequest::new(options, &splits, found.multi_label);
    request.entry_points |= catalogs.iter().any(|it| it.manifest().has_entry_points());
    // Unless it is asked to change, the format stays what it was.
    let keeps_nothing = destination.catalog().is_none() || options.mode() == Mode::ReplaceAll;
    if options.format.is_none() && !options.zstd && keeps_nothing {
        let segments = catalogs[0].manifest().segments();
        let first_shard = segments.flat_map(|segment| &segment.shards).next();
        request.format = first_shard.map(|shard| shard.format);
    }
    let mut draft = ManifestDraft::new(destination, &request)?;

    let generation = &mut draft.generation;
    let mut fingerprints = Vec::new();
    for manifest in catalogs.iter().map(Catalog::manifest) {
        fingerprints.push(manifest.fingerprint.as_str());
        generation.inputs.extend(kept::current_inputs(manifest));
        for earlier in &manifest.generations {
            generation.outside.extend(earlier.outside.clone());
        }
    }
    generation.options = options.recorded(&draft.schema);
    generation.options.extend([
        ("convert".into(), fingerprints.into()),
        ("chosen".into(), chosen.digest().into()),
    ]);
    let earlier_edits = catalogs
        .iter()
        .flat_map(|catalog| &catalog.manifest().edits);
    // New labels take the place of all earlier ones.
    let is_relabelled = options.source.changes_labels();
    let stays = |edit: &&Edit| {
        let is_taken = options
            .source
            .split
            .as_ref()
            .is_none_or(|only| *only == edit.split);
        is_taken && (edit.classes.is_none() || !is_relabelled)
    };
    edits::record(
        &mut draft.kept.edits,
        earlier_edits.filter(stays).cloned().collect(),
    );
    edits::record(&mut draft.kept.edits, chosen.edits.clone());
    Ok(draft)
}

/// The bytes of an input, from the first of the datasets that has kept them.
fn read_kept(catalogs: &[Catalog], wanted: &Input) -> Result<Option<Vec<u8>>> {
    for catalog in catalogs {
        let mut inputs = catalog
            .manifest()
            .generations
            .iter()
            .flat_map(|it| &it.inputs);
        if let Some(input) = inputs.find(|input| input.hash == wanted.hash && input.kept.is_some())
        {
            return catalog.read_kept(input);
        }
    }
    Ok(None)
}

fn check_splits_are_new(destination: &Destination, chosen: &Chosen) -> Result<()> {
    for (split, _) in &chosen.splits {
        if destination.manifest.splits.contains_key(split) {
            let cause = format!("it holds a dataset with the split {split} already");
            let remedy = "pass --overwrite, or choose another folder";
            return Err(destination.refuse(&cause).remedy(remedy));
        }
    }
    Ok(())
}
