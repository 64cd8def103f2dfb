//! The names of a dataset's files.

use std::fmt;

use crate::{Compression, ShardFormat, limits};

/// The file whose presence makes a folder a dataset.
pub const MANIFEST: &str = "manifest.json";

/// The folder in which a writer keeps its unfinished work.
pub const WORK_FOLDER: &str = ".work";

/// Where a writer puts a new manifest first. Without rename, [`MANIFEST`] is then missing or cut
/// for a moment, or until the next run if the writer dies, and readers use this one.
pub const SPARE_MANIFEST: &str = ".work/manifest";

/// The name of a split's shard.
pub fn shard(split: &str, number: u32, format: ShardFormat, compression: Compression) -> String {
    format!("{split}-{number:06}.{format}{}", compression.suffix())
}

/// The name of the index of a split's samples from one generation.
pub fn index(split: &str, generation: u32) -> String {
    format!("{split}-g{generation}.index")
}

/// What kept files are numbered under, in place of a split. No split's name can begin so.
pub const KEPT_SERIES: &str = "_source";

/// The name of a copy of a file that described the source. Other readers take it for no shard.
pub fn kept(number: u32) -> String {
    format!("{KEPT_SERIES}-{number:06}.kept")
}

/// The names of one split's shards, or of its indexes. Each series is numbered by itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Series {
    /// The shards of this split.
    Shards(String),
    /// The indexes of this split.
    Indexes(String),
}

impl Series {
    /// The split's name.
    pub fn split(&self) -> &str {
        let (Self::Shards(split) | Self::Indexes(split)) = self;
        split
    }
}

/// A name like those that [`shard`] and [`index`] make.
#[derive(Debug, Clone)]
pub struct Numbered {
    /// The series that it belongs to.
    pub series: Series,
    /// Its place there.
    pub number: u32,
    extension: String,
}

impl Numbered {
    /// Takes a name apart, if it has a number.
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let (split, digits) = stem.rsplit_once('-')?;
        let (series, digits) = match extension {
            "index" => (Series::Indexes(split.into()), digits.strip_prefix('g')?),
            _ => (Series::Shards(split.into()), digits),
        };
        Some(Self {
            series,
            number: digits.parse().ok()?,
            extension: extension.into(),
        })
    }
}

impl fmt::Display for Numbered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.series {
            Series::Shards(split) => write!(f, "{split}-{:06}.{}", self.number, self.extension),
            Series::Indexes(split) => f.write_str(&index(split, self.number)),
        }
    }
}

/// Whether a field's name comes back the same from both formats and from other readers, which put
/// names in small letters.
pub fn is_field_name(name: &str) -> bool {
    let is_plain_byte = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    let is_plain = |part: &str| !part.is_empty() && part.bytes().all(is_plain_byte);
    name.len() <= limits::FIELD_NAME_BYTES
        && name != "key"
        && !name.starts_with("__")
        && name.split('.').all(is_plain)
}

/// The nearest thing to a name that [`is_field_name`].
pub fn field_name(name: &str) -> String {
    const PREFIX: &str = "x_";
    let parts: Vec<String> = name
        .split('.')
        .filter(|part| !part.is_empty())
        .map(|part| part.chars().map(field_name_char).collect())
        .collect();
    let whole = parts.join(".");
    // The end of a name says what the field holds, so that is what stays of a long one.
    let max_bytes = limits::FIELD_NAME_BYTES - PREFIX.len();
    let start = whole.len().saturating_sub(max_bytes);
    let name = whole[start..].trim_start_matches('.');
    if is_field_name(name) {
        name.into()
    } else {
        format!("{PREFIX}{name}")
    }
}

fn field_name_char(c: char) -> char {
    if c.is_ascii_alphanumeric() || c == '-' {
        c.to_ascii_lowercase()
    } else {
        '_'
    }
}

/// What a split is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SplitKind {
    /// Training.
    Train,
    /// Validation.
    Val,
    /// Testing.
    Test,
}

