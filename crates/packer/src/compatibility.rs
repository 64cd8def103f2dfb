//! Says where other tools will not read tar shards as they were meant.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_format::manifest::Split;
use shardpack_format::names::{SplitKind, split_kind};
use shardpack_source::{Warning, new_warning};

use crate::shard::json_type::JsonType;
use crate::shard::stats::{Occurrences, Stats};

/// Hugging Face's `load_dataset` takes the types of its columns from this many samples.
const SAMPLES_FOR_TYPES: u64 = 5;

/// Less than this is not worth the time to decompress, nor the loss of other readers.
const MIN_SAVING_PERCENT: f64 = 10.0;

pub(crate) fn tar_warnings(splits: &BTreeMap<String, Split>, stats: &Stats) -> Vec<Warning> {
    let problems = [
        split_name_problem(splits),
        field_problem(stats),
        json_type_problem(stats),
        decoding_problem(stats),
    ];
    let warning = |problem| {
        let risk = "Hugging Face's load_dataset may fail on these shards or drop data";
        new_warning("hugging-face", format!("{risk}: {problem}"))
    };
    problems.into_iter().flatten().map(warning).collect()
}

/// `plain_bytes` is 0 where nothing was built.
pub(crate) fn zstd_warnings(bytes: u64, plain_bytes: u64) -> Vec<Warning> {
    let message = "`tar --zstd` reads these shards, \
                   but webdataset, Hugging Face's load_dataset, wids, Ray and DALI do not";
    let mut warnings = vec![new_warning("zstd-readers", message.into())];
    let saving = 100.0 * (1.0 - bytes as f64 / plain_bytes as f64);
    if plain_bytes > 0 && saving < MIN_SAVING_PERCENT {
        let message = format!(
            "--zstd saves only {:.0}%, as images are compressed already; \
             leave it out, for faster reads and more readers",
            saving.max(0.0)
        );
        warnings.push(new_warning("zstd-saves-little", message));
    }
    warnings
}

fn split_name_problem(splits: &BTreeMap<String, Split>) -> Option<String> {
    let remedy = "so pass it data_files";
    let mut by_groups = BTreeMap::new();
    for (split, record) in splits {
        let groups = split_groups(split);
        // With no known name it reads the kind of file that there is most of, and the manifest wins
        // a tie.
        let outnumbers_manifest =
            groups.is_empty() && splits.len() == 1 && record.shards().count() > 1;
        if groups.len() != 1 && !outnumbers_manifest {
            return Some(format!("it does not know the split name {split}, {remedy}"));
        }
        if let Some(other) = by_groups.insert(groups, split) {
            let problem = format!("it takes the splits {other} and {split} for one, {remedy}");
            return Some(problem);
        }
    }
    None
}

/// `load_dataset` sorts files into splits by the words in their names, if those are in lower case.
fn split_groups(split: &str) -> BTreeSet<SplitKind> {
    let words = split.split(|c: char| !c.is_ascii_alphabetic());
    let lower = words.filter(|word| !word.contains(char::is_uppercase));
    lower
        .filter_map(|word| split_kind(word.as_bytes()))
        .collect()
}

fn field_problem(stats: &Stats) -> Option<String> {
    if stats.fields.len() <= 1 {
        return None;
    }
    let mut kinds = Vec::new();
    for (names, samples) in &stats.fields {
        kinds.push(format!("{} with ({names})", samples.count));
    }
    let kinds = kinds.join(", ");
    Some(format!(
        "it needs the same fields in every sample, and there are {kinds}"
    ))
}

fn json_type_problem(stats: &Stats) -> Option<String> {
    let mut column = JsonType::Unknown;
    for (json_type, samples) in &stats.json_types {
        if samples.first_position < SAMPLES_FOR_TYPES {
            column = column.union(json_type.clone(), false);
        }
    }
    let mut types = stats.json_types.iter();
    let (_, Occurrences { first, .. }) = types.find(|(json_type, _)| !column.holds(json_type))?;
    Some(format!(
        "it needs the same members and types in all JSON, and that of {first} does not fit"
    ))
}

fn decoding_problem(stats: &Stats) -> Option<String> {
    let Occurrences { count, first, .. } = &stats.undecodable;
    if *count == 0 {
        return None;
    }
    Some(format!(
        "like webdataset's decode(), it needs valid JSON and UTF-8 text, \
         which {count} of the samples lack, such as {first}"
    ))
}
