//! `--append`: leaves out of a source what the dataset has already. It reads the index, and no
//! file.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use shardpack_format::index::{Hashes, Original};
use shardpack_format::manifest::Segment;
use shardpack_format::{Field, content_hash};
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{Result, printable};
use shardpack_source::{MadeField, Sample, Skip, SkipKind, Source, Split, new_warning};

use crate::shard::images::extension;
use crate::{edits, kept};

/// A segment that may have some of the source's samples.
pub(super) struct PackedSegment<'a> {
    pub(super) split: &'a str,
    /// Its position in the split.
    pub(super) at: usize,
    pub(super) record: &'a Segment,
    pub(super) index: SegmentIndex,
}

/// Returns how many samples were there. A sample is known by the path of its first file, in any of
/// the source's splits or of those that were packed with them. Were it otherwise, another
/// `--holdout`, or none, would put held-out samples among those to train on.
pub(super) fn drop_known(catalog: &Catalog, source: &mut Source) -> Result<u64> {
    let segments = related_segments(catalog, source)?;
    let mut changed = Vec::new();
    let mut gone = HashSet::new();
    let is_known = find_known(&segments, &source.splits, &mut changed, &mut gone)?;
    if let Some(Skip { path, reason, .. }) = changed.iter().min_by_key(|skip| &skip.path) {
        let message = format!(
            "{} of the samples that are packed have changed in the source, and stay as they were, \
             such as {}: {reason}; `validate --source` lists them, and --sync packs them anew",
            changed.len(),
            printable(path)
        );
        source.warnings.push(new_warning("source-changed", message));
    }
    let has_changes = !changed.is_empty();
    source.skipped.extend(changed);

    let mut known_samples = 0;
    for (split, is_known) in source.splits.iter_mut().zip(&is_known) {
        keep_new(split, is_known, &segments, &mut source.skipped)?;
        known_samples += is_known.iter().filter(|&&is_known| is_known).count() as u64;
    }
    warn_of_moves(source, &gone);
    if !has_changes && source.splits.iter().all(|split| split.samples.is_empty()) {
        warn_of_changed_inputs(catalog, source);
    }
    Ok(known_samples)
}

/// A file's name and size, by which one that has moved shows without being read.
fn outline(path: &[u8], bytes: u64) -> u128 {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    content_hash(name) ^ u128::from(bytes)
}

fn warn_of_moves(source: &mut Source, gone: &HashSet<u128>) {
    let new = source.splits.iter().flat_map(|split| split.samples.iter());
    let mut moved =
        new.filter(|sample| gone.contains(&outline(&sample.files[0].path, sample.files[0].bytes)));
    if let Some(first) = moved.next() {
        let message = format!(
            "{} of the new files, such as {}, have the names and sizes of packed ones that are gone from \
             the source; if they were moved, both copies are now in the dataset, and --sync leaves one",
            moved.count() + 1,
            printable(&first.files[0].path)
        );
        source.warnings.push(new_warning("source-moved", message));
    }
}

fn warn_of_changed_inputs(catalog: &Catalog, source: &mut Source) {
    let generations = catalog.manifest().generations.iter();
    let recorded = Vec::from_iter(generations.flat_map(|generation| &generation.inputs));
    for input in kept::inputs_of(source) {
        let latest = recorded.iter().rev().find(|other| other.path == input.path);
        if latest.is_some_and(|latest| latest.hash != input.hash) {
            let message = format!(
                "{} has changed since it was packed; to follow it, use --sync",
                input.path
            );
            source.warnings.push(new_warning("source-changed", message));
        }
    }
}

/// The segments of the source's splits, and of all splits that were packed with them.
pub(super) fn related_segments<'a>(
    catalog: &'a Catalog,
    source: &Source,
) -> Result<Vec<PackedSegment<'a>>> {
    let manifest = catalog.manifest();
    let mut segments = Vec::new();
    for split in edits::related_splits(manifest, source) {
        for (at, record) in manifest.splits[split].segments.iter().enumerate() {
            let index = catalog.index(record)?;
            segments.push(PackedSegment {
                split,
                at,
                record,
                index,
            });
        }
    }
    Ok(segments)
}

/// Each sample's split and position there, by the hash of its first file's path.
pub(super) fn by_path(splits: &[Split]) -> HashMap<u128, (usize, usize)> {
    let mut by_path = HashMap::new();
    for (number, split) in splits.iter().enumerate() {
        by_path.reserve(split.samples.len());
        for (at, sample) in split.samples.iter().enumerate() {
            by_path.insert(content_hash(&sample.files[0].path), (number, at));
        }
    }
    by_path
}

