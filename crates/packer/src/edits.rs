//! The record of the samples that the user has dropped or relabelled, which later runs honour.

use std::collections::{BTreeSet, HashMap};

use shardpack_format::manifest::{Edit, Manifest};
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::{Result, printable};
use shardpack_source::{Sample, Samples, Skip, SkipKind, Source};

use crate::draft::merge_classes;
use crate::shard::origin::first_file;

/// The record for a sample that gets these classes, or with `None` is dropped.
pub(crate) fn of_sample(
    split: &str,
    index: &SegmentIndex,
    position: u64,
    classes: Option<Vec<String>>,
) -> Result<Edit> {
    let sources = index.sources(position)?;
    let (bytes, hash) = first_file(index, position)?.unwrap_or_default();
    Ok(Edit {
        split: split.into(),
        key: index.key(position)?,
        paths: sources
            .iter()
            .map(|source| printable(&source.path))
            .collect(),
        bytes,
        hash: format!("{hash:032x}"),
        classes,
    })
}

/// Adds edits to a record. Each takes the place of an earlier one of its sample.
pub(crate) fn record(all: &mut Vec<Edit>, new: Vec<Edit>) {
    let identity = |edit: &Edit| {
        (
            edit.split.clone(),
            edit.key.clone(),
            edit.paths.first().cloned(),
        )
    };
    let replaced = BTreeSet::from_iter(new.iter().map(identity));
    all.retain(|edit| !replaced.contains(&identity(edit)));
    all.extend(new);
}

/// The splits that a source's files may be in: its own, and all that were packed together with
/// those. Any other may be from another source, whose files have the same paths.
pub(crate) fn related_splits<'m>(manifest: &'m Manifest, source: &Source) -> BTreeSet<&'m str> {
    let own = source
        .splits
        .iter()
        .filter_map(|found| manifest.splits.get(&found.name));
    let segments = own.flat_map(|split| &split.segments);
    let generations = BTreeSet::from_iter(segments.map(|segment| segment.generation));
    let mut related = BTreeSet::new();
    for (name, split) in &manifest.splits {
        if split
            .segments
            .iter()
            .any(|segment| generations.contains(&segment.generation))
        {
            related.insert(name.as_str());
        }
    }
    related
}

/// The positions of the edits that are about a source's files, by the paths of their images.
pub(crate) fn by_path<'m>(manifest: &'m Manifest, source: &Source) -> HashMap<&'m str, usize> {
    let related = related_splits(manifest, source);
    let mut found = HashMap::new();
    for (at, edit) in manifest.edits.iter().enumerate() {
        let is_split_gone = !manifest.splits.contains_key(&edit.split);
        if let Some(path) = edit.paths.first()
            && (is_split_gone || related.contains(edit.split.as_str()))
        {
            found.insert(path.as_str(), at);
        }
    }
    found
}

/// Makes an edit to a sample whose labels count in `classes`. Gives a skip if it is dropped.
pub(crate) fn apply(
    edit: &Edit,
    sample: &mut Sample,
    classes: &mut Vec<String>,
) -> Result<(), Skip> {
    let Some(names) = &edit.classes else {
        let reason = "an edit has dropped it, until `shardpack edit --clear`";
        return Err(Skip::new(&sample.files[0].path, SkipKind::Excluded, reason));
    };
    let known = |name| {
        classes
            .iter()
            .position(|class| class == name)
            .map(|id| id as u32)
    };
    let ids: Option<Vec<u32>> = names.iter().map(known).collect();
    sample.labels = ids.unwrap_or_else(|| merge_classes(classes, names));
    sample.labels.sort_unstable();
    Ok(())
}

/// Makes a dataset's edits to a source whose labels count in `classes`.
pub(crate) fn honour(manifest: &Manifest, classes: &mut Vec<String>, source: &mut Source) {
    let edits = by_path(manifest, source);
    if edits.is_empty() {
        return;
    }
    for split in &mut source.splits {
        let mut edited = Samples::default();
        for mut sample in split.samples.iter() {
            let edit = edits.get(printable(&sample.files[0].path).as_str());
            match edit.map_or(Ok(()), |&at| {
                apply(&manifest.edits[at], &mut sample, classes)
            }) {
                Ok(()) => edited.push(sample),
                Err(skip) => {
                    source.skipped.extend(sample.left_behind(&skip.path));
                    source.skipped.push(skip);
                }
            }
        }
        split.samples = edited;
    }
}
