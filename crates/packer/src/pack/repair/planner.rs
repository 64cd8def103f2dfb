//! Finds the samples of a damaged shard in the source again.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use shardpack_format::manifest::{Generation, Segment};
use shardpack_format::{content_hash, order_hash};
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{Result, printable};
use shardpack_source::{Sample, Samples, Source};
use shardpack_storage::Store;

use crate::destination::Destination;
use crate::draft::{ManifestDraft, WriteRequest};
use crate::edits;
use crate::options::{Mode, Options};
use crate::pack::draft::renumber;
use crate::pack::plan::{PackPlan, stores};

pub(super) struct Planner<'a> {
    pub(super) tree: &'a Store,
    pub(super) source: &'a Source,
    pub(super) destination: &'a Destination,
    pub(super) catalog: &'a Catalog,
    pub(super) options: &'a Options,
    pub(super) damaged: &'a HashSet<String>,
    pub(super) by_path: ByPath<'a>,
}

/// A damaged shard whose samples the source does not have.
pub(super) struct LeftOut<'a> {
    pub(super) path: &'a str,
    pub(super) reason: String,
}

/// Each sample of the source by the hash of its first file's path.
type ByPath<'a> = HashMap<u128, (&'a Samples, usize)>;

pub(super) fn by_path(source: &Source) -> ByPath<'_> {
    let mut by_path = HashMap::new();
    for split in &source.splits {
        for (at, sample) in split.samples.iter().enumerate() {
            by_path.insert(content_hash(&sample.files[0].path), (&split.samples, at));
        }
    }
    by_path
}

