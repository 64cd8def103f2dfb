//! Fields such as masks, which lie in a folder of their own or have an ending of their own, and are
//! matched with the images by stem.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};
use shardpack_storage::{Store, StoreExt};

use super::{candidates, twins};
use crate::builder::{ImageState, SourceBuilder, SplitNames};
use crate::file_kinds::{field_role, is_image};
use crate::listing::{Listing, under};
use crate::paths::{self, examples, folders, with_slash};
use crate::{SkipKind, SourceFile};

/// The files of one field. `root_bytes` of each path are the folder's own.
pub(crate) struct FieldFolder {
    field: String,
    files: Vec<SourceFile>,
    root_bytes: usize,
    /// What they add to the stems of their images, if they lie beside those.
    ending: Option<Vec<u8>>,
    /// Whether an image may lack one, whatever the options say.
    is_optional: bool,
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
    if let Some(ending) = given.as_encoded_bytes().strip_prefix(b"*") {
        let folder = beside(builder, field, ending);
        if folder.files.is_empty() || ending.is_empty() {
            let cause = format!(
                "no file of the source adds {:?} to a stem",
                printable(ending)
            );
            return Err(Error::new(ErrorKind::NotFound, cause).at(builder.store.to_string()));
        }
        return Ok(folder);
    }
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
        ending: None,
        is_optional: false,
    }
}

/// The files of the source that have an ending. The images among them are kept from becoming
/// samples.
pub(crate) fn beside(builder: &mut SourceBuilder<'_>, field: &str, ending: &[u8]) -> FieldFolder {
    let has_ending = |path: &[u8]| twins::base(path, ending).is_some();
    for image in builder.unassigned(b"") {
        if has_ending(builder.path(image)) {
            builder.states[image] = ImageState::Reserved;
        }
    }
    let files = builder
        .listing
        .files()
        .filter(|file| has_ending(&file.path));
    FieldFolder {
        field: field.into(),
        files: files.cloned().collect(),
        root_bytes: 0,
        ending: Some(ending.to_vec()),
        is_optional: false,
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
        ending: None,
        is_optional: false,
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
/// no image has one goes without, as test sets often do, and so does such a class.
pub(crate) fn pair(
    builder: &mut SourceBuilder<'_>,
    folder: &FieldFolder,
    images: &[usize],
    root_bytes: usize,
) {
    let FieldFolder { field, files, .. } = folder;
    let mut candidates = match &folder.ending {
        Some(ending) => candidates::by_ending(builder, files, ending, images),
        None => candidates::in_folder(builder, files, folder.root_bytes, images, root_bytes),
    };
    // A folder of annotations may have an image's XML as well as its mask.
    for found in candidates.iter_mut().filter(|found| found.len() > 1) {
        if field == "mask" && found.iter().any(|file| is_image(&file.path)) {
            found.retain(|file| is_image(&file.path));
        }
    }
    let is_optional = folder.is_optional || builder.options.optional.contains(field);
    let mut uses: HashMap<&[u8], usize> = HashMap::new();
    for file in candidates.iter().flatten() {
        *uses.entry(&file.path).or_default() += 1;
    }
    let unused = files.iter().filter(|file| !uses.contains_key(&*file.path));
    let unused_stems = unused.map(|file| paths::stem(&file.path)).collect();
    let bare_classes = class_folders_without(builder, images, &candidates, &unused_stems);
    if !bare_classes.is_empty() && !is_optional {
        let message = format!("no image in {} has a {field}", examples(&bare_classes));
        builder.warn("unpaired", message);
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
            [] if is_optional || bare_classes.contains(paths::folder(builder.path(image))) => {
                continue;
            }
            [] if paired_splits.is_empty() || builder.is_in_splits(image, &paired_splits) => {
                let place = folder.describe();
                format!("it has no {field} {place}; if it needs none, pass --optional {field}")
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

impl FieldFolder {
    pub(crate) fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    /// Where its files are, for a message.
    fn describe(&self) -> String {
        let root = self.files.first().map(|file| &file.path[..self.root_bytes]);
        match &self.ending {
            Some(ending) => format!("that ends in {}", printable(ending)),
            None => format!("in {}", examples(root)),
        }
    }
}

/// The folders of classes in which no image has a file, where the files are sorted by class too. So
/// it is with defects, whose good images have no masks. Splits that have no files do not count.
/// There are none if a file that no image uses has the stem of one without, and so may be misfiled.
fn class_folders_without<'a>(
    builder: &SourceBuilder<'a>,
    images: &[usize],
    candidates: &[Vec<&SourceFile>],
    unused_stems: &HashSet<&[u8]>,
) -> BTreeSet<&'a [u8]> {
    let last_folder = |path| folders(path).last().map(|(name, _)| name);
    let mut paired_folders = HashSet::new();
    let mut paired_splits = SplitNames::new();
    for (&image, found) in images.iter().zip(candidates) {
        let Some(file) = found.first() else { continue };
        if last_folder(&file.path) != last_folder(builder.path(image)) {
            return BTreeSet::new();
        }
        paired_folders.insert(paths::folder(builder.path(image)));
        paired_splits.extend(builder.sample(image).map(|sample| sample.split.clone()));
    }
    let mut bare = BTreeSet::new();
    for &image in images {
        let own = paths::folder(builder.path(image));
        let is_class = |name: &str| last_folder(own) == Some(name.as_bytes());
        if !paired_folders.contains(own)
            && builder.is_in_splits(image, &paired_splits)
            && builder.class_names(image).any(is_class)
        {
            if unused_stems.contains(paths::stem(builder.path(image))) {
                return BTreeSet::new();
            }
            bare.insert(own);
        }
    }
    bare
}
