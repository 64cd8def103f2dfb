//! One pack from start to end.

use std::ffi::OsStr;
use std::sync::Arc;

use serde_json::Value;
use shardpack_source::Skip;
use shardpack_storage::{Error, ErrorKind, Progress, Result, Store, printable};

use crate::build::Builder;
use crate::destination::Destination;
use crate::plan::Plan;
use crate::work::Receipt;
use crate::{Options, Report, commit, report};

/// Packs the tree at `source` into a dataset at `destination`. The source is only read.
///
/// # Errors
///
/// [`ErrorKind::Data`] if the source has no images or has bad files, [`ErrorKind::NotFound`] if it
/// does not exist, and [`ErrorKind::Usage`] if the destination holds something else. After any
/// error the destination holds the dataset that it held before, or none.
pub fn pack(source: impl AsRef<OsStr>, destination: impl AsRef<OsStr>, options: &Options) -> Result<Report> {
    pack_with_progress(source, destination, options, &())
}

/// As [`pack`], telling `progress` how it is getting on.
pub fn pack_with_progress(
    source: impl AsRef<OsStr>,
    destination: impl AsRef<OsStr>,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report> {
    options.check()?;
    let source = Store::new(source)?;
    let destination = Destination::examine(Store::new(destination)?, &source)?;
    let threads = options.threads.unwrap_or_else(|| source.concurrency());
    let mut found = shardpack_source::discover(&source, &options.source, threads, progress)?;
    let plan = Arc::new(Plan::new(&mut found, &destination.manifest, options)?);
    let job = format!(
        "{} with {}",
        printable(source.location().as_encoded_bytes()),
        Value::from(options.recorded())
    );
    destination.admit(&plan, &job)?;
    check_bad_files(&source, &mut found.skipped, plan.samples.len() as u64, options)?;

    let mut tally = destination.tally();
    if options.dry_run {
        let skipped = report::skipped(&mut found.skipped);
        let manifest = commit::foresee(&destination.manifest, &plan, &skipped);
        return Ok(Report::new(&manifest, &plan, found, skipped, &tally));
    }

    destination.claim(&plan, job)?;
    let built =
        Builder::new(&source, &plan, &destination.work, progress).build_all().and_then(|mut receipts| {
            found.skipped.extend(receipts.iter_mut().flat_map(|receipt| receipt.bad.drain(..)));
            let samples = receipts.iter().map(|receipt| receipt.index.samples()).sum();
            check_bad_files(&source, &mut found.skipped, samples, options).map(|()| receipts)
        });
    let receipts: Vec<Receipt> = built.or_else(|error| {
        // This job cannot succeed as it is, so it must not stand in the way of a mended one.
        if error.kind() == ErrorKind::Data {
            destination.work.release()?;
        }
        Err(error)
    })?;
    // Other readers begin with the training split.
    let (train, others): (Vec<_>, Vec<_>) =
        plan.splits.iter().partition(|split| split.name.starts_with("train"));
    let shards = train.into_iter().chain(others).flat_map(|split| split.shards.clone());
    shards.for_each(|shard| tally.merge(&receipts[shard].tally));
    let skipped = report::skipped(&mut found.skipped);
    let manifest = commit::commit(&destination, &plan, receipts, &skipped)?;
    Ok(Report::new(&manifest, &plan, found, skipped, &tally))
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
