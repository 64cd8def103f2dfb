//! A folder of images beside a folder of masks: `images` and `masks`, or `train` and `train_masks`.
//! The splits' folders may be above or below those.

use std::collections::BTreeSet;

use shardpack_runtime::Result;

use super::Layout;
use crate::draft::Draft;
use crate::pairs;
use crate::paths::{file_name, folder, is_container, is_one_of, split_in_name, split_in_path};

pub(super) const LAYOUT: Layout = Layout {
    name: "masks",
    description: "images with masks",
    needs: "a folder such as images beside one such as masks",
    fits: |draft| Ok(!folder_pairs(draft).is_empty()),
    arrange,
};

const MASK_WORDS: [&str; 13] = [
    "masks",
    "mask",
    "labels",
    "label",
    "annotations",
    "segmentations",
    "segmentation",
    "seg",
    "gt",
    "groundtruth",
    "ground_truth",
    "trimaps",
    "annot",
];

/// Each folder of images with its folder of masks, both with their closing slashes.
fn folder_pairs(draft: &Draft<'_>) -> Vec<[Vec<u8>; 2]> {
    let with_slash = |path: &[u8]| [path, b"/"].concat();
    let has_images = |path: &[u8]| !draft.open_images(&with_slash(path)).is_empty();
    let is_container_path = |path: &&Vec<u8>| is_container(file_name(path));
    let containers: Vec<&Vec<u8>> = draft
        .listing
        .folders
        .iter()
        .filter(is_container_path)
        .collect();
    let images_of = |masks: &Vec<u8>| -> Option<Vec<u8>> {
        let name = file_name(masks);
        let cut = name.iter().rposition(|byte| b"_-".contains(byte));
        let candidates: Vec<Vec<u8>> = if is_one_of(&MASK_WORDS, name) {
            containers
                .iter()
                .filter(|path| folder(path) == folder(masks))
                .map(|path| path.to_vec())
                .collect()
        } else {
            // Class folders such as `with_mask` have no sibling that the rest of their name stands for.
            let start = &masks[..masks.len() - name.len()
                + cut.filter(|&cut| is_one_of(&MASK_WORDS, &name[cut + 1..]))?];
            ["", "_images", "_image", "_imgs", "-images"]
                .map(|end| [start, end.as_bytes()].concat())
                .into()
        };
        candidates
            .into_iter()
            .find(|images| has_images(images))
            .filter(|_| has_images(masks))
    };
    draft
        .listing
        .folders
        .iter()
        .filter_map(|masks| Some([with_slash(&images_of(masks)?), with_slash(masks)]))
        .collect()
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let folders: Vec<_> = folder_pairs(draft)
        .into_iter()
        .map(|[images, masks]| (images, pairs::inside(draft, "mask", &masks)))
        .collect();
    let mut paired_splits = BTreeSet::new();
    for (root, masks) in &folders {
        let images = draft.open_images(root);
        for &image in &images {
            let (split, end) = split_in_path(draft.path(image))
                .or_else(|| Some((split_in_name(root)?, 0)))
                .unzip();
            let root_bytes = if folders.len() > 1 && split.is_none() {
                0
            } else {
                root.len().max(end.unwrap_or(0))
            };
            draft.add(image, split.as_deref(), root_bytes);
            paired_splits.insert(split);
        }
        pairs::pair(draft, masks, &images, root.len());
    }
    // A split that comes without masks, such as `test`.
    for image in draft.open_images(b"") {
        let path = draft.path(image);
        let named = || {
            crate::paths::folders(path).find_map(|(name, end)| Some((split_in_name(name)?, end)))
        };
        if let Some((split, end)) =
            named().filter(|(split, _)| !paired_splits.contains(&Some(split.clone())))
        {
            let inner = crate::paths::folders(&path[end..])
                .next()
                .filter(|(name, _)| is_container(name));
            draft.add(image, Some(&split), end + inner.map_or(0, |(_, end)| end));
        }
    }
    Ok(())
}
