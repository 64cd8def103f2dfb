//! The names of a dataset's files.

use crate::ShardFormat;

/// The file whose presence makes a folder a dataset.
pub const MANIFEST: &str = "manifest.json";

/// The folder in which a writer keeps its unfinished work.
pub const WORK_FOLDER: &str = ".work";

/// Where a writer puts a new manifest first. Without rename, [`MANIFEST`] is then missing or cut
/// for a moment, or until the next run if the writer dies, and readers use this one.
pub const SPARE_MANIFEST: &str = ".work/manifest";

/// The name of a split's shard.
pub fn shard(split: &str, number: u32, format: ShardFormat) -> String {
    format!("{split}-{number:06}.{format}")
}

/// The number in a name that [`shard`] made.
pub fn shard_number(split: &str, name: &str) -> Option<u32> {
    let (digits, _) = name.strip_prefix(split)?.strip_prefix('-')?.split_once('.')?;
    digits.parse().ok()
}

/// The name of the index of a split's samples from one generation.
pub fn index(split: &str, generation: u32) -> String {
    format!("{split}-g{generation}.index")
}

/// The generation in a name that [`index`] made.
pub fn index_number(split: &str, name: &str) -> Option<u32> {
    name.strip_prefix(split)?.strip_prefix("-g")?.strip_suffix(".index")?.parse().ok()
}

/// Whether a field's name comes back the same from both formats and from other readers, which put names
/// in small letters.
pub fn is_field_name(name: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    name.len() <= crate::limits::FIELD_NAME_BYTES
        && name != "key"
        && !name.starts_with("__")
        && name.split('.').all(is_plain)
}

/// Whether a split's name is safe in file names, URLs and brace patterns.
pub fn is_split_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.bytes().all(plain)
}

/// Whether a path stays below the folder that it is relative to.
pub fn is_inside(path: &[u8]) -> bool {
    !path.contains(&0) && path.split(|&byte| byte == b'/').all(|part| !matches!(part, b"" | b"." | b".."))
}

/// A brace pattern, as `webdataset` and shells expand it, for the given shards of a split.
pub fn pattern(split: &str, format: ShardFormat, paths: &[&str]) -> String {
    let number = |path: &&str| shard_number(split, path).filter(|&n| shard(split, n, format) == *path);
    let numbers: Option<Vec<u32>> = paths.iter().map(number).collect();
    match numbers.as_deref() {
        Some(all @ ([first, .., last] | [first @ last]))
            if all.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])) =>
        {
            format!("{split}-{{{first:06}..{last:06}}}.{format}")
        }
        _ if paths.len() > 1 => format!("{{{}}}", paths.join(",")),
        _ => paths.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_shards_make_a_range_and_others_a_list() {
        let of = |paths: &[&str]| pattern("val", ShardFormat::Tar, paths);
        assert_eq!(of(&["val-000000.tar"]), "val-{000000..000000}.tar");
        assert_eq!(of(&["val-000003.tar", "val-000004.tar"]), "val-{000003..000004}.tar");
        assert_eq!(of(&["val-000000.tar", "val-000002.tar"]), "{val-000000.tar,val-000002.tar}");
    }

    #[test]
    fn paths_that_leave_their_folder_are_told_apart() {
        assert!(is_inside(b"a/..b/c.jpg"));
        for path in ["", "/a", "a//b", "../a", "a/..", "./a", "a\0b"] {
            assert!(!is_inside(path.as_bytes()), "{path:?}");
        }
    }
}
