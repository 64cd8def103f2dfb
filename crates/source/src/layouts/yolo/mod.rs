//! YOLO: each `…/images/…/x.jpg` has its boxes in `…/labels/…/x.txt`, unless it shows nothing.
//! A YAML file may give the class names and the splits.

pub(super) mod darknet;
mod places;
mod settings;

use std::collections::HashSet;

use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_storage::StoreExt;

use self::places::{Listed, listed, warn_if_shared};
use self::settings::Settings;
use super::coco;
use super::layout::Layout;
use crate::builder::SourceBuilder;
use crate::paths::{
    extension, file_name, folders, is_one_of, is_same_split, split_folder, split_of_file,
    without_extension,
};
use crate::{Listing, Role, SourceFile, text};

pub(super) const LAYOUT: Layout = Layout {
    name: "yolo",
    description: "YOLO",
    needs: "a folder images, and a folder labels with a .txt file for an image",
    fits: |builder| Ok(fits(builder.listing)),
    arrange,
};

fn fits(listing: &Listing) -> bool {
    let has_boxes = |image: &SourceFile| boxes_file(listing, &image.path).is_some();
    listing.images.iter().any(has_boxes)
}

/// Whether YOLO's files describe a split that none of these COCO files is for.
pub(super) fn has_other_splits(builder: &SourceBuilder<'_>, coco_files: &[&SourceFile]) -> bool {
    let splits = coco_files.iter().map(|file| split_of_file(&file.path));
    let Some(described) = splits.collect::<Option<Vec<String>>>() else {
        return false;
    };
    builder.listing.images.iter().any(|image| {
        let Some(found) = split_folder(&image.path) else {
            return false;
        };
        let is_described = described
            .iter()
            .any(|split| is_same_split(split, &found.split));
        !is_described && boxes_file(builder.listing, &image.path).is_some()
    })
}

/// The length of a path up to and including its last `images` folder.
fn images_end(path: &[u8]) -> Option<usize> {
    let (_, end) = folders(path)
        .filter(|(name, _)| *name == b"images")
        .last()?;
    Some(end)
}

fn boxes_file<'a>(listing: &'a Listing, image: &[u8]) -> Option<&'a SourceFile> {
    let end = images_end(image)?;
    let above = &image[..end - b"images/".len()];
    let stem = without_extension(&image[end..]);
    let with_extension = |extension| listing.file(&[above, b"labels/", stem, extension].concat());
    with_extension(b".txt").or_else(|| with_extension(b".TXT"))
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let listed = read_settings(builder)?;
    // The split folders that the settings do not speak of are taken too, but not images that their
    // lists leave out.
    let mut listed_folders = HashSet::new();
    for Listed { split, images } in &listed {
        warn_if_shared(builder, split, images);
        for &image in images {
            let path = builder.path(image);
            let end = split_folder(path).map(|found| found.end);
            if let Some(end) = end {
                listed_folders.insert(&path[..end]);
            }
            add_sample(builder, image, Some(split), end.unwrap_or(0));
        }
    }
    for image in builder.unassigned(b"") {
        let path = builder.path(image);
        match split_folder(path) {
            Some(found) if !listed_folders.contains(&path[..found.end]) => {
                add_sample(builder, image, Some(&found.split), found.end);
            }
            None if listed.is_empty() => add_sample(builder, image, None, 0),
            _ => {}
        }
    }
    Ok(())
}

/// Its key begins after its `images` folder or at `split_end`, whichever is later.
fn add_sample(
    builder: &mut SourceBuilder<'_>,
    image: usize,
    split: Option<&str>,
    split_end: usize,
) {
    let path = builder.path(image);
    let Some(images_end) = images_end(path) else {
        return;
    };
    let boxes = boxes_file(builder.listing, path);
    let Some(sample) = builder.add(image, split, images_end.max(split_end)) else {
        return;
    };
    match boxes {
        Some(file) => builder.attach(image, file, Role::Field("txt".into())),
        None => sample.add_empty_text(),
    }
}

/// Takes the classes from the first YAML file that has them, or else from a list of them or from
/// COCO's categories. Returns what the YAML file says of the splits.
fn read_settings(builder: &mut SourceBuilder<'_>) -> Result<Vec<Listed>> {
    let store = builder.store;
    let is_yaml = |file: &&SourceFile| is_one_of(&["yaml", "yml"], extension(&file.path));
    for file in builder.listing.others.iter().filter(is_yaml) {
        let settings = settings::read(builder, file)
            .map_err(|error| error.or_at(store.describe(&file.path)))?;
        if let Some(settings) = settings {
            builder.set_classes(&settings.classes);
            builder.source.objects = Some(settings.object_table());
            return listed(builder, file, &settings);
        }
    }
    let mut classes = read_names(builder)?;
    if classes.is_empty()
        && let Some(file) = coco::files(builder)?.first()
    {
        classes = coco::class_names(builder, file)
            .map_err(|error| error.or_at(store.describe(&file.path)))?;
    }
    if !classes.is_empty() {
        builder.set_classes(&classes);
        builder.source.objects = Some(Settings::of_classes(classes).object_table());
    }
    Ok(Vec::new())
}

fn is_list_of_names(file: &SourceFile) -> bool {
    let is_named_so = is_one_of(&["classes.txt", "_darknet.labels"], file_name(&file.path));
    is_named_so || is_one_of(&["names"], extension(&file.path))
}

/// The classes in the tree's lists of them. Each split's folder may have a copy, and a tool that
/// adds classes as they come may have left a shorter one.
fn read_names(builder: &mut SourceBuilder<'_>) -> Result<Vec<String>> {
    let mut classes = Vec::new();
    for file in builder
        .listing
        .others
        .iter()
        .filter(|file| is_list_of_names(file))
    {
        let text = builder.read_text(file)?;
        let names = Vec::from_iter(text::lines(&text).map(|(_, name)| name.to_owned()));
        if names.starts_with(&classes) {
            classes = names;
        } else if !classes.starts_with(&names) {
            return Err(
                Error::data("it lists other classes than an earlier such list")
                    .at(builder.store.describe(&file.path))
                    .remedy("pack each folder by itself, with --append"),
            );
        }
    }
    Ok(classes)
}
