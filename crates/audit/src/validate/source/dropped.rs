//! Finds the source's files whose samples the user has dropped.

use std::collections::HashSet;

use shardpack_format::content_hash;
use shardpack_runtime::{Result, parallel_map, printable};
use shardpack_source::SourceFile;
use shardpack_storage::StoreExt;

use super::fate::Fate;
use super::tree::{Checklist, Tree};

/// A dropped image is known by its path, or if it has moved by its bytes.
pub(super) fn mark(tree: &Tree<'_>, checklist: &Checklist<'_>) -> Result<()> {
    let mut paths = HashSet::new();
    let mut sizes = HashSet::new();
    let mut hashes = HashSet::new();
    for edit in &tree.catalog.manifest().edits {
        if edit.classes.is_none() {
            paths.extend(edit.paths.iter().map(String::as_str));
            sizes.insert(edit.bytes);
            hashes.insert(edit.hash.as_str());
        }
    }
    if hashes.is_empty() {
        return Ok(());
    }
    for file in checklist.files_with(Fate::NotPacked) {
        if paths.contains(printable(&file.path).as_str()) {
            checklist.mark(&file.path, Fate::Dropped);
        }
    }

    let has_fate = |path: &[u8], fate| checklist.fate(path) == Some(fate);
    let may_have_moved =
        |file: &&SourceFile| sizes.contains(&file.bytes) && has_fate(&file.path, Fate::NotPacked);
    let candidates = Vec::from_iter(tree.listing.images().iter().filter(may_have_moved));
    parallel_map(&candidates, tree.root().concurrency(), |file| {
        let mut data = Vec::new();
        let is_read = file.read_into(tree.root(), &mut data)?.is_ok();
        if is_read && hashes.contains(format!("{:032x}", content_hash(&data)).as_str()) {
            checklist.mark(&file.path, Fate::Dropped);
        }
        Ok(())
    })?;

    for file in checklist.files_with(Fate::NotPacked) {
        let image = tree.listing.image_of(file);
        if image.is_some_and(|image| has_fate(image, Fate::Dropped)) {
            checklist.mark(&file.path, Fate::Dropped);
        }
    }
    Ok(())
}
