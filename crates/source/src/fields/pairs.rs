//! Fields that lie in a folder of their own, such as masks, matched with the images by stem.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt};

use crate::builder::{ImageState, SourceBuilder};
use crate::file_kinds::field_role;
use crate::listing::{Listing, under};
use crate::matcher::Matcher;
use crate::paths::{as_text, examples, folders, is_container, stem, with_slash, without_extension};
use crate::{SkipKind, SourceFile};

/// The files of one field. `root_bytes` of each path are the folder's own.
pub(crate) struct FieldFolder {
    field: String,
    files: Vec<SourceFile>,
    root_bytes: usize,
}

/// Lists the folders of `--with`, and keeps the images in them from becoming samples.
pub(crate) fn locate(
    builder: &mut SourceBuilder<'_>,
    progress: &dyn Progress,
) -> Result<Vec<FieldFolder>> {
    let mut folders = Vec::new();
    for (field, given) in &builder.options.with {
        folders.push(locate_one(builder, field, given, progress)?);
    }
    Ok(folders)
}

fn locate_one(
    builder: &mut SourceBuilder<'_>,
    field: &str,
    given: &OsStr,
    progress: &dyn Progress,
) -> Result<FieldFolder> {
    let store = Store::with_options(given, builder.store.options())?;
    let folder = match builder.store.path_of(&store) {
        Some(root) => inside(builder, field, &root),
        None => match Listing::new(&store, builder.threads, progress) {
            Ok(listing) => outside(builder, field, &store, listing),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let given = given.as_encoded_bytes();
                let root = with_slash(given.strip_suffix(b"/").unwrap_or(given));
                inside(builder, field, &root)
            }
            Err(error) => return Err(error),
        },
    };
    if folder.files.is_empty() {
        let cause = "there are no files there, nor in such a folder of the source";
        return Err(Error::new(ErrorKind::NotFound, cause).at(store.to_string()));
    }
    Ok(folder)
}

/// A folder of the source. Its images are kept from becoming samples.
pub(crate) fn inside(builder: &mut SourceBuilder<'_>, field: &str, root: &[u8]) -> FieldFolder {
    for image in builder.unassigned(root) {
        builder.states[image] = ImageState::Reserved;
    }
    let Listing { images, others, .. } = builder.listing;
    FieldFolder {
        field: field.into(),
        files: [&images[under(images, root)], &others[under(others, root)]].concat(),
        root_bytes: root.len(),
    }
}

fn outside(
    builder: &mut SourceBuilder<'_>,
    field: &str,
    store: &Store,
    listing: Listing,
) -> FieldFolder {
    let identity = store.identity();
    let name = Path::new(&identity).file_name();
    let name = name.map_or(field.as_bytes(), OsStr::as_encoded_bytes);
    builder.source.folders.push(store.clone());
    FieldFolder {
        field: field.into(),
        files: listing.moved_to(name, builder.source.folders.len() as u8),
        root_bytes: name.len() + 1,
    }
}

pub(crate) fn attach(builder: &mut SourceBuilder<'_>, folders: Vec<FieldFolder>) {
    for folder in folders {
        let images = builder.sample_images();
        pair(builder, &folder, &images, 0);
        builder.source.description += &format!(", with {}", folder.field);
    }
}

/// Gives each image its file, looking for its path without the first `root_bytes`. A split in which
/// no image has one goes without, as test sets often do.
pub(crate) fn pair(
    builder: &mut SourceBuilder<'_>,
    folder: &FieldFolder,
    images: &[usize],
    root_bytes: usize,
) {
    let FieldFolder { field, files, .. } = folder;
    let candidates = find_candidates(builder, folder, images, root_bytes);
    let mut uses: HashMap<&[u8], usize> = HashMap::new();
    for file in candidates.iter().flatten() {
        *uses.entry(&file.path).or_default() += 1;
    }
    let paired = images
        .iter()
        .zip(&candidates)
        .filter(|(_, found)| !found.is_empty());
    let paired_splits = builder.splits_of(paired.map(|(&image, _)| image));
    for (&image, found) in images.iter().zip(candidates) {
        let reason = match found[..] {
            [file] if uses[&*file.path] > 1 => {
                let path = printable(&file.path);
                format!("its {field} {path} would also be another image's")
            }
            [file] => {
                builder.attach(image, file, field_role(field, &file.path));
                continue;
            }
            [] if paired_splits.is_empty() || builder.is_in_splits(image, &paired_splits) => {
                let root = files.first().map(|file| &file.path[..folder.root_bytes]);
                format!("it has no {field} in {}", examples(root))
            }
            [] => continue,
            _ => {
                let paths = examples(found.iter().map(|file| &file.path));
                format!("it has more than one {field}: {paths}")
            }
        };
        builder.reject(image, SkipKind::BadPair, &reason);
    }
}

/// For each image, the folder's files that could be its own.
fn find_candidates<'f>(
    builder: &SourceBuilder<'_>,
    folder: &'f FieldFolder,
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
        let mut names = folders(&file.path[folder.root_bytes..]);
        names.all(|(name, _)| !significant.contains(name) || is_shared(name))
    };
    // A file may have the suffix or not, but an image with one of each has two.
    let suffixes = [Some(&b""[..]), common_suffix(&folder.files, &image_paths)];
    let mut candidates = vec![Vec::new(); images.len()];
    for suffix in suffixes.into_iter().flatten() {
        let has_suffix = |file: &&SourceFile| stem(&file.path).ends_with(suffix);
        let files: Vec<&SourceFile> = folder.files.iter().filter(has_suffix).collect();
        let paths = files.iter().map(|file| &file.path[folder.root_bytes..]);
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
