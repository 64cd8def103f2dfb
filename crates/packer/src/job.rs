//! One pack from start to end.

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use shardpack_format::manifest::Input;
use shardpack_source::{Sample, Skip, Source, Warning};
use shardpack_storage::{Error, Progress, Result, Store, printable, release_memory};

use crate::build::{Builder, MOST_BAD_FILES};
use crate::destination::Destination;
use crate::edition::{Edition, Mode, Shards, Wish};
use crate::options::check_split_name;
use crate::plan::{Plan, PlannedSplit};
use crate::tally::Tally;
use crate::{Options, Report, append, parts, repair, report, rerun};

/// A pack that is known to fail still reads a source up to this size, to report all its faults at once.
const MOST_BYTES_TO_SURVEY: u64 = 1 << 30;

/// Packs the tree or archive at `source` into a dataset at `destination`. The source is only read.
///
/// # Errors
///
/// [`crate::ErrorKind::Data`] if the source has no images or has bad files, [`crate::ErrorKind::NotFound`] if it
/// does not exist, and [`crate::ErrorKind::Usage`] if the destination holds something else. After any
/// error the destination holds the old dataset or the new one, whole, and the same call goes on from there.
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
    Destination::check_outside(destination, source)?;
    if let Some(part) = options.part {
        return parts::build(source, destination, part, options, progress);
    }
    let mut destination =
        if options.dry_run { Destination::look(destination) } else { Destination::open(destination) }?
            .check_unused()?;
    let tree = shardpack_source::open_tree(source, progress)?;
    let threads = options.threads.unwrap_or_else(|| tree.concurrency());
    let mut found = shardpack_source::discover(&tree, &options.source, options.seed, threads, progress)?;
    release_memory();
    let mut report = Report::begin(&destination.manifest, &found, options);
    if options.repair {
        report.repaired = repair::repair(&tree, &found, &mut destination, options, progress)?;
        report.unchanged = report.repaired.is_empty();
        return Ok(report);
    }

    let edition = edition(&destination, &mut found, options)?;
    if let Some(catalog) = destination.catalog.as_ref().filter(|_| options.append) {
        report.present = append::drop_known(catalog, &mut found)?;
    }
    let plan = Arc::new(Plan::new(&tree, &mut found, edition, options));
    release_memory();
    let job = plan.job();
    if !options.overwrite {
        destination.admit(&job)?;
    }
    if has_bad_files(&found.skipped, options) || plan.samples.is_empty() && report.present == 0 {
        found.skipped.extend(survey(&plan, &found.skipped, progress)?);
        return Err(refuse(&tree, &mut found.skipped, options));
    }
    let taken = plan
        .splits
        .iter()
        .find(|split| options.mode() == Mode::Add && destination.manifest.splits.contains_key(&split.name));
    let may_repeat = taken.is_some() || options.overwrite && destination.catalog.is_some();
    if plan.samples.is_empty()
        || may_repeat
            && !options.dry_run
            && rerun::is_packed(&destination, &plan, &mut found.skipped, progress)?
    {
        if !plan.samples.is_empty() {
            // Not the plan's number, which has the bad files too.
            let splits = plan.splits.iter().filter_map(|split| destination.manifest.splits.get(&split.name));
            report.present = splits.flat_map(|split| split.shards()).map(|shard| shard.samples).sum();
        }
        return if options.dry_run { Ok(()) } else { destination.keep() }.map(|()| report.unchanged(found));
    }
    if let Some(split) = taken {
        let cause =
            format!("it holds a dataset with the split {} already, from other files or options", split.name);
        return Err(destination.refuse(
            cause,
            "pass --append to add the new files, --overwrite to replace it, or --split to name a new split",
        ));
    }

    let tally = destination
        .catalog
        .as_ref()
        .map(|catalog| Tally::of_dataset(catalog, &plan.edition.kept))
        .unwrap_or_default();
    if options.dry_run {
        destination.check_free(&plan.files())?;
        return Ok(report.conclude(&plan.foresee(), found, &tally));
    }
    if destination
        .claim
        .job
        .as_ref()
        .is_some_and(|earlier| job.resumes(earlier) && job.state != earlier.state)
    {
        let message = "the source has changed since the unfinished run; only the shards whose files are the same were kept";
        found.warnings.push(Warning { code: "source-changed", message: message.into() });
    }
    destination.claim(Some(job.clone()), plan.files())?;
    if options.plan_only {
        parts::publish(&destination, &plan, &job)?;
        return Ok(report.conclude(&plan.foresee(), found, &tally));
    }
    complete(destination, plan, found, report, tally, progress)
}

/// Builds what the claim's plan still lacks, and commits.
fn complete(
    destination: Destination,
    plan: Arc<Plan>,
    mut found: Source,
    mut report: Report,
    mut tally: Tally,
    progress: &dyn Progress,
) -> Result<Report> {
    let (builder, staging) = (Builder::new(&plan, progress), destination.staging());
    let built = builder.build(&Vec::from_iter(&plan.shards), staging);
    report.resumed_shards = builder.resumed.load(Ordering::Relaxed);
    let splits = built.map(|built| gather(built, &plan.splits, &mut found.skipped, &mut tally));
    // The samples make room for the index.
    let (tree, options, mut edition) = (plan.stores[0].clone(), &plan.options.clone(), plan.edition.clone());
    drop(builder);
    drop(plan);
    release_memory();
    let outcome = splits.and_then(|splits| {
        let is_empty = is_empty(&splits);
        if has_bad_files(&found.skipped, options) || is_empty && report.present == 0 {
            return Err(refuse(&tree, &mut found.skipped, options));
        }
        edition.record_skips(&report::skipped(&mut found.skipped));
        (!is_empty)
            .then(|| edition.conclude(splits, |path, fill| Ok(staging.write(path, fill)?.0)))
            .transpose()
    });
    match destination.release_if_hopeless(outcome)? {
        Some(outcome) => Ok(report.conclude(&destination.commit(outcome)?, found, &tally)),
        None => destination.keep().map(|()| report.unchanged(found)),
    }
}

