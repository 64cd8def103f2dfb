//! `--append`: leaves out of a source what the dataset has already. It reads the index, and no
//! file.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use shardpack_format::content_hash;
use shardpack_format::manifest::Segment;
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{Result, printable};
use shardpack_source::{Sample, Skip, SkipKind, Source, Split, new_warning};

use crate::shard::images::extension;

/// A segment that may have some of the source's samples.
struct PackedSegment<'a> {
    split: &'a str,
    samples: u64,
    index: SegmentIndex,
}

/// Returns how many samples were there. A sample is known by the path of its first file, in any of
/// the source's splits or of those that were packed with them. Were it otherwise, another
/// `--holdout`, or none, would put held-out samples among those to train on.
pub(super) fn drop_known(catalog: &Catalog, source: &mut Source) -> Result<u64> {
    let segments = related_segments(catalog, source)?;
    let mut changed = Vec::new();
    let is_known = find_known(&segments, &source.splits, &mut changed)?;
    if let Some(Skip { path, reason, .. }) = changed.iter().min_by_key(|skip| &skip.path) {
        let message = format!(
            "{} of the samples that are packed have changed in the source, and stay as they were, \
             such as {}: {reason}; `validate --source` lists them, and --overwrite packs them anew",
            changed.len(),
            printable(path)
        );
        source.warnings.push(new_warning("source-changed", message));
    }
    source.skipped.extend(changed);

    let mut known_samples = 0;
    for (split, is_known) in source.splits.iter_mut().zip(&is_known) {
        keep_new(split, is_known, &segments, &mut source.skipped)?;
        known_samples += is_known.iter().filter(|&&is_known| is_known).count() as u64;
    }
    Ok(known_samples)
}

/// The segments of the source's splits, and of all splits that share a generation with them.
fn related_segments<'a>(catalog: &'a Catalog, source: &Source) -> Result<Vec<PackedSegment<'a>>> {
    let splits = &catalog.manifest().splits;
    let mut generations = HashSet::new();
    for found in &source.splits {
        if let Some(split) = splits.get(&found.name) {
            generations.extend(split.segments.iter().map(|segment| segment.generation));
        }
    }
    let is_related = |segment: &Segment| generations.contains(&segment.generation);
    let mut segments = Vec::new();
    for (name, split) in splits {
        if !split.segments.iter().any(is_related) {
            continue;
        }
        for segment in &split.segments {
            segments.push(PackedSegment {
                split: name,
                samples: segment.samples(),
                index: catalog.index(segment)?,
            });
        }
    }
    Ok(segments)
}

/// For each sample of each split, whether it is packed. `changed` gets those that have changed
/// since.
fn find_known(
    segments: &[PackedSegment<'_>],
    splits: &[Split],
    changed: &mut Vec<Skip>,
) -> Result<Vec<Vec<bool>>> {
    let mut is_known = Vec::new();
    let mut by_path = HashMap::new();
    for (number, split) in splits.iter().enumerate() {
        is_known.push(vec![false; split.samples.len()]);
        by_path.reserve(split.samples.len());
        for (at, sample) in split.samples.iter().enumerate() {
            by_path.insert(content_hash(&sample.files[0].path), (number, at));
        }
    }
    for segment in segments {
        for position in 0..segment.samples {
            let sources = segment.index.sources(position)?;
            if let Some(first) = sources.first()
                && let Some(&(split, at)) = by_path.get(&content_hash(&first.path))
            {
                is_known[split][at] = true;
                let sample = splits[split].samples.get(at);
                changed.extend(difference(&segment.index, position, &sample)?);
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
        // As in one pack, a file that differs from another only in its extension keeps that in its
        // key.
        if is_packed(&sample.key)? {
            let path = &sample.files[0].path;
            sample.key = format!("{}.{}", sample.key, printable(extension(path)));
            if is_packed(&sample.key)? || keys.binary_search(&sample.key).is_ok() {
                let reason = "the dataset has its key for another file; rename it";
                skips.push(Skip::new(path, SkipKind::Clash, reason));
                continue;
            }
        }
        split.samples.push(sample);
    }
    Ok(())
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
    Ok(None)
}
