//! The tree's files that the dataset lacks, and whether a pack had a reason to skip them.

use std::collections::HashMap;

use shardpack_format::limits;
use shardpack_format::manifest::Manifest;
use shardpack_runtime::{Result, parallel_map, printable};
use shardpack_source::SourceFile;
use shardpack_storage::{Store, StoreExt};

use super::tree::{Checklist, Tree};
use crate::finding::Finding;

pub(super) fn findings(
    tree: &Tree<'_>,
    checklist: &Checklist<'_>,
    is_ignored: impl Fn(&[u8]) -> bool,
) -> Result<Vec<Finding>> {
    let listing = &tree.listing;
    let is_lacking =
        |file: &&SourceFile| !is_ignored(&file.path) && !checklist.is_known(&file.path);
    let images: Vec<&SourceFile> = listing.images().iter().filter(is_lacking).collect();
    let skips = RecordedSkips::new(tree.catalog.manifest(), images.len());
    let store = tree.root();
    let explain = |file: &&SourceFile| image_finding(store, file, &skips);
    let mut findings = parallel_map(&images, store.concurrency(), explain)?;

    let mut skipped = Vec::new();
    for file in listing.others().iter().filter(is_lacking) {
        let image = listing.image_of(file);
        if image.is_some_and(|image| checklist.is_known(image)) {
            findings.push(added(&file.path));
        } else {
            skipped.push(file.path.as_slice());
        }
    }
    skipped.extend(listing.unreadable().filter(|path| !is_ignored(path)));
    for path in skipped {
        findings.push(Finding::warning("source-skipped", lacking(path)));
    }
    Ok(findings)
}

/// A warning if a pack would have skipped the image, and otherwise an error.
fn image_finding(store: &Store, file: &SourceFile, skips: &RecordedSkips<'_>) -> Result<Finding> {
    let lacking = lacking(&file.path);
    let skipped = |reason: &str| Finding::warning("source-skipped", format!("{lacking}: {reason}"));
    if let Some(reason) = skips.reason(&file.path) {
        return Ok(skipped(reason));
    }
    if file.bytes > limits::SAMPLE_BYTES {
        return Ok(skipped("it is too large"));
    }
    let mut data = Vec::new();
    if let Err(skip) = file.read_into(store, &mut data)? {
        if skips.has_unreadable {
            return Ok(skipped(&skip.reason));
        }
        // No pack has skipped a file for that, so it may well be a good image.
        let message = format!("{lacking}, and cannot be read: {}", skip.reason);
        return Ok(Finding::error("source-added", message));
    }
    match shardpack_codec::probe(&data) {
        Ok(_) => Ok(added(&file.path)),
        Err(error) => Ok(skipped(&error.to_string())),
    }
}

fn added(path: &[u8]) -> Finding {
    let message = format!("{}; `pack --sync` adds it", lacking(path));
    Finding::error("source-added", message)
}

fn lacking(path: &[u8]) -> String {
    let path = printable(path);
    format!("{path} is in the source but not in the dataset")
}

/// What the manifest says of the images that packs skipped.
struct RecordedSkips<'a> {
    /// By path, for those that were skipped whatever they hold.
    reasons: HashMap<&'a [u8], &'a str>,
    /// The manifest names only so many. The rest are taken to be skipped too, if the dataset lacks
    /// no more images than it counts.
    covers_unnamed: bool,
    /// Whether any file was skipped because it could not be read.
    has_unreadable: bool,
}

impl<'a> RecordedSkips<'a> {
    fn new(manifest: &'a Manifest, lacking_images: usize) -> Self {
        let mut reasons = HashMap::new();
        let mut has_unreadable = false;
        for generation in &manifest.generations {
            has_unreadable |= generation.skipped_counts.contains_key("unreadable");
            for skip in &generation.skipped {
                if is_by_choice(&skip.code) {
                    reasons.insert(skip.path.as_bytes(), skip.reason.as_str());
                }
            }
        }
        let skipped_by_choice = count_last_skips(manifest, is_by_choice);
        let skipped_images = count_last_skips(manifest, is_about_an_image);
        Self {
            covers_unnamed: skipped_by_choice > reasons.len() && lacking_images <= skipped_images,
            reasons,
            has_unreadable,
        }
    }

    fn reason(&self, path: &[u8]) -> Option<&str> {
        match self.reasons.get(path) {
            Some(reason) => Some(reason),
            None if self.covers_unnamed => Some("the pack's options leave out as many"),
            None => None,
        }
    }
}

/// How many files the newest run skipped with such a code.
fn count_last_skips(manifest: &Manifest, has_code: fn(&str) -> bool) -> usize {
    let Some(last) = manifest.generations.last() else {
        return 0;
    };
    let counts = last
        .skipped_counts
        .iter()
        .filter(|(code, _)| has_code(code));
    counts.map(|(_, &count)| count as usize).sum()
}

fn is_by_choice(code: &str) -> bool {
    ["excluded", "unused", "bad-label", "bad-pair", "clash"].contains(&code)
}

fn is_about_an_image(code: &str) -> bool {
    !["hidden", "not-image", "outdated"].contains(&code)
}
