//! YOLO: each `…/images/…/x.jpg` has its boxes in `…/labels/…/x.txt`, unless it shows nothing.
//! A YAML file may give the class names and the splits.

pub(super) mod darknet;
mod settings;

use std::collections::HashSet;

use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_storage::StoreExt;

use self::settings::Settings;
use super::coco;
use super::layout::Layout;
use crate::builder::SourceBuilder;
use crate::paths::{
    extension, file_name, folder, folders, is_one_of, is_same_split, parent, split_folder,
    split_of_file, with_slash, without_extension,
};
use crate::{Listing, Role, SourceFile, select, text};

pub(super) const LAYOUT: Layout = Layout {
    name: "yolo",
    description: "YOLO",
    needs: "a folder images, and a folder labels with a .txt file for an image",
    fits: |builder| Ok(fits(builder.listing)),
    arrange,
};

/// The images that the settings put in a split.
struct Listed {
    split: String,
    images: Vec<usize>,
}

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
        let is_described = described.iter().any(|split| is_same_split(split, &found.split));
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

/// An image can be in only one split.
fn warn_if_shared(builder: &mut SourceBuilder<'_>, split: &str, images: &[usize]) {
    let samples = images.iter().filter_map(|&image| builder.sample(image));
    let mut shared = samples.filter(|sample| *sample.split != *split);
    let Some(first) = shared.next() else { return };
    let mut message = format!(
        "the YOLO settings put {} of the {} images of {split} in {} too, and they are packed only \
         there",
        shared.count() + 1,
        images.len(),
        first.split
    );
    if images.iter().all(|&image| builder.sample(image).is_some()) {
        message += &format!("; for a split of its own, pass --holdout {split}=0.2");
    }
    builder.warn("shared-images", message);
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
    for file in builder.listing.others.iter().filter(|file| is_list_of_names(file)) {
        let text = builder.read_text(file)?;
        let names = Vec::from_iter(text::lines(&text).map(|(_, name)| name.to_owned()));
        if names.starts_with(&classes) {
            classes = names;
        } else if !classes.starts_with(&names) {
            return Err(Error::data("it lists other classes than an earlier such list")
                .at(builder.store.describe(&file.path))
                .remedy("pack each folder by itself, with --append"));
        }
    }
    Ok(classes)
}

/// The images of the places that the settings in `file` name.
fn listed(
    builder: &mut SourceBuilder<'_>,
    file: &SourceFile,
    settings: &Settings,
) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for (split, place) in &settings.places {
        let images = images_at(builder, folder(&file.path), &settings.root, place)?;
        if images.is_empty() {
            let place = printable(place);
            let message = format!("the YOLO settings name {place}, which has no image of the source");
            builder.warn("idle-pattern", message);
        } else {
            let split = split.clone();
            all.push(Listed { split, images });
        }
    }
    Ok(all)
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
                return read_list(builder, list);
            }
            let images = builder.listing.images_under(&with_slash(&path));
            if !images.is_empty() {
                return Ok(images.collect());
            }
        }
    }
    Ok(Vec::new())
}

/// A list that names none of the images is for a split that was not downloaded.
fn read_list(builder: &mut SourceBuilder<'_>, list: &SourceFile) -> Result<Vec<usize>> {
    let text = builder.read_text(list)?;
    let skipped_before = builder.source.skipped.len();
    let images = select::listed_images(builder, &list.path, &text);
    if images.is_empty() {
        builder.source.skipped.truncate(skipped_before);
    }
    Ok(images)
}

fn path_parts(path: &str) -> Vec<&str> {
    path.split(['/', '\\'])
        .filter(|part| !matches!(*part, "" | "." | ".."))
        .collect()
}
