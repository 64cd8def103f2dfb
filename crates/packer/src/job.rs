//! One pack from start to end.

use std::ffi::OsStr;
use std::sync::Arc;

use serde_json::Value;
use shardpack_source::Skip;
use shardpack_storage::{Error, Progress, Result, Store};

use crate::build::Builder;
use crate::destination::Destination;
use crate::plan::Plan;
use crate::tally::Tally;
use crate::{Options, Report, commit, report};

/// Packs the tree at `source` into a dataset at `destination`. The source is only read.
///
/// # Errors
///
/// [`crate::ErrorKind::Data`] if the source has no images or has bad files, [`crate::ErrorKind::NotFound`] if it
/// does not exist, and [`crate::ErrorKind::Usage`] if the destination holds something else. After any
/// error the destination holds the dataset that it held before, or none.
pub fn pack(source: impl AsRef<OsStr>, destination: impl AsRef<OsStr>, options: &Options) -> Result<Report> {
    pack_stores(&Store::new(source)?, &Store::new(destination)?, options, &())
}

/// As [`pack`], for stores that were opened with settings of their own, telling `progress` how it is
/// getting on.
pub fn pack_stores(
    source: &Store,
    destination: &Store,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report> {
    options.check()?;
    let mut destination = Destination::examine(destination, source)?;
    let threads = options.threads.unwrap_or_else(|| source.concurrency());
    let mut found = shardpack_source::discover(source, &options.source, threads, progress)?;
    let plan = Arc::new(Plan::new(&mut found, &destination.manifest, options)?);
    let job = format!("a pack of {} with {}", source.identity(), Value::from(options.recorded()));
    check_only_adds(&destination, &plan)?;
    destination.admit(&job, &plan.files())?;
    check_bad_files(source, &mut found.skipped, plan.samples.len() as u64, options)?;

    let mut tally = destination.catalog.as_ref().map(Tally::of_dataset).unwrap_or_default();
    if options.dry_run {
        let skipped = report::skipped(&mut found.skipped);
        let manifest = commit::foresee(&destination.manifest, &plan, &skipped);
        return Ok(Report::new(&manifest, &plan, found, skipped, &tally));
    }

    destination.claim(job, plan.files())?;
    let built = Builder::new(source, &plan, &destination.work, progress).build_all().and_then(|mut built| {
        found.skipped.extend(built.iter_mut().flat_map(|(_, contents)| contents.bad.drain(..)));
        let samples = built.iter().map(|(_, contents)| contents.index.samples()).sum();
        check_bad_files(source, &mut found.skipped, samples, options).map(|()| built)
    });
    let built = destination.release_if_hopeless(built)?;
    // Other readers begin with the training split.
    let (train, others): (Vec<_>, Vec<_>) =
        plan.splits.iter().partition(|split| split.name.starts_with("train"));
    let shards = train.into_iter().chain(others).flat_map(|split| split.shards.clone());
    shards.for_each(|shard| tally.merge(&built[shard].1.tally));
    let skipped = report::skipped(&mut found.skipped);
    let manifest = commit::commit(&destination, &plan, built, &skipped)?;
    Ok(Report::new(&manifest, &plan, found, skipped, &tally))
}

/// Fails unless the plan's splits are new to the dataset that is there, and in its format.
fn check_only_adds(destination: &Destination, plan: &Plan) -> Result<()> {
    let existing = &destination.manifest.splits;
    if let Some(split) = plan.splits.iter().find(|split| existing.contains_key(&split.name)) {
        let cause = format!("it holds a dataset with the split {} already", split.name);
        return Err(destination.refuse(cause, "choose another folder, or name a new split with --split"));
    }
    match existing
        .values()
        .flat_map(|split| split.shards())
        .map(|shard| shard.format)
        .find(|&it| it != plan.format())
    {
        Some(format) => {
            Err(destination.refuse(format!("it holds {format} shards"), &format!("pass --format {format}")))
        }
        None => Ok(()),
    }
}

fn check_bad_files(source: &Store, skips: &mut [Skip], good_samples: u64, options: &Options) -> Result<()> {
    skips.sort_by(|a, b| a.path.cmp(&b.path));
    let bad = skips.iter().filter(|skip| skip.kind.is_bad());
    match bad.clone().count() {
        1 if !options.skip_bad => Err(report::refuse_bad(source, "1 file", bad)),
        count @ 2.. if !options.skip_bad => Err(report::refuse_bad(source, &format!("{count} files"), bad)),
        _ if good_samples == 0 => Err(Error::data(format!(
            "nothing is left to pack, as every image is bad:{}",
            report::list(source, bad)
        ))),
        _ => Ok(()),
    }
}
