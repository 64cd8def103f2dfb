//! Finds the file that a table, a list or another file's name refers to.
//!
//! A reference may lack the extension or the first folders, have folders before the source's, use
//! backslashes, or differ in letter case or Unicode form. It is only ever looked up among the files
//! given, so it cannot lead anywhere else.

use std::collections::HashMap;

use shardpack_runtime::printable;

use crate::paths::{as_text, examples, split_extension};
use crate::text;

pub(crate) struct Matcher<'a> {
    paths: Vec<&'a [u8]>,
    /// Each ending of each path that starts at a folder or at the name, folded and with no extension.
    endings: HashMap<String, Vec<u32>>,
    suffix_bytes: usize,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Match {
    One(usize),
    None,
    Several(Vec<usize>),
}

impl From<Vec<usize>> for Match {
    fn from(all: Vec<usize>) -> Self {
        match all[..] {
            [] => Self::None,
            [only] => Self::One(only),
            _ => Self::Several(all),
        }
    }
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(paths: impl Iterator<Item = &'a [u8]>) -> Self {
        Self::ignoring_suffix(paths, 0)
    }

    /// For files whose stems all end in the same few bytes, such as `_mask`, which references lack.
    pub(crate) fn ignoring_suffix(
        paths: impl Iterator<Item = &'a [u8]>,
        suffix_bytes: usize,
    ) -> Self {
        let mut matcher = Self {
            paths: paths.collect(),
            endings: HashMap::new(),
            suffix_bytes,
        };
        matcher.endings.reserve(2 * matcher.paths.len());
        for at in 0..matcher.paths.len() {
            for ending in endings(&matcher.stem(at).to_lowercase()) {
                matcher
                    .endings
                    .entry(ending.into())
                    .or_default()
                    .push(at as u32);
            }
        }
        matcher
    }

    fn stem(&self, at: usize) -> String {
        let stem = split_extension(self.paths[at]).0;
        text::composed(as_text(&stem[..stem.len() - self.suffix_bytes])).into_owned()
    }

    /// `folder` is where the reference was found, from where it is tried first.
    pub(crate) fn find(&self, reference: &str, folder: &str) -> Match {
        let reference = text::trim(reference).replace('\\', "/");
        let parts: Vec<&str> = reference
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        let reference = text::composed(parts.join("/"));
        let (stem, extension) = reference.rsplit_once('.').unwrap_or((&reference, ""));
        let id = text::without_zero_fraction(&reference);
        let readings = [(stem, extension), (&reference, ""), (&id, "")];
        let found = readings
            .into_iter()
            .map(|(stem, extension)| self.candidates(stem, extension, folder))
            .find(|all| !all.is_empty());
        found.unwrap_or_default().into()
    }

    /// For the path of another file, without its extension. Failing all else, its name alone is tried.
    pub(crate) fn find_stem(&self, stem: &str) -> Vec<usize> {
        let stem = text::composed(stem);
        endings(&stem)
            .map(|ending| self.candidates(ending, "", ""))
            .find(|all| !all.is_empty())
            .unwrap_or_default()
    }

    fn candidates(&self, stem: &str, extension: &str, folder: &str) -> Vec<usize> {
        let has_extension = |&at: &usize| {
            extension.is_empty()
                || split_extension(self.paths[at])
                    .1
                    .eq_ignore_ascii_case(extension.as_bytes())
        };
        let folded = stem.to_lowercase();
        for ending in endings(&folded) {
            let all = self
                .endings
                .get(ending)
                .into_iter()
                .flatten()
                .map(|&at| at as usize)
                .filter(has_extension);
            // Folders are dropped from a reference only where what is left is a file's whole path.
            let is_whole = |&at: &usize| self.stem(at).to_lowercase() == ending;
            let mut all: Vec<usize> = if ending.len() == folded.len() {
                all.collect()
            } else {
                all.filter(is_whole).collect()
            };
            let tests: [&dyn Fn(String) -> bool; 3] = [
                &|path| path.strip_prefix(folder) == Some(stem),
                &|path| path == stem,
                &|path| path.ends_with(stem),
            ];
            for test in tests {
                if all.len() > 1 && all.iter().any(|&at| test(self.stem(at))) {
                    all.retain(|&at| test(self.stem(at)));
                }
            }
            if !all.is_empty() {
                return all;
            }
        }
        Vec::new()
    }

    pub(crate) fn file_count(&self) -> usize {
        self.paths.len()
    }

    pub(crate) fn examples(&self) -> String {
        examples(&self.paths)
    }

    /// Why a reference is of no use, in words that follow the place where it stands.
    pub(crate) fn complaint(&self, reference: &str, found: &Match) -> String {
        match found {
            Match::Several(all) => {
                let files = examples(all.iter().map(|&at| self.paths[at]));
                format!(
                    "{} could be any of {files}; give more of its path",
                    printable(reference)
                )
            }
            _ if text::trim(reference).is_empty() => "it names no file".into(),
            _ => format!("there is no file {}", printable(reference)),
        }
    }
}

/// A path, and what is left of it after each slash.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.split_once('/')?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(reference: &str) -> Vec<usize> {
        let paths = [
            "train/cat/1.jpg",
            "train/dog/1.jpg",
            "train/cafe\u{301}.JPG",
            "007.png",
            "7.png",
            "a.b.png",
            "A.png",
            "a.png",
        ];
        match Matcher::new(paths.iter().map(|path| path.as_bytes())).find(reference, "") {
            Match::One(at) => vec![at],
            Match::None => Vec::new(),
            Match::Several(all) => all,
        }
    }

    #[test]
    fn references_find_their_file_however_they_are_written() {
        for reference in [
            "train/cat/1.jpg",
            "cat/1",
            ".\\cat\\1.JPG",
            "C:\\data\\train\\cat\\1.jpg",
            " Cat/1 ",
        ] {
            assert_eq!(found(reference), [0], "{reference}");
        }
        assert_eq!(
            ["café", "007", "7.0", "a.b", "A", "a.png"].map(found),
            [[2], [3], [4], [5], [6], [7]]
        );
    }

    #[test]
    fn doubtful_references_are_not_guessed() {
        assert_eq!(found("1.jpg"), [0, 1]);
        assert!(
            ["bird/1.jpg", "cat/1.png", "07", ""]
                .iter()
                .all(|reference| found(reference).is_empty())
        );
    }
}
