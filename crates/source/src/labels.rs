//! Labels that take the place of the layout's: from a table, from a pattern, or from `.cls` files.

use std::collections::HashSet;

use regex::bytes::Regex;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::class_ids::ClassOrder;
use crate::draft::Draft;
use crate::paths::{as_text, examples, file_name};
use crate::{SkipKind, cls, table};

pub(crate) fn apply(draft: &mut Draft<'_>) -> Result<()> {
    let options = draft.options;
    if let Some(table) = &options.labels {
        let (path, bytes) = draft.read_option(table)?;
        return table::apply(draft, vec![(path, bytes)], table::Purpose::Labels);
    }
    let names_columns = options.path_column.is_some()
        || options.label_column.is_some()
        || options.label_separator.is_some();
    if names_columns && draft.source.layout != "huggingface" {
        return Err(Error::usage(
            "--path-column, --label-column and --label-separator need a table",
        )
        .remedy("name it with --labels"));
    }
    match &options.label_regex {
        Some(pattern) => by_pattern(draft, pattern),
        None => cls::apply(draft),
    }
}

fn by_pattern(draft: &mut Draft<'_>, pattern: &str) -> Result<()> {
    let regex = Regex::new(pattern)
        .map_err(|error| Error::usage(format!("--label-regex is not a valid pattern: {error}")))?;
    let group = regex
        .capture_names()
        .position(|name| name == Some("label"))
        .unwrap_or(regex.captures_len().min(2) - 1);
    let label = |text: &[u8]| {
        Some(as_text(
            regex
                .captures(text)?
                .get(group)
                .filter(|found| !found.is_empty())?
                .as_bytes(),
        ))
    };
    let images = draft.images();
    let on_names = !pattern.contains('/')
        && images
            .iter()
            .any(|&image| label(file_name(draft.path(image))).is_some());
    let labels: Vec<_> = images
        .iter()
        .map(|&image| draft.path(image))
        .map(|path| label(if on_names { file_name(path) } else { path }))
        .collect();
    let labelled: HashSet<_> = draft
        .entries()
        .zip(&labels)
        .filter(|(_, label)| label.is_some())
        .map(|((_, entry), _)| entry.split.clone())
        .collect();
    if labelled.is_empty() {
        let paths = examples(images.iter().map(|&image| draft.path(image)));
        return Err(Error::usage(format!(
            "--label-regex {pattern:?} matches none of {paths}"
        )));
    }
    draft.relabel(ClassOrder::Sorted);
    for (image, label) in images.into_iter().zip(labels) {
        match label {
            Some(label) => draft.label(image, &label),
            // A split in which nothing matches is one without labels, as test sets often are.
            None if !draft
                .entry(image)
                .is_some_and(|entry| labelled.contains(&entry.split)) => {}
            None => draft.reject(image, SkipKind::BadLabel, "--label-regex does not match it"),
        }
    }
    draft.source.description += ", labelled by a pattern";
    Ok(())
}
