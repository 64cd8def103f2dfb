//! YOLO: each `…/images/…/x.jpg` has its boxes in `…/labels/…/x.txt`, unless it shows nothing.
//! A YAML file may give the class names and the splits.

mod settings;

use std::collections::HashSet;

use shardpack_runtime::{ErrorExt, Result, printable};
use shardpack_storage::StoreExt;

use super::layout::Layout;
use crate::builder::SourceBuilder;
use crate::paths::{
    extension, folder, folders, is_one_of, parent, split_folder, with_slash, without_extension,
};
use crate::{Listing, Role, SourceFile, select};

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
    for &(image, split) in &listed {
        let path = builder.path(image);
        let end = split_folder(path).map(|found| found.end);
        if let Some(end) = end {
            listed_folders.insert(&path[..end]);
        }
        add_sample(builder, image, Some(split), end.unwrap_or(0));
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

/// Takes the classes from the first YAML file that has them, and returns its images with their
/// splits.
fn read_settings(builder: &mut SourceBuilder<'_>) -> Result<Vec<(usize, &'static str)>> {
    let store = builder.store;
    let is_yaml = |file: &&SourceFile| is_one_of(&["yaml", "yml"], extension(&file.path));
    for file in builder.listing.others.iter().filter(is_yaml) {
        let settings = settings::read(builder, file)
            .map_err(|error| error.or_at(store.describe(&file.path)))?;
        let Some(settings) = settings else {
            continue;
        };
        builder.set_classes(&settings.classes);
        builder.source.objects = Some(settings.object_table());
        let mut images = Vec::new();
        for (split, place) in &settings.places {
            for image in images_at(builder, folder(&file.path), &settings.root, place)? {
                images.push((image, *split));
            }
        }
        return Ok(images);
    }
    Ok(Vec::new())
}

/// The images of a folder or list that the settings name below their `root`. Such paths are often
/// from another machine, so their first folders are dropped until the rest is beside the settings,
/// or above them.
fn images_at(
    builder: &mut SourceBuilder<'_>,
    settings_folder: &[u8],
    root: &str,
    place: &str,
) -> Result<Vec<usize>> {
    let mut parts = path_parts(place);
    if !parts.is_empty() {
        parts = [path_parts(root), parts].concat();
    }
    for first in 0..parts.len() {
        let ending = parts[first..].join("/");
        for top in [settings_folder, parent(settings_folder)] {
            let path = [top, ending.as_bytes()].concat();
            if let Some(list) = builder.listing.file(&path) {
                let bytes = builder.read(list)?;
                return Ok(select::listed_images(builder, &path, &bytes));
            }
            let images = builder.listing.images_under(&with_slash(&path));
            if !images.is_empty() {
                return Ok(images.collect());
            }
        }
    }
    let place = printable(place);
    let message = format!("the YOLO settings name {place}, which is not in the source");
    builder.warn("idle-pattern", message);
    Ok(Vec::new())
}

fn path_parts(path: &str) -> Vec<&str> {
    path.split(['/', '\\'])
        .filter(|part| !matches!(*part, "" | "." | ".."))
        .collect()
}
