//! YOLO as Darknet has it: `x.txt` beside `x.jpg`, and a list of the classes' names. A `.data` file
//! may name a list of images for each split.

use shardpack_format::Field;
use shardpack_objects::Survey;
use shardpack_runtime::Result;

use super::places::{Listed, listed, warn_if_shared};
use super::settings::Settings;
use super::{is_list_of_names, read_names};
use crate::builder::{SourceBuilder, peek};
use crate::layouts::folders;
use crate::layouts::layout::Layout;
use crate::paths::{self, extension, is_one_of, without_extension};
use crate::{SourceFile, text};

pub(in crate::layouts) const LAYOUT: Layout = Layout {
    name: "darknet",
    description: "Darknet's YOLO",
    needs: "a .txt file of boxes beside an image, and classes.txt or a .names file",
    fits,
    arrange,
};

/// A text beside an image may as well be a caption, so one is looked at.
fn fits(builder: &SourceBuilder<'_>) -> Result<bool> {
    let listing = builder.listing;
    if !listing.others.iter().any(is_list_of_names) {
        return Ok(false);
    }
    let has_text = |file: &&SourceFile| {
        let is_text = is_one_of(&["txt"], extension(&file.path));
        is_text && file.bytes > 2 && listing.image_of(file).is_some()
    };
    let Some(file) = listing.others.iter().find(has_text) else {
        return Ok(false);
    };
    // One that cannot be read is reported with its sample.
    let text = peek(builder.store, file).unwrap_or_default();
    let mut survey = Survey::default();
    survey.add(&[Field::new("txt", text.as_bytes())], &[]);
    Ok(survey.has_objects())
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let mut settings = Settings::of_classes(read_names(builder)?);
    let splits = read_splits(builder, &mut settings)?;
    if splits.is_empty() {
        folders::arrange(builder)?;
        builder.source.description += " with YOLO's boxes";
    }
    for Listed { split, images } in &splits {
        warn_if_shared(builder, split, images);
        for &image in images {
            builder.add(image, Some(split), subset_end(builder.path(image)));
        }
    }
    if builder.classes.names.is_empty() {
        builder.set_classes(&settings.classes);
    }
    builder.source.objects = Some(settings.object_table());
    for image in builder.sample_images() {
        let stem = without_extension(builder.path(image));
        let has_file = |ending: &[u8]| builder.listing.file(&[stem, ending].concat()).is_some();
        let has_boxes = has_file(b".txt") || has_file(b".TXT");
        let has_other_text = has_file(&[b".", extension(builder.path(image)), b".txt"].concat());
        if !has_boxes
            && !has_other_text
            && let Some(sample) = builder.sample_mut(image)
        {
            sample.add_empty_text();
        }
    }
    Ok(())
}

/// From lines such as `valid = data/test.txt`.
fn read_splits(builder: &mut SourceBuilder<'_>, settings: &mut Settings) -> Result<Vec<Listed>> {
    let is_settings = |file: &&SourceFile| is_one_of(&["data"], extension(&file.path));
    let Some(file) = builder.listing.others.iter().find(is_settings) else {
        return Ok(Vec::new());
    };
    for (_, line) in text::lines(&builder.read_text(file)?) {
        match line.split_once('=') {
            // Its `eval` names a way to score, and no split.
            Some((key, place)) if key.trim() != "eval" => {
                settings.add_place(key.trim(), place.trim())
            }
            _ => {}
        }
    }
    listed(builder, file, settings)
}

/// The length of a path up to and including a folder such as `obj_train_data`, if it has one.
fn subset_end(path: &[u8]) -> usize {
    let is_subset =
        |(name, _): &(&[u8], usize)| name.starts_with(b"obj_") && name.ends_with(b"_data");
    paths::folders(path)
        .find(is_subset)
        .map_or(0, |(_, end)| end)
}
