//! The images of the folders and lists that YOLO's settings name for each split.

use shardpack_runtime::{Result, printable};

use super::settings::Settings;
use crate::builder::SourceBuilder;
use crate::paths::{folder, parent, with_slash};
use crate::{SourceFile, select};

/// The images that the settings put in a split.
pub(super) struct Listed {
    pub(super) split: String,
    pub(super) images: Vec<usize>,
}

/// An image can be in only one split.
pub(super) fn warn_if_shared(builder: &mut SourceBuilder<'_>, split: &str, images: &[usize]) {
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

/// The images of the places that the settings in `file` name.
pub(super) fn listed(
    builder: &mut SourceBuilder<'_>,
    file: &SourceFile,
    settings: &Settings,
) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for (split, place) in &settings.places {
        let images = images_at(builder, folder(&file.path), &settings.root, place)?;
        if images.is_empty() {
            let place = printable(place);
            let message =
                format!("the YOLO settings name {place}, which has no image of the source");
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
