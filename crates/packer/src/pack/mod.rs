//! One pack from start to end.

mod append;
mod draft;
mod encode;
mod parts;
mod plan;
mod repair;
mod rerun;
mod sync;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::sync::Arc;

use shardpack_runtime::memory::release_memory;
use shardpack_runtime::{Error, ErrorExt, Progress, Result};
use shardpack_source::{Skip, Source, new_warning};
use shardpack_storage::{Store, StoreExt};

use self::plan::PackPlan;
use crate::build::{Builder, MAX_BAD_FILES, group_by_split, has_samples};
use crate::destination::claim::Job;
use crate::destination::{Destination, Run};
use crate::draft::HOW_TO_ADD_ENTRY_POINTS;
use crate::options::{Mode, Options};
use crate::report::Report;
use crate::shard::stats::Stats;
use crate::{bad_files, kept};

/// A pack that is known to fail still reads a source up to this size, to report all its faults at
/// once.
const MAX_BYTES_TO_CHECK: u64 = 1 << 30;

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
    let source = Store::new(source)?;
    let destination = Store::new(destination)?;
    pack_stores(&source, &destination, options, &())
}

/// As [`pack`], for stores that were opened with settings of their own, telling `progress` how it
/// is getting on.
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
    let destination = Destination::open_unless(destination, options.dry_run)?.check_unused()?;
    let mut options = Cow::Borrowed(options);
    if options.sync {
        options = Cow::Owned(sync::settings::inherited(&destination.manifest, &options));
    }
    let options = &*options;
    let tree = shardpack_source::open_tree(source, progress)?;
    let threads = options.threads.unwrap_or_else(|| tree.concurrency());
    let mut found =
        shardpack_source::discover(&tree, &options.source, options.seed, threads, progress)?;
    release_memory();
    if let Some(catalog) = destination.catalog().filter(|_| options.sync) {
        return sync::sync(&tree, found, &destination, catalog, options, progress);
    }
    let mut report = Report::begin(&destination.manifest, &found, options);
    if options.repair {
        report.repaired = repair::repair(&tree, &found, &destination, options, progress)?;
        report.unchanged = report.repaired.is_empty();
        return Ok(report);
    }

    let draft = draft::for_source(&destination, &mut found, options)?;
    if options.append
        && let Some(catalog) = destination.catalog()
    {
        report.present_samples = append::drop_known(catalog, &mut found)?;
    }
    let plan = Arc::new(PackPlan::new(&tree, &mut found, draft, options));
    release_memory();
    let pack = Pack {
        destination,
        tree,
        options,
        found,
        report,
        progress,
    };
    pack.run(plan)
}

/// A pack whose source has been listed.
struct Pack<'a> {
    destination: Destination,
    tree: Store,
    options: &'a Options,
    /// What is known of the source. Its samples have gone into the plan.
    found: Source,
    report: Report,
    progress: &'a dyn Progress,
}

