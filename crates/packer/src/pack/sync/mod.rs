//! `--sync`: makes a dataset match its source. New samples are appended, and the shards that hold a
//! change are [rewritten](crate::rewrite).

mod compare;
mod matching;
mod planner;
pub(super) mod settings;

use std::sync::Arc;

use serde_json::Value;
use shardpack_format::manifest::{Generation, Input, Manifest};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Progress, Result};
use shardpack_source::Source;
use shardpack_storage::Store;

use self::planner::Planner;
use self::settings::{READING_OPTIONS, is_of_pack};
use super::draft;
use super::plan::{PackPlan, stores};
use crate::build::{Builder, group_by_split};
use crate::destination::claim::Job;
use crate::destination::{Destination, Outcome, Run};
use crate::options::Options;
use crate::report::{Packed, Report};
use crate::rewrite::Rewrite;
use crate::shard::stats::Stats;
use crate::{bad_files, kept};

struct Sync<'a> {
    destination: &'a Destination,
    tree: &'a Store,
    found: Source,
    /// For the samples that are added.
    additions: Arc<PackPlan>,
    rewrite: Rewrite,
    /// The generations that the source's samples are in.
    generations: Vec<u32>,
    stats: Stats,
}

pub(super) fn sync(
    tree: &Store,
    mut found: Source,
    destination: &Destination,
    catalog: &Catalog,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report> {
    let mut report = Report::begin(&destination.manifest, &found, options);
    let mut draft = draft::for_source(destination, &mut found, options)?;
    if bad_files::stop_the_run(&found.skipped, options) {
        return Err(bad_files::refuse(tree, &mut found.skipped, options));
    }
    let stores = stores(tree, &found);
    let mut plan = Planner::new(catalog, &found, &stores, &draft, options)?.plan(progress)?;
    found.skipped.append(&mut plan.skips);
    found.splits = plan.added;
    draft.kept.edits = plan.edits;
    let additions = Arc::new(PackPlan::new(tree, &mut found, draft, options));
    if bad_files::stop_the_run(&found.skipped, options) {
        return Err(bad_files::refuse(tree, &mut found.skipped, options));
    }
    let mut files = additions.files();
    let rewrite = Rewrite::plan(
        destination,
        catalog,
        plan.by_segment,
        &additions.draft.schema,
        options,
        &files,
    )?;
    files.extend(rewrite.files());
    plan.changes.rewritten_shards = rewrite.changed_shards();
    let has_changed_samples = !plan.changes.samples.is_empty();
    report.changes = Some(plan.changes);
    report.present_samples = plan.unchanged_samples;

    let job = Job {
        work: format!(
            "a sync with {}",
            Value::from(additions.draft.generation.options.clone())
        ),
        ..additions.job()
    };
    destination.admit(&job)?;
    let mut sync = Sync {
        destination,
        tree,
        found,
        additions,
        rewrite,
        generations: Vec::from_iter(plan.generations),
        stats: Stats::default(),
    };
    if !has_changed_samples && sync.is_described_already() {
        if !options.dry_run {
            destination.keep()?;
        }
        return Ok(report.unchanged(sync.found));
    }
    let mut manifest = sync.additions.expected_manifest();
    sync.rewrite.foresee(&mut manifest)?;
    if !options.dry_run {
        let run = destination.claim(Some(job), &files)?;
        let outcome = run.end_if_failed(sync.build(&run, progress))?;
        if sync.has_come_to_nothing(&outcome) {
            run.finish_unchanged()?;
            return Ok(report.unchanged(sync.found));
        }
        manifest = destination.commit(&run, outcome)?;
    }
    let new_generation = sync.additions.draft.generation.number;
    let mut report = report.finish(&manifest, sync.found, &sync.stats);
    report.packed = Packed {
        untiled_samples: report.packed.untiled_samples,
        ..Packed::of_generation(&manifest, Some(new_generation))
    };
    Ok(report)
}

impl Sync<'_> {
    fn related<'m>(&self, manifest: &'m Manifest) -> impl Iterator<Item = &'m Generation> {
        manifest
            .generations
            .iter()
            .filter(|it| self.generations.contains(&it.number))
    }

    /// Whether the dataset has the source's classes, and has kept its tables as they are now.
    fn is_described_already(&self) -> bool {
        let manifest = &self.destination.manifest;
        let draft = &self.additions.draft;
        let has_inputs = |generation: &Generation| {
            let is_kept = generation.inputs.iter().all(|input| input.kept.is_some());
            is_kept && kept::are_same(&generation.inputs, &draft.generation.inputs)
        };
        manifest.classes == draft.schema.classes
            && manifest.edits == draft.kept.edits
            && self
                .related(manifest)
                .filter(|it| is_of_pack(it))
                .last()
                .is_none_or(has_inputs)
    }

    /// Whether all that was to be added has turned out bad, and nothing else has changed.
    fn has_come_to_nothing(&self, outcome: &Outcome) -> bool {
        outcome.manifest.splits == self.destination.manifest.splits && self.is_described_already()
    }

    fn build(&mut self, run: &Run, progress: &dyn Progress) -> Result<Outcome> {
        let additions = &self.additions;
        let built = Builder::new(additions.clone(), progress).build(run)?;
        let skips = &mut self.found.skipped;
        let splits = group_by_split(built, &additions.partition.splits, skips, &mut self.stats);
        let mut outcome = additions.draft.finish(splits, run)?;
        self.describe_source(&mut outcome.manifest);
        let skips = &mut self.found.skipped;
        self.rewrite
            .build(run, &mut outcome, skips, &mut self.stats, progress)?;
        if bad_files::stop_the_run(skips, &additions.options) {
            return Err(bad_files::refuse(self.tree, skips, &additions.options));
        }

        // `validate --source` asks the newest generation what was left out.
        let mut draft = additions.draft.clone();
        draft.record_skips(&mut self.found);
        let is_own = |it: &&mut Generation| {
            it.number == draft.generation.number || self.generations.contains(&it.number)
        };
        for generation in outcome.manifest.generations.iter_mut().filter(is_own) {
            generation.skipped.clear();
            generation.skipped_counts.clear();
        }
        if let Some(newest) = outcome.manifest.generations.iter_mut().rev().find(is_own) {
            newest.skipped = draft.generation.skipped;
            newest.skipped_counts = draft.generation.skipped_counts;
        }
        kept::add_copies(&mut outcome, self.destination, run, &|input| {
            kept::read_again(&self.found, input)
        })?;
        Ok(outcome)
    }

    /// Every sample of the source is now as its present tables say, whichever run has packed it.
    fn describe_source(&self, manifest: &mut Manifest) {
        let now = &self.additions.draft.generation;
        let earlier = Vec::from_iter(
            self.destination
                .manifest
                .generations
                .iter()
                .flat_map(|it| &it.inputs),
        );
        let with_copy = |input: &Input| {
            let same = earlier
                .iter()
                .find(|other| other.hash == input.hash && other.kept.is_some());
            Input {
                kept: same.and_then(|same| same.kept.clone()),
                ..input.clone()
            }
        };
        for generation in &mut manifest.generations {
            let is_of_source =
                self.generations.contains(&generation.number) && is_of_pack(generation);
            if !is_of_source && generation.number != now.number {
                continue;
            }
            generation.inputs = now.inputs.iter().map(with_copy).collect();
            generation.outside.clone_from(&now.outside);
            if now.objects.is_some() {
                generation.objects.clone_from(&now.objects);
            }
            for name in READING_OPTIONS {
                generation.options.remove(name);
                generation.options.extend(
                    now.options
                        .get(name)
                        .map(|value| (name.into(), value.clone())),
                );
            }
        }
    }
}
