//! Changes packed samples. `edit` and `pack --sync` are two planners for this one job.
//!
//! Shards stay true by themselves, since other programs read them with no index and a dropped image
//! must really be gone. So each shard that holds a change is written again under a new name, and
//! its segment gets a new index. All other shards stay.

mod objects;
mod shards;
mod summary;

use std::collections::BTreeSet;
use std::sync::Arc;

use shardpack_format::manifest::{Manifest, Segment, Shard};
use shardpack_format::{index, names};
use shardpack_reader_core::Catalog;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Progress, Result, parallel_map};
use shardpack_source::Skip;
use shardpack_storage::Spill;

use self::shards::{Fate, SegmentPlan};
use crate::build::Builder;
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::index_file;
use crate::options::Options;
use crate::shard::piece::{Schema, Shards};
use crate::shard::stats::Stats;

pub(crate) use self::shards::{Change, SegmentChanges};
pub(crate) use self::summary::ChangeKind;
pub use self::summary::{ChangedSample, Changes};

pub(crate) struct Rewrite {
    catalog: Catalog,
    /// Each with the name of its new index.
    plans: Vec<(Arc<SegmentPlan>, String)>,
}

impl Rewrite {
    /// `other_files` are the names that the run writes besides.
    pub(crate) fn plan(
        destination: &Destination,
        catalog: &Catalog,
        changes: Vec<SegmentChanges>,
        schema: &Schema,
        options: &Options,
        other_files: &[String],
    ) -> Result<Self> {
        let mut used = destination.used();
        used.extend(other_files.iter().map(String::as_str));
        let mut plans = Vec::new();
        for of_segment in changes.into_iter().filter(|it| !it.changes.is_empty()) {
            let index_path = used.take(&names::index(&of_segment.split, 1));
            let plan = SegmentPlan::new(catalog, of_segment, schema, options, &mut |name| {
                used.take(name)
            })?;
            plans.push((Arc::new(plan), index_path));
        }
        let catalog = catalog.clone();
        Ok(Self { catalog, plans })
    }

    /// The names that it would write.
    pub(crate) fn files(&self) -> Vec<String> {
        let mut files = Vec::new();
        for (plan, index_path) in &self.plans {
            files.extend(plan.partition.shards.iter().map(|shard| shard.path.clone()));
            files.push(index_path.clone());
        }
        files
    }

    /// How many shards it writes again or removes.
    pub(crate) fn changed_shards(&self) -> usize {
        let fates = self.plans.iter().flat_map(|(plan, _)| &plan.fates);
        fates.filter(|fate| !matches!(fate, Fate::Kept(_))).count()
    }

    /// Changes a manifest as a run would if no file turned out bad, less the hashes.
    pub(crate) fn foresee(&self, manifest: &mut Manifest) -> Result<()> {
        for (plan, _) in &self.plans {
            let mut planned = plan.partition.shards.iter();
            replace_shards(segment_of(manifest, plan), plan, |old| {
                let shard = planned.next()?;
                let samples = shard.samples.len() as u64;
                Some(Shard {
                    path: shard.path.clone(),
                    samples,
                    bytes: shard.bytes,
                    ..old
                })
            });
        }
        manifest.fingerprint.clear();
        self.remove_empty_parts(manifest)
    }

    /// Writes the new shards and indexes, and puts them in the outcome. `skips` gets the bad files.
    pub(crate) fn build(
        &self,
        run: &Run,
        outcome: &mut Outcome,
        skips: &mut Vec<Skip>,
        stats: &mut Stats,
        progress: &dyn Progress,
    ) -> Result<()> {
        for (plan, index_path) in &self.plans {
            let mut built = Builder::new(plan.clone(), progress).build(run)?;
            let mut voc_names = BTreeSet::new();
            for (_, contents) in &mut built {
                skips.append(&mut contents.bad);
                stats.merge(&contents.stats);
                voc_names.append(&mut contents.stats.voc_names);
            }
            objects::add_voc_names(&mut outcome.manifest, plan.segment.generation, voc_names);
            write_segment(run, outcome, plan, built, index_path)?;
        }
        self.remove_empty_parts(&mut outcome.manifest)?;
        objects::keep_labels(&self.catalog, &mut outcome.manifest)
    }

    fn remove_empty_parts(&self, manifest: &mut Manifest) -> Result<()> {
        for split in manifest.splits.values_mut() {
            split.segments.retain(|segment| !segment.shards.is_empty());
        }
        manifest
            .splits
            .retain(|_, split| !split.segments.is_empty());
        if manifest.splits.is_empty() {
            let error =
                Error::usage("no sample would be left").at(self.catalog.store().to_string());
            return Err(error.remedy("to be rid of the dataset, remove its folder"));
        }
        let in_use = BTreeSet::from_iter(manifest.segments().map(|segment| segment.generation));
        manifest
            .generations
            .retain(|generation| in_use.contains(&generation.number));
        Ok(())
    }
}

fn segment_of<'m>(manifest: &'m mut Manifest, plan: &SegmentPlan) -> &'m mut Segment {
    let split = manifest.splits.get_mut(&plan.of.split);
    &mut split
        .expect("the plan was made from this manifest")
        .segments[plan.of.segment]
}

/// `next` gives each rewritten shard in turn, from the one that it replaces.
fn replace_shards(
    segment: &mut Segment,
    plan: &SegmentPlan,
    mut next: impl FnMut(Shard) -> Option<Shard>,
) {
    for (old, fate) in std::mem::take(&mut segment.shards)
        .into_iter()
        .zip(&plan.fates)
    {
        segment.shards.extend(match fate {
            Fate::Kept(_) => Some(old),
            Fate::Rewritten => next(old),
            Fate::Removed => None,
        });
    }
}

fn write_segment(
    run: &Run,
    outcome: &mut Outcome,
    plan: &SegmentPlan,
    built: Shards,
    index_path: &str,
) -> Result<()> {
    let segment = segment_of(&mut outcome.manifest, plan);
    let mut new_shards = built.iter();
    replace_shards(segment, plan, |old| {
        let (file, contents) = new_shards.next()?;
        Some(Shard {
            path: file.path.clone(),
            samples: contents.index.samples(),
            bytes: file.bytes,
            blake3: file.blake3.clone(),
            ..old
        })
    });
    if segment.shards.is_empty() {
        return Ok(());
    }

    let spill = Spill::default();
    let kept_entries = parallel_map(&plan.fates, cores(), |fate| {
        let mut entries = index::Builder::default();
        if let Fate::Kept(positions) = fate {
            for (position, row) in positions.clone().zip(plan.index.rows(positions.clone())?) {
                entries.push_copy(&plan.index, position, row)?;
            }
            entries.compact();
            entries.entry_points().move_out(|bytes| spill.keep(bytes))?;
        }
        Ok(entries)
    })?;
    let mut whole = index::Builder::default();
    let mut built = built.into_iter();
    for (fate, entries) in plan.fates.iter().zip(kept_entries) {
        whole.append(entries, 0);
        if let Fate::Rewritten = fate
            && let Some((file, contents)) = built.next()
        {
            whole.append(contents.index, 0);
            outcome.files.push(file);
        }
    }
    let layout = whole.finish()?;
    let file = index_file::write(
        run,
        NewFile::new(index_path, index_file::digest(&layout)),
        &layout,
    )?;
    segment.index = index_file::record(&file, &layout);
    outcome.files.push(file);
    Ok(())
}
