//! Says what becomes of each packed sample, and which of the source's are added.

mod placing;
mod removals;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use shardpack_format::manifest::{Edit, Generation};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorExt, Progress, Result, Unit, parallel_map, printable};
use shardpack_source::{Sample, Skip, Source, Split};
use shardpack_storage::{Store, StoreExt};

use self::placing::Replacement;
use super::compare::Comparer;
use super::matching::{Counterpart, Found, Matching, sample_at};
use super::settings::{self, READING_OPTIONS};
use crate::draft::ManifestDraft;
use crate::options::Options;
use crate::pack::append::{PackedSegment, related_segments};
use crate::pack::plan::check_limits;
use crate::rewrite::{Change, ChangeKind, Changes, SegmentChanges};
use crate::{edits, kept};

/// Samples that one thread compares in a row on a disk.
const DISK_RUN_SAMPLES: usize = 64;

pub(super) struct SyncPlan {
    pub(super) by_segment: Vec<SegmentChanges>,
    pub(super) added: Vec<Split>,
    pub(super) changes: Changes,
    pub(super) unchanged_samples: u64,
    /// The generations that the source's samples are in.
    pub(super) generations: BTreeSet<u32>,
    pub(super) edits: Vec<Edit>,
    pub(super) skips: Vec<Skip>,
}

pub(super) struct Planner<'a> {
    catalog: &'a Catalog,
    source: &'a Source,
    stores: &'a [Store],
    draft: &'a ManifestDraft,
    options: &'a Options,
    segments: Vec<PackedSegment<'a>>,
    generations: Vec<&'a Generation>,
    held_out: BTreeSet<String>,
    /// The positions of the dataset's edits, by path.
    edits: HashMap<&'a str, usize>,
}

