//! Finds the file that a table, a list or another file's name refers to.
//!
//! A reference may lack the extension or the first folders, have folders before the source's, use
//! backslashes, or differ in letter case or Unicode form. It is only ever looked up among the files
//! given, so it cannot lead anywhere else.

use std::collections::HashMap;

use shardpack_runtime::printable;

use crate::paths::{self, as_text, examples, without_extension};
use crate::{SourceFile, text};

pub(crate) struct Matcher<'a> {
    paths: Vec<&'a [u8]>,
    /// Each ending of each path that starts at a folder or at the name, folded and with no
    /// extension.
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
    /// Knows each file by its path without the first `root_bytes`.
    pub(crate) fn new(files: &'a [SourceFile], root_bytes: usize) -> Self {
        let paths = files.iter().map(|file| &file.path[root_bytes..]);
        Self::ignoring_suffix(paths.collect(), 0)
    }

    /// For files whose stems all end in the same few bytes, such as `_mask`, which references lack.
    pub(crate) fn ignoring_suffix(paths: Vec<&'a [u8]>, suffix_bytes: usize) -> Self {
        let mut matcher = Self {
            paths,
            endings: HashMap::new(),
            suffix_bytes,
        };
        matcher.endings.reserve(2 * matcher.paths.len());
        for at in 0..matcher.paths.len() {
            for ending in endings(&matcher.stem(at).to_lowercase()) {
                let files = matcher.endings.entry(ending.into()).or_default();
                files.push(at as u32);
            }
        }
        matcher
    }

    fn stem(&self, at: usize) -> String {
        let stem = without_extension(self.paths[at]);
        let stem = &stem[..stem.len() - self.suffix_bytes];
        text::nfc(as_text(stem)).into_owned()
    }

    /// `folder` is where the reference was found, from where it is tried first.
    pub(crate) fn find(&self, reference: &str, folder: &str) -> Match {
        let reference = text::trim(reference).replace('\\', "/");
        let parts: Vec<&str> = reference
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        let reference = text::nfc(parts.join("/"));
        let (stem, extension) = reference.rsplit_once('.').unwrap_or((&reference, ""));
        let id = text::without_zero_fraction(&reference);
        // A dot may begin the extension, be a part of the stem, or begin a number's fraction.
        for (stem, extension) in [(stem, extension), (&reference, ""), (&id, "")] {
            let found = self.candidates(stem, extension, folder);
            if !found.is_empty() {
                return found.into();
            }
        }
        Match::None
    }

    /// Whether a reference could mean any of the files.
    pub(crate) fn names_file(&self, reference: &str, folder: &str) -> bool {
        self.find(reference, folder) != Match::None
    }

    /// For the path of another file, without its extension. Failing all else, its name alone is
    /// tried.
    pub(crate) fn find_stem(&self, stem: &str) -> Vec<usize> {
        let stem = text::nfc(stem);
        endings(&stem)
            .map(|ending| self.candidates(ending, "", ""))
            .find(|all| !all.is_empty())
            .unwrap_or_default()
    }

    fn candidates(&self, stem: &str, extension: &str, folder: &str) -> Vec<usize> {
        let has_extension = |at: usize| {
            extension.is_empty()
                || paths::extension(self.paths[at]).eq_ignore_ascii_case(extension.as_bytes())
        };
        let folded = stem.to_lowercase();
        for ending in endings(&folded) {
            let Some(files) = self.endings.get(ending) else {
                continue;
            };
            let files = files.iter().map(|&at| at as usize);
            let mut found: Vec<usize> = files.filter(|&at| has_extension(at)).collect();
            // Folders are dropped from a reference only where what is left is a file's whole path.
            if ending.len() != folded.len() {
                found.retain(|&at| self.stem(at).to_lowercase() == ending);
            }
            self.prefer(&mut found, &|path| path.strip_prefix(folder) == Some(stem));
            self.prefer(&mut found, &|path| path == stem);
            self.prefer(&mut found, &|path| path.ends_with(stem));
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// Narrows several candidates down to those whose stems pass a test, if any do.
    fn prefer(&self, candidates: &mut Vec<usize>, test: &dyn Fn(&str) -> bool) {
        let passes = |&at: &usize| test(&self.stem(at));
        if candidates.len() > 1 && candidates.iter().any(passes) {
            candidates.retain(passes);
        }
    }

    pub(crate) fn file_count(&self) -> usize {
        self.paths.len()
    }

    pub(crate) fn examples(&self) -> String {
        examples(&self.paths)
    }

    /// Why a reference is of no use, in words that follow the place where it stands.
    pub(crate) fn failure_reason(&self, reference: &str, found: &Match) -> String {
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
        match Matcher::ignoring_suffix(paths.map(str::as_bytes).into(), 0).find(reference, "") {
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
