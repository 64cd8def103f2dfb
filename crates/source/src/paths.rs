//! The parts of a path below the source, and the folder names that have a meaning.

use std::fmt::Write;

use shardpack_runtime::printable;

pub(crate) use shardpack_format::names::{SplitKind, is_split_word, split_kind};

/// Names that say what a folder holds, not what its images show.
const CONTAINER_WORDS: [&str; 6] = ["images", "image", "imgs", "img", "jpegimages", "data"];

/// What folders of masks are called, and what a mask's name adds to its image's.
pub(crate) const MASK_WORDS: [&str; 13] = [
    "masks",
    "mask",
    "labels",
    "label",
    "annotations",
    "segmentations",
    "segmentation",
    "seg",
    "gt",
    "groundtruth",
    "ground_truth",
    "trimaps",
    "annot",
];

pub(crate) fn is_one_of(words: &[&str], name: &[u8]) -> bool {
    words
        .iter()
        .any(|word| word.as_bytes().eq_ignore_ascii_case(name))
}

pub(crate) fn is_container(name: &[u8]) -> bool {
    is_one_of(&CONTAINER_WORDS, name)
}

/// Whether a folder is named as one of masks or other annotations.
pub(crate) fn is_for_annotations(name: &[u8]) -> bool {
    is_one_of(&MASK_WORDS, name) || is_one_of(&["SegmentationClass", "SegmentationObject"], name)
}

/// Whether two names are those of one split, as `val` and `Validation` are.
pub(crate) fn is_same_split(a: &str, b: &str) -> bool {
    let kind = split_kind(a.as_bytes());
    a == b || (kind.is_some() && kind == split_kind(b.as_bytes()))
}

/// Whether a file's name has one of these words anywhere, in any letter case.
pub(crate) fn mentions(path: &[u8], words: &[&str]) -> bool {
    let name = as_text(file_name(path)).to_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// The split that a name such as `val2017` or `instances_train.json` speaks of.
pub(crate) fn split_in_name(name: &[u8]) -> Option<String> {
    let word = name
        .split(|byte| !byte.is_ascii_alphabetic())
        .find(|word| is_split_word(word))?;
    Some(String::from_utf8_lossy(word).to_lowercase())
}

/// The split that a file is for, by its name or else by its folder's.
pub(crate) fn split_of_file(path: &[u8]) -> Option<String> {
    split_in_name(file_name(path)).or_else(|| Some(split_folder(path)?.split))
}

/// A folder on a path whose name speaks of a split.
pub(crate) struct SplitFolder {
    pub(crate) split: String,
    /// The length of the path up to and including this folder's slash.
    pub(crate) end: usize,
}

/// The innermost folder of a path that has a name such as `val` or `val2017`.
pub(crate) fn split_folder(path: &[u8]) -> Option<SplitFolder> {
    let is_split = |name: &[u8]| {
        let word_end = name.iter().position(u8::is_ascii_digit);
        is_split_word(&name[..word_end.unwrap_or(name.len())])
    };
    let (name, end) = folders(path).filter(|(name, _)| is_split(name)).last()?;
    let split = split_in_name(name)?;
    Some(SplitFolder { split, end })
}

/// Each folder of a path, with the length of the path up to and including its slash.
pub(crate) fn folders(path: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut end = 0;
    let parts = folder(path).split_inclusive(|&byte| byte == b'/');
    parts.map(move |part| {
        end += part.len();
        (&part[..part.len() - 1], end)
    })
}

/// A path up to and including its last slash.
pub(crate) fn folder(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => &path[..=slash],
        None => &[],
    }
}

pub(crate) fn with_slash(folder: &[u8]) -> Vec<u8> {
    [folder, b"/"].concat()
}

/// The folder above a folder that ends in a slash.
pub(crate) fn parent(path: &[u8]) -> &[u8] {
    folder(&path[..path.len().saturating_sub(1)])
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    &path[folder(path).len()..]
}

/// A path without its extension, and the extension without its dot.
pub(crate) fn split_extension(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| matches!(byte, b'.' | b'/')) {
        Some(dot) if path[dot] == b'.' => (&path[..dot], &path[dot + 1..]),
        _ => (path, b""),
    }
}

pub(crate) fn extension(path: &[u8]) -> &[u8] {
    split_extension(path).1
}

pub(crate) fn without_extension(path: &[u8]) -> &[u8] {
    split_extension(path).0
}

/// A file's name without its extension.
pub(crate) fn stem(path: &[u8]) -> &[u8] {
    without_extension(file_name(path))
}

/// The first folder of a path and the rest, unless the path is a bare name.
pub(crate) fn split_first(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = path.iter().position(|&byte| byte == b'/')?;
    Some((&path[..slash], &path[slash + 1..]))
}

/// The name of the folder directly below `root` that a path lies in.
pub(crate) fn folder_below<'a>(root: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    let (name, _) = split_first(path.strip_prefix(root)?)?;
    Some(name)
}

/// A name as text. Bytes that are not UTF-8 are written `%E9`.
pub(crate) fn as_text(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}

/// The first few names, and how many more there are.
pub fn examples(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut names = names.into_iter();
    let mut shown = Vec::new();
    for name in names.by_ref().take(5) {
        shown.push(printable(name.as_ref()));
    }
    join_examples(shown, names.count())
}

/// Apart from [`examples`], which is compiled anew for each caller.
#[inline(never)]
fn join_examples(shown: Vec<String>, more: usize) -> String {
    let shown = shown.join(", ");
    match more {
        0 => shown,
        _ => format!("{shown} and {more} more"),
    }
}
