//! Compares two datasets by key and content, from their indexes alone.

use std::collections::BTreeSet;

use serde::Serialize;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Result, interrupt};
use shardpack_source::examples;

const MAX_CLASSES_SHOWN: usize = 20;

/// What `diff --json` prints. Each list is sorted. A sample can be both changed and relabelled.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Whether all four lists are empty.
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
    let all = [first, second]
        .into_iter()
        .flat_map(|catalog| catalog.manifest().splits.keys());
    let splits: BTreeSet<&String> = all
        .filter(|name| split.is_none_or(|only| only == *name))
        .collect();
    if splits.is_empty() {
        first.splits(split)?;
    }
    let mut difference = Difference::default();
    for split in splits {
        let open = |catalog: &Catalog| {
            catalog
                .manifest()
                .splits
                .contains_key(split)
                .then(|| catalog.dataset(Some(split)))
                .transpose()
        };
        difference.add_split(split, open(first)?, open(second)?)?;
    }
    let lists = [
        &mut difference.added,
        &mut difference.removed,
        &mut difference.changed,
        &mut difference.relabelled,
    ];
    difference.same = lists.iter().all(|list| list.is_empty());
    lists.into_iter().for_each(|list| list.sort_unstable());
    let (before, after) = (&first.manifest().classes, &second.manifest().classes);
    let moved = BTreeSet::from_iter(
        before
            .iter()
            .enumerate()
            .filter(|&(id, name)| after.get(id) != Some(name))
            .map(|(_, name)| name),
    );
    difference.renumbered = after.iter().any(|name| moved.contains(name));
    Ok(difference)
}

/// A sample's classes. Of a long list, those that the other list lacks come first.
fn shown(classes: &BTreeSet<String>, other: &BTreeSet<String>) -> String {
    match classes.len() {
        0 => "no label".into(),
        1..=MAX_CLASSES_SHOWN => Vec::from_iter(classes.iter().map(String::as_str)).join(", "),
        _ => examples(classes.difference(other).chain(classes.intersection(other))),
    }
}

impl Difference {
    fn add_split(
        &mut self,
        split: &str,
        first: Option<Dataset>,
        second: Option<Dataset>,
    ) -> Result<()> {
        let change = |key: &str, detail: String| Change {
            split: split.into(),
            key: key.into(),
            detail,
        };
        let mut is_matched = vec![false; second.as_ref().map_or(0, Dataset::len)];
        for (first, index) in first
            .iter()
            .flat_map(|first| (0..first.len()).map(move |index| (first, index)))
        {
            if index % 65_536 == 0 {
                interrupt::check()?;
            }
            let key = first.key(index)?;
            let Some((second, other)) = second
                .as_ref()
                .map(|second| Ok(second.find(&key)?.map(|other| (second, other))))
                .unwrap_or(Ok::<_, crate::Error>(None))?
            else {
                self.removed.push(change(&key, String::new()));
                continue;
            };
            is_matched[other] = true;
            let describe = |dataset: &Dataset, index| -> Result<_> {
                let (segment, within, _) = dataset.entry(index)?;
                let classes: BTreeSet<String> = segment
                    .labels(within)?
                    .into_iter()
                    .filter_map(|label| dataset.classes().get(label as usize).cloned())
                    .collect();
                Ok((segment.hashes(within)?, classes))
            };
            let ((was, old_classes), (is, new_classes)) =
                (describe(first, index)?, describe(second, other)?);
            let parts = [
                (was.image() != is.image(), "image"),
                (was.others() != is.others(), "other fields"),
            ];
            let parts: Vec<&str> = parts
                .into_iter()
                .filter_map(|(differs, part)| differs.then_some(part))
                .collect();
            self.unchanged_samples += u64::from(parts.is_empty() && old_classes == new_classes);
            self.changed
                .extend((!parts.is_empty()).then(|| change(&key, parts.join(" and "))));
            if old_classes != new_classes {
                let (old, new) = (
                    shown(&old_classes, &new_classes),
                    shown(&new_classes, &old_classes),
                );
                self.relabelled
                    .push(change(&key, format!("{old} -> {new}")));
            }
        }
        for (second, (index, _)) in second.iter().cycle().zip(
            is_matched
                .into_iter()
                .enumerate()
                .filter(|(_, is_matched)| !is_matched),
        ) {
            self.added.push(change(&second.key(index)?, String::new()));
        }
        Ok(())
    }
}
