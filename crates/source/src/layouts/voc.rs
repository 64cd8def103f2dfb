//! Pascal VOC: `JPEGImages/`, with `Annotations/`, masks for some, and the splits in `ImageSets/`.

use shardpack_runtime::Result;

use super::layout::Layout;
use super::lists::read_lines;
use crate::builder::SourceBuilder;
use crate::finder::{Entry, ImageFinder};
use crate::listing::under;
use crate::paths::{SplitKind, as_text, folder, parent, split_kind, without_extension};
use crate::{Listing, Role, SourceFile};

pub(super) const LAYOUT: Layout = Layout {
    name: "voc",
    description: "Pascal VOC",
    needs: "JPEGImages beside Annotations or SegmentationClass",
    fits: |builder| Ok(!roots(builder).is_empty()),
    arrange,
};

/// A field, and where its files lie.
struct Field {
    folder: &'static [u8],
    extension: &'static [u8],
    role: fn() -> Role,
}

const FIELDS: [Field; 3] = [
    Field {
        folder: b"Annotations/",
        extension: b".xml",
        role: || Role::Field("xml".into()),
    },
    Field {
        folder: b"SegmentationClass/",
        extension: b".png",
        role: || Role::Paired("mask".into()),
    },
    Field {
        folder: b"SegmentationObject/",
        extension: b".png",
        role: || Role::Paired("instances".into()),
    },
];
/// An image goes to the first split that lists it. Masks come first: their lists differ from the
/// others, and a mask of `val` that was trained on would spoil the figure that people report.
/// `None` stands for `trainval`.
const LISTS: [(&str, Option<SplitKind>); 8] = [
    ("Segmentation", Some(SplitKind::Val)),
    ("Segmentation", Some(SplitKind::Train)),
    ("Main", Some(SplitKind::Val)),
    ("Main", Some(SplitKind::Train)),
    ("Main", None),
    ("Segmentation", None),
    ("Main", Some(SplitKind::Test)),
    ("Segmentation", Some(SplitKind::Test)),
];

/// The folders that hold `JPEGImages` and the files of a field.
fn roots<'a>(builder: &SourceBuilder<'a>) -> Vec<&'a [u8]> {
    let listing = builder.listing;
    let has_field = |root: &[u8], field: &Field| {
        let prefix = [root, field.folder].concat();
        let mut paths = listing.files().map(|file| &file.path);
        paths.any(|path| path.starts_with(&prefix) && path.ends_with(field.extension))
    };
    listing
        .folders_named(b"JPEGImages")
        .map(folder)
        .filter(|root| FIELDS.iter().any(|field| has_field(root, field)))
        .collect()
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let roots = roots(builder);
    for &root in &roots {
        let images_folder = [root, b"JPEGImages/"].concat();
        // Several years have images of the same name.
        let root_bytes = if roots.len() > 1 {
            parent(root).len()
        } else {
            images_folder.len()
        };
        let has_lists = add_listed_images(builder, root, &images_folder, root_bytes)?;
        for image in builder.listing.images_under(&images_folder) {
            if !has_lists {
                builder.add(image, None, root_bytes);
            }
            if builder.sample(image).is_some() {
                let id = without_extension(&builder.path(image)[images_folder.len()..]);
                attach_fields(builder, image, root, id);
            }
        }
    }
    Ok(())
}

/// Returns whether there are any lists.
fn add_listed_images(
    builder: &mut SourceBuilder<'_>,
    root: &[u8],
    images_folder: &[u8],
    root_bytes: usize,
) -> Result<bool> {
    let finder = ImageFinder::new(builder, images_folder);
    let lists = split_lists(builder.listing, root);
    for (list, split) in &lists {
        for line in read_lines(builder, list, 1)? {
            let entry = Entry::line(&list.path, line.number);
            if let Some(image) = finder.find(builder, &line.words[0], entry) {
                builder.add(image, Some(split), root_bytes);
            }
        }
    }
    Ok(!lists.is_empty())
}

/// In the order of [`LISTS`], each with the name of its split.
fn split_lists<'a>(listing: &'a Listing, root: &[u8]) -> Vec<(&'a SourceFile, String)> {
    let mut lists = Vec::new();
    for (task, kind) in LISTS {
        let lists_folder = [root, b"ImageSets/", task.as_bytes(), b"/"].concat();
        let mut found = Vec::new();
        for file in &listing.others[under(&listing.others, &lists_folder)] {
            let name = as_text(&file.path[lists_folder.len()..]).to_lowercase();
            let split = match name.strip_suffix(".txt") {
                Some("trainval") if kind.is_none() => "train",
                Some(word) if kind.is_some() && split_kind(word.as_bytes()) == kind => word,
                _ => continue,
            };
            found.push((file, String::from(split)));
        }
        // Beside `val.txt`, a `dev.txt` is some other list.
        let is_usual = |split: &str| matches!(split, "train" | "val" | "test");
        lists.extend(found.into_iter().min_by_key(|(_, split)| !is_usual(split)));
    }
    lists
}

fn attach_fields(builder: &mut SourceBuilder<'_>, image: usize, root: &[u8], id: &[u8]) {
    for field in FIELDS {
        let path = [root, field.folder, id, field.extension].concat();
        if let Some(file) = builder.listing.file(&path) {
            builder.attach(image, file, (field.role)());
        }
    }
}

/// Whether a file is one of the challenge's lists for one class or for a side contest. They repeat
/// what its XML says. A tool's export, where they may be all there is, has no `trainval.txt`.
pub(crate) fn is_side_list(listing: &Listing, path: &[u8]) -> bool {
    let task = folder(path);
    if !parent(task).ends_with(b"ImageSets/")
        || listing.file(&[task, b"trainval.txt"].concat()).is_none()
    {
        return false;
    }
    let name = as_text(&path[task.len()..]);
    let split = name.rsplit_once('_').map(|(_, split)| split);
    let is_for_class = matches!(
        split,
        Some("train.txt" | "val.txt" | "trainval.txt" | "test.txt")
    );
    is_for_class || task.ends_with(b"/Layout/") || task.ends_with(b"/Action/")
}
