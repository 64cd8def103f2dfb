//! Finds the file that a table, a list or another file's name refers to.
//!
//! A reference may lack the extension or the first folders, have folders before the source's, use
//! backslashes, be a URL, or differ in letter case or Unicode form. It is only ever looked up among
//! the files given, so it cannot lead anywhere else.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use shardpack_runtime::printable;

use crate::paths::{self, as_text, examples, is_container, without_extension};
use crate::{SourceFile, text};

/// What the readers of tables ask, to tell a header and a delimiter from the rows.
pub(crate) trait KnownFiles {
    /// Whether a reference, found in `folder`, could mean any of the files.
    fn names_file(&self, reference: &str, folder: &str) -> bool;

    fn file_count(&self) -> usize;
}

pub(crate) struct Matcher<'a> {
    paths: Vec<&'a [u8]>,
    /// Each ending of each path that starts at a folder or at the name, folded and with no
    /// extension. The files with the fewest [`named_folders`] come first.
    endings: HashMap<String, Vec<u32>>,
    suffix_bytes: usize,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Match {
    One(usize),
    None,
    Several(Vec<usize>),
}

/// What must be left of a reference whose first folders are dropped. Were any ending enough,
/// `bird/1.jpg` would find `cat/1.jpg`.
#[derive(Clone, Copy)]
enum Reach {
    /// A file's whole path.
    WholePath,
    /// Its path below the reference's own folder, and below folders such as `images`.
    BelowContainers,
}

impl Reach {
    /// `path` is a file's, and ends in `ending`. Both are in lower case.
    fn covers(self, path: &str, ending: &str, folder: &str) -> bool {
        let above = &path[..path.len() - ending.len()];
        match self {
            Self::WholePath => above.is_empty(),
            Self::BelowContainers => {
                let between = above.strip_prefix(&folder.to_lowercase()).unwrap_or(above);
                let mut names = between.split_terminator('/');
                names.all(|name| is_container(name.as_bytes()))
            }
        }
    }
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
        let mut order = Vec::from_iter(0..matcher.paths.len());
        order.sort_by_cached_key(|&at| named_folders(matcher.paths[at]));
        for at in order {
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
        let found = self.find_path(reference, folder, Reach::WholePath);
        if found != Match::None || !reference.contains(['/', '\\', '%']) {
            return found;
        }
        // A path on a labelling tool's server has only its end in common with ours.
        let path = path_in_url(text::trim(reference));
        match self.find_path(&path, folder, Reach::BelowContainers) {
            Match::None => match without_upload_prefix(&path) {
                Some(name) => self.find_path(name, folder, Reach::WholePath),
                None => Match::None,
            },
            found => found,
        }
    }

    fn find_path(&self, reference: &str, folder: &str, reach: Reach) -> Match {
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
            let found = self.candidates(stem, extension, folder, reach);
            if !found.is_empty() {
                return found.into();
            }
        }
        Match::None
    }

    /// For the path of another file, without its extension. Failing all else, its name alone is
    /// tried.
    pub(crate) fn find_stem(&self, stem: &str) -> Vec<usize> {
        let stem = text::nfc(stem);
        endings(&stem)
            .map(|ending| self.candidates(ending, "", "", Reach::WholePath))
            .find(|all| !all.is_empty())
            .unwrap_or_default()
    }

    fn candidates(&self, stem: &str, extension: &str, folder: &str, reach: Reach) -> Vec<usize> {
        let has_extension = |at: usize| {
            extension.is_empty()
                || paths::extension(self.paths[at]).eq_ignore_ascii_case(extension.as_bytes())
        };
        let folded = stem.to_lowercase();
        for ending in endings(&folded) {
            let Some(files) = self.endings.get(ending) else {
                continue;
            };
            // Thousands of files may have one name, and those that lie deep are out of reach.
            let is_whole = ending.len() == folded.len();
            let max_folders = named_folders(ending.as_bytes()) + named_folders(folder.as_bytes());
            let is_near = |&at: &usize| is_whole || named_folders(self.paths[at]) <= max_folders;
            let files = files.iter().map(|&at| at as usize).take_while(is_near);
            let mut found: Vec<usize> = files.filter(|&at| has_extension(at)).collect();
            found.sort_unstable();
            if !is_whole {
                found.retain(|&at| reach.covers(&self.stem(at).to_lowercase(), ending, folder));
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

impl KnownFiles for Matcher<'_> {
    fn names_file(&self, reference: &str, folder: &str) -> bool {
        self.find(reference, folder) != Match::None
    }

    fn file_count(&self) -> usize {
        self.paths.len()
    }
}

/// Without its escapes and its query. Label Studio has a local file's path in the parameter `d`.
fn path_in_url(url: &str) -> String {
    let path = match url.split_once('?') {
        Some((path, query)) => query.strip_prefix("d=").unwrap_or(path),
        None => url,
    };
    percent_decode_str(path).decode_utf8_lossy().into()
}

/// The name that a file had before Label Studio put eight hexadecimal digits in front.
fn without_upload_prefix(path: &str) -> Option<&str> {
    let (folder, name) = path.rsplit_once(['/', '\\'])?;
    let (prefix, original) = name.split_once('-')?;
    let is_hash = prefix.len() == 8 && prefix.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hash && folder.contains("upload")).then_some(original)
}

/// How many folders on a path are not ones such as `images`.
fn named_folders(path: &[u8]) -> usize {
    paths::folders(path)
        .filter(|(name, _)| !is_container(name))
        .count()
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
    fn a_path_on_a_server_finds_a_file_below_a_folder_of_images() {
        let paths = ["images/a b.jpg", "images/cat/1.jpg"].map(str::as_bytes);
        let matcher = Matcher::ignoring_suffix(paths.into(), 0);
        for reference in [
            "..\\media\\upload\\7\\a b.jpg",
            "/data/upload/3/0a1b2c3d-a%20b.jpg",
            "/data/local-files/?d=set%2Fa%20b.jpg",
            "https://host.invalid/a%20b.jpg?signature=1",
        ] {
            assert!(matcher.find(reference, "") == Match::One(0), "{reference}");
        }
        assert!(matcher.find("/upload/cat/1.jpg", "") == Match::One(1));
        assert!(matcher.find("/upload/dog/1.jpg", "") == Match::None);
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
