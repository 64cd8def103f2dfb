//! Warnings about labels that are as the rules make them, but perhaps not as the user meant.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_runtime::printable;

use crate::class_ids::ClassOrder;
use crate::draft::Draft;
use crate::paths::{examples, file_name, is_one_of, split_extension};

pub(crate) fn warn(draft: &mut Draft<'_>) {
    let mut warnings = Vec::new();
    if draft.classes.names.is_empty() {
        warnings.extend(overlooked_labels(draft).map(|message| ("overlooked-labels", message)));
    } else {
        about_names(draft, &mut warnings);
        about_splits(draft, &mut warnings);
    }
    warnings
        .into_iter()
        .for_each(|(code, message)| draft.warn(code, message));
}

fn about_names(draft: &Draft<'_>, warnings: &mut Vec<(&'static str, String)>) {
    let classes = &draft.classes.names;
    let numbers: Option<Vec<usize>> = classes.iter().map(|name| name.parse().ok()).collect();
    let misnumbered = numbers.and_then(|all| {
        all.into_iter()
            .enumerate()
            .find(|(id, number)| id != number)
    });
    if let Some((id, _)) = misnumbered
        .filter(|_| !draft.options.lists_classes() && draft.classes.order == ClassOrder::Sorted)
    {
        let example = format!(
            "{} has the label {id}; to use the numbers themselves, pass --classes numeric",
            classes[id]
        );
        warnings.push((
            "numbered-classes",
            format!("classes are sorted as text and counted from 0, so {example}"),
        ));
    }
    let (numbers, words): (Vec<_>, Vec<_>) =
        classes.iter().partition(|name| name.parse::<u32>().is_ok());
    let is_sorted_instead = draft.classes.order == ClassOrder::Numbers && !draft.source.numbered;
    if is_sorted_instead
        && !draft.options.lists_classes()
        && !words.is_empty()
        && numbers.len() >= words.len()
    {
        let message = format!(
            "not all labels are numbers ({}), so all are names, sorted as text and counted from 0",
            examples(words)
        );
        warnings.push(("numbered-classes", message));
    }
    if let ([only], "folders", None) = (
        classes.as_slice(),
        draft.source.layout,
        &draft.options.labels,
    ) {
        let only = printable(only);
        warnings.push((
            "one-class",
            format!("{only} is the only class; if the folders in it are classes, pack it itself"),
        ));
    }
    let mut folded = BTreeMap::new();
    if let Some((a, b)) = classes
        .iter()
        .find_map(|name| Some((folded.insert(name.to_lowercase(), name)?, name)))
    {
        warnings.push((
            "similar-classes",
            format!("{a:?} and {b:?} are two classes, though they differ only in letter case"),
        ));
    }
}

fn about_splits(draft: &Draft<'_>, warnings: &mut Vec<(&'static str, String)>) {
    let mut splits: BTreeMap<&str, (BTreeSet<u32>, Vec<&[u8]>)> = BTreeMap::new();
    for (image, entry) in draft.entries() {
        let (labels, unlabelled) = splits.entry(&entry.split).or_default();
        labels.extend(&entry.sample.labels);
        unlabelled.extend(entry.sample.labels.is_empty().then(|| draft.path(image)));
    }
    let trained = splits
        .iter()
        .find(|(name, _)| name.starts_with("train"))
        .map(|(_, (labels, _))| labels);
    for (name, (own, unlabelled)) in &splits {
        if !own.is_empty() && !unlabelled.is_empty() && !draft.source.multi_label {
            warnings.push((
                "unlabelled",
                format!(
                    "some images of {name} have no label: {}",
                    examples(unlabelled)
                ),
            ));
        }
        if let Some(trained) =
            trained.filter(|trained| !trained.is_empty() && !own.is_subset(trained))
        {
            let shown = examples(
                own.difference(trained)
                    .map(|&id| &draft.classes.names[id as usize]),
            );
            warnings.push((
                "untrained-class",
                format!("{name} has classes that training lacks: {shown}"),
            ));
        }
    }
}

/// Which option to add, where nothing has a label but the labels seem to be at hand.
fn overlooked_labels(draft: &Draft<'_>) -> Option<String> {
    if draft.options.no_labels || draft.options.labels.is_some() {
        return None;
    }
    if draft.source.layout == "huggingface" {
        let keys = draft
            .entries()
            .map(|(image, entry)| entry.sample.key(draft.path(image)));
        let tops: BTreeSet<String> = keys
            .filter_map(|key| Some(key.split_once('/')?.0.into()))
            .collect();
        return (tops.len() > 1).then(|| {
            format!(
                "no sample has a label; if {} are the classes, pass --label-regex '([^/]+)/[^/]+$', or name a column with --label-column",
                examples(tops)
            )
        });
    }
    (draft.source.layout == "folders").then_some(())?;
    let mentions = |path: &[u8], word: &[u8]| {
        file_name(path)
            .to_ascii_lowercase()
            .windows(word.len())
            .any(|part| part == word)
    };
    let is_table = |path: &&Vec<u8>| {
        let by_extension = is_one_of(
            &["csv", "tsv", "jsonl", "parquet", "lst"],
            split_extension(path).1,
        );
        (by_extension || mentions(path, b"label")) && !mentions(path, b"submission")
    };
    if let Some(table) = draft
        .listing
        .others
        .iter()
        .map(|file| &file.path)
        .find(is_table)
        .map(printable)
    {
        return Some(format!(
            "no sample has a label; if {table} holds them, pass --labels {table}"
        ));
    }
    let prefix = |(image, _)| {
        let mut parts = file_name(draft.path(image)).split(|&byte| byte == b'.');
        parts
            .next()
            .filter(|first| first.iter().all(u8::is_ascii_alphabetic) && parts.count() == 2)
    };
    let prefixes: BTreeSet<&[u8]> = draft.entries().filter_map(prefix).collect();
    let advice = || {
        format!(
            "no sample has a label; if {} are the classes, pass --label-regex '^([^.]+)\\.\\d'",
            examples(&prefixes)
        )
    };
    (prefixes.len() > 1 && 2 * prefixes.len() <= draft.fates.len()).then(advice)
}
