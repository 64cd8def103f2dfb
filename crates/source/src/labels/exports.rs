//! Finds the files in which a labelling tool has exported its labels, so that they need no option.
//!
//! Only a tool's own names and marks count. Any other table may be about anything, and gets a hint.

use shardpack_runtime::{Result, parallel_map};

use crate::builder::{SourceBuilder, peek};
use crate::paths::{extension, file_name, is_one_of};
use crate::table::TableFile;
use crate::{Role, SourceFile, text};

/// A tree with more files of one type than this has one for each image, not one for each split.
const MAX_CANDIDATES: usize = 64;
const ROBOFLOW_NAMES: [&str; 4] = [
    "_classes.csv",
    "_annotations.csv",
    "_annotations.txt",
    "_annotations.createml.json",
];

/// There are none if options, class folders or other files give the labels.
pub(super) fn read(builder: &mut SourceBuilder<'_>) -> Result<Vec<TableFile>> {
    let options = builder.options;
    let is_plain_tree = builder.source.layout == "folders" && options.layout.is_none();
    // CVAT has its images in a folder that is named for the subset, which looks like one class.
    let has_classes = builder.classes.names.len() > 1;
    if !is_plain_tree || has_classes || options.gives_labels() || options.no_labels {
        return Ok(Vec::new());
    }
    let mut candidates = Vec::new();
    for wanted in ["json", "xml", "csv", "tsv", "txt"] {
        let has_type = |file: &&SourceFile| is_one_of(&[wanted], extension(&file.path));
        let files = Vec::from_iter(
            builder
                .unused_files()
                .filter(has_type)
                .take(MAX_CANDIDATES + 1),
        );
        if files.len() <= MAX_CANDIDATES {
            candidates.extend(files);
        }
    }
    let store = builder.store;
    let verdicts = parallel_map(&candidates, builder.threads, |file| {
        let is_roboflow = is_one_of(&ROBOFLOW_NAMES, file_name(&file.path));
        let has_type = |types: &[&str]| is_one_of(types, extension(&file.path));
        if has_type(&["txt"]) {
            return Ok(is_roboflow && file.bytes > 0);
        }
        // One that cannot be read or has only a header stays unused, and gets a warning for that.
        let text = peek(store, file).unwrap_or_default();
        let is_empty = has_type(&["csv", "tsv"]) && text::lines(&text).count() < 2;
        Ok(!is_empty && (is_roboflow || has_marks(&text)))
    })?;
    let mut tables = Vec::new();
    for (file, is_export) in candidates.into_iter().zip(verdicts) {
        if is_export && !has_label_files(builder) {
            tables.push(TableFile::of(file, builder.read(file)?));
        }
    }
    Ok(tables)
}

fn has_label_files(builder: &SourceBuilder<'_>) -> bool {
    let mut files = builder
        .samples()
        .flat_map(|(_, sample)| sample.other_files());
    files.any(|file| file.role == Role::Label)
}

/// Whether a file's start and end have what only one of the tools writes.
fn has_marks(text: &str) -> bool {
    let has_all = |words: &[&str]| words.iter().all(|word| text.contains(word));
    let marks: &[&[&str]] = match text::trim(text).chars().next() {
        // CVAT.
        Some('<') => &[&["<annotations", "<image "]],
        // Datumaro, and FiftyOne's own form.
        Some('{') => &[
            &["\"categories\"", "\"items\"", "\"annotations\""],
            &["\"samples\"", "\"filepath\"", "\"_cls\""],
        ],
        // Label Studio's two forms, and Create ML.
        Some('[') => &[
            &["\"data\"", "\"result\"", "\"from_name\""],
            &["\"annotation_id\"", "\"annotator\""],
            &["\"annotations\"", "\"coordinates\"", "\"label\""],
        ],
        // Label Studio's tables.
        _ => &[&["annotation_id", "annotator", "lead_time"]],
    };
    marks.iter().any(|words| has_all(words)) || is_fiftyone_labels(text)
}

/// Whether it is an object with `classes` and an object of `labels`.
fn is_fiftyone_labels(json: &str) -> bool {
    let Some((_, after)) = json.split_once("\"labels\"") else {
        return false;
    };
    let value = after.trim_start_matches(|c: char| c == ':' || c.is_whitespace());
    value.starts_with('{') && json.contains("\"classes\"")
}
