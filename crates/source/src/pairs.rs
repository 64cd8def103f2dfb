//! Fields that lie in a folder of their own, such as masks, matched with the images by stem.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt};

use crate::draft::{Draft, Fate};
use crate::file_kinds::field_role;
use crate::listing::{Listing, under};
use crate::matcher::Matcher;
use crate::paths::{as_text, examples, folders, is_container, split_extension, stem};
use crate::{SkipKind, SourceFile};

/// The files of one field. `root_bytes` of each path are the folder's own.
pub(crate) struct Folder {
    pub(crate) field: String,
    pub(crate) files: Vec<SourceFile>,
    pub(crate) root_bytes: usize,
}

/// Lists the folders of `--with`, and keeps the images in them from becoming samples.
pub(crate) fn locate(draft: &mut Draft<'_>, progress: &dyn Progress) -> Result<Vec<Folder>> {
    draft
        .options
        .with
        .iter()
        .map(|(field, given)| locate_one(draft, field, given, progress))
        .collect()
}

fn locate_one(
    draft: &mut Draft<'_>,
    field: &str,
    given: &OsStr,
    progress: &dyn Progress,
) -> Result<Folder> {
    let store = Store::with_options(given, draft.store.options())?;
    let listed = match draft.store.path_of(&store) {
        Some(root) => Err(root),
        None => match Listing::new(&store, draft.threads, progress) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err([
                given
                    .as_encoded_bytes()
                    .strip_suffix(b"/")
                    .unwrap_or(given.as_encoded_bytes()),
                b"/",
            ]
            .concat()),
            listing => Ok(listing?),
        },
    };
    let folder = match listed {
        Err(root) => inside(draft, field, &root),
        Ok(listing) => {
            let shown = store.identity();
            let name = Path::new(&shown)
                .file_name()
                .map_or(field.as_bytes(), OsStr::as_encoded_bytes);
            draft.source.folders.push(store.clone());
            Folder {
                field: field.into(),
                files: listing.moved_to(name, draft.source.folders.len() as u8),
                root_bytes: name.len() + 1,
            }
        }
    };
    if folder.files.is_empty() {
        return Err(Error::new(
            ErrorKind::NotFound,
            "there are no files there, nor in such a folder of the source",
        )
        .at(store.to_string()));
    }
    Ok(folder)
}

/// A folder of the source.
pub(crate) fn inside(draft: &mut Draft<'_>, field: &str, root: &[u8]) -> Folder {
    let Listing { images, others, .. } = draft.listing;
    draft
        .open_images(root)
        .into_iter()
        .for_each(|image| draft.fates[image] = Fate::Reserved);
    let files = images[under(images, root)]
        .iter()
        .chain(&others[under(others, root)])
        .cloned()
        .collect();
    Folder {
        field: field.into(),
        files,
        root_bytes: root.len(),
    }
}

pub(crate) fn attach(draft: &mut Draft<'_>, folders: Vec<Folder>) {
    for folder in folders {
        let images = draft.images();
        pair(draft, &folder, &images, 0);
        draft.source.description += &format!(", with {}", folder.field);
    }
}

