//! The tree's files that the dataset lacks, and whether a pack had a reason to leave them out.

use std::collections::HashMap;

use shardpack_format::limits;
use shardpack_format::manifest::Manifest;
use shardpack_runtime::{Result, parallel_map, printable};
use shardpack_source::SourceFile;
use shardpack_storage::StoreExt;

use super::tree::Tree;
use crate::Finding;

pub(super) fn findings(
    tree: &Tree<'_>,
    ignored: impl Fn(&[u8]) -> bool,
    packed: impl Fn(&[u8]) -> bool,
) -> Result<Vec<Finding>> {
    let left = |file: &&SourceFile| !ignored(&file.path) && !packed(&file.path);
    let lacking = |path: &[u8]| {
        format!(
            "{} is in the source but not in the dataset",
            printable(path)
        )
    };
    let images: Vec<&SourceFile> = tree.listing.images().iter().filter(left).collect();
    let excuse = excuses(tree.catalog.manifest(), images.len());
    let generations = &tree.catalog.manifest().generations;
    let was_any_unreadable = generations
        .iter()
        .any(|run| run.skipped_counts.contains_key("unreadable"));
    let mut findings = parallel_map(&images, tree.stores[0].concurrency(), |file| {
        let mut data = Vec::new();
        let reason = match file.bytes {
            _ if excuse(&file.path).is_some() => excuse(&file.path),
            ..=limits::SAMPLE_BYTES => match file.read_into(&tree.stores[0], &mut data)? {
                Ok(()) => shardpack_codec::probe(&data)
                    .err()
                    .map(|error| error.to_string()),
                Err(skip) if was_any_unreadable => Some(skip.reason),
                // No pack has left it out for that, so it may well be a good image that the dataset lacks.
                Err(skip) => {
                    let message = format!(
                        "{}, and cannot be read: {}",
                        lacking(&file.path),
                        skip.reason
                    );
                    return Ok(Finding::error("source-added", message));
                }
            },
            _ => Some("it is too large".into()),
        };
        Ok(match reason {
            Some(reason) => Finding::warning(
                "source-skipped",
                format!("{}: {reason}", lacking(&file.path)),
            ),
            None => Finding::error("source-added", lacking(&file.path)),
        })
    })?;
    let (fields, others): (Vec<_>, Vec<_>) = tree
        .listing
        .others()
        .iter()
        .filter(left)
        .partition(|file| tree.listing.image_of(file).is_some_and(&packed));
    findings.extend(
        fields
            .into_iter()
            .map(|file| Finding::error("source-added", lacking(&file.path))),
    );
    let unreadable = tree.listing.unreadable().filter(|path| !ignored(path));
    let others = others
        .into_iter()
        .map(|file| file.path.as_slice())
        .chain(unreadable);
    findings.extend(others.map(|path| Finding::warning("source-skipped", lacking(path))));
    Ok(findings)
}

/// Why a pack left out an image, whatever it holds. The manifest names only so many, so the rest are
/// excused if there are no more `left_out` than it counts.
fn excuses(manifest: &Manifest, left_out: usize) -> impl Fn(&[u8]) -> Option<String> + Sync {
    let is_by_choice = |code: &str| {
        matches!(
            code,
            "excluded" | "unused" | "bad-label" | "bad-pair" | "clash"
        )
    };
    let skips = manifest
        .generations
        .iter()
        .flat_map(|generation| &generation.skipped)
        .filter(|skip| is_by_choice(&skip.code));
    let named: HashMap<&[u8], &str> = skips
        .map(|skip| (skip.path.as_bytes(), &*skip.reason))
        .collect();
    let counts = manifest
        .generations
        .last()
        .into_iter()
        .flat_map(|last| &last.skipped_counts);
    let count = |wanted: &dyn Fn(&str) -> bool| {
        counts
            .clone()
            .filter(|(code, _)| wanted(code))
            .map(|(_, &count)| count as usize)
            .sum::<usize>()
    };
    let has_unnamed = count(&is_by_choice) > named.len()
        && left_out <= count(&|code| !matches!(code, "hidden" | "not-image" | "outdated"));
    move |path| {
        named
            .get(path)
            .copied()
            .or(has_unnamed.then_some("the pack's options leave out as many"))
            .map(String::from)
    }
}
