//! Pascal VOC: `JPEGImages/`, with `Annotations/`, masks for some, and the splits in `ImageSets/`.

use std::borrow::Cow;

use shardpack_runtime::Result;

use super::Layout;
use super::lists::{Images, read_words};
use crate::Role;
use crate::draft::Draft;
use crate::paths::{file_name, folder, split_extension};

pub(super) const LAYOUT: Layout = Layout {
    name: "voc",
    description: "Pascal VOC",
    needs: "JPEGImages beside Annotations or SegmentationClass",
    fits: |draft| Ok(!roots(draft).is_empty()),
    arrange,
};

/// The folder and the extension of each field.
const FIELDS: [(&str, &str, Role); 3] = [
    ("Annotations/", ".xml", Role::Field(Cow::Borrowed("xml"))),
    (
        "SegmentationClass/",
        ".png",
        Role::Paired(Cow::Borrowed("mask")),
    ),
    (
        "SegmentationObject/",
        ".png",
        Role::Paired(Cow::Borrowed("instances")),
    ),
];
/// An image goes to the first split that lists it. Masks come first: their lists differ from the
/// others, and a mask of `val` that was trained on would spoil the figure that people report.
const LISTS: [(&str, &str); 8] = [
    ("Segmentation/val", "val"),
    ("Segmentation/train", "train"),
    ("Main/val", "val"),
    ("Main/train", "train"),
    ("Main/trainval", "train"),
    ("Segmentation/trainval", "train"),
    ("Main/test", "test"),
    ("Segmentation/test", "test"),
];

fn roots<'a>(draft: &Draft<'a>) -> Vec<&'a [u8]> {
    let has = |root: &[u8], (name, extension, _): &(&str, &str, Role)| {
        let prefix = [root, name.as_bytes()].concat();
        draft
            .listing
            .files()
            .any(|file| file.path.starts_with(&prefix) && file.path.ends_with(extension.as_bytes()))
    };
    let roots = draft
        .listing
        .folders
        .iter()
        .filter(|path| file_name(path) == b"JPEGImages")
        .map(|path| folder(path));
    roots
        .filter(|root| FIELDS.iter().any(|field| has(root, field)))
        .collect()
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let (roots, listing) = (roots(draft), draft.listing);
    for root in &roots {
        let folder = [root, &b"JPEGImages/"[..]].concat();
        // Several years have images of the same name.
        let root_bytes = if roots.len() > 1 {
            crate::paths::above(root).len()
        } else {
            folder.len()
        };
        let (images, mut has_lists) = (Images::under(draft, &folder), false);
        for (name, split) in LISTS {
            let Some(list) =
                listing.file(&[root, format!("ImageSets/{name}.txt").as_bytes()].concat())
            else {
                continue;
            };
            has_lists = true;
            for (number, words) in read_words(draft, list, 1)? {
                if let Some(image) =
                    images.find(draft, &words[0], list, || format!("line {number}"))
                {
                    draft.add(image, Some(split), root_bytes);
                }
            }
        }
        for image in listing.images_under(&folder) {
            if !has_lists {
                draft.add(image, None, root_bytes);
            }
            let id = split_extension(&draft.path(image)[folder.len()..]).0;
            for (name, extension, role) in FIELDS
                .into_iter()
                .filter(|_| draft.sample(image).is_some())
                .collect::<Vec<_>>()
            {
                if let Some(file) =
                    listing.file(&[root, name.as_bytes(), id, extension.as_bytes()].concat())
                {
                    draft.attach(image, file, role);
                }
            }
        }
    }
    Ok(())
}
