//! Compares a dataset with the tree that it was packed from, in both directions: people delete the
//! tree on the strength of this. Files are compared with the index's hashes wherever those can
//! tell.

mod dropped;
mod fate;
mod not_packed;
mod sample;
mod tree;

use std::collections::BTreeMap;

use shardpack_format::content_hash;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Progress, Result, Unit, parallel_map, printable};
use shardpack_source::examples;
use shardpack_storage::StoreExt;

use self::fate::Fate;
use self::sample::{SYNC, SampleComparer};
use self::tree::Checklist;
use super::index::CheckedSegment;
use crate::content::IndexedSegment;
use crate::finding::Finding;
use crate::unpack::sources::packed_sources;

pub use self::fate::NotRestored;
pub(super) use self::tree::Tree;

/// Samples that one thread compares in a row on a disk.
const DISK_RUN_SAMPLES: u64 = 64;

/// Adds to the findings, and returns what `unpack` would not give back, unless damage hides that.
pub(super) fn compare(
    tree: &Tree<'_>,
    segments: &[CheckedSegment<'_>],
    only_split: Option<&str>,
    findings: &mut Vec<Finding>,
    progress: &dyn Progress,
) -> Result<Option<Vec<NotRestored>>> {
    let checklist = Checklist::new(tree);
    let bytes = tree.listing.files().map(|file| file.bytes).sum();
    progress.begin("comparing", Unit::Bytes(bytes));
    let mut split_folders = Vec::new();
    for segment in segments {
        // A damaged index is a finding already, and would make every file look unpacked.
        let Some(indexed) = segment.indexed() else {
            return Ok(None);
        };
        findings.extend(compare_segment(tree, &checklist, indexed, progress)?);
        split_folders.push(format!("{}/", segment.split));
    }
    findings.extend(compare_inputs(tree, &checklist, only_split)?);
    findings.extend(rewritten_finding(&checklist));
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
        is_narrowed = checklist.files().any(|(file, _)| is_in_split(&file.path));
        mark_other_splits(tree.catalog, &checklist, segments, only)?;
    }
    let is_ignored = |path: &[u8]| is_narrowed && !is_in_split(path);
    dropped::mark(tree, &checklist)?;
    findings.extend(not_packed::findings(tree, &checklist, is_ignored)?);
    Ok(Some(not_restored(tree, &checklist, is_ignored)))
}

/// One for all the originals that the dataset has only in another form.
fn rewritten_finding(checklist: &Checklist<'_>) -> Option<Finding> {
    let mut paths = Vec::from_iter(checklist.files_with(Fate::Rewritten).map(|it| &it.path));
    paths.sort_unstable();
    let message = format!(
        "{} of the source's files were rewritten, as by --max-side, so `unpack` would not give back \
         the originals: {}; keep the source, or pack it without such options",
        paths.len(),
        examples(&paths)
    );
    (!paths.is_empty()).then(|| Finding::warning("source-rewritten", message))
}

/// Sorted by path.
fn not_restored(
    tree: &Tree<'_>,
    checklist: &Checklist<'_>,
    is_ignored: impl Fn(&[u8]) -> bool,
) -> Vec<NotRestored> {
    let mut lost = Vec::new();
    for (file, fate) in checklist.files() {
        if fate != Fate::NotPacked || !is_ignored(&file.path) {
            lost.extend(fate.reason().map(|reason| (file.path.as_slice(), reason)));
        }
    }
    let unreadable = tree.listing.unreadable().map(|path| (path, "not-packed"));
    let hidden = tree.listing.hidden().map(|path| (path, "hidden"));
    lost.extend(unreadable.chain(hidden).filter(|(path, _)| !is_ignored(path)));
    for name in &tree.missing_folders {
        lost.push((name.as_bytes(), "unchecked"));
    }
    lost.sort_unstable();
    let describe = |(path, reason)| NotRestored {
        path: printable(path),
        reason,
    };
    lost.into_iter().map(describe).collect()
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

/// Findings for tables and annotations that are not as the newest run found them, or not kept.
fn compare_inputs(
    tree: &Tree<'_>,
    checklist: &Checklist<'_>,
    only_split: Option<&str>,
) -> Result<Vec<Finding>> {
    let mut inputs = BTreeMap::new();
    for source in packed_sources(tree.catalog.manifest()) {
        if only_split.is_some_and(|only| !source.splits.contains(&only)) {
            continue;
        }
        for path in source.inputs.keys() {
            checklist.mark(path.as_bytes(), Fate::OtherSplit);
        }
        let own = source.inputs_for(only_split).into_iter();
        inputs.extend(own.map(|input| (&input.path, input)));
    }
    let mut findings = Vec::new();
    for (path, input) in inputs {
        let fate = match input.kept {
            Some(_) => Fate::Restored,
            None => Fate::NotKept,
        };
        let Some(file) = checklist.mark(path.as_bytes(), fate) else {
            continue;
        };
        let mut data = Vec::new();
        let difference = match file.read_into(tree.root(), &mut data)? {
            Err(skip) => Some(format!("{path} cannot be compared: {}", skip.reason)),
            Ok(()) if format!("{:032x}", content_hash(&data)) == input.hash => None,
            Ok(()) => Some(format!(
                "{path} differs from what the samples were made of; {SYNC}"
            )),
        };
        if let Some(message) = difference {
            checklist.mark(&file.path, Fate::Changed);
            findings.push(Finding::error("source-changed", message));
        } else if checklist.fate(&file.path) == Some(Fate::NotKept) {
            let message = format!(
                "the dataset has no copy of {path}, so `unpack` would not give it back; \
                 `pack --sync` adds one"
            );
            findings.push(Finding::warning("source-not-kept", message));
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
                    checklist.mark(&source.path, Fate::OtherSplit);
                }
            }
        }
    }
    Ok(())
}
