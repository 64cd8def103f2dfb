//! COCO: JSON files of images, annotations and categories, beside or above the images' folders.
//!
//! A sample's `json` is `{"image": …, "annotations": […]}`, with each object as the file has it,
//! and its labels are its annotations' categories. Such files are hundreds of megabytes, so the
//! objects are never parsed into values or copied: a sample holds only where they lie.

mod annotations;
mod schema;
mod table;

use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_storage::{Store, StoreExt};

use self::annotations::Annotations;
use super::layout::Layout;
use crate::builder::{SourceBuilder, peek};
use crate::paths::{extension, file_name, split_folder};
use crate::{SourceFile, text};

pub(super) const LAYOUT: Layout = Layout {
    name: "coco",
    description: "COCO",
    needs: "a JSON file with images and annotations, such as annotations/instances_val2017.json",
    fits: |builder| Ok(!files(builder)?.is_empty()),
    arrange,
};

/// A tree with more loose JSON files than this has one for each image, not one for each split.
const MAX_CANDIDATES: usize = 64;

pub(super) fn files<'a>(builder: &SourceBuilder<'a>) -> Result<Vec<&'a SourceFile>> {
    let listing = builder.listing;
    let is_loose_json = |file: &&SourceFile| {
        extension(&file.path).eq_ignore_ascii_case(b"json") && listing.image_of(file).is_none()
    };
    let loose = listing.others.iter().filter(is_loose_json);
    let candidates: Vec<&SourceFile> = loose.take(MAX_CANDIDATES + 1).collect();
    if candidates.len() > MAX_CANDIDATES || builder.options.has_tables() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for file in candidates {
        let unreadable = |error: Error| {
            error.or_at(builder.store.describe(&file.path)).remedy(
                "it may hold annotations, so make it readable, \
                 or pass --layout folders to pack the images without it",
            )
        };
        if is_coco(builder.store, file).map_err(unreadable)? {
            found.push(file);
        }
    }
    Ok(found)
}

fn is_coco(store: &Store, file: &SourceFile) -> Result<bool> {
    let text = peek(store, file)?;
    // A file that is named as COCO's are, but is broken, must not be passed over.
    if file_name(&file.path).starts_with(b"instances_") || file.path.ends_with(b".coco.json") {
        return Ok(true);
    }
    let has = |word: &str| text.contains(word);
    let has_members = has("\"image_id\"")
        || (has("\"images\"") && (has("\"annotations\"") || has("\"categories\"")));
    Ok(has_members && text::trim(&text).starts_with('{'))
}

/// The names of a file's categories in the order of their ids, which is how YOLO numbers them.
pub(super) fn class_names(
    builder: &mut SourceBuilder<'_>,
    file: &SourceFile,
) -> Result<Vec<String>> {
    let json = annotations::read_json(builder, file)?;
    let mut categories = schema::parse_document(&json)?.categories;
    categories.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(categories.iter().map(schema::Category::name).collect())
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let mut annotations = Annotations::default();
    for file in files(builder)? {
        annotations
            .read(builder, file)
            .map_err(|error| error.or_at(builder.store.describe(&file.path)))?;
    }
    annotations.apply(builder);
    // A split that no file describes, such as test2017.
    let described = builder.split_names();
    for image in builder.unassigned(b"") {
        if let Some(found) = split_folder(builder.path(image))
            && !described.contains(found.split.as_str())
        {
            builder.add(image, Some(&found.split), found.end);
        }
    }
    Ok(())
}
