//! Compares two datasets by key and content, from their indexes alone.

use std::collections::BTreeSet;

use serde::Serialize;
use shardpack_format::index::Hashes;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Result, interrupt};
use shardpack_source::examples;

const MAX_CLASSES_SHOWN: usize = 20;

/// What `diff --json` prints. Each list is sorted. A sample can be both changed and relabelled.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Whether all four lists are empty, and no class is renumbered.
    pub same: bool,
    /// The samples that only the second dataset has.
    pub added: Vec<Change>,
    /// Those that only the first has.
    pub removed: Vec<Change>,
    /// Those whose image or other fields differ.
    pub changed: Vec<Change>,
    /// Those whose classes have other names.
    pub relabelled: Vec<Change>,
    /// How many are the same in both.
    pub unchanged_samples: u64,
    /// Whether some class has another number in the second, which a trained model would mind.
    pub renumbered: bool,
}

/// One sample that differs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its split.
    pub split: String,
    /// Its key.
    pub key: String,
    /// What differs, such as `image` or `cat -> dog`; empty if it is only in one.
    pub detail: String,
}

/// Compares one split, or all for `None`, whatever the datasets' formats, shard sizes and orders.
pub fn diff(first: &Catalog, second: &Catalog, split: Option<&str>) -> Result<Difference> {
    let mut splits = BTreeSet::new();
    splits.extend(first.manifest().splits.keys());
    splits.extend(second.manifest().splits.keys());
    if let Some(only) = split {
        splits.retain(|name| *name == only);
    }
    if splits.is_empty() {
        // Its error names the splits that there are.
        first.splits(split)?;
    }
    let mut difference = Difference::default();
    for split in splits {
        let before = open_split(first, split)?;
        let after = open_split(second, split)?;
        difference.add_split(split, before.as_ref(), after.as_ref())?;
    }
    let lists = [
        &mut difference.added,
        &mut difference.removed,
        &mut difference.changed,
        &mut difference.relabelled,
    ];
    let has_same_samples = lists.iter().all(|list| list.is_empty());
    for list in lists {
        list.sort_unstable();
    }
    difference.renumbered = is_renumbered(&first.manifest().classes, &second.manifest().classes);
    if let Some((before, after)) = first
        .known_object_parsers()
        .zip(second.known_object_parsers())
    {
        difference.renumbered |= is_renumbered(before.classes(), after.classes());
    }
    difference.same = has_same_samples && !difference.renumbered;
    Ok(difference)
}

fn open_split(catalog: &Catalog, split: &str) -> Result<Option<Dataset>> {
    if !catalog.manifest().splits.contains_key(split) {
        return Ok(None);
    }
    catalog.dataset(Some(split)).map(Some)
}

/// Whether a class that both lists have is at different places in them.
fn is_renumbered(before: &[String], after: &[String]) -> bool {
    let mut moved_or_gone = BTreeSet::new();
    for (label, class) in before.iter().enumerate() {
        if after.get(label) != Some(class) {
            moved_or_gone.insert(class);
        }
    }
    after.iter().any(|class| moved_or_gone.contains(class))
}

/// What is compared of a sample.
struct Content {
    hashes: Hashes,
    classes: BTreeSet<String>,
}

impl Content {
    fn of(dataset: &Dataset, index: usize) -> Result<Self> {
        let (segment, position, _) = dataset.entry(index)?;
        let class_of = |label: u32| dataset.classes().get(label as usize).cloned();
        let labels = segment.labels(position)?;
        Ok(Self {
            hashes: segment.hashes(position)?,
            classes: labels.into_iter().filter_map(class_of).collect(),
        })
    }
}

impl Change {
    fn new(split: &str, key: &str, detail: &str) -> Self {
        Self {
            split: split.into(),
            key: key.into(),
            detail: detail.into(),
        }
    }
}

impl Difference {
    fn add_split(
        &mut self,
        split: &str,
        first: Option<&Dataset>,
        second: Option<&Dataset>,
    ) -> Result<()> {
        let mut is_matched = vec![false; second.map_or(0, Dataset::len)];
        if let Some(first) = first {
            for index in 0..first.len() {
                if index % 65_536 == 0 {
                    interrupt::check()?;
                }
                let key = first.key(index)?;
                if let Some(second) = second
                    && let Some(other_index) = second.find(&key)?
                {
                    is_matched[other_index] = true;
                    let before = Content::of(first, index)?;
                    let after = Content::of(second, other_index)?;
                    self.add_pair(split, &key, &before, &after);
                } else {
                    self.removed.push(Change::new(split, &key, ""));
                }
            }
        }
        if let Some(second) = second {
            for (index, is_matched) in is_matched.into_iter().enumerate() {
                if !is_matched {
                    self.added.push(Change::new(split, &second.key(index)?, ""));
                }
            }
        }
        Ok(())
    }

    /// Adds a sample that both datasets have.
    fn add_pair(&mut self, split: &str, key: &str, before: &Content, after: &Content) {
        let mut changed_parts = Vec::new();
        if before.hashes.image() != after.hashes.image() {
            changed_parts.push("image");
        }
        if before.hashes.others() != after.hashes.others() {
            changed_parts.push("other fields");
        }
        if !changed_parts.is_empty() {
            let detail = changed_parts.join(" and ");
            self.changed.push(Change::new(split, key, &detail));
        }
        if before.classes != after.classes {
            let old = list_classes(&before.classes, &after.classes);
            let new = list_classes(&after.classes, &before.classes);
            let detail = format!("{old} -> {new}");
            self.relabelled.push(Change::new(split, key, &detail));
        } else if changed_parts.is_empty() {
            self.unchanged_samples += 1;
        }
    }
}

/// A sample's classes. Of a long list, those that the other list lacks come first.
fn list_classes(classes: &BTreeSet<String>, other: &BTreeSet<String>) -> String {
    match classes.len() {
        0 => "no label".into(),
        1..=MAX_CLASSES_SHOWN => Vec::from_iter(classes.iter().map(String::as_str)).join(", "),
        _ => examples(classes.difference(other).chain(classes.intersection(other))),
    }
}
