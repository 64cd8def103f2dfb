//! Says where other tools will not read tar shards as they were meant.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_source::Warning;

use crate::tally::{Cases, Tally};

/// Hugging Face's `load_dataset` sorts files into these three splits by the words in their names.
const SPLIT_WORDS: [&[&str]; 3] = [
    &["train", "training"],
    &["validation", "valid", "dev", "val"],
    &["test", "testing", "eval", "evaluation"],
];

pub(crate) fn warnings<'a>(splits: impl Iterator<Item = &'a String>, tally: &Tally) -> Vec<Warning> {
    let mut reasons = Vec::from_iter(split_trouble(splits));
    if tally.fields.len() > 1 {
        let kinds = tally.fields.iter().map(|(names, cases)| format!("{} with ({names})", cases.count));
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        reasons.push(format!("it needs the same fields in every sample, and there are {kinds}"));
    }
    if let [a, b, ..] = tally.json_shapes.values().collect::<Vec<_>>()[..] {
        let (a, b) = (&a.first, &b.first);
        reasons.push(format!(
            "it needs the same members and types in all JSON, and that of {a} differs from {b}'s"
        ));
    }
    let Cases { count, first } = &tally.undecodable;
    if *count > 0 {
        reasons.push(format!(
            "like webdataset's decode(), it needs valid JSON and UTF-8 text, which {count} of the samples lack, \
             such as {first}"
        ));
    }
    let warning = |reason| Warning {
        code: "hugging-face",
        message: format!("Hugging Face's load_dataset may fail on these shards or drop data: {reason}"),
    };
    reasons.into_iter().map(warning).collect()
}

fn split_trouble<'a>(splits: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut taken = BTreeMap::new();
    for split in splits {
        let words = split.split(|c: char| !c.is_ascii_alphabetic());
        let known = words.filter_map(|word| SPLIT_WORDS.iter().position(|group| group.contains(&word)));
        let groups: BTreeSet<usize> = known.collect();
        let remedy = "so pass it data_files";
        if groups.len() != 1 {
            return Some(format!("it does not know the split name {split}, {remedy}"));
        }
        if let Some(other) = taken.insert(groups, split) {
            return Some(format!("it takes the splits {other} and {split} for one, {remedy}"));
        }
    }
    None
}
