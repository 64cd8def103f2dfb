//! Gives each file a path that the file system can hold, and that it takes for no other file's.
//! There is no I/O here.

use std::collections::HashMap;

use shardpack_format::content_hash;
use shardpack_storage::Naming;
use unicode_normalization::UnicodeNormalization;

const MAX_NAME_BYTES: usize = 255;
const MAX_EXTENSION_BYTES: usize = 32;
const SUFFIX_BYTES: usize = "~1f3a9c".len();
const MAX_STEM_BYTES: usize = MAX_NAME_BYTES - SUFFIX_BYTES - MAX_EXTENSION_BYTES;

/// The paths given out so far. A source path gets the same answer however often it is asked for.
pub(super) struct Renaming {
    naming: Naming,
    /// For each file and folder as the file system sees it, the source path that has it. Both are
    /// hashes.
    owners: HashMap<u128, u128>,
}

impl Renaming {
    pub(super) fn new(naming: Naming) -> Self {
        Self {
            naming,
            owners: HashMap::new(),
        }
    }

    /// The path to write at, if it is not the source's own.
    pub(super) fn path(&mut self, source: &[u8]) -> Option<Vec<u8>> {
        if self.naming == Naming::Any {
            return None;
        }
        let mut path = String::new();
        let mut end = 0;
        // Folders are kept apart too, since two that became one would be one class.
        for name in source.split(|&byte| byte == b'/') {
            end += name.len();
            let owner = content_hash(&source[..end]);
            path += &self.free_name(&path, name, owner);
            path.push('/');
            end += 1;
        }
        path.pop();
        (path.as_bytes() != source).then(|| path.into())
    }

    fn free_name(&mut self, folder: &str, name: &[u8], owner: u128) -> String {
        let escaped = String::from_utf8_lossy(&self.naming.escape(name)).into_owned();
        let is_too_long = escaped.len() > MAX_NAME_BYTES && escaped.len() > name.len();
        // A name with a suffix is cut to fit.
        let mut attempt = if is_too_long { 1 } else { 0 };
        loop {
            let name = if attempt == 0 {
                escaped.clone()
            } else {
                with_suffix(&escaped, attempt)
            };
            let seen_as = content_hash(case_fold(&format!("{folder}{name}")).as_bytes());
            if *self.owners.entry(seen_as).or_insert(owner) == owner {
                return name;
            }
            attempt += 1;
        }
    }
}

/// The same for all names that some file system takes for one.
fn case_fold(path: &str) -> String {
    path.nfd()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .nfd()
        .collect()
}

/// A name with a suffix before its extension. The suffix follows from the stem, so that an
/// image and the files beside it get the same one.
fn with_suffix(name: &str, attempt: u32) -> String {
    let dot = name
        .rfind('.')
        .filter(|dot| name.len() - dot <= MAX_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let suffix = content_hash(format!("{attempt}/{stem}").as_bytes()) & 0xFF_FFFF;
    let kept = &stem[..stem.floor_char_boundary(MAX_STEM_BYTES)];
    format!("{kept}~{suffix:06x}{extension}")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// The paths that the sources get, which must be apart, fit and stay the same.
    fn paths(naming: Naming, sources: &[&str]) -> Vec<String> {
        let mut renaming = Renaming::new(naming);
        let mut path = |source: &&str| {
            renaming
                .path(source.as_bytes())
                .map_or(source.to_string(), |path| String::from_utf8(path).unwrap())
        };
        let paths: Vec<_> = sources.iter().map(&mut path).collect();
        assert_eq!(paths, Vec::from_iter(sources.iter().map(path)));
        let folded: HashSet<_> = paths.iter().map(|path| case_fold(path)).collect();
        assert_eq!(folded.len(), sources.len());
        for name in paths.iter().flat_map(|path| path.split('/')) {
            assert!(
                name.len() <= MAX_NAME_BYTES && naming.escape(name.as_bytes()) == name.as_bytes(),
                "{name}"
            );
        }
        paths
    }

    #[test]
    fn where_any_name_will_do_none_changes() {
        let mut renaming = Renaming::new(Naming::Any);
        assert_eq!(
            [&b"a?"[..], b"A?", b"\xe9"].map(|source| renaming.path(source)),
            [None, None, None]
        );
    }

    #[test]
    fn each_part_of_a_path_is_escaped() {
        let found = paths(
            Naming::Windows,
            &["cat/1.png", "C:/aux/a?.png", r"x./..\..\y"],
        );
        assert_eq!(
            found,
            ["cat/1.png", "C%3A/%61ux/a%3F.png", "x%2E/..%5C..%5Cy"]
        );
    }

    #[test]
    fn the_later_of_two_names_that_differ_in_case_gets_a_suffix_with_the_files_beside_it() {
        let found = paths(Naming::Apple, &["a.png", "a.json", "A.png", "A.json"]);
        let stem = found[2].strip_suffix(".png").unwrap();
        assert!(
            stem.starts_with("A~") && stem.len() == 1 + SUFFIX_BYTES,
            "{stem}"
        );
        assert_eq!(
            found,
            [
                "a.png",
                "a.json",
                &format!("{stem}.png"),
                &format!("{stem}.json")
            ]
        );
    }

    #[test]
    fn folders_that_differ_in_case_stay_apart_and_whole() {
        let found = paths(
            Naming::Windows,
            &["cat/1.png", "Cat/2.png", "cat/3.png", "Cat/4.png", "CAT"],
        );
        let other = found[1].strip_suffix("/2.png").unwrap();
        assert!(other.starts_with("Cat~") && found[4].starts_with("CAT~"));
        assert_eq!(found[2..4], ["cat/3.png", &format!("{other}/4.png")]);
    }

    #[test]
    fn names_that_a_file_system_takes_for_one_are_kept_apart() {
        for same in [
            &["caf\u{e9}", "cafe\u{301}", "CAF\u{c9}"][..],
            &["ß", "ẞ", "ss"],
            &["σ", "ς", "Σ"],
            &["a.png", "a.PNG", "a.Png"],
            &["a%3F", "a?"],
        ] {
            let found = paths(Naming::Windows, same);
            assert!(
                found[0] == same[0] && found[1..].iter().all(|path| path.contains('~')),
                "{found:?}"
            );
        }
    }

    #[test]
    fn a_name_that_escapes_make_too_long_is_cut_and_keeps_its_extension() {
        let long = |end: &str| format!("{}{}{end}.png", "?".repeat(71), "長".repeat(50));
        let found = paths(Naming::Windows, &[&long("1"), &long("2")]);
        assert!(found.iter().all(|path| path.ends_with(".png")));
    }
}
