//! The listing of a source, sorted into images, other files and folders.

use std::collections::HashMap;
use std::ops::Range;

use shardpack_runtime::memory::{drain_releasing, release_memory};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit, printable};
use shardpack_storage::{EntryKind, Store, StoreExt};
use unicode_normalization::UnicodeNormalization;

use crate::file_kinds::{IMAGE_EXTENSIONS, is_hidden, is_image, needs_pillow, sidecar_role};
use crate::paths::{extension, file_name, is_one_of, split_extension, without_extension};
use crate::{Role, Skip, SkipKind, SourceFile, text};

/// The files of a tree, less the hidden ones. Each list is sorted by path.
#[derive(Debug, Default)]
pub struct Listing {
    /// The files that can be samples, which need not be images if the user gave other extensions.
    pub(crate) images: Vec<SourceFile>,
    pub(crate) others: Vec<SourceFile>,
    pub(crate) folders: Vec<Vec<u8>>,
    pub(crate) skipped: Vec<Skip>,
}

impl Listing {
    /// Lists a store on up to `threads` threads.
    pub fn new(store: &Store, threads: usize, progress: &dyn Progress) -> Result<Self> {
        progress.begin("listing", Unit::Files);
        let mut listing = Self::default();
        let is_wanted = |path: &[u8]| !is_hidden(file_name(path));
        let entries = store.walk(threads, is_wanted, progress)?;
        release_memory();
        for entry in drain_releasing(entries) {
            let path = entry.path;
            match entry.kind {
                EntryKind::File { bytes, stamp } => {
                    let file = SourceFile::new(path, bytes, stamp);
                    if is_image(&file.path) {
                        listing.images.push(file);
                    } else {
                        listing.others.push(file);
                    }
                }
                EntryKind::Folder => listing.folders.push(path),
                EntryKind::Unreadable(reason) => {
                    let kind = SkipKind::Unreadable;
                    listing.skipped.push(Skip { path, kind, reason });
                }
                _ => {
                    let reason = "it is hidden, or the system made it";
                    listing
                        .skipped
                        .push(Skip::new(&path, SkipKind::Hidden, reason));
                }
            }
        }
        listing.set_copies_aside();
        Ok(listing)
    }

    /// `a.avif` beside `a.jpg` is the same picture again, and must not change the key of that one.
    fn set_copies_aside(&mut self) {
        let is_copy = |file: &SourceFile| {
            let stem = without_extension(&file.path);
            let is_original = |other: &SourceFile| {
                without_extension(&other.path) == stem && !needs_pillow(&other.path)
            };
            needs_pillow(&file.path)
                && self.images[self.images_under(&[stem, b"."].concat())]
                    .iter()
                    .any(is_original)
        };
        let copies = Vec::from_iter(self.images.iter().filter(|file| is_copy(file)).cloned());
        if !copies.is_empty() {
            self.images
                .retain(|file| position(&copies, &file.path).is_none());
            self.others.extend(copies);
            sort_by_path(&mut self.others);
        }
    }

    /// As [`Self::new`], with the files of these extensions, if any, in place of the images. Fails
    /// if there are none.
    pub(crate) fn of_extensions(
        store: &Store,
        extensions: &[String],
        threads: usize,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut listing = Self::new(store, threads, progress)?;
        if !extensions.is_empty() {
            listing.partition_by_extensions(extensions);
        }
        if listing.images.is_empty() {
            return Err(listing.no_samples_error(extensions).at(store.to_string()));
        }
        Ok(listing)
    }

    fn no_samples_error(&self, extensions: &[String]) -> Error {
        let found = if let Some(skip) = self.skipped.iter().find(|skip| skip.kind.is_bad()) {
            format!(
                " that can be read ({}: {})",
                printable(&skip.path),
                skip.reason
            )
        } else if let Some(file) = self.others.first() {
            format!(", only other files such as {}", printable(&file.path))
        } else {
            String::new()
        };
        let (what, endings) = if extensions.is_empty() {
            ("images", IMAGE_EXTENSIONS.join(", "))
        } else {
            ("samples", extensions.join(", "))
        };
        let error = Error::data(format!("it holds no {what}{found}")).remedy(format!(
            "give a folder with files that end in {endings}, or name other extensions with --ext"
        ));
        let is_shard = |file: &SourceFile| {
            is_one_of(
                &["tar", "tfrecord", "tfrecords", "records", "index"],
                extension(&file.path),
            )
        };
        if self.others.iter().any(is_shard) {
            return error.remedy("for shards, use `shardpack convert` or `shardpack index`");
        }
        error
    }

