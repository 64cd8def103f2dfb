//! The names of a dataset's files.

use std::fmt;

use crate::{Compression, ShardFormat};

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

/// Whether a field's name comes back the same from both formats and from other readers, which put names
/// in small letters.
pub fn is_field_name(name: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty()
            && part
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    name.len() <= crate::limits::FIELD_NAME_BYTES
        && name != "key"
        && !name.starts_with("__")
        && name.split('.').all(is_plain)
}

/// The nearest thing to a name that [`is_field_name`].
pub fn field_name(name: &str) -> String {
    let plain = |part: &str| {
        part.chars()
            .map(|c| {
                if c.is_ascii_alphanumeric() || c == '-' {
                    c.to_ascii_lowercase()
                } else {
                    '_'
                }
            })
            .collect::<String>()
    };
    let name = name
        .split('.')
        .filter(|part| !part.is_empty())
        .map(plain)
        .collect::<Vec<_>>()
        .join(".");
    // The end of a name says what the field holds, so that is what stays of a long one.
    let name = name[name
        .len()
        .saturating_sub(crate::limits::FIELD_NAME_BYTES - 2)..]
        .trim_start_matches('.');
    if is_field_name(name) {
        name.into()
    } else {
        format!("x_{name}")
    }
}

/// Whether a word in the name of a file or folder says which split it holds.
pub fn is_split_word(word: &[u8]) -> bool {
    const WORDS: [&str; 10] = [
        "train",
        "training",
        "val",
        "valid",
        "validation",
        "dev",
        "test",
        "testing",
        "eval",
        "evaluation",
    ];
    WORDS
        .iter()
        .any(|known| known.as_bytes().eq_ignore_ascii_case(word))
}

/// Whether a split's name is safe in file names, URLs and brace patterns.
pub fn is_split_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(plain)
}

/// Whether a path stays below the folder that it is relative to.
pub fn is_inside(path: &[u8]) -> bool {
    !path.contains(&0)
        && path
            .split(|&byte| byte == b'/')
            .all(|part| !matches!(part, b"" | b"." | b".."))
}

/// A brace pattern, as `webdataset` and shells expand it, for the given shards.
pub fn pattern(paths: &[&str]) -> String {
    let range = || {
        let (first, last) = (*paths.first()?, *paths.last()?);
        // The number is the run of digits in which the names differ, or for one name its last.
        let differs = first.bytes().zip(last.bytes()).position(|(a, b)| a != b);
        let within = differs
            .or_else(|| first.rfind(|c: char| c.is_ascii_digit()))
            .filter(|&at| first.as_bytes()[at].is_ascii_digit())?;
        let start = first[..within]
            .trim_end_matches(|c: char| c.is_ascii_digit())
            .len();
        let (before, after) = (
            &first[..start],
            first[start..].trim_start_matches(|c: char| c.is_ascii_digit()),
        );
        let digits = &first[start..first.len() - after.len()];
        let (from, width) = (digits.parse::<u64>().ok()?, digits.len());
        let is_run = paths
            .iter()
            .zip(from..u64::MAX)
            .all(|(path, number)| *path == format!("{before}{number:0width$}{after}"));
        is_run.then(|| {
            format!(
                "{before}{{{digits}..{:0width$}}}{after}",
                from.saturating_add(paths.len() as u64 - 1)
            )
        })
    };
    range().unwrap_or_else(|| {
        if paths.len() > 1 {
            format!("{{{}}}", paths.join(","))
        } else {
            paths.concat()
        }
    })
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
