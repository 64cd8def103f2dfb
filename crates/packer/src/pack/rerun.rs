//! Tells whether a pack would only write what is there already.
//!
//! No time reaches a dataset, and people delete their files on hearing that all is packed. So the
//! shards are built again, to be hashed and not written.

use std::collections::HashSet;
use std::sync::Arc;

use shardpack_format::index;
use shardpack_format::manifest::{Manifest, Segment};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map};
use shardpack_source::Skip;
use shardpack_storage::StoreExt;

use super::plan::PackPlan;
use crate::build::Builder;
use crate::destination::Destination;
use crate::destination::output::has_content;
use crate::options::Mode;
use crate::plan::{PlannedShard, PlannedSplit};
use crate::{index_file, kept};

/// If so, `skips` gets the bad files, which the dataset lacks however up to date it is.
pub(super) fn is_packed(
    destination: &Destination,
    plan: &Arc<PackPlan>,
    skips: &mut Vec<Skip>,
    progress: &dyn Progress,
) -> Result<bool> {
    let Some(segments) = counterparts(&destination.manifest, plan) else {
        return Ok(false);
    };
    let builder = Builder::new(plan.clone(), progress);
    let mut bad = Vec::new();
    for (split, segment) in plan.partition.splits.iter().zip(&segments) {
        let shards = plan.partition.shards_of(split);
        if !builds_same(&builder, shards, segment, plan.options.skip_bad, &mut bad)? {
            return Ok(false);
        }
    }
    if !are_intact(destination, &segments, plan.options.overwrite)? {
        return Ok(false);
    }
    skips.extend(bad);
    Ok(true)
}

/// Whether these shards and their index would be the segment's. `bad` gets their bad files.
fn builds_same(
    builder: &Builder<'_>,
    shards: &[PlannedShard],
    segment: &Segment,
    skip_bad: bool,
    bad: &mut Vec<Skip>,
) -> Result<bool> {
    let hashes: HashSet<&str> = segment.shards.iter().map(|shard| &*shard.blake3).collect();
    let built = builder.map_shards("comparing", shards, |_, shard| {
        let (file, contents) = builder.dry_build(shard)?;
        let is_there = contents.index.samples() == 0 || hashes.contains(file.blake3.as_str());
        if is_there && (contents.bad.is_empty() || skip_bad) {
            Ok(contents)
        } else {
            // As an error, it stops the other shards too.
            Err(Error::data("it differs"))
        }
    });
    let built = match built {
        Err(error) if error.kind() == ErrorKind::Data => return Ok(false),
        built => built?,
    };
    let mut index = index::Builder::default();
    for contents in built {
        index.append(contents.index, 0);
        bad.extend(contents.bad);
    }
    Ok(index_file::describe("", &index.finish()?)?.blake3 == segment.index.blake3)
}

/// Whoever overwrites may be doing so because of damage, so then every byte is read. Otherwise a
/// file that is missing or cut is an error.
fn are_intact(destination: &Destination, segments: &[&Segment], overwrite: bool) -> Result<bool> {
    let store = &destination.store;
    let of_segments = segments.iter().flat_map(|segment| segment.stored_files());
    let files = Vec::from_iter(of_segments.chain(destination.manifest.kept_files()));
    let are_sound = parallel_map(&files, store.concurrency().min(8), |file| {
        if overwrite {
            has_content(store, file.path, file.bytes, file.blake3)
        } else {
            Ok(store.size(file.path)? == Some(file.bytes))
        }
    })?;
    let Some(damaged) = are_sound.iter().position(|is_sound| !is_sound) else {
        return Ok(true);
    };
    if overwrite {
        return Ok(false);
    }
    let cause = "it is missing or cut, though the dataset was packed whole";
    let place = store.describe(files[damaged].path);
    Err(Error::data(cause).at(place).remedy("pass --repair"))
}

/// The segment that each of the plan's splits would repeat, if nothing known so far differs.
fn counterparts<'a>(existing: &'a Manifest, plan: &PackPlan) -> Option<Vec<&'a Segment>> {
    let splits = &plan.partition.splits;
    let drops_splits =
        plan.options.mode() == Mode::ReplaceAll && existing.splits.len() != splits.len();
    if drops_splits || existing.classes != plan.draft.schema.classes {
        return None;
    }
    splits
        .iter()
        .map(|split| counterpart(existing, plan, split))
        .collect()
}

fn counterpart<'a>(
    existing: &'a Manifest,
    plan: &PackPlan,
    split: &PlannedSplit,
) -> Option<&'a Segment> {
    let [segment] = &existing.splits.get(&split.name)?.segments[..] else {
        return None;
    };
    let mut generations = existing.generations.iter();
    let generation = generations.find(|generation| generation.number == segment.generation)?;
    let shards = plan.partition.shards_of(split);
    let planned: u64 = shards.iter().map(|shard| shard.samples.len() as u64).sum();
    let has_as_many = if plan.options.skip_bad {
        planned >= segment.samples()
    } else {
        planned == segment.samples()
    };
    let has_same_options = generation.options == plan.draft.generation.options;
    // Version 1 recorded no table of objects, which only an overwrite is to add.
    let has_same_objects = match (&generation.objects, &plan.draft.generation.objects) {
        (Some(recorded), Some(planned)) => recorded == planned,
        (None, Some(_)) => !plan.options.overwrite,
        (_, None) => true,
    };
    let inputs = &generation.inputs;
    let has_kept_inputs = kept::are_same(inputs, &plan.draft.generation.inputs)
        && inputs.iter().all(|input| input.kept.is_some());
    let has_same_inputs = has_kept_inputs || !plan.options.overwrite;
    (has_as_many && has_same_options && has_same_objects && has_same_inputs).then_some(segment)
}
