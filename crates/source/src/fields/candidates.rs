//! Finds the files of a field that could be an image's own.

use std::collections::{HashMap, HashSet};

use super::twins;
use crate::SourceFile;
use crate::builder::SourceBuilder;
use crate::matcher::Matcher;
use crate::paths::{as_text, folders, is_container, stem, without_extension};

/// For each image, the files that add the ending to its stem.
pub(super) fn by_ending<'f>(
    builder: &SourceBuilder<'_>,
    files: &'f [SourceFile],
    ending: &[u8],
    images: &[usize],
) -> Vec<Vec<&'f SourceFile>> {
    let mut by_base: HashMap<&[u8], Vec<&SourceFile>> = HashMap::new();
    for file in files {
        if let Some(base) = twins::base(&file.path, ending) {
            by_base.entry(base).or_default().push(file);
        }
    }
    let twins_of = |&image: &usize| {
        let found = twins::bases_of(builder.path(image)).find_map(|base| by_base.get(base));
        found.cloned().unwrap_or_default()
    };
    images.iter().map(twins_of).collect()
}

/// For each image, the files that could be its own. `folder_bytes` of their paths are their
/// folder's, and `root_bytes` of an image's path do not count.
pub(super) fn in_folder<'f>(
    builder: &SourceBuilder<'_>,
    files: &'f [SourceFile],
    folder_bytes: usize,
    images: &[usize],
    root_bytes: usize,
) -> Vec<Vec<&'f SourceFile>> {
    let reference = |&image: &usize| as_text(without_extension(&builder.path(image)[root_bytes..]));
    let references: Vec<String> = images.iter().map(reference).collect();
    // Those that the options leave out count too, or their files could pass for another image's.
    let image_paths: Vec<&[u8]> = (0..builder.image_count())
        .filter(|&image| !builder.states[image].is_for_field())
        .map(|image| builder.path(image))
        .collect();
    let significant = significant_folders(&image_paths);
    // `dog/1` is not the mask of `cat/1`, nor `train/1` that of `test/1`.
    let may_go_with = |file: &SourceFile, image: usize| {
        let is_shared = |name: &[u8]| folders(builder.path(image)).any(|(own, _)| own == name);
        let mut names = folders(&file.path[folder_bytes..]);
        names.all(|(name, _)| !significant.contains(name) || is_shared(name))
    };
    // A file may have the suffix or not, but an image with one of each has two.
    let suffixes = [Some(&b""[..]), common_suffix(files, &image_paths)];
    let mut candidates = vec![Vec::new(); images.len()];
    for suffix in suffixes.into_iter().flatten() {
        let has_suffix = |file: &&SourceFile| stem(&file.path).ends_with(suffix);
        let files: Vec<&SourceFile> = files.iter().filter(has_suffix).collect();
        let paths = files.iter().map(|file| &file.path[folder_bytes..]);
        let matcher = Matcher::ignoring_suffix(paths.collect(), suffix.len());
        for (at, &image) in images.iter().enumerate() {
            let matches = matcher.find_stem(&references[at]).into_iter();
            let found = matches
                .map(|file| files[file])
                .filter(|file| may_go_with(file, image));
            if candidates[at].is_empty() {
                // This reuses the matcher's allocation.
                candidates[at] = found.collect();
            } else {
                candidates[at].extend(found);
            }
        }
    }
    candidates
}

/// The names of the folders that tell images apart, such as those of classes and splits.
fn significant_folders<'a>(paths: &[&'a [u8]]) -> HashSet<&'a [u8]> {
    let mut names = HashSet::new();
    for path in paths {
        for (name, _) in folders(path) {
            if !is_container(name) {
                names.insert(name);
            }
        }
    }
    names
}

/// What most of the files add to an image's stem, such as `_mask`.
fn common_suffix<'a>(files: &'a [SourceFile], images: &[&[u8]]) -> Option<&'a [u8]> {
    let stems: HashSet<&[u8]> = images.iter().map(|path| stem(path)).collect();
    let mut counts: HashMap<&[u8], usize> = HashMap::new();
    for file in files {
        let name = stem(&file.path);
        if stems.contains(name) {
            continue;
        }
        let ends_a_stem = |&at: &usize| b"_-. ".contains(&name[at]) && stems.contains(&name[..at]);
        let Some(cut) = (1..name.len()).rfind(ends_a_stem) else {
            continue;
        };
        let suffix = &name[cut..];
        // A number tells images apart, as in `1_2` beside `1`.
        if suffix.iter().any(u8::is_ascii_alphabetic) {
            *counts.entry(suffix).or_default() += 1;
        }
    }
    let (suffix, _) = counts
        .into_iter()
        .max_by_key(|&(suffix, count)| (count, suffix))?;
    Some(suffix)
}
