//! Cityscapes: `leftImg8bit/<split>/<city>/` with its annotations in `gtFine` and `gtCoarse`.

use shardpack_runtime::{Result, printable};

use super::layout::Layout;
use crate::builder::SourceBuilder;
use crate::paths::{as_text, split_first, with_slash, without_extension};
use crate::{Role, SkipKind};

pub(super) const LAYOUT: Layout = Layout {
    name: "cityscapes",
    description: "Cityscapes",
    needs: "a folder leftImg8bit",
    fits: |builder| Ok(images_folder(builder).is_some()),
    arrange,
};

/// How each annotation's name ends, and its field.
const FIELDS: [(&str, &str); 5] = [
    ("labelIds.png", "mask"),
    ("labelTrainIds.png", "train_ids"),
    ("instanceIds.png", "instances"),
    ("color.png", "color"),
    ("polygons.json", "json"),
];

/// A folder of annotations.
struct Annotations<'a> {
    /// `gtFine` or `gtCoarse`.
    kind: &'static str,
    path: &'a [u8],
}

fn images_folder<'a>(builder: &SourceBuilder<'a>) -> Option<&'a [u8]> {
    builder.listing.folders_named(b"leftImg8bit").last()
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let Some(root) = images_folder(builder).map(with_slash) else {
        return Ok(());
    };
    let listing = builder.listing;
    // The two downloads are often unpacked into folders of their own.
    let mut annotations = Vec::new();
    for kind in ["gtFine", "gtCoarse"] {
        if let Some(path) = listing.folders_named(kind.as_bytes()).last() {
            annotations.push(Annotations { kind, path });
        }
    }
    for image in builder.unassigned(&root) {
        let below = &builder.path(image)[root.len()..];
        let Some((split, _)) = split_first(below) else {
            continue;
        };
        builder.add(image, Some(&as_text(split)), root.len() + split.len() + 1);
        let has_split = |folder: &&Annotations<'_>| {
            let prefix = [folder.path, b"/", split, b"/"].concat();
            !listing.images_under(&prefix).is_empty()
        };
        if let Some(folder) = annotations.iter().find(has_split) {
            attach_annotations(builder, image, without_extension(below), folder);
        }
    }
    Ok(())
}

/// `stem` is the image's path from its split's folder on. An image with no mask is rejected.
fn attach_annotations(
    builder: &mut SourceBuilder<'_>,
    image: usize,
    stem: &[u8],
    folder: &Annotations<'_>,
) {
    let stem = stem.strip_suffix(b"_leftImg8bit").unwrap_or(stem);
    let path_of = |ending: &str| {
        let ending = format!("_{}_{ending}", folder.kind);
        [folder.path, b"/", stem, ending.as_bytes()].concat()
    };
    let mut found = Vec::new();
    for (ending, field) in FIELDS {
        if let Some(file) = builder.listing.file(&path_of(ending)) {
            found.push((file, field));
        }
    }
    let has_mask = found
        .iter()
        .any(|&(_, field)| matches!(field, "mask" | "train_ids" | "instances"));
    if !has_mask {
        let (mask_ending, _) = FIELDS[0];
        let reason = format!("it has no mask {}", printable(path_of(mask_ending)));
        builder.reject(image, SkipKind::BadPair, &reason);
        return;
    }
    for (file, field) in found {
        let role = match field {
            "json" => Role::Field(field.into()),
            _ => Role::Paired(field.into()),
        };
        builder.attach(image, file, role);
    }
}
