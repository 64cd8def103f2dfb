//! Compares a dataset with the tree that it was packed from, in both directions: people delete the
//! tree on the strength of this. Files are compared with the index's hashes wherever those can tell.

mod left_out;
mod sample;
mod tree;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use shardpack_format::content_hash;
use shardpack_format::manifest::Segment;
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::{ErrorKind, Progress, Result, Unit, parallel_map, printable};
use shardpack_storage::StoreExt;

use self::tree::{Files, mark};
use crate::Finding;

pub(super) use self::tree::Tree;

/// Samples that one thread compares in a row on a disk.
const DISK_RUN: usize = 64;

pub(super) fn compare(
    tree: &Tree<'_>,
    segments: &[(&str, &Segment, Option<SegmentIndex>)],
    only_split: Option<&str>,
    progress: &dyn Progress,
) -> Result<Vec<Finding>> {
    let files: Files<'_> = tree
        .listing
        .files()
        .chain(&tree.outside_files)
        .map(|file| (&*file.path, (file, AtomicBool::new(false))))
        .collect();
    progress.begin(
        "comparing",
        Unit::Bytes(tree.listing.files().map(|file| file.bytes).sum()),
    );
    let (mut findings, mut roots) = (Vec::new(), Vec::new());
    for (split, segment, index) in segments {
        // A damaged index is a finding already, and would make every file look unpacked.
        let Some(index) = index else {
            return Ok(findings);
        };
        let dataset = match tree.catalog.dataset(Some(split)) {
            // Another index of the split is damaged.
            Err(error) if error.kind() == ErrorKind::Data => None,
            dataset => Some(dataset?),
        };
        let run = if tree.stores[0].is_remote() {
            1
        } else {
            DISK_RUN
        };
        let mut start = 0;
        let mut runs = Vec::new();
        for shard in &segment.shards {
            let end = start + shard.samples;
            runs.extend(
                (start..end)
                    .step_by(run)
                    .map(|first| (&shard.path, first..end.min(first + run as u64))),
            );
            start = end;
        }
        let found = parallel_map(&runs, tree.stores[0].concurrency(), |(shard, positions)| {
            let mut found = Vec::new();
            for position in positions.clone() {
                if let Some(finding) =
                    sample::compare(tree, dataset.as_ref(), index, position, &files, progress)?
                {
                    found.push(
                        finding
                            .in_split(split)
                            .in_shard(shard)
                            .of_key(index.key(position)?),
                    );
                }
            }
            Ok(found)
        })?;
        findings.extend(found.into_iter().flatten());
        roots.push(format!("{split}/"));
    }
    findings.extend(compare_inputs(tree, &files)?);
    for name in &tree.lost_folders {
        let message = format!(
            "the files of {} were not compared, as there is no such folder beside the source",
            printable(name)
        );
        findings.push(Finding::warning("source-unchecked", message));
    }
    // With one split chosen, the other splits' folders are none of our business.
    let in_split = |path: &[u8]| {
        roots
            .iter()
            .any(|root| path.to_ascii_lowercase().starts_with(root.as_bytes()))
    };
    let narrowed = only_split.is_some() && files.keys().any(|path| in_split(path));
    if let Some(only) = only_split {
        for (_, other) in tree
            .catalog
            .splits(None)?
            .into_iter()
            .filter(|(name, _)| *name != only)
        {
            let is_of_this_pack = |segment: &&Segment| {
                segments
                    .iter()
                    .any(|(_, own, _)| own.generation == segment.generation)
            };
            for segment in other.segments.iter().filter(is_of_this_pack) {
                let index = tree.catalog.index(segment)?;
                (0..segment.samples()).try_for_each(|at| {
                    index.sources(at).map(|sources| {
                        sources
                            .iter()
                            .for_each(|source| _ = mark(&files, &source.path))
                    })
                })?;
            }
        }
    }
    let packed = |path: &[u8]| {
        files
            .get(path)
            .is_some_and(|(_, packed)| packed.load(Ordering::Relaxed))
    };
    findings.extend(left_out::findings(
        tree,
        |path| narrowed && !in_split(path),
        packed,
    )?);
    Ok(findings)
}

/// Findings for tables and annotations that are not as the newest run found them.
fn compare_inputs(tree: &Tree<'_>, files: &Files<'_>) -> Result<Vec<Finding>> {
    let inputs = tree
        .catalog
        .manifest()
        .generations
        .iter()
        .flat_map(|generation| &generation.inputs);
    let mut findings = Vec::new();
    for (path, hash) in inputs
        .map(|input| (&input.path, &input.hash))
        .collect::<BTreeMap<_, _>>()
    {
        let (Some(file), mut data) = (mark(files, path.as_bytes()), Vec::new()) else {
            continue;
        };
        if let Err(skip) = file.read_into(&tree.stores[0], &mut data)? {
            findings.push(Finding::error(
                "source-changed",
                format!("{path} cannot be compared: {}", skip.reason),
            ));
        } else if format!("{:032x}", content_hash(&data)) != *hash {
            let message = format!("{path} differs from what the samples were made of");
            findings.push(Finding::error("source-changed", message));
        }
    }
    Ok(findings)
}