/// How the source fits into the destination. The samples' labels become the dataset's.
fn edition(destination: &Destination, found: &mut Source, options: &Options) -> Result<Edition> {
    let splits: Vec<&str> = found.splits.iter().map(|split| split.name.as_str()).collect();
    splits.iter().try_for_each(|split| check_split_name(split))?;
    let wish = Wish {
        mode: options.mode(),
        splits: &splits,
        format: options.format,
        zstd: options.zstd,
        multi_label: found.multi_label,
        mixed: !options.no_shuffle,
    };
    let mut edition = Edition::new(destination, &wish, &[])?;
    let ids = edition.add_classes(&found.classes, found.numbered)?;
    for split in found.splits.iter_mut().filter(|_| !ids.iter().copied().eq(0..ids.len() as u32)) {
        let renumbered = |mut sample| {
            renumber(&mut sample, &ids);
            sample
        };
        split.samples = split.samples.iter().map(renumbered).collect();
    }

    let generation = &mut edition.generation;
    generation.options = options.recorded(&edition.style);
    generation.inputs = found
        .inputs
        .iter()
        .map(|input| Input { path: printable(&input.path), hash: format!("{:032x}", input.hash) })
        .collect();
    let files = found.splits.iter().flat_map(|split| split.samples.iter()).flat_map(|sample| sample.files);
    let folder_name = |number| {
        files
            .clone()
            .find(|file| usize::from(file.folder) == number)?
            .path
            .split(|&byte| byte == b'/')
            .next()
            .map(printable)
    };
    generation.outside = (1..=found.folders.len()).filter_map(folder_name).collect();
    let differs = |name: &&str| {
        edition
            .kept
            .generations
            .last()
            .is_some_and(|last| last.options.get(*name) != generation.options.get(*name))
    };
    if let Some(name) = ["max_side", "image_format", "quality", "tile_jpeg"].into_iter().find(differs) {
        let message = format!(
            "--{} is not what it was for the samples that the dataset has already",
            name.replace('_', "-")
        );
        found.warnings.push(Warning { code: "other-options", message });
    }
    Ok(edition)
}

pub(crate) fn renumber(sample: &mut Sample, ids: &[u32]) {
    sample.labels.iter_mut().for_each(|id| *id = ids[*id as usize]);
    sample.labels.sort_unstable();
}

/// Sorts built shards into their splits, and notes their bad files and their tallies.
pub(crate) fn gather(
    mut built: Shards,
    splits: &[PlannedSplit],
    skips: &mut Vec<Skip>,
    tally: &mut Tally,
) -> Vec<(String, Shards)> {
    skips.extend(built.iter_mut().flat_map(|(_, contents)| contents.bad.drain(..)));
    let mut built = built.into_iter();
    let splits: Vec<_> = splits
        .iter()
        .map(|split| (split.name.clone(), built.by_ref().take(split.shards.len()).collect()))
        .collect();
    tally.merge_splits(&splits);
    splits
}

pub(crate) fn is_empty(splits: &[(String, Shards)]) -> bool {
    splits.iter().flat_map(|(_, shards)| shards).all(|(_, contents)| contents.index.samples() == 0)
}

pub(crate) fn has_bad_files(skips: &[Skip], options: &Options) -> bool {
    !options.skip_bad && skips.iter().any(|skip| skip.kind.is_bad())
}

/// The bad files that only reading shows, if there is little to read.
fn survey(plan: &Arc<Plan>, known: &[Skip], progress: &dyn Progress) -> Result<Vec<Skip>> {
    if plan.options.dry_run
        || plan.source_bytes() > MOST_BYTES_TO_SURVEY
        || known.iter().filter(|skip| skip.kind.is_bad()).count() > MOST_BAD_FILES
    {
        return Ok(Vec::new());
    }
    let builder = Builder::new(plan, progress);
    Ok(builder
        .each("checking", &Vec::from_iter(&plan.shards), |shard| Ok(builder.rehearse(shard)?.1.bad))?
        .concat())
}

pub(crate) fn refuse(source: &Store, skips: &mut [Skip], options: &Options) -> Error {
    skips.sort_by(|a, b| a.path.cmp(&b.path));
    let bad = skips.iter().filter(|skip| skip.kind.is_bad());
    match bad.clone().count() {
        0 => Error::data("none of its images is a sample in this layout")
            .at(source.to_string())
            .remedy("choose another with --layout"),
        _ if options.skip_bad => Error::data(format!(
            "nothing is left to pack, as every image is bad:{}",
            report::list(source, bad)
        )),
        1 => report::refuse_bad(source, "1 file", bad),
        count => report::refuse_bad(source, &format!("{count} files"), bad),
    }
}
