//! Cityscapes: `leftImg8bit/<split>/<city>/` with its annotations in `gtFine` and `gtCoarse`.

use shardpack_runtime::{Result, printable};

use super::Layout;
use crate::draft::Draft;
use crate::paths::{as_text, file_name, folder, split_extension, split_first};
use crate::{Role, SkipKind};

pub(super) const LAYOUT: Layout = Layout {
    name: "cityscapes",
    description: "Cityscapes",
    needs: "a folder leftImg8bit",
    fits: |draft| Ok(root(draft).is_some()),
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

fn root<'a>(draft: &Draft<'a>) -> Option<&'a [u8]> {
    draft
        .listing
        .folders
        .iter()
        .filter(|path| file_name(path) == b"leftImg8bit")
        .map(|path| folder(path))
        .next_back()
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let (Some(root), listing) = (root(draft), draft.listing) else {
        return Ok(());
    };
    let images = [root, b"leftImg8bit/"].concat();
    // The two downloads are often unpacked into folders of their own.
    let annotations = ["gtFine", "gtCoarse"].map(|kind| {
        Some((
            kind,
            listing
                .folders
                .iter()
                .rfind(|path| file_name(path) == kind.as_bytes())?,
        ))
    });
    for image in draft.open_images(&images) {
        let below = &draft.path(image)[images.len()..];
        let Some((split, _)) = split_first(below) else {
            continue;
        };
        let stem = split_extension(below).0;
        let stem = stem.strip_suffix(b"_leftImg8bit").unwrap_or(stem);
        draft.add(image, Some(&as_text(split)), images.len() + split.len() + 1);
        let has_split = |(_, folder): &(&str, &Vec<u8>)| {
            !listing
                .images_under(&[folder, &b"/"[..], split, b"/"].concat())
                .is_empty()
        };
        let Some((kind, folder)) = annotations.into_iter().flatten().find(has_split) else {
            continue;
        };
        let path = |ending: &str| {
            [
                folder,
                &b"/"[..],
                stem,
                format!("_{kind}_{ending}").as_bytes(),
            ]
            .concat()
        };
        let found: Vec<_> = FIELDS
            .into_iter()
            .filter_map(|(ending, field)| Some((listing.file(&path(ending))?, field)))
            .collect();
        if !found
            .iter()
            .any(|(_, field)| matches!(*field, "mask" | "train_ids"))
        {
            draft.reject(
                image,
                SkipKind::BadPair,
                format!("it has no mask {}", printable(path(FIELDS[0].0))),
            );
            continue;
        }
        for (file, field) in found {
            draft.attach(
                image,
                file,
                if field == "json" {
                    Role::Field(field.into())
                } else {
                    Role::Paired(field.into())
                },
            );
        }
    }
    Ok(())
}
