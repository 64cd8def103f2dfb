//! Warnings about labels that are as the rules make them, but perhaps not as the user meant.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use shardpack_runtime::printable;
use unicode_normalization::UnicodeNormalization;

use crate::builder::{ClassOrder, SourceBuilder};
use crate::paths::{examples, file_name};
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
    if let Some(message) = folder_of_unlabelled(&builder.classes.names) {
        builder.warn("unlabelled", message);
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
    if builder.source.layout != "folders"
        || builder.classes.order != ClassOrder::Sorted
        || builder.options.has_tables()
    {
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
        if let Some(earlier) = folded.insert(fold(name), name) {
            return Some(format!(
                "{earlier:?} and {name:?} are two classes, though they differ only in letter case, \
                 width or punctuation"
            ));
        }
    }
    None
}

/// Without what people vary by accident. A sign stays, since `A+` and `A-` are two classes.
fn fold(name: &str) -> String {
    let plain = String::from_iter(name.nfkc()).to_lowercase();
    let bare = plain.trim_matches(|c: char| c.is_whitespace() || ".,;:!?'\"。、".contains(c));
    let words = bare.split(|c: char| c.is_whitespace() || c == '_');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}

/// CVAT and FiftyOne export the images that have no label to a folder of their own.
fn folder_of_unlabelled(classes: &[String]) -> Option<String> {
    let is_placeholder = |name: &&String| matches!(name.as_str(), "no_label" | "_unlabeled");
    let name = classes.iter().find(is_placeholder)?;
    Some(format!(
        "{name} is a class like any other; to leave its images out, pass --exclude {name}"
    ))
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
        split.classes.extend(sample.labels());
        if sample.labels().is_empty() {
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
    if builder.options.no_labels || builder.options.has_tables() {
        return None;
    }
    let advice = match builder.source.layout {
        "huggingface" => labels_in_folders(builder),
        "folders" => labels_in_names(builder),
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