impl Pack<'_> {
    fn run(mut self, plan: Arc<PackPlan>) -> Result<Report> {
        let job = plan.job();
        if !self.options.overwrite {
            self.destination.admit(&job)?;
        }
        if self.must_fail(!plan.samples.is_empty()) {
            let more = find_bad_files(&plan, &self.found.skipped, self.progress)?;
            self.found.skipped.extend(more);
            return Err(self.refuse_bad_files());
        }
        if plan.samples.is_empty() || self.is_packed_already(&plan)? {
            if !self.options.dry_run {
                self.destination.keep()?;
            }
            return Ok(self.report.unchanged(self.found));
        }
        self.check_splits_are_new(&plan)?;

        let destination = &self.destination;
        let stats = match destination.catalog() {
            Some(catalog) => Stats::of_dataset(catalog, &plan.draft.kept),
            None => Stats::default(),
        };
        if self.options.dry_run {
            destination.check_free(&plan.files())?;
            return Ok(self.report_plan(&plan, &stats));
        }
        let had_other_source = |earlier: &Job| job.resumes(earlier) && job.state != earlier.state;
        if destination.unfinished_jobs().any(had_other_source) {
            let message = "the source has changed since the unfinished run; \
                           only the shards whose files are the same were kept";
            let warning = new_warning("source-changed", message.into());
            self.found.warnings.push(warning);
        }
        let run = destination.claim(Some(job), &plan.files())?;
        if self.options.plan_only {
            run.end_if_failed(parts::publish(destination, &run, &plan))?;
            return Ok(self.report_plan(&plan, &stats));
        }
        self.build_and_commit(&run, plan, stats)
    }

    /// Whether bad files stop the pack, or the dataset would have nothing of the source.
    fn must_fail(&self, has_new_samples: bool) -> bool {
        let has_nothing = !has_new_samples && self.report.present_samples == 0;
        has_nothing || bad_files::stop_the_run(&self.found.skipped, self.options)
    }

    fn refuse_bad_files(&mut self) -> Error {
        bad_files::refuse(&self.tree, &mut self.found.skipped, self.options)
    }

    /// A split of the plan that should be new, and that the dataset has.
    fn clashing_split<'p>(&self, plan: &'p PackPlan) -> Option<&'p str> {
        if self.options.mode() != Mode::Add {
            return None;
        }
        let existing = &self.destination.manifest.splits;
        let mut names = plan.partition.splits.iter().map(|split| &*split.name);
        names.find(|&name| existing.contains_key(name))
    }

    fn check_splits_are_new(&self, plan: &PackPlan) -> Result<()> {
        let Some(split) = self.clashing_split(plan) else {
            return Ok(());
        };
        let cause = format!(
            "it holds a dataset with the split {split} already, from other files or options"
        );
        let remedy = "pass --sync to make it match the source, --append to add the new files, \
                      --overwrite to replace it, or --split to name a new split";
        let mut error = self.destination.refuse(&cause);
        if plan
            .draft
            .entry_point_warning(self.options.entry_points)
            .is_some()
        {
            error = error.remedy(HOW_TO_ADD_ENTRY_POINTS);
        }
        Err(error.remedy(remedy))
    }

    /// Whether the pack would only write what is there. If so, the report counts those samples.
    fn is_packed_already(&mut self, plan: &Arc<PackPlan>) -> Result<bool> {
        let destination = &self.destination;
        // Only a change of the dataset can remove the files of a job that is to be discarded.
        let may_keep = self.options.overwrite
            && destination.catalog().is_some()
            && !destination.has_unfinished_files();
        let may_repeat = may_keep || self.clashing_split(plan).is_some();
        if !may_repeat || self.options.dry_run {
            return Ok(false);
        }
        if !rerun::is_packed(destination, plan, &mut self.found.skipped, self.progress)? {
            return Ok(false);
        }
        // Not the plan's number, which has the bad files too.
        let planned = plan.partition.splits.iter();
        let splits = planned.filter_map(|split| destination.manifest.splits.get(&split.name));
        let shards = splits.flat_map(|split| split.shards());
        self.report.present_samples = shards.map(|shard| shard.samples).sum();
        Ok(true)
    }

    fn report_plan(self, plan: &PackPlan, stats: &Stats) -> Report {
        let manifest = plan.expected_manifest();
        self.report.finish(&manifest, self.found, stats)
    }

    /// Builds what the claim's plan still lacks, and commits.
    fn build_and_commit(
        mut self,
        run: &Run,
        plan: Arc<PackPlan>,
        mut stats: Stats,
    ) -> Result<Report> {
        let builder = Builder::new(plan.clone(), self.progress);
        let built = run.end_if_failed(builder.build(run))?;
        self.report.resumed_shards = builder.resumed_shards();
        let skips = &mut self.found.skipped;
        let splits = group_by_split(built, &plan.partition.splits, skips, &mut stats);
        let mut draft = plan.draft.clone();
        // The samples make room for the index.
        drop(builder);
        drop(plan);
        release_memory();

        let has_new_samples = has_samples(&splits);
        if self.must_fail(has_new_samples) {
            return Err(run.end_with(self.refuse_bad_files()));
        }
        if !has_new_samples {
            run.finish_unchanged()?;
            return Ok(self.report.unchanged(self.found));
        }
        draft.record_skips(&mut self.found);
        let mut outcome = run.end_if_failed(draft.finish(splits, run))?;
        let read = |input: &_| kept::read_again(&self.found, input);
        run.end_if_failed(kept::add_copies(
            &mut outcome,
            &self.destination,
            run,
            &read,
        ))?;
        let manifest = self.destination.commit(run, outcome)?;
        Ok(self.report.finish(&manifest, self.found, &stats))
    }
}

/// The bad files that only reading shows, if there is little to read.
fn find_bad_files(
    plan: &Arc<PackPlan>,
    known: &[Skip],
    progress: &dyn Progress,
) -> Result<Vec<Skip>> {
    let known_bad = known.iter().filter(|skip| skip.kind.is_bad()).count();
    let is_too_much = plan.source_bytes() > MAX_BYTES_TO_CHECK || known_bad > MAX_BAD_FILES;
    if plan.options.dry_run || is_too_much {
        return Ok(Vec::new());
    }
    let builder = Builder::new(plan.clone(), progress);
    let by_shard = builder.map_shards("checking", &plan.partition.shards, |_, shard| {
        let (_, contents) = builder.dry_build(shard)?;
        Ok(contents.bad)
    })?;
    Ok(by_shard.concat())
}