    /// Of the files with one stem, the images or else the one whose extension is named first are
    /// samples. The others are left to become their fields.
    fn partition_by_extensions(&mut self, extensions: &[String]) {
        let mut all: Vec<SourceFile> = self.images.drain(..).chain(self.others.drain(..)).collect();
        sort_by_path(&mut all);
        // 0 for an image, and otherwise the extension's place in the list, from 1.
        let rank_of = |path: &[u8]| {
            let is_same = |known: &String| known.as_bytes().eq_ignore_ascii_case(extension(path));
            let at = extensions.iter().position(is_same)?;
            Some(if is_image(path) { 0 } else { at + 1 })
        };
        let mut best_ranks: HashMap<Vec<u8>, usize> = HashMap::new();
        for file in &all {
            if let Some(rank) = rank_of(&file.path) {
                let stem = without_extension(&file.path).to_vec();
                let best = best_ranks.entry(stem).or_insert(rank);
                *best = rank.min(*best);
            }
        }
        for mut file in all {
            if let Some(rank) = rank_of(&file.path)
                && best_ranks.get(without_extension(&file.path)) == Some(&rank)
            {
                if rank > 0 {
                    file.role = Role::Field(extensions[rank - 1].clone().into());
                }
                self.images.push(file);
            } else {
                self.others.push(file);
            }
        }
    }

    /// The files that are named as images.
    pub fn images(&self) -> &[SourceFile] {
        &self.images
    }

    /// The files that are not.
    pub fn others(&self) -> &[SourceFile] {
        &self.others
    }

    /// All files.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.images.iter().chain(&self.others)
    }

    /// All files as those of a folder outside the source, with this name and number.
    pub fn moved_to(self, name: &[u8], folder: u8) -> Vec<SourceFile> {
        let moved = |file: SourceFile| SourceFile {
            path: [name, b"/", &file.path].concat(),
            folder,
            ..file
        };
        self.images
            .into_iter()
            .chain(self.others)
            .map(moved)
            .collect()
    }

    /// The paths that lead to nothing readable, such as broken links.
    pub fn unreadable(&self) -> impl Iterator<Item = &[u8]> {
        self.skipped
            .iter()
            .filter(|skip| skip.kind.is_bad())
            .map(|skip| skip.path.as_slice())
    }

    /// The paths of the hidden files and folders.
    pub fn hidden(&self) -> impl Iterator<Item = &[u8]> {
        let is_hidden = |skip: &&Skip| skip.kind == SkipKind::Hidden;
        let hidden = self.skipped.iter().filter(is_hidden);
        hidden.map(|skip| skip.path.as_slice())
    }

    /// The path of an image that would take this file as a field.
    pub fn image_of(&self, file: &SourceFile) -> Option<&[u8]> {
        let (stem, extension) = split_extension(&file.path);
        sidecar_role(extension, false)?;
        let near = &self.images[self.images_under(stem)];
        near.iter()
            .map(|image| image.path.as_slice())
            .find(|&path| path == stem || without_extension(path) == stem)
    }

    /// The file at a path, in NFC or NFD, whether it is an image or not.
    pub(crate) fn file(&self, path: &[u8]) -> Option<&SourceFile> {
        if let Some(file) = self.file_exactly_at(path) {
            return Some(file);
        }
        if path.is_ascii() {
            return None;
        }
        let path = str::from_utf8(path).ok()?;
        if let Some(file) = self.file_exactly_at(text::nfc(path).as_bytes()) {
            return Some(file);
        }
        let decomposed: String = path.nfd().collect();
        self.file_exactly_at(decomposed.as_bytes())
    }

    fn file_exactly_at(&self, path: &[u8]) -> Option<&SourceFile> {
        match position(&self.others, path) {
            Some(at) => Some(&self.others[at]),
            None => position(&self.images, path).map(|at| &self.images[at]),
        }
    }

    /// The positions of the images whose paths begin so.
    pub(crate) fn images_under(&self, prefix: &[u8]) -> Range<usize> {
        under(&self.images, prefix)
    }

    /// The other files that have this name, in any folder.
    pub(crate) fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a SourceFile> {
        self.others
            .iter()
            .filter(move |file| file_name(&file.path).eq_ignore_ascii_case(name.as_bytes()))
    }

    /// The paths of the folders that have this name, at any depth.
    pub(crate) fn folders_named<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let paths = self.folders.iter().map(Vec::as_slice);
        paths.filter(move |path| file_name(path) == name)
    }
}

pub(crate) fn sort_by_path(files: &mut [SourceFile]) {
    files.sort_by(|a, b| a.path.cmp(&b.path));
}

pub(crate) fn position(files: &[SourceFile], path: &[u8]) -> Option<usize> {
    files
        .binary_search_by(|file| file.path.as_slice().cmp(path))
        .ok()
}

pub(crate) fn under(files: &[SourceFile], prefix: &[u8]) -> Range<usize> {
    let start = files.partition_point(|file| file.path.as_slice() < prefix);
    let count = files[start..].partition_point(|file| file.path.starts_with(prefix));
    start..start + count
}
