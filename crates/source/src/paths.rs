//! The parts of a path below the source, and the folder names that have a meaning.

use std::fmt::Write;

use shardpack_runtime::printable;

pub(crate) use shardpack_format::names::is_split_word;

/// Names that say what a folder holds, not what its images show.
const CONTAINER_WORDS: [&str; 6] = ["images", "image", "imgs", "img", "jpegimages", "data"];

pub(crate) fn is_one_of(words: &[&str], name: &[u8]) -> bool {
    words
        .iter()
        .any(|word| word.as_bytes().eq_ignore_ascii_case(name))
}

pub(crate) fn is_container(name: &[u8]) -> bool {
    is_one_of(&CONTAINER_WORDS, name)
}

/// The split that a name such as `val2017` or `instances_train.json` speaks of.
pub(crate) fn split_in_name(name: &[u8]) -> Option<String> {
    let word = name
        .split(|byte| !byte.is_ascii_alphabetic())
        .find(|word| is_split_word(word))?;
    Some(String::from_utf8_lossy(word).to_lowercase())
}

/// The split that the innermost such folder of a path speaks of, and the length of the path up to
/// and including that folder.
pub(crate) fn split_in_path(path: &[u8]) -> Option<(String, usize)> {
    let is_split = |name: &[u8]| {
        is_split_word(
            &name[..name
                .iter()
                .position(u8::is_ascii_digit)
                .unwrap_or(name.len())],
        )
    };
    let (name, end) = folders(path).filter(|(name, _)| is_split(name)).last()?;
    Some((split_in_name(name)?, end))
}

/// Each folder of a path, with the length of the path up to and including its slash.
pub(crate) fn folders(path: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    folder(path)
        .split_inclusive(|&byte| byte == b'/')
        .scan(0, |end, part| {
            *end += part.len();
            Some((&part[..part.len() - 1], *end))
        })
}

/// A path up to and including its last slash.
pub(crate) fn folder(path: &[u8]) -> &[u8] {
    &path[..path
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1)]
}

/// The folder above a folder that ends in a slash.
pub(crate) fn above(path: &[u8]) -> &[u8] {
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

/// A file's name without its extension.
pub(crate) fn stem(path: &[u8]) -> &[u8] {
    split_extension(file_name(path)).0
}

/// The first folder of a path and the rest, unless the path is a bare name.
pub(crate) fn split_first(path: &[u8]) -> Option<(&[u8], &[u8])> {
    path.iter()
        .position(|&byte| byte == b'/')
        .map(|slash| (&path[..slash], &path[slash + 1..]))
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
    let first = names
        .by_ref()
        .take(5)
        .map(printable)
        .collect::<Vec<_>>()
        .join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
