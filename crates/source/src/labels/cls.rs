//! Labels from `.cls` files, which win over folders. A file holds a number or a class name.

use std::collections::{BTreeMap, HashSet};

use shardpack_runtime::{ErrorExt, Result, parallel_map};
use shardpack_storage::Store;

use crate::builder::{ClassOrder, ImageState, SampleBuilder, SourceBuilder};
use crate::text::{self, is_u32};
use crate::{Role, Skip, SkipKind, SourceFile};

const MAX_BYTES: u64 = 1024;

/// A file's bytes, unless it is bad.
type LabelBytes = Result<Vec<u8>, Skip>;
/// What a sample's `.cls` file says; `None` stands for -1, which means no label.
type ParsedLabel = Result<Option<String>, Skip>;

struct LabelFile {
    image: usize,
    file: SourceFile,
}

pub(super) fn apply(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let mut files = Vec::new();
    for (image, sample) in builder.samples() {
        if let Some(file) = label_file(sample).cloned() {
            files.push(LabelFile { image, file });
        }
    }
    if files.is_empty() {
        return Ok(());
    }
    let store = builder.store;
    let contents = parallel_map(&files, builder.threads, |label| read(store, &label.file))?;
    let mut labels = Vec::with_capacity(files.len());
    for (LabelFile { file, .. }, bytes) in files.iter().zip(contents) {
        labels.push(bytes.and_then(|bytes| label_in(builder, file, &bytes)));
    }
    reject_samples_without_file(builder, &files);
    let expects_numbers = are_mostly_numbers(&labels);
    let names_of_numbers = folder_names(builder, &files, &labels);

    builder.reset_labels(ClassOrder::Numbers);
    for (LabelFile { image, file }, label) in files.into_iter().zip(labels) {
        let skip = match label {
            Ok(None) => continue,
            Ok(Some(text)) if expects_numbers && !is_u32(&text) => {
                let reason = format!("it holds {text:?}, where the others hold numbers");
                Skip::new(&file.path, SkipKind::BadLabel, reason)
            }
            Ok(Some(text)) => {
                builder.label(image, &text);
                continue;
            }
            Err(skip) => skip,
        };
        builder.states[image] = ImageState::Dropped;
        builder.source.skipped.push(skip);
    }
    builder.classes.names_of_numbers = names_of_numbers;
    builder.source.description += ", labelled by .cls files";
    Ok(())
}

fn label_file(sample: &SampleBuilder) -> Option<&SourceFile> {
    let files = sample.other_files();
    files.iter().find(|file| file.role == Role::Label)
}

/// A split with neither `.cls` files nor class folders goes without labels.
fn reject_samples_without_file(builder: &mut SourceBuilder<'_>, files: &[LabelFile]) {
    let labelled_splits = builder.splits_of(files.iter().map(|file| file.image));
    let lacks_file = |sample: &SampleBuilder| {
        label_file(sample).is_none()
            && (labelled_splits.contains(&sample.split) || !sample.labels().is_empty())
    };
    for image in 0..builder.image_count() {
        if builder.sample(image).is_some_and(lacks_file) {
            let reason =
                "it has no .cls file, where other images have; add one or pass --no-labels";
            builder.reject(image, SkipKind::BadLabel, reason);
        }
    }
}

fn are_mostly_numbers(labels: &[ParsedLabel]) -> bool {
    let mut all = 0_usize;
    let mut numbers = 0;
    for label in labels {
        if let Ok(Some(text)) = label {
            all += 1;
            numbers += usize::from(is_u32(text));
        }
    }
    2 * numbers > all
}

/// Numbers take their folders' names where the two match one to one.
fn folder_names(
    builder: &SourceBuilder<'_>,
    files: &[LabelFile],
    labels: &[ParsedLabel],
) -> BTreeMap<u32, String> {
    let mut names: BTreeMap<u32, String> = BTreeMap::new();
    for (file, label) in files.iter().zip(labels) {
        let Ok(Some(text)) = label else { continue };
        let Ok(number) = text.parse() else { continue };
        let sample = builder.sample(file.image);
        let Some(&folder) = sample.and_then(|sample| sample.labels().first()) else {
            return BTreeMap::new();
        };
        let name = &builder.classes.names[folder as usize];
        let known = names.entry(number).or_insert_with(|| name.clone());
        if known != name {
            return BTreeMap::new();
        }
    }
    let mut seen = HashSet::new();
    let are_distinct_names = names
        .values()
        .all(|name| !is_u32(name) && seen.insert(name.as_str()));
    if names.len() > 1 && are_distinct_names {
        names
    } else {
        BTreeMap::new()
    }
}

fn read(store: &Store, file: &SourceFile) -> Result<LabelBytes> {
    if file.bytes > MAX_BYTES {
        let reason = "it is too long to be one label";
        return Ok(Err(Skip::new(&file.path, SkipKind::BadLabel, reason)));
    }
    let mut bytes = Vec::new();
    Ok(file.read_into(store, &mut bytes)?.map(|()| bytes))
}

fn label_in(builder: &mut SourceBuilder<'_>, file: &SourceFile, bytes: &[u8]) -> ParsedLabel {
    let bad = |reason: &str| Skip::new(&file.path, SkipKind::BadLabel, reason);
    let text = builder.decode(&file.path, bytes);
    parse(&text.map_err(|error| bad(&error.message()))?).map_err(bad)
}

fn parse(text: &str) -> Result<Option<String>, &'static str> {
    let text = text::trim(text::unquote(text));
    if text.is_empty() {
        return Err("it is empty, where a label is expected");
    }
    if let Ok(number) = text.parse::<f64>() {
        if number == -1.0 {
            return Ok(None);
        }
        if number >= 0.0 && number.fract() == 0.0 {
            return Ok(Some(number.abs().to_string()));
        }
    }
    let is_numeric = |c: char| c.is_ascii_digit() || " \t,;.-".contains(c);
    if text.contains(char::is_control) || text.chars().all(is_numeric) || text.starts_with('[') {
        return Err("it holds neither one whole number nor one class name");
    }
    Ok(Some(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_reads_the_same_however_it_was_saved() {
        for form in ["3", "3\r\n", " 03 ", "3.0", "3.000e+00\n"] {
            assert_eq!(parse(form), Ok(Some("3".into())), "{form:?}");
        }
        assert_eq!(parse("-1"), Ok(None));
        assert_eq!(parse("sea lion\n"), Ok(Some("sea lion".into())));
    }

    #[test]
    fn anything_but_one_label_is_refused() {
        for form in ["", "\n", "1 2", "1,2", "[1, 2]", "2.5", "-2", "cat\ndog"] {
            assert!(parse(form).is_err(), "{form:?}");
        }
    }
}
