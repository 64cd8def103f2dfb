//! The parts of a shard's path.

const SHARD_SUFFIXES: [&str; 9] = [
    "tar",
    "tgz",
    "tfrecord",
    "tfrecords",
    "tfrec",
    "tfr",
    "record",
    "records",
    "parquet",
];
const COMPRESSION_SUFFIXES: [&str; 7] = [".gz", ".gzip", ".zst", ".zlib", ".z", ".bz2", ".xz"];
/// As in `train-00003-of-01024`.
const OF: &str = "-of-";

/// A path whose base name has a number: the one before `-of-`, or else the last.
#[derive(Clone, Copy)]
pub(crate) struct NumberedPath<'a> {
    pub(crate) before: &'a str,
    pub(crate) number: u64,
    /// The number after `-of-`.
    pub(crate) total: Option<u64>,
    width: usize,
    after: &'a str,
}

impl<'a> NumberedPath<'a> {
    pub(crate) fn parse(path: &'a str) -> Option<Self> {
        let (end, total) = match split_total(path) {
            Some((start, total)) => (start.len(), Some(total)),
            None => (path.rfind(is_digit)? + 1, None),
        };
        let before = path[..end].trim_end_matches(is_digit);
        let folder_bytes = path.len() - base_name(path).len();
        if before.len() < folder_bytes {
            return None;
        }
        let digits = &path[before.len()..end];
        Some(Self {
            before,
            number: digits.parse().ok()?,
            total,
            width: digits.len(),
            after: &path[end..],
        })
    }

    /// The path of another shard of the same series.
    pub(crate) fn with_number(&self, number: u64) -> String {
        let width = self.width;
        format!("{}{number:0width$}{}", self.before, self.after)
    }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The path without its suffix. One such as `.tfrecord-0-of-9` stays, since it has the number.
pub(crate) fn without_suffix(path: &str) -> &str {
    match path.rsplit_once('.') {
        Some((stem, suffix)) if !suffix.contains(['/', '-']) => stem,
        _ => path,
    }
}

/// `x.tar.idx` and `x.tar.partial` are not.
pub(crate) fn is_named_as_shard(path: &str) -> bool {
    let name = base_name(path).to_ascii_lowercase();
    let name = COMPRESSION_SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(&name);
    let Some((_, suffix)) = name.rsplit_once('.') else {
        return split_total(name).is_some();
    };
    let suffix = suffix.split('-').next().unwrap_or(suffix);
    SHARD_SUFFIXES.contains(&suffix)
}

/// What precedes the last `-of-`, and the number that follows it.
fn split_total(path: &str) -> Option<(&str, u64)> {
    let (start, rest) = path.rsplit_once(OF)?;
    let digits = rest.split(|c| !is_digit(c)).next()?;
    Some((start, digits.parse().ok()?))
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}
