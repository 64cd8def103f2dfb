//! Unused files that describe many images: tables, lists of classes or splits, and whatever text
//! names the images.

use std::collections::{BTreeMap, HashMap};

use shardpack_runtime::{Result, parallel_map, printable};

use super::hint::{Flag, Unused};
use crate::SourceFile;
use crate::builder::{SourceBuilder, peek};
use crate::layouts::is_side_list;
use crate::paths::{
    as_text, examples, extension, file_name, is_one_of, is_same_split, is_split_word, mentions,
    split_of_file, stem,
};

/// For one file, and for several.
pub(super) const FINDINGS: [&str; 2] = [
    "looks like annotation, and is not used",
    "look like annotation, and are not used",
];
const TABLES: [&str; 9] = [
    "csv", "tsv", "jsonl", "ndjson", "parquet", "lst", "xlsx", "xls", "mat",
];
const TEXTS: [&str; 8] = [
    "txt", "json", "xml", "yaml", "yml", "names", "labels", "pbtxt",
];
/// Such files may name the images, and say nothing of what they show.
const PROSE_WORDS: [&str; 10] = [
    "readme",
    "licen",
    "submission",
    "changelog",
    "citation",
    "attribution",
    "credits",
    "checksum",
    "md5",
    "sha256",
];
const LABEL_WORDS: [&str; 5] = ["label", "annot", "truth", "boxes", "attr"];
const CLASS_WORDS: [&str; 8] = [
    "classes",
    "class_",
    "synset",
    "wnid",
    "categories",
    "labelmap",
    "label_map",
    ".names",
];
const COLOUR_WORDS: [&str; 4] = ["color", "colour", "labelmap", "class_dict"];
/// So many files are looked into, those nearest the top first.
const MAX_PEEKED: usize = u64::BITS as usize;
/// A type of file of which there are more at one depth is one for each class, say, and no table.
const MAX_ALIKE: usize = 12;
/// A larger table takes too long to read for the sake of a hint.
const MAX_TRIED_BYTES: u64 = 64 << 20;
/// A shorter stem may be any word or number.
const MIN_STEM_BYTES: usize = 4;

/// What the start and the end of a file show.
#[derive(Clone, Copy)]
struct Content {
    is_coco: bool,
    names_images: bool,
}

pub(super) fn find(
    builder: &SourceBuilder<'_>,
    mut files: Vec<&SourceFile>,
) -> Result<Vec<Unused>> {
    let has_type = |file: &SourceFile, types: &[&str]| is_one_of(types, extension(&file.path));
    files.retain(|file| {
        let is_readable = has_type(file, &TABLES) || has_type(file, &TEXTS);
        is_readable
            && file.bytes > 0
            && !mentions(&file.path, &PROSE_WORDS)
            && !is_side_list(builder.listing, &file.path)
    });
    files.sort_by_key(|file| depth(file));
    files.truncate(MAX_PEEKED);
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let store = builder.store;
    let texts = parallel_map(&files, builder.threads, |file| Ok(peek(store, file).ok()))?;
    let naming = files_that_name_images(builder, &texts);

    // Files whose paths differ only in a split go together.
    let mut groups: BTreeMap<_, Vec<(&SourceFile, Content)>> = BTreeMap::new();
    for (at, &file) in files.iter().enumerate() {
        let text = texts[at].as_deref();
        let is_coco =
            text.is_some_and(|text| text.contains("\"image_id\"") && text.contains("\"images\""));
        let lists_classes =
            has_type(file, &["yaml", "yml"]) && text.is_some_and(|text| text.contains("\nnames:"));
        let is_named_so = mentions(&file.path, &LABEL_WORDS)
            || mentions(&file.path, &CLASS_WORDS)
            || is_split_word(stem(&file.path));
        let names_images = naming & 1 << at != 0;
        if names_images || has_type(file, &TABLES) || is_named_so || lists_classes || text.is_none()
        {
            let key = (depth(file), without_splits(&file.path));
            groups.entry(key).or_default().push((
                file,
                Content {
                    is_coco,
                    names_images,
                },
            ));
        }
    }
    let mut found = Vec::new();
    for group in groups.values() {
        let (first, content) = group[0];
        let is_alike = |file: &&&SourceFile| {
            depth(file) == depth(first) && extension(&file.path) == extension(&first.path)
        };
        let is_one_of_many = files.iter().filter(is_alike).count() >= MAX_ALIKE + group.len();
        let group = Vec::from_iter(group.iter().map(|(file, _)| *file));
        found.push(describe(builder, &group, content, is_one_of_many));
    }
    Ok(found)
}