/// How a packed sample compares with the source's at the same path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Same,
    OtherLabels,
    Different,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        catalog: &'a Catalog,
        source: &'a Source,
        stores: &'a [Store],
        draft: &'a ManifestDraft,
        options: &'a Options,
    ) -> Result<Self> {
        let manifest = catalog.manifest();
        let mut segments = related_segments(catalog, source)?;
        let is_related = |generation: &&Generation| {
            segments
                .iter()
                .any(|it| it.record.generation == generation.number)
        };
        let generations = Vec::from_iter(manifest.generations.iter().filter(is_related));
        let held_out = settings::held_out_splits(&generations, options);
        if let Some(only) = &options.source.split {
            segments.retain(|segment| segment.split == only || held_out.contains(segment.split));
        }
        if let Some(latest) = generations
            .iter()
            .rev()
            .find(|it| settings::is_of_pack(it))
            .filter(|_| !options.force)
        {
            let checked =
                settings::check_none_is_missing(&latest.options, &draft.generation.options);
            checked.map_err(|error| error.at(catalog.store().to_string()))?;
        }
        let edits = edits::by_path(manifest, source);
        Ok(Self {
            catalog,
            source,
            stores,
            draft,
            options,
            segments,
            generations,
            held_out,
            edits,
        })
    }

    pub(super) fn plan(&self, progress: &dyn Progress) -> Result<SyncPlan> {
        let all_edits = &self.catalog.manifest().edits;
        let mut drops = Vec::from_iter(self.edits.values().map(|&at| (at, &all_edits[at])));
        drops.retain(|(_, edit)| edit.classes.is_none());
        drops.sort_unstable_by_key(|(at, _)| *at);
        let matching = Matching::new(&self.segments, &drops, self.source, self.stores)?;
        if !self.options.force {
            let checked = removals::check(&self.segments, &matching);
            checked.map_err(|error| error.at(self.stores[0].to_string()))?;
        }
        let mut plan = SyncPlan {
            by_segment: Vec::new(),
            added: Vec::new(),
            changes: Changes::default(),
            unchanged_samples: 0,
            generations: self
                .segments
                .iter()
                .map(|it| it.record.generation)
                .collect(),
            edits: all_edits.clone(),
            skips: Vec::new(),
        };
        for &(at, found) in &matching.moved_drops {
            let followed =
                self.follow_edit(&mut plan.edits[at], &mut sample_at(self.source, found));
            plan.skips.extend(followed.err());
        }

        let samples = self
            .source
            .splits
            .iter()
            .flat_map(|split| split.samples.iter());
        let bytes = samples
            .flat_map(|sample| sample.files)
            .map(|file| file.bytes)
            .sum();
        progress.begin("comparing", Unit::Bytes(bytes));
        let mut replacements = Vec::new();
        for (at, counterparts) in matching.counterparts.iter().enumerate() {
            let likenesses = self.compare(&self.segments[at], counterparts, progress)?;
            self.decide(at, counterparts, &likenesses, &mut plan, &mut replacements)?;
        }
        self.place(replacements, &matching.new, &mut plan)?;
        Ok(plan)
    }

    /// One for each sample. One that the source lacks at its path is different.
    fn compare(
        &self,
        segment: &PackedSegment<'_>,
        counterparts: &[Counterpart],
        progress: &dyn Progress,
    ) -> Result<Vec<Likeness>> {
        let now = &self.draft.generation;
        let has_same_inputs = self.generation_of(segment).is_some_and(|before| {
            let is_same = |name: &&str| before.options.get(*name) == now.options.get(*name);
            READING_OPTIONS.iter().all(is_same) && kept::are_same(&before.inputs, &now.inputs)
        });
        let comparer = Comparer {
            stores: self.stores,
            dataset: &self.catalog.dataset(Some(segment.split))?,
            index: &segment.index,
            trusts_sizes: self.options.trust_sizes,
            has_same_inputs,
            progress,
        };
        let tree = &self.stores[0];
        let run_samples = if tree.is_remote() {
            1
        } else {
            DISK_RUN_SAMPLES
        };
        let runs = Vec::from_iter(
            counterparts
                .chunks(run_samples)
                .zip((0..).step_by(run_samples)),
        );
        let threads = self.options.threads.unwrap_or_else(|| tree.concurrency());
        let by_run = parallel_map(&runs, threads, |&(run, start)| {
            let mut likenesses = Vec::with_capacity(run.len());
            for (position, counterpart) in (start..).zip(run) {
                let Counterpart::AtSamePath(found) = *counterpart else {
                    likenesses.push(Likeness::Different);
                    continue;
                };
                let sample = sample_at(self.source, found);
                likenesses.push(if !comparer.is_same(position, &sample)? {
                    Likeness::Different
                } else if segment.index.labels(position)? == sample.labels {
                    Likeness::Same
                } else {
                    Likeness::OtherLabels
                });
            }
            Ok(likenesses)
        })?;
        Ok(by_run.concat())
    }

    fn generation_of(&self, segment: &PackedSegment<'_>) -> Option<&Generation> {
        self.generations
            .iter()
            .copied()
            .find(|it| it.number == segment.record.generation)
    }

    /// Plans the drops and the new labels of one segment, and gathers its other changes.
    fn decide(
        &self,
        at: usize,
        counterparts: &[Counterpart],
        likenesses: &[Likeness],
        plan: &mut SyncPlan,
        replacements: &mut Vec<Replacement>,
    ) -> Result<()> {
        let segment = &self.segments[at];
        let index = &segment.index;
        let mut changes = BTreeMap::new();
        for ((position, &counterpart), &likeness) in (0..).zip(counterparts).zip(likenesses) {
            let (found, has_moved) = match counterpart {
                Counterpart::AtSamePath(found) => (found, false),
                Counterpart::Moved(found) => (found, true),
                Counterpart::Unknown => continue,
                Counterpart::Gone => {
                    changes.insert(position, Change::Drop);
                    plan.changes
                        .note(ChangeKind::Removed, segment.split, &index.key(position)?);
                    continue;
                }
            };
            let split = self.split_for(segment, found);
            if likeness == Likeness::Same && split == segment.split {
                plan.unchanged_samples += 1;
                continue;
            }
            let mut sample = sample_at(self.source, found);
            if likeness == Likeness::OtherLabels && split == segment.split {
                changes.insert(position, Change::Relabel(sample.labels));
                let key = index.key(position)?;
                plan.changes.note(ChangeKind::Relabelled, split, &key);
                continue;
            }
            if let Err(skip) = check_limits(&sample) {
                plan.skips.push(skip);
                continue;
            }
            let old_path = index
                .sources(position)?
                .first()
                .map(|first| printable(&first.path));
            let edit = old_path.and_then(|path| self.edits.get(path.as_str()));
            if let Some(edit) = edit
                .map(|&at| &mut plan.edits[at])
                .filter(|edit| edit.classes.is_some())
            {
                edit.split = split.into();
                plan.skips.extend(self.follow_edit(edit, &mut sample).err());
            }
            let has_moved = has_moved || split != segment.split;
            replacements.push(Replacement {
                segment: at,
                position,
                split: split.into(),
                sample,
                has_moved,
            });
        }
        plan.by_segment.push(SegmentChanges {
            split: segment.split.into(),
            segment: segment.at,
            changes,
            replacements: None,
        });
        Ok(())
    }

    /// An edit stays with its sample wherever that goes.
    fn follow_edit(&self, edit: &mut Edit, sample: &mut Sample) -> Result<(), Skip> {
        edit.key.clone_from(&sample.key);
        edit.paths = sample
            .files
            .iter()
            .map(|file| printable(&file.path))
            .collect();
        edits::apply(edit, sample, &mut self.draft.schema.classes.clone())
    }

    /// A sample that was held out stays so, and one that was not is not held out now.
    fn split_for<'s>(&'s self, segment: &'s PackedSegment<'_>, (split, _): Found) -> &'s str {
        let in_source = self.source.splits[split].name.as_str();
        let other_splits = self
            .source
            .splits
            .iter()
            .filter(|it| !self.held_out.contains(&it.name));
        let is_for_training = in_source.starts_with("train") || other_splits.clone().count() == 1;
        // A conversion does not record how its inputs' splits came about.
        let is_converted = self
            .generation_of(segment)
            .is_some_and(|it| it.options.contains_key("convert"));
        let is_unknown_to_source = other_splits.clone().all(|it| it.name != segment.split);
        let was_held_out =
            is_unknown_to_source && (is_converted || self.held_out.contains(segment.split));
        if self.held_out.contains(in_source) || (was_held_out && is_for_training) {
            return segment.split;
        }
        in_source
    }
}
