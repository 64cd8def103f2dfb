//! Warnings about labels that are as the rules make them, but perhaps not as the user meant.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use shardpack_runtime::printable;

use crate::builder::{ClassOrder, SourceBuilder};
use crate::paths::{examples, extension, file_name, is_one_of};
use crate::text::is_u32;
use crate::{Warning, new_warning};

pub(crate) fn check(builder: &mut SourceBuilder<'_>) {
    if builder.classes.names.is_empty() {
        if let Some(message) = overlooked_labels(builder) {
            builder.warn("overlooked-labels", message);
        }
        return;
    }
    if let Some(message) = numbers_sorted_as_text(builder) {
        builder.warn("numbered-classes", message);
    }
    if let Some(message) = numbers_among_words(builder) {
        builder.warn("numbered-classes", message);
    }
    if let Some(message) = one_class(builder) {
        builder.warn("one-class", message);
    }
    if let Some(message) = similar_classes(&builder.classes.names) {
        builder.warn("similar-classes", message);
    }
    let warnings = split_warnings(builder);
    builder.source.warnings.extend(warnings);
}

fn numbers_sorted_as_text(builder: &SourceBuilder<'_>) -> Option<String> {
    if builder.options.lists_classes() || builder.classes.order != ClassOrder::Sorted {
        return None;
    }
    let classes = &builder.classes.names;
    let numbers: Vec<usize> = classes
        .iter()
        .map(|name| name.parse().ok())
        .collect::<Option<_>>()?;
    let id = (0..numbers.len()).find(|&id| numbers[id] != id)?;
    Some(format!(
        "classes are sorted as text and counted from 0, so {} has the label {id}; \
         to use the numbers themselves, pass --classes numeric",
        classes[id]
    ))
}

fn numbers_among_words(builder: &SourceBuilder<'_>) -> Option<String> {
    let is_sorted_instead =
        builder.classes.order == ClassOrder::Numbers && !builder.source.numbered;
    if !is_sorted_instead || builder.options.lists_classes() {
        return None;
    }
    let classes = &builder.classes.names;
    let words: Vec<&String> = classes.iter().filter(|name| !is_u32(name)).collect();
    if words.is_empty() || 2 * words.len() > classes.len() {
        return None;
    }
    Some(format!(
        "not all labels are numbers ({}), so all are names, sorted as text and counted from 0",
        examples(words)
    ))
}

fn one_class(builder: &SourceBuilder<'_>) -> Option<String> {
    let [only] = builder.classes.names.as_slice() else {
        return None;
    };
    if builder.source.layout != "folders" || builder.options.labels.is_some() {
        return None;
    }
    let only = printable(only);
    Some(format!(
        "{only} is the only class; if the folders in it are classes, pack it itself"
    ))
}

fn similar_classes(classes: &[String]) -> Option<String> {
    let mut folded = HashMap::new();
    for name in classes {
        if let Some(earlier) = folded.insert(name.to_lowercase(), name) {
            return Some(format!(
                "{earlier:?} and {name:?} are two classes, though they differ only in letter case"
            ));
        }
    }
    None
}

#[derive(Default)]
struct SplitLabels<'a> {
    classes: BTreeSet<u32>,
    unlabelled_paths: Vec<&'a [u8]>,
}

fn split_warnings(builder: &SourceBuilder<'_>) -> Vec<Warning> {
    let mut splits: BTreeMap<&str, SplitLabels<'_>> = BTreeMap::new();
    for (image, sample) in builder.samples() {
        let split = splits.entry(&sample.split).or_default();
        split.classes.extend(&sample.labels);
        if sample.labels.is_empty() {
            split.unlabelled_paths.push(builder.path(image));
        }
    }
    let train = splits.iter().find(|(name, _)| name.starts_with("train"));
    let mut warnings = Vec::new();
    for (name, split) in &splits {
        let is_partly_labelled = !split.classes.is_empty() && !split.unlabelled_paths.is_empty();
        if is_partly_labelled && !builder.source.multi_label {
            let paths = examples(&split.unlabelled_paths);
            let message = format!("some images of {name} have no label: {paths}");
            warnings.push(new_warning("unlabelled", message));
        }
        if let Some((_, train)) = train
            && !train.classes.is_empty()
            && !split.classes.is_subset(&train.classes)
        {
            let untrained = split.classes.difference(&train.classes);
            let shown = examples(untrained.map(|&id| &builder.classes.names[id as usize]));
            let message = format!("{name} has classes that training lacks: {shown}");
            warnings.push(new_warning("untrained-class", message));
        }
    }
    warnings
}

/// Which option to add, where nothing has a label but the labels seem to be at hand.
fn overlooked_labels(builder: &SourceBuilder<'_>) -> Option<String> {
    if builder.options.no_labels || builder.options.labels.is_some() {
        return None;
    }
    let advice = match builder.source.layout {
        "huggingface" => labels_in_folders(builder),
        "folders" => labels_in_table(builder).or_else(|| labels_in_names(builder)),
        _ => None,
    }?;
    Some(format!("no sample has a label; {advice}"))
}

fn labels_in_folders(builder: &SourceBuilder<'_>) -> Option<String> {
    let mut top_folders = BTreeSet::new();
    for (image, sample) in builder.samples() {
        if let Some((top, _)) = sample.key(builder.path(image)).split_once('/') {
            top_folders.insert(top.to_owned());
        }
    }
    if top_folders.len() < 2 {
        return None;
    }
    Some(format!(
        "if {} are the classes, pass --label-regex '([^/]+)/[^/]+$', \
         or name a column with --label-column",
        examples(&top_folders)
    ))
}

fn labels_in_table(builder: &SourceBuilder<'_>) -> Option<String> {
    let others = &builder.listing.others;
    let table = others.iter().find(|file| may_hold_labels(&file.path))?;
    let table = printable(&table.path);
    Some(format!("if {table} holds them, pass --labels {table}"))
}

fn may_hold_labels(path: &[u8]) -> bool {
    let name = file_name(path);
    let mentions = |word: &[u8]| {
        name.windows(word.len())
            .any(|part| part.eq_ignore_ascii_case(word))
    };
    let is_table = is_one_of(&["csv", "tsv", "jsonl", "parquet", "lst"], extension(path));
    (is_table || mentions(b"label")) && !mentions(b"submission")
}

/// For names such as `cat.1.jpg`.
fn labels_in_names(builder: &SourceBuilder<'_>) -> Option<String> {
    let mut prefixes = BTreeSet::new();
    for (image, _) in builder.samples() {
        let mut parts = file_name(builder.path(image)).split(|&byte| byte == b'.');
        if let Some(first) = parts.next()
            && first.iter().all(u8::is_ascii_alphabetic)
            && parts.count() == 2
        {
            prefixes.insert(first);
        }
    }
    if prefixes.len() < 2 || 2 * prefixes.len() > builder.image_count() {
        return None;
    }
    Some(format!(
        "if {} are the classes, pass --label-regex '^([^.]+)\\.\\d'",
        examples(&prefixes)
    ))
}