fn describe(
    builder: &SourceBuilder<'_>,
    files: &[&SourceFile],
    content: Content,
    is_one_of_many: bool,
) -> Unused {
    let mut unused = Unused {
        name: examples(files.iter().map(|file| &file.path)),
        finding: FINDINGS[usize::from(files.len() > 1)].into(),
        hints: Vec::new(),
    };
    let first = &files[0].path;
    let has_masks = || {
        builder
            .samples()
            .any(|(_, sample)| sample.field_names().any(|name| name == "mask"))
    };
    if mentions(first, &COLOUR_WORDS) && has_masks() {
        unused.finding =
            "gives the classes colours, and is not used; masks are stored as they are, so \
                          those in colour are not the classes' numbers"
                .into();
    } else if files.iter().any(|file| file.bytes > MAX_TRIED_BYTES) && !content.is_coco {
        unused.finding += "; if it is a table of labels, name it with --labels";
    } else if content.is_coco {
        unused.hints.push(vec![Flag::Layout("coco")]);
    } else if !is_one_of_many {
        unused.hints = hints(builder, files, content);
    }
    unused
}

fn hints(builder: &SourceBuilder<'_>, files: &[&SourceFile], content: Content) -> Vec<Vec<Flag>> {
    let options = builder.options;
    let first = &files[0].path;
    let path = printable(first);
    let mut hints = Vec::new();
    let is_class_list =
        mentions(first, &CLASS_WORDS) || is_one_of(&["labels.txt"], file_name(first));
    if is_class_list && !content.names_images && !options.lists_classes() {
        hints.push(vec![Flag::Classes(path.clone())]);
    }

    let for_splits = for_splits(builder, files);
    let for_all = vec![Flag::Labels(path.clone())];
    let mut tables = match for_splits.len() {
        0 | 1 if options.has_tables() && options.split_labels.is_empty() => Vec::new(),
        0 => vec![for_all],
        1 if !options.has_tables() => vec![for_all, for_splits],
        _ => vec![for_splits],
    };
    if is_one_of(&["txt"], extension(first)) && mentions(first, &LABEL_WORDS) {
        let in_order = |flags: &Vec<Flag>| [flags.clone(), vec![Flag::RowsInOrder]].concat();
        tables.extend(Vec::from_iter(tables.iter().map(in_order)));
    }
    // Where it is not clear which column has the labels, all can be kept as JSON.
    if let Some(flags) = tables
        .first()
        .filter(|_| is_one_of(&TABLES, extension(first)))
    {
        tables.push([flags.clone(), vec![Flag::NoLabels]].concat());
    }
    hints.extend(tables);
    if options.list.is_none() && files.len() == 1 && is_one_of(&["txt"], extension(first)) {
        hints.push(vec![Flag::List(path)]);
    }
    hints
}

/// A table for each split: the first, where there is one for each fold. The table that is given
/// already stays, as that of its split.
fn for_splits(builder: &SourceBuilder<'_>, files: &[&SourceFile]) -> Vec<Flag> {
    let given = builder
        .options
        .labels
        .iter()
        .map(|given| given.as_encoded_bytes());
    let mut splits: Vec<String> = Vec::new();
    let mut flags = Vec::new();
    for path in given.chain(files.iter().map(|file| &*file.path)) {
        let Some(split) = split_of_file(path) else {
            continue;
        };
        if splits.iter().any(|other| is_same_split(other, &split)) {
            continue;
        }
        // `Training_set.csv` must not rename the split `train`.
        let mut present = builder.samples().map(|(_, sample)| &*sample.split);
        let name = present
            .find(|name| is_same_split(name, &split))
            .unwrap_or(&split);
        flags.push(Flag::SplitLabels(name.into(), printable(path)));
        splits.push(split);
    }
    flags
}

fn depth(file: &SourceFile) -> usize {
    file.path.iter().filter(|&&byte| byte == b'/').count()
}

fn without_splits(path: &[u8]) -> Vec<Vec<u8>> {
    let words = path.split(|byte| !byte.is_ascii_alphanumeric());
    let letters = |word: &[u8]| {
        word.iter()
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count()
    };
    let other_words = words.filter(|word| !is_split_word(&word[..letters(word)]));
    other_words.map(<[u8]>::to_vec).collect()
}

/// A bit for each text that has the names or the stems of two images, or of the only one.
fn files_that_name_images(builder: &SourceBuilder<'_>, texts: &[Option<String>]) -> u64 {
    let ends_word = |c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.');
    let mut files_by_word: HashMap<&str, u64> = HashMap::new();
    for (at, text) in texts.iter().enumerate() {
        for word in text.iter().flat_map(|text| text.split(ends_word)) {
            *files_by_word.entry(word).or_default() |= 1 << at;
        }
    }
    let mut once = 0;
    let mut twice = 0;
    for image in &builder.listing.images {
        let name = as_text(file_name(&image.path));
        let word = name.rsplit(ends_word).next().unwrap_or_default();
        let (stem, _) = word.rsplit_once('.').unwrap_or_default();
        let files_with = |word| files_by_word.get(word).copied().unwrap_or(0);
        let by_stem = if stem.len() < MIN_STEM_BYTES {
            0
        } else {
            files_with(stem)
        };
        let files = files_with(word) | by_stem;
        twice |= once & files;
        once |= files;
    }
    if builder.image_count() == 1 {
        once
    } else {
        twice
    }
}
