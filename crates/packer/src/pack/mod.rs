//! One pack from start to end.

mod append;
mod fit;
mod parts;
mod plan;
mod recipe;
mod repair;
mod rerun;

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use shardpack_runtime::memory::release_memory;
use shardpack_runtime::{Progress, Result};
use shardpack_source::{Skip, Source, new_warning};
use shardpack_storage::{Store, StoreExt};

use self::plan::Plan;
use crate::build::{Builder, MAX_BAD_FILES, gather, is_empty};
use crate::destination::{Destination, Run};
use crate::options::Mode;
use crate::shard::tally::Tally;
use crate::{Options, Report, bad_files};

/// A pack that is known to fail still reads a source up to this size, to report all its faults at once.
const MAX_BYTES_TO_SURVEY: u64 = 1 << 30;

/// Packs the tree or archive at `source` into a dataset at `destination`. The source is only read.
///
/// # Errors
///
/// - [`Data`](crate::ErrorKind::Data) if the source has no images, or has bad files and
///   [`skip_bad`](Options::skip_bad) is not set.
/// - [`NotFound`](crate::ErrorKind::NotFound) if it does not exist.
/// - [`Usage`](crate::ErrorKind::Usage) if options clash, or the destination holds something else.
/// - Those that [any job](crate#errors) may have.
pub fn pack(
    source: impl AsRef<OsStr>,
    destination: impl AsRef<OsStr>,
    options: &Options,
) -> Result<Report> {
    pack_stores(
        &Store::new(source)?,
        &Store::new(destination)?,
        options,
        &(),
    )
}

/// As [`pack`], for stores that were opened with settings of their own, telling `progress` how it is
/// getting on.
///
/// # Errors
///
/// As for [`pack`].
pub fn pack_stores(
    source: &Store,
    destination: &Store,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report> {
    options.check()?;
    Destination::check_outside(destination, source)?;
    if let Some(part) = options.part {
        return parts::build(source, destination, part, options, progress);
    }
    let destination = if options.dry_run {
        Destination::look(destination)
    } else {
        Destination::open(destination)
    }?
    .check_unused()?;
    let tree = shardpack_source::open_tree(source, progress)?;
    let threads = options.threads.unwrap_or_else(|| tree.concurrency());
    let mut found =
        shardpack_source::discover(&tree, &options.source, options.seed, threads, progress)?;
    release_memory();
    let mut report = Report::begin(&destination.manifest, &found, options);
    if options.repair {
        report.repaired = repair::repair(&tree, &found, &destination, options, progress)?;
        report.unchanged = report.repaired.is_empty();
        return Ok(report);
    }

    let edition = fit::edition(&destination, &mut found, options)?;
    if let Some(catalog) = destination.catalog().filter(|_| options.append) {
        report.present_samples = append::drop_known(catalog, &mut found)?;
    }
    let plan = Arc::new(Plan::new(&tree, &mut found, edition, options));
    release_memory();
    let job = plan.job();
    if !options.overwrite {
        destination.admit(&job)?;
    }
    if bad_files::stop_the_run(&found.skipped, options)
        || plan.samples.is_empty() && report.present_samples == 0
    {
        found
            .skipped
            .extend(survey(&plan, &found.skipped, progress)?);
        return Err(bad_files::refuse(&tree, &mut found.skipped, options));
    }
    let taken = plan.splits.iter().find(|split| {
        options.mode() == Mode::Add && destination.manifest.splits.contains_key(&split.name)
    });
    // Only a change of the dataset can remove the files of a job that is to be discarded.
    let may_keep =
        options.overwrite && destination.catalog().is_some() && !destination.has_unfinished_files();
    let may_repeat = taken.is_some() || may_keep;
    if plan.samples.is_empty()
        || may_repeat
            && !options.dry_run
            && rerun::is_packed(&destination, &plan, &mut found.skipped, progress)?
    {
        if !plan.samples.is_empty() {
            // Not the plan's number, which has the bad files too.
            let splits = plan
                .splits
                .iter()
                .filter_map(|split| destination.manifest.splits.get(&split.name));
            report.present_samples = splits
                .flat_map(|split| split.shards())
                .map(|shard| shard.samples)
                .sum();
        }
        return if options.dry_run {
            Ok(())
        } else {
            destination.keep()
        }
        .map(|()| report.unchanged(found));
    }
    if let Some(split) = taken {
        let cause = format!(
            "it holds a dataset with the split {} already, from other files or options",
            split.name
        );
        return Err(destination.refuse(
            cause,
            "pass --append to add the new files, --overwrite to replace it, or --split to name a new split",
        ));
    }

    let tally = destination
        .catalog()
        .map(|catalog| Tally::of_dataset(catalog, &plan.edition.kept))
        .unwrap_or_default();
    if options.dry_run {
        destination.check_free(&plan.files())?;
        return Ok(report.conclude(&plan.foresee(), found, &tally));
    }
    if destination
        .unfinished_jobs()
        .any(|earlier| job.resumes(earlier) && job.state != earlier.state)
    {
        let message = "the source has changed since the unfinished run; only the shards whose files are the same were kept";
        found
            .warnings
            .push(new_warning("source-changed", message.into()));
    }
    let run = destination.claim(Some(job), &plan.files())?;
    if options.plan_only {
        run.end_if_failed(parts::publish(&destination, &run, &plan))?;
        return Ok(report.conclude(&plan.foresee(), found, &tally));
    }
    complete(&destination, &run, plan, found, report, tally, progress)
}

/// Builds what the claim's plan still lacks, and commits.
fn complete(
    destination: &Destination,
    run: &Run,
    plan: Arc<Plan>,
    mut found: Source,
    mut report: Report,
    mut tally: Tally,
    progress: &dyn Progress,
) -> Result<Report> {
    let builder = Builder::new(&plan, progress);
    let built = builder.build(&plan.shards, run);
    report.resumed_shards = builder.resumed.load(Ordering::Relaxed);
    let splits = built.map(|built| gather(built, &plan.splits, &mut found.skipped, &mut tally));
    // The samples make room for the index.
    let (tree, options, mut edition) = (
        plan.stores[0].clone(),
        &plan.options.clone(),
        plan.edition.clone(),
    );
    drop(builder);
    drop(plan);
    release_memory();
    let outcome = splits.and_then(|splits| {
        let is_empty = is_empty(&splits);
        if bad_files::stop_the_run(&found.skipped, options)
            || is_empty && report.present_samples == 0
        {
            return Err(bad_files::refuse(&tree, &mut found.skipped, options));
        }
        edition.record_skips(&mut found);
        (!is_empty)
            .then(|| edition.conclude(splits, run))
            .transpose()
    });
    match run.end_if_failed(outcome)? {
        Some(outcome) => Ok(report.conclude(&destination.commit(run, outcome)?, found, &tally)),
        None => run.finish_unchanged().map(|()| report.unchanged(found)),
    }
}

/// The bad files that only reading shows, if there is little to read.
fn survey(plan: &Arc<Plan>, known: &[Skip], progress: &dyn Progress) -> Result<Vec<Skip>> {
    if plan.options.dry_run
        || plan.source_bytes() > MAX_BYTES_TO_SURVEY
        || known.iter().filter(|skip| skip.kind.is_bad()).count() > MAX_BAD_FILES
    {
        return Ok(Vec::new());
    }
    let builder = Builder::new(plan, progress);
    Ok(builder
        .each("checking", &plan.shards, |_, shard| {
            Ok(builder.rehearse(shard)?.1.bad)
        })?
        .concat())
}