/// Gives each image its file, looking for its path without the first `root_bytes`. A split in which
/// no image has one goes without, as test sets often do.
pub(crate) fn pair(draft: &mut Draft<'_>, folder: &Folder, images: &[usize], root_bytes: usize) {
    let Folder { field, files, .. } = folder;
    let references: Vec<String> = images
        .iter()
        .map(|&image| as_text(split_extension(&draft.path(image)[root_bytes..]).0))
        .collect();
    // Those that the options leave out count too, or their files could pass for another image's.
    let sources = (0..draft.fates.len())
        .filter(|&image| !matches!(draft.fates[image], Fate::Reserved | Fate::Field));
    let sources: Vec<&[u8]> = sources.map(|image| draft.path(image)).collect();
    let telling: HashSet<&[u8]> = sources
        .iter()
        .flat_map(|path| folders(path))
        .map(|(name, _)| name)
        .filter(|name| !is_container(name))
        .collect();
    // `dog/1` is not the mask of `cat/1`, nor `train/1` that of `test/1`.
    let may_go_with = |file: &SourceFile, image: usize| {
        let is_shared = |name: &[u8]| folders(draft.path(image)).any(|(own, _)| own == name);
        folders(&file.path[folder.root_bytes..])
            .all(|(name, _)| !telling.contains(name) || is_shared(name))
    };
    let matches = |suffix: &[u8]| {
        let chosen: Vec<&SourceFile> = files
            .iter()
            .filter(|file| stem(&file.path).ends_with(suffix))
            .collect();
        let matcher = Matcher::ignoring_suffix(
            chosen.iter().map(|file| &file.path[folder.root_bytes..]),
            suffix.len(),
        );
        let files_of = |(reference, &image): (&String, &usize)| {
            let all = matcher
                .find_stem(reference)
                .into_iter()
                .map(|at| chosen[at]);
            all.filter(|file| may_go_with(file, image))
                .collect::<Vec<_>>()
        };
        references
            .iter()
            .zip(images)
            .map(files_of)
            .collect::<Vec<_>>()
    };
    // A file may have the suffix or not, but an image with one of each has two.
    let mut found = matches(b"");
    for (plain, suffixed) in found.iter_mut().zip(
        common_suffix(files, &sources)
            .map(matches)
            .unwrap_or_default(),
    ) {
        plain.extend(suffixed);
    }
    let mut takers: HashMap<&[u8], usize> = HashMap::new();
    found
        .iter()
        .flatten()
        .for_each(|file| *takers.entry(&file.path).or_default() += 1);
    let mut paired_splits = Vec::from_iter(
        images
            .iter()
            .zip(&found)
            .filter(|(_, files)| !files.is_empty())
            .filter_map(|(&image, _)| Some(draft.entry(image)?.split.clone())),
    );
    paired_splits.dedup();
    for (&image, found) in images.iter().zip(found) {
        let expected = paired_splits.is_empty()
            || draft
                .entry(image)
                .is_some_and(|entry| paired_splits.contains(&entry.split));
        let reason = match found[..] {
            [file] if takers[&*file.path] > 1 => {
                format!(
                    "its {field} {} would also be another image's",
                    printable(&file.path)
                )
            }
            [file] => {
                draft.attach(image, file, field_role(field, &file.path));
                continue;
            }
            [] if !expected => continue,
            [] => format!(
                "it has no {field} in {}",
                examples(files.first().map(|file| &file.path[..folder.root_bytes]))
            ),
            _ => format!(
                "it has more than one {field}: {}",
                examples(found.iter().map(|file| &file.path))
            ),
        };
        draft.reject(image, SkipKind::BadPair, reason);
    }
}

/// What most of the files add to an image's stem, such as `_mask`.
fn common_suffix<'a>(files: &'a [SourceFile], images: &[&[u8]]) -> Option<&'a [u8]> {
    let stems: HashSet<&[u8]> = images.iter().map(|path| stem(path)).collect();
    let mut counts: HashMap<&[u8], usize> = HashMap::new();
    for name in files
        .iter()
        .map(|file| stem(&file.path))
        .filter(|name| !stems.contains(name))
    {
        let mut cuts = (1..name.len())
            .rev()
            .filter(|&at| b"_-. ".contains(&name[at]));
        let suffix = cuts
            .find(|&at| stems.contains(&name[..at]))
            .map(|at| &name[at..]);
        // A number tells images apart, as in `1_2` beside `1`.
        if let Some(suffix) = suffix.filter(|suffix| suffix.iter().any(u8::is_ascii_alphabetic)) {
            *counts.entry(suffix).or_default() += 1;
        }
    }
    counts
        .into_iter()
        .max_by_key(|&(suffix, count)| (count, suffix))
        .map(|(suffix, _)| suffix)
}
