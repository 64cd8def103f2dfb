//! The listing of a source, sorted into images, other files and folders.

use std::collections::HashMap;
use std::ops::Range;

use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit, printable};
use shardpack_storage::{EntryKind, Store, StoreExt};
use unicode_normalization::UnicodeNormalization;

use crate::file_kinds::{IMAGE_EXTENSIONS, is_hidden, is_image, sidecar_role, tidy_extension};
use crate::paths::{file_name, split_extension};
use crate::{Role, Skip, SkipKind, SourceFile};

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
        for entry in store.walk(threads, |path| !is_hidden(file_name(path)), progress)? {
            let path = entry.path;
            match entry.kind {
                EntryKind::File { bytes, stamp } => {
                    let files = if is_image(&path) {
                        &mut listing.images
                    } else {
                        &mut listing.others
                    };
                    files.push(SourceFile {
                        path,
                        bytes,
                        stamp,
                        role: Role::Image,
                        folder: 0,
                    });
                }
                EntryKind::Folder => listing.folders.push(path),
                EntryKind::Unreadable(reason) => listing.skipped.push(Skip {
                    path,
                    kind: SkipKind::Unreadable,
                    reason,
                }),
                _ => listing.skipped.push(Skip::new(
                    &path,
                    SkipKind::Hidden,
                    "it is hidden, or the system made it",
                )),
            }
        }
        Ok(listing)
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
        let extensions: Vec<String> = extensions
            .iter()
            .map(|extension| tidy_extension(extension))
            .collect();
        if !extensions.is_empty() {
            listing.sort_by_extensions(&extensions);
        }
        if !listing.images.is_empty() {
            return Ok(listing);
        }
        let found = match (
            listing.skipped.iter().find(|skip| skip.kind.is_bad()),
            listing.others.first(),
        ) {
            (Some(skip), _) => format!(
                " that can be read ({}: {})",
                printable(&skip.path),
                skip.reason
            ),
            (None, Some(file)) => format!(", only other files such as {}", printable(&file.path)),
            (None, None) => String::new(),
        };
        let (what, endings) = if extensions.is_empty() {
            ("images", IMAGE_EXTENSIONS.join(", "))
        } else {
            ("samples", extensions.join(", "))
        };
        let is_shard = |file: &SourceFile| {
            matches!(
                split_extension(&file.path).1,
                b"tar" | b"tfrecord" | b"index"
            )
        };
        let mut remedy = format!(
            "give a folder with files that end in {endings}, or name other extensions with --ext"
        );
        if listing.others.iter().any(is_shard) {
            remedy += "; for shards, use `shardpack convert` or `shardpack index`";
        }
        Err(Error::data(format!("it holds no {what}{found}"))
            .at(store.to_string())
            .remedy(remedy))
    }

    /// Of the files with one stem, the images or else the one whose extension is named first are
    /// samples. The others are left to become their fields.
    fn sort_by_extensions(&mut self, extensions: &[String]) {
        let mut all: Vec<SourceFile> = self.images.drain(..).chain(self.others.drain(..)).collect();
        all.sort_by(|a, b| a.path.cmp(&b.path));
        let rank = |file: &SourceFile| {
            let at = extensions.iter().position(|known| {
                known
                    .as_bytes()
                    .eq_ignore_ascii_case(split_extension(&file.path).1)
            })?;
            Some(if is_image(&file.path) { 0 } else { at + 1 })
        };
        let mut best: HashMap<Vec<u8>, usize> = HashMap::new();
        for (file, rank) in all.iter().filter_map(|file| Some((file, rank(file)?))) {
            let best = best
                .entry(split_extension(&file.path).0.to_vec())
                .or_insert(rank);
            *best = rank.min(*best);
        }
        for mut file in all {
            match rank(&file).filter(|rank| best.get(split_extension(&file.path).0) == Some(rank)) {
                Some(rank) => {
                    file.role = rank
                        .checked_sub(1)
                        .map_or(Role::Image, |at| Role::Field(extensions[at].clone().into()));
                    self.images.push(file);
                }
                None => self.others.push(file),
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

    /// The path of an image that would take this file as a field.
    pub fn image_of(&self, file: &SourceFile) -> Option<&[u8]> {
        let (stem, extension) = split_extension(&file.path);
        sidecar_role(extension, false)?;
        let mut near = self.images[under(&self.images, stem)]
            .iter()
            .map(|image| image.path.as_slice());
        near.find(|path| *path == stem || split_extension(path).0 == stem)
    }

    /// The file at a path, in NFC or NFD, whether it is an image or not.
    pub(crate) fn file(&self, path: &[u8]) -> Option<&SourceFile> {
        let at = |path: &[u8]| {
            [&self.others, &self.images]
                .into_iter()
                .find_map(|files| Some(&files[position(files, path)?]))
        };
        at(path).or_else(|| {
            let text = str::from_utf8(path).ok().filter(|text| !text.is_ascii())?;
            [text.nfc().collect::<String>(), text.nfd().collect()]
                .iter()
                .find_map(|form| at(form.as_bytes()))
        })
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
}

pub(crate) fn position(files: &[SourceFile], path: &[u8]) -> Option<usize> {
    files
        .binary_search_by(|file| file.path.as_slice().cmp(path))
        .ok()
}

pub(crate) fn under(files: &[SourceFile], prefix: &[u8]) -> Range<usize> {
    let start = files.partition_point(|file| file.path.as_slice() < prefix);
    start..start + files[start..].partition_point(|file| file.path.starts_with(prefix))
}