/// The words that name splits, which are those that Hugging Face knows.
const SPLIT_WORDS: [(&str, SplitKind); 10] = [
    ("train", SplitKind::Train),
    ("training", SplitKind::Train),
    ("val", SplitKind::Val),
    ("valid", SplitKind::Val),
    ("validation", SplitKind::Val),
    ("dev", SplitKind::Val),
    ("test", SplitKind::Test),
    ("testing", SplitKind::Test),
    ("eval", SplitKind::Test),
    ("evaluation", SplitKind::Test),
];

/// The kind of split that a word names, in any letter case.
pub fn split_kind(word: &[u8]) -> Option<SplitKind> {
    let is_word = |(known, _): &(&str, _)| known.as_bytes().eq_ignore_ascii_case(word);
    SPLIT_WORDS.into_iter().find(is_word).map(|(_, kind)| kind)
}

/// Whether a word in the name of a file or folder says which split it holds.
pub fn is_split_word(word: &[u8]) -> bool {
    split_kind(word).is_some()
}

/// Whether a split's name is safe in file names, URLs and brace patterns.
pub fn is_split_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(is_plain)
}

/// Whether a path stays below the folder that it is relative to.
pub fn is_inside(path: &[u8]) -> bool {
    let is_name = |part: &[u8]| !matches!(part, b"" | b"." | b"..");
    !path.contains(&0) && path.split(|&byte| byte == b'/').all(is_name)
}

/// A brace pattern, as `webdataset` and shells expand it, for the given shards.
pub fn pattern(paths: &[&str]) -> String {
    if let Some(range) = range_pattern(paths) {
        range
    } else if paths.len() > 1 {
        format!("{{{}}}", with_ranges(paths).join(","))
    } else {
        paths.concat()
    }
}

/// The paths, with a range for each long run of consecutive ones.
fn with_ranges(paths: &[&str]) -> Vec<String> {
    const MIN_RUN: usize = 8;
    let mut parts = Vec::new();
    for run in paths.chunk_by(|a, b| range_pattern(&[a, b]).is_some()) {
        match range_pattern(run) {
            Some(range) if run.len() >= MIN_RUN => parts.push(range),
            _ => parts.extend(run.iter().map(|&path| path.to_owned())),
        }
    }
    parts
}

/// A pattern such as `val-{03..07}.tar`, if the paths differ only in numbers that are consecutive.
fn range_pattern(paths: &[&str]) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    let first = *paths.first()?;
    let last = *paths.last()?;

    // The number is the run of digits in which the names differ, or for one name its last.
    let difference = first.bytes().zip(last.bytes()).position(|(a, b)| a != b);
    let within_number = difference.or_else(|| first.rfind(is_digit))?;
    if !first.as_bytes()[within_number].is_ascii_digit() {
        return None;
    }
    let before = first[..within_number].trim_end_matches(is_digit);
    let after = first[before.len()..].trim_start_matches(is_digit);
    let digits = &first[before.len()..first.len() - after.len()];

    let width = digits.len();
    let from: u64 = digits.parse().ok()?;
    for (path, number) in paths.iter().zip(from..u64::MAX) {
        if *path != format!("{before}{number:0width$}{after}") {
            return None;
        }
    }
    let to = from.saturating_add(paths.len() as u64 - 1);
    Some(format!("{before}{{{digits}..{to:0width$}}}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_shards_make_a_range_and_others_a_list() {
        let of = pattern;
        assert_eq!(of(&["a/v-09-of-11", "a/v-10-of-11"]), "a/v-{09..10}-of-11");
        assert_eq!(of(&["val-000000.tar"]), "val-{000000..000000}.tar");
        assert_eq!(
            of(&["val-000003.tar", "val-000004.tar"]),
            "val-{000003..000004}.tar"
        );
        assert_eq!(
            of(&["val-000000.tar", "val-000002.tar"]),
            "{val-000000.tar,val-000002.tar}"
        );
    }

    #[test]
    fn paths_that_leave_their_folder_are_told_apart() {
        assert!(is_inside(b"a/..b/c.jpg"));
        for path in ["", "/a", "a//b", "../a", "a/..", "./a", "a\0b"] {
            assert!(!is_inside(path.as_bytes()), "{path:?}");
        }
    }
}