impl Planner<'_> {
    pub(super) fn is_damaged(&self, path: &str) -> bool {
        self.damaged.contains(path)
    }

    pub(super) fn first_damaged<'s>(&self, segment: &'s Segment) -> Option<&'s str> {
        let mut paths = segment.stored_files().map(|file| file.path);
        paths.find(|path| self.is_damaged(path))
    }

    /// The segment's damaged shards, or all of them if its index must be made again. With them
    /// comes the first that had to be left out.
    pub(super) fn plan<'s>(
        &self,
        split: &str,
        segment: &'s Segment,
        generation: &Generation,
    ) -> Result<(PackPlan, Option<LeftOut<'s>>)> {
        let options = self.options.as_recorded(&generation.options);
        let request = WriteRequest {
            mode: Mode::Append,
            splits: &[split],
            format: None,
            zstd: false,
            entry_points: false,
            multi_label: false,
            mixed: segment.mixed,
        };
        let mut draft = ManifestDraft::new(self.destination, &request)?;
        let rebuilds_index = self.is_damaged(&segment.index.path);
        draft.schema.entry_points = rebuilds_index && generation.has_entry_points();
        let ids = draft.add_classes(&self.source.classes, self.source.numbered)?;
        let mut plan = PackPlan::empty(stores(self.tree, self.source), draft, &options);
        if !rebuilds_index {
            let left_out = self.add_damaged_shards(&mut plan, segment)?;
            return Ok((plan, left_out));
        }
        let samples = self.replan(split, segment, generation, options.seed, &ids)?;
        let mut samples = samples.into_iter();
        for shard in &segment.shards {
            let count = shard.samples as usize;
            plan.samples.extend(samples.by_ref().take(count));
            plan.end_shard(&shard.path, shard.bytes);
        }
        Ok((plan, None))
    }

    /// Plans them as the segment's index has them.
    fn add_damaged_shards<'s>(
        &self,
        plan: &mut PackPlan,
        segment: &'s Segment,
    ) -> Result<Option<LeftOut<'s>>> {
        let index = self.catalog.index(segment)?;
        let mut left_out = None;
        let mut start = 0;
        for shard in &segment.shards {
            let positions = start..start + shard.samples;
            start = positions.end;
            if !self.is_damaged(&shard.path) {
                continue;
            }
            match self.samples_at(&index, positions)? {
                Ok(samples) => {
                    plan.samples.extend(samples);
                    plan.end_shard(&shard.path, shard.bytes);
                }
                Err(reason) => {
                    let path = &shard.path;
                    left_out.get_or_insert(LeftOut { path, reason });
                }
            }
        }
        Ok(left_out)
    }

    /// The source's samples for these positions, or why one is not there.
    fn samples_at(
        &self,
        index: &SegmentIndex,
        positions: Range<u64>,
    ) -> Result<Result<Vec<Sample>, String>> {
        let mut samples = Vec::new();
        for position in positions {
            let Some(path) = first_path(index, position)? else {
                let reason = "a program wrote its samples, which have no source";
                return Ok(Err(reason.into()));
            };
            let Some(&(list, at)) = self.by_path.get(&content_hash(&path)) else {
                let reason = format!("the source has no sample {}", printable(&path));
                return Ok(Err(reason));
            };
            samples.push(Sample {
                key: index.key(position)?,
                labels: index.labels(position)?,
                ..list.get(at)
            });
        }
        Ok(Ok(samples))
    }

    /// With no index to say which they were: the split's samples that no other segment has, in
    /// stored order.
    fn replan(
        &self,
        split: &str,
        segment: &Segment,
        generation: &Generation,
        seed: u64,
        ids: &[u32],
    ) -> Result<Vec<Sample>> {
        let mut elsewhere: HashSet<Vec<u8>> = HashSet::new();
        for skip in &generation.skipped {
            elsewhere.insert(skip.path.clone().into());
        }
        let mut appended_later = HashSet::new();
        for other in &self.catalog.manifest().splits[split].segments {
            if other == segment || self.is_damaged(&other.index.path) {
                continue;
            }
            let paths = self.source_paths(other)?;
            if other.generation > segment.generation {
                appended_later.extend(paths.iter().cloned());
            }
            elsewhere.extend(paths);
        }

        let mut key_counts: HashMap<String, usize> = HashMap::new();
        let manifest = self.catalog.manifest();
        let edits = edits::by_path(manifest, self.source);
        let mut classes = manifest.classes.clone();
        let mut samples = Vec::new();
        let found_splits = self.source.splits.iter();
        for found in found_splits.filter(|found| found.name == split) {
            for sample in found.samples.iter() {
                if !appended_later.contains(&sample.files[0].path) {
                    *key_counts.entry(bare_key(&sample).into()).or_default() += 1;
                }
                let mut paths = sample.files.iter().map(|file| &file.path);
                if paths.any(|path| elsewhere.contains(path)) {
                    continue;
                }
                let edit = edits.get(printable(&sample.files[0].path).as_str());
                let mut sample = renumber(sample, ids);
                if edit.is_none_or(|&at| {
                    edits::apply(&manifest.edits[at], &mut sample, &mut classes).is_ok()
                }) {
                    samples.push(sample);
                }
            }
        }
        for sample in &mut samples {
            // A file of the same stem that was appended later has not changed this one's key.
            if key_counts[bare_key(sample)] == 1 {
                sample.key = bare_key(sample).into();
            }
        }
        samples.sort_by(|a, b| a.key.cmp(&b.key));
        if segment.mixed {
            samples.sort_by_cached_key(|sample| order_hash(seed, &sample.key));
        }
        Ok(samples)
    }

    /// The path of each sample's first file.
    fn source_paths(&self, segment: &Segment) -> Result<Vec<Vec<u8>>> {
        let index = self.catalog.index(segment)?;
        let mut paths = Vec::new();
        for position in 0..segment.samples() {
            paths.extend(first_path(&index, position)?);
        }
        Ok(paths)
    }
}

fn first_path(index: &SegmentIndex, position: u64) -> Result<Option<Vec<u8>>> {
    let first = index.sources(position)?.into_iter().next();
    Ok(first.map(|source| source.path))
}

/// A sample's key without the extension that it keeps when another file has the same stem.
fn bare_key(sample: &Sample) -> &str {
    let file_name = sample.files[0].path.rsplit(|&byte| byte == b'/').next();
    let key_name = sample.key.rsplit('/').next().map(str::as_bytes);
    match sample.key.rsplit_once('.') {
        Some((stem, _)) if key_name == file_name => stem,
        _ => &sample.key,
    }
}
