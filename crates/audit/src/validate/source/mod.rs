//! Compares a dataset with the tree that it was packed from, in both directions: people delete the
//! tree on the strength of this. Files are compared with the index's hashes wherever those can
//! tell.

mod not_packed;
mod sample;
mod tree;

use std::collections::BTreeMap;

use shardpack_format::content_hash;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result, Unit, parallel_map, printable};
use shardpack_storage::StoreExt;

use self::sample::SampleComparer;
use self::tree::Checklist;
use super::index::CheckedSegment;
use crate::content::IndexedSegment;
use crate::finding::Finding;

pub(super) use self::tree::Tree;

/// Samples that one thread compares in a row on a disk.
const DISK_RUN_SAMPLES: u64 = 64;

pub(super) fn compare(
    tree: &Tree<'_>,
    segments: &[CheckedSegment<'_>],
    only_split: Option<&str>,
    progress: &dyn Progress,
) -> Result<Vec<Finding>> {
    let checklist = Checklist::new(tree);
    let bytes = tree.listing.files().map(|file| file.bytes).sum();
    progress.begin("comparing", Unit::Bytes(bytes));
    let mut findings = Vec::new();
    let mut split_folders = Vec::new();
    for segment in segments {
        // A damaged index is a finding already, and would make every file look unpacked.
        let Some(indexed) = segment.indexed() else {
            return Ok(findings);
        };
        findings.extend(compare_segment(tree, &checklist, indexed, progress)?);
        split_folders.push(format!("{}/", segment.split));
    }
    findings.extend(compare_inputs(tree, &checklist)?);
    for name in &tree.missing_folders {
        let message = format!(
            "the files of {} were not compared, as there is no such folder beside the source",
            printable(name)
        );
        findings.push(Finding::warning("source-unchecked", message));
    }

    // With one split chosen, the other splits' folders and files are none of our business.
    let is_in_split = |path: &[u8]| {
        let path = path.to_ascii_lowercase();
        let mut folders = split_folders.iter();
        folders.any(|folder| path.starts_with(folder.as_bytes()))
    };
    let mut is_narrowed = false;
    if let Some(only) = only_split {
        is_narrowed = checklist.paths().any(is_in_split);
        mark_other_splits(tree.catalog, &checklist, segments, only)?;
    }
    let is_ignored = |path: &[u8]| is_narrowed && !is_in_split(path);
    findings.extend(not_packed::findings(tree, &checklist, is_ignored)?);
    Ok(findings)
}

fn compare_segment(
    tree: &Tree<'_>,
    checklist: &Checklist<'_>,
    indexed: IndexedSegment<'_>,
    progress: &dyn Progress,
) -> Result<Vec<Finding>> {
    let dataset = match tree.catalog.dataset(Some(indexed.split)) {
        Err(error) if error.kind() == ErrorKind::Data => None,
        dataset => Some(dataset?),
    };
    let comparer = SampleComparer {
        tree,
        checklist,
        dataset,
        index: indexed.index,
        progress,
    };
    let is_remote = tree.root().is_remote();
    let run_samples = if is_remote { 1 } else { DISK_RUN_SAMPLES };
    let mut runs = Vec::new();
    let mut shard_start = 0;
    for shard in &indexed.segment.shards {
        let shard_end = shard_start + shard.samples;
        for start in (shard_start..shard_end).step_by(run_samples as usize) {
            runs.push((&shard.path, start..shard_end.min(start + run_samples)));
        }
        shard_start = shard_end;
    }
    let findings = parallel_map(&runs, tree.root().concurrency(), |(shard, positions)| {
        let mut findings = Vec::new();
        for position in positions.clone() {
            if let Some(finding) = comparer.compare(position)? {
                let key = indexed.index.key(position)?;
                findings.push(finding.in_split(indexed.split).in_shard(shard).of_key(key));
            }
        }
        Ok(findings)
    })?;
    Ok(findings.into_iter().flatten().collect())
}

/// Findings for tables and annotations that are not as the newest run found them.
fn compare_inputs(tree: &Tree<'_>, checklist: &Checklist<'_>) -> Result<Vec<Finding>> {
    let mut newest_hashes = BTreeMap::new();
    for generation in &tree.catalog.manifest().generations {
        for input in &generation.inputs {
            newest_hashes.insert(&input.path, &input.hash);
        }
    }
    let mut findings = Vec::new();
    for (path, hash) in newest_hashes {
        let Some(file) = checklist.mark_packed(path.as_bytes()) else {
            continue;
        };
        let mut data = Vec::new();
        if let Err(skip) = file.read_into(tree.root(), &mut data)? {
            let message = format!("{path} cannot be compared: {}", skip.reason);
            findings.push(Finding::error("source-changed", message));
        } else if format!("{:032x}", content_hash(&data)) != *hash {
            let message = format!("{path} differs from what the samples were made of");
            findings.push(Finding::error("source-changed", message));
        }
    }
    Ok(findings)
}

/// Marks the files that the runs which made `segments` put into other splits.
fn mark_other_splits(
    catalog: &Catalog,
    checklist: &Checklist<'_>,
    segments: &[CheckedSegment<'_>],
    only_split: &str,
) -> Result<()> {
    let generations = Vec::from_iter(segments.iter().map(|own| own.segment.generation));
    for (name, split) in catalog.splits(None)? {
        for segment in &split.segments {
            if name == only_split || !generations.contains(&segment.generation) {
                continue;
            }
            let index = catalog.index(segment)?;
            for position in 0..segment.samples() {
                for source in index.sources(position)? {
                    checklist.mark_packed(&source.path);
                }
            }
        }
    }
    Ok(())
}
