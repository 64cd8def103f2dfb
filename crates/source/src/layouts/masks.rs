//! A folder of images beside a folder of masks: `images` and `masks`, or `train` and `train_masks`.
//! The splits' folders may be above or below those. Or each mask lies beside its image, as
//! `1_mask.png` beside `1.jpg`.

use shardpack_runtime::{Result, printable};

use super::layout::Layout;
use crate::builder::{ImageState, SourceBuilder};
use crate::fields::{pairs, twins};
use crate::labels::class_list;
use crate::paths::{
    MASK_WORDS, SplitFolder, file_name, folder, folders, is_container, is_one_of, split_folder,
    split_in_name, with_slash,
};

pub(super) const LAYOUT: Layout = Layout {
    name: "masks",
    description: "images with masks",
    needs: "a folder such as images beside one such as masks, or files such as 1_mask.png",
    fits: |builder| Ok(!folder_pairs(builder).is_empty() || mask_ending(builder).is_some()),
    arrange,
};

/// Both with their closing slashes.
struct FolderPair {
    images: Vec<u8>,
    masks: Vec<u8>,
}

fn folder_pairs(builder: &SourceBuilder<'_>) -> Vec<FolderPair> {
    let all = &builder.listing.folders;
    let is_container_path = |path: &&Vec<u8>| is_container(file_name(path));
    let containers: Vec<&Vec<u8>> = all.iter().filter(is_container_path).collect();
    let has_images = |folder: &Vec<u8>| !builder.unassigned(folder).is_empty();
    let mut pairs = Vec::new();
    for path in all {
        let mut candidates = possible_image_folders(path, &containers).into_iter();
        let Some(images) = candidates.find(has_images) else {
            continue;
        };
        let masks = with_slash(path);
        if has_images(&masks) {
            pairs.push(FolderPair { images, masks });
        }
    }
    pairs
}

/// Where the images could be, if this folder is named as one of masks.
fn possible_image_folders(masks: &[u8], containers: &[&Vec<u8>]) -> Vec<Vec<u8>> {
    let name = file_name(masks);
    if is_one_of(&MASK_WORDS, name) {
        let siblings = containers
            .iter()
            .filter(|path| folder(path) == folder(masks));
        return siblings.map(|path| with_slash(path)).collect();
    }
    if let Some(images) = name.strip_suffix(b"annot")
        && images.last().is_some_and(u8::is_ascii_alphanumeric)
    {
        return vec![[folder(masks), images, b"/"].concat()];
    }
    // Class folders such as `with_mask` have no sibling that the rest of their name stands for.
    match name.iter().rposition(|byte| b"_-".contains(byte)) {
        Some(cut) if is_one_of(&MASK_WORDS, &name[cut + 1..]) => {
            let path_of = |ending: &&str| [folder(masks), &name[..cut], ending.as_bytes()].concat();
            let endings = ["/", "_images/", "_image/", "_imgs/", "-images/"];
            endings.iter().map(path_of).collect()
        }
        _ => Vec::new(),
    }
}

/// What the masks add to their images' stems, if most images have one beside them.
pub(super) fn mask_ending<'a>(builder: &SourceBuilder<'a>) -> Option<&'a [u8]> {
    let options = builder.options;
    if options.label_regex.is_some() || options.with.iter().any(|(field, _)| field == "mask") {
        return None;
    }
    // A list names only the images, but whoever excludes the masks does not want them.
    let may_be_mask = |image: usize| match builder.states[image] {
        ImageState::Excluded => options.list.is_some(),
        ref state => state.is_unassigned(),
    };
    let masks = twins::masks(builder, &may_be_mask)?;
    masks.are_usual(builder).then_some(masks.ending)
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    match mask_ending(builder) {
        Some(ending) if folder_pairs(builder).is_empty() => arrange_twins(builder, ending),
        _ => {
            arrange_folders(builder);
            Ok(())
        }
    }
}

fn arrange_twins(builder: &mut SourceBuilder<'_>, ending: &[u8]) -> Result<()> {
    let mut fields = vec![pairs::beside(builder, "mask", ending)];
    for (number, ending) in twins::numbered_endings(builder, ending) {
        fields.push(pairs::beside(builder, &format!("mask_{number}"), &ending).optional());
    }
    super::folders::arrange(builder)?;
    for field in &fields {
        pairs::pair(builder, field, &builder.sample_images(), 0);
    }
    builder.source.description += &format!(", with masks that end in {}", printable(ending));
    // Roboflow names the masks' values in each split's folder.
    if builder.classes.names.is_empty() {
        for legend in builder.listing.named("_classes.csv") {
            let names = class_list::read_beside(builder, legend)?;
            builder.set_classes(&names);
        }
    }
    Ok(())
}

fn arrange_folders(builder: &mut SourceBuilder<'_>) {
    // All masks are set aside first, so that none is taken for an image of another pair.
    let mut folders = Vec::new();
    for pair in folder_pairs(builder) {
        folders.push((pair.images, pairs::inside(builder, "mask", &pair.masks)));
    }
    let mut paired_splits = Vec::new();
    for (root, masks) in &folders {
        let images = builder.unassigned(root);
        for &image in &images {
            let (split, root_bytes) = match split_folder(builder.path(image)) {
                Some(found) => (Some(found.split), root.len().max(found.end)),
                None => (split_in_name(root), root.len()),
            };
            // Several folders of one split need their names in the keys.
            let keeps_whole_path = split.is_none() && folders.len() > 1;
            let root_bytes = if keeps_whole_path { 0 } else { root_bytes };
            builder.add(image, split.as_deref(), root_bytes);
            if let Some(split) = split
                && !paired_splits.contains(&split)
            {
                paired_splits.push(split);
            }
        }
        pairs::pair(builder, masks, &images, root.len());
    }
    // A split that comes without masks, such as `test`.
    for image in builder.unassigned(b"") {
        if let Some(found) = outermost_split_folder(builder.path(image))
            && !paired_splits.contains(&found.split)
        {
            builder.add(image, Some(&found.split), found.end);
        }
    }
}

/// The first folder that has a split in its name, together with an `images` folder directly within.
fn outermost_split_folder(path: &[u8]) -> Option<SplitFolder> {
    let mut folders = folders(path);
    let (split, end) = folders.find_map(|(name, end)| Some((split_in_name(name)?, end)))?;
    let end = match folders.next() {
        Some((name, inner_end)) if is_container(name) => inner_end,
        _ => end,
    };
    Some(SplitFolder { split, end })
}
