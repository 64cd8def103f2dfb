//! Says where other tools will not read tar shards as they were meant.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_format::manifest::Split;
use shardpack_source::{Warning, new_warning};

use crate::shard::shape::Shape;
use crate::shard::tally::{Cases, Tally};

/// Hugging Face's `load_dataset` sorts files into these three splits by the words in their names.
const SPLIT_WORDS: [&[&str]; 3] = [
    &["train", "training"],
    &["validation", "valid", "dev", "val"],
    &["test", "testing", "eval", "evaluation"],
];

/// It takes the types of its columns from this many samples.
const SAMPLES_FOR_TYPES: u64 = 5;

/// Less than this is not worth the time to decompress, nor the loss of other readers.
const MIN_SAVING_PERCENT: f64 = 10.0;

pub(crate) fn warnings(splits: &BTreeMap<String, Split>, tally: &Tally) -> Vec<Warning> {
    let mut reasons = Vec::from_iter(split_trouble(splits));
    if tally.fields.len() > 1 {
        let kinds = tally
            .fields
            .iter()
            .map(|(names, cases)| format!("{} with ({names})", cases.count));
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        reasons.push(format!(
            "it needs the same fields in every sample, and there are {kinds}"
        ));
    }
    let early = tally
        .json_shapes
        .iter()
        .filter(|(_, cases)| cases.first_position < SAMPLES_FOR_TYPES);
    let column = early.fold(Shape::Unknown, |column, (shape, _)| {
        column.unite(shape.clone(), false)
    });
    if let Some((_, Cases { first, .. })) = tally
        .json_shapes
        .iter()
        .find(|(shape, _)| !column.holds(shape))
    {
        reasons.push(format!(
            "it needs the same members and types in all JSON, and that of {first} does not fit"
        ));
    }
    let Cases { count, first, .. } = &tally.undecodable;
    if *count > 0 {
        reasons.push(format!(
            "like webdataset's decode(), it needs valid JSON and UTF-8 text, which {count} of the samples lack, \
             such as {first}"
        ));
    }
    let warning = |reason| {
        new_warning(
            "hugging-face",
            format!("Hugging Face's load_dataset may fail on these shards or drop data: {reason}"),
        )
    };
    reasons.into_iter().map(warning).collect()
}

/// `plain_bytes` is 0 where nothing was built.
pub(crate) fn about_zstd(bytes: u64, plain_bytes: u64) -> Vec<Warning> {
    let message = "`tar --zstd` reads these shards, but webdataset, Hugging Face's load_dataset, wids, Ray and DALI do not";
    let mut warnings = vec![new_warning("zstd-readers", message.into())];
    let saving = 100.0 * (1.0 - bytes as f64 / plain_bytes as f64);
    if plain_bytes > 0 && saving < MIN_SAVING_PERCENT {
        let message = format!(
            "--zstd saves only {:.0}%, as images are compressed already; leave it out, for faster reads and more readers",
            saving.max(0.0)
        );
        warnings.push(new_warning("zstd-saves-little", message));
    }
    warnings
}

fn split_trouble(splits: &BTreeMap<String, Split>) -> Option<String> {
    let mut taken = BTreeMap::new();
    for (split, record) in splits {
        let words = split.split(|c: char| !c.is_ascii_alphabetic());
        let known =
            words.filter_map(|word| SPLIT_WORDS.iter().position(|group| group.contains(&word)));
        let groups: BTreeSet<usize> = known.collect();
        let remedy = "so pass it data_files";
        // With no known name it reads the kind of file that there is most of, and the manifest wins a tie.
        let outnumbers_manifest =
            groups.is_empty() && splits.len() == 1 && record.shards().count() > 1;
        if groups.len() != 1 && !outnumbers_manifest {
            return Some(format!("it does not know the split name {split}, {remedy}"));
        }
        if let Some(other) = taken.insert(groups, split) {
            return Some(format!(
                "it takes the splits {other} and {split} for one, {remedy}"
            ));
        }
    }
    None
}
