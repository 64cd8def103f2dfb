//! `--label-regex`: labels from the images' names or paths.

use regex::bytes::Regex;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::SkipKind;
use crate::builder::{ClassOrder, SourceBuilder};
use crate::paths::{as_text, examples, file_name};

pub(super) fn apply(builder: &mut SourceBuilder<'_>, pattern: &str) -> Result<()> {
    let images = builder.sample_images();
    let labels = extract_labels(builder, &images, pattern)?;
    let labelled = images
        .iter()
        .zip(&labels)
        .filter(|(_, label)| label.is_some());
    let labelled_splits = builder.splits_of(labelled.map(|(&image, _)| image));
    if labelled_splits.is_empty() {
        let paths = examples(images.iter().map(|&image| builder.path(image)));
        let cause = format!("--label-regex {pattern:?} matches none of {paths}");
        return Err(Error::usage(cause));
    }
    builder.reset_labels(ClassOrder::Sorted);
    for (image, label) in images.into_iter().zip(labels) {
        match label {
            Some(label) => builder.label(image, &label),
            None if builder.is_in_splits(image, &labelled_splits) => {
                builder.reject(image, SkipKind::BadLabel, "--label-regex does not match it");
            }
            // A split in which nothing matches is one without labels, as test sets often are.
            None => {}
        }
    }
    builder.source.description += ", labelled by a pattern";
    Ok(())
}

/// What the pattern takes from each image: its group `label`, its first group, or else all that it
/// matches.
fn extract_labels(
    builder: &SourceBuilder<'_>,
    images: &[usize],
    pattern: &str,
) -> Result<Vec<Option<String>>> {
    let regex = Regex::new(pattern)
        .map_err(|error| Error::usage(format!("--label-regex is not a valid pattern: {error}")))?;
    let named_group = regex.capture_names().position(|name| name == Some("label"));
    let default_group = if regex.captures_len() > 1 { 1 } else { 0 };
    let group = named_group.unwrap_or(default_group);
    let label_in = |text: &[u8]| {
        let found = regex.captures(text)?.get(group)?;
        (!found.is_empty()).then(|| as_text(found.as_bytes()))
    };
    let paths = || images.iter().map(|&image| builder.path(image));
    let is_for_names =
        !pattern.contains('/') && paths().any(|path| label_in(file_name(path)).is_some());
    let label_of = |path| {
        let text = if is_for_names { file_name(path) } else { path };
        label_in(text)
    };
    Ok(paths().map(label_of).collect())
}