/// For each sample of each split, whether it is packed. `changed` gets those that have changed
/// since, and `gone` the [`outline`] of each packed image that the source lacks.
fn find_known(
    segments: &[PackedSegment<'_>],
    splits: &[Split],
    changed: &mut Vec<Skip>,
    gone: &mut HashSet<u128>,
) -> Result<Vec<Vec<bool>>> {
    let mut is_known = Vec::from_iter(splits.iter().map(|split| vec![false; split.samples.len()]));
    let by_path = by_path(splits);
    for PackedSegment { record, index, .. } in segments {
        for position in 0..record.samples() {
            let sources = index.sources(position)?;
            let Some(first) = sources.first() else {
                continue;
            };
            if let Some(&(split, at)) = by_path.get(&content_hash(&first.path)) {
                is_known[split][at] = true;
                let sample = splits[split].samples.get(at);
                changed.extend(difference(index, position, &sample)?);
            } else if let Some(bytes) = first.bytes(&index.fields(position)?) {
                gone.insert(outline(&first.path, bytes));
            }
        }
    }
    Ok(is_known)
}

/// Leaves in the split only the samples that are not known, each with a key that is free.
fn keep_new(
    split: &mut Split,
    is_known: &[bool],
    segments: &[PackedSegment<'_>],
    skips: &mut Vec<Skip>,
) -> Result<()> {
    let is_packed = |key: &str| -> Result<bool> {
        let mut is_found = false;
        for segment in segments {
            if segment.split == split.name {
                is_found |= segment.index.find(key)?.is_some();
            }
        }
        Ok(is_found)
    };
    let all = std::mem::take(&mut split.samples);
    let keys = LazyCell::new(|| Vec::from_iter(all.iter().map(|sample| sample.key)));
    for at in (0..all.len()).filter(|&at| !is_known[at]) {
        let mut sample = all.get(at);
        let own_key = sample.key.clone();
        let is_taken = |key: &str| {
            Ok(is_packed(key)?
                || (key != own_key
                    && keys
                        .binary_search_by(|other| other.as_str().cmp(key))
                        .is_ok()))
        };
        if let Err(skip) = free_key(&mut sample, &is_taken)? {
            skips.push(skip);
            continue;
        }
        split.samples.push(sample);
    }
    Ok(())
}

/// As in one pack, a file that differs from another only in its extension keeps that in its key.
pub(super) fn free_key(
    sample: &mut Sample,
    is_taken: &dyn Fn(&str) -> Result<bool>,
) -> Result<Result<(), Skip>> {
    if !is_taken(&sample.key)? {
        return Ok(Ok(()));
    }
    let path = &sample.files[0].path;
    sample.key = format!("{}.{}", sample.key, printable(extension(path)));
    if is_taken(&sample.key)? {
        let reason = "the dataset has its key for another file; rename it";
        return Ok(Err(Skip::new(path, SkipKind::Clash, reason)));
    }
    Ok(Ok(()))
}

/// How a sample differs from what was packed of it, as far as that shows without reading it.
fn difference(index: &SegmentIndex, position: u64, sample: &Sample) -> Result<Option<Skip>> {
    let sources = index.sources(position)?;
    let fields = index.fields(position)?;
    let outdated = |path, reason: &str| Ok(Some(Skip::new(path, SkipKind::Outdated, reason)));
    for file in &sample.files {
        let Some(source) = sources.iter().find(|source| source.path == file.path) else {
            let reason = "it is new, and its sample was packed without it";
            return outdated(&file.path, reason);
        };
        let packed = source.bytes(&fields).unwrap_or(0);
        if packed != file.bytes {
            let reason = format!("its size has changed from {packed} to {} bytes", file.bytes);
            return outdated(&file.path, &reason);
        }
    }
    if index.labels(position)? != sample.labels {
        return outdated(&sample.files[0].path, "its label has changed");
    }
    // The hash is of all fields but the image, which here are all at hand as they were stored.
    if let ([_], [only]) = (&sample.files[..], &sources[..])
        && only.original == Original::Same
        && !index.image(position)?.format().is_empty()
        && !sample.made.is_empty()
        && Hashes::of(&made_fields(sample)).others() != index.hashes(position)?.others()
    {
        return outdated(&only.path, "its annotations or its row have changed");
    }
    Ok(None)
}

/// In name order.
pub(super) fn made_fields(sample: &Sample) -> Vec<Field<'static>> {
    let field = |made: &MadeField| Field {
        name: made.name,
        data: made.parts.concat().into(),
    };
    let mut fields = Vec::from_iter(sample.made.iter().map(field));
    fields.sort_unstable_by_key(|field| field.name);
    fields
}
