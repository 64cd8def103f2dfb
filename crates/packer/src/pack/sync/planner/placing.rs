//! Gives new, moved and changed samples their keys and their places.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use shardpack_runtime::Result;
use shardpack_source::{Sample, Samples, Split};

use super::{Planner, SyncPlan};
use crate::options::Options;
use crate::pack::append::{PackedSegment, free_key};
use crate::pack::plan::PackPlan;
use crate::pack::sync::matching::{Found, sample_at};
use crate::rewrite::{Change, ChangeKind, SegmentChanges};

/// A packed sample that is to be made anew, in its place if it stays in its split.
pub(super) struct Replacement {
    pub(super) segment: usize,
    pub(super) position: u64,
    pub(super) split: String,
    pub(super) sample: Sample,
    pub(super) has_moved: bool,
}

impl Planner<'_> {
    /// Gives the moved and the new samples keys that are free, and each its place.
    pub(super) fn place(
        &self,
        replacements: Vec<Replacement>,
        new: &[Found],
        plan: &mut SyncPlan,
    ) -> Result<()> {
        for moved in replacements.iter().filter(|it| it.has_moved) {
            plan.by_segment[moved.segment]
                .changes
                .insert(moved.position, Change::Drop);
        }
        let mut given_keys = HashSet::new();
        let mut in_place: Vec<Vec<(u64, Sample)>> = vec![Vec::new(); self.segments.len()];
        let mut added: BTreeMap<String, Samples> = BTreeMap::new();
        for Replacement {
            segment,
            position,
            split,
            mut sample,
            has_moved,
        } in replacements
        {
            if !has_moved {
                sample.key = self.segments[segment].index.key(position)?;
            } else if !self.give_key(&split, &mut sample, &mut given_keys, plan)? {
                continue;
            }
            let kind = if has_moved {
                ChangeKind::Moved
            } else {
                ChangeKind::Replaced
            };
            plan.changes.note(kind, &split, &sample.key);
            if split == self.segments[segment].split {
                in_place[segment].push((position, sample));
            } else {
                added.entry(split).or_default().push(sample);
            }
        }
        for &found in new {
            let split = &self.source.splits[found.0].name;
            let mut sample = sample_at(self.source, found);
            if self.give_key(split, &mut sample, &mut given_keys, plan)? {
                plan.changes.note(ChangeKind::Added, split, &sample.key);
                added.entry(split.clone()).or_default().push(sample);
            }
        }
        plan.added = added
            .into_iter()
            .map(|(name, samples)| Split { name, samples })
            .collect();
        for (at, samples) in in_place
            .into_iter()
            .enumerate()
            .filter(|(_, it)| !it.is_empty())
        {
            self.replace_in_place(&self.segments[at], samples, &mut plan.by_segment[at]);
        }
        Ok(())
    }

    /// False, with a skip in the plan, if no key is free for it.
    fn give_key(
        &self,
        split: &str,
        sample: &mut Sample,
        given: &mut HashSet<(String, String)>,
        plan: &mut SyncPlan,
    ) -> Result<bool> {
        let is_taken = |key: &str| {
            let mut is_taken = given.contains(&(split.into(), key.into()));
            for (segment, changes) in self.segments.iter().zip(&plan.by_segment) {
                if segment.split == split
                    && let Some(position) = segment.index.find(key)?
                {
                    is_taken |= !matches!(changes.changes.get(&position), Some(Change::Drop));
                }
            }
            Ok(is_taken)
        };
        if let Err(skip) = free_key(sample, &is_taken)? {
            plan.skips.push(skip);
            return Ok(false);
        }
        Ok(given.insert((split.into(), sample.key.clone())))
    }

    /// Their images are treated as the segment's others were, so that a repair can make them again.
    fn replace_in_place(
        &self,
        segment: &PackedSegment<'_>,
        samples: Vec<(u64, Sample)>,
        changes: &mut SegmentChanges,
    ) {
        let mut options = self.options.clone();
        let mut draft = self.draft.clone();
        if let Some(generation) = self.generation_of(segment) {
            draft.schema.entry_points = generation.has_entry_points();
            options = Options {
                check: options.check,
                ..options.as_recorded(&generation.options)
            };
        }
        let mut plan = PackPlan::empty(self.stores.to_vec(), draft, &options);
        for (at, (position, sample)) in samples.into_iter().enumerate() {
            changes.changes.insert(position, Change::Replace(at));
            plan.samples.push(sample);
        }
        plan.end_shard("", 0);
        changes.replacements = Some(Arc::new(plan));
    }
}
