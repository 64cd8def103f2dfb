//! ImageNet as Kaggle has it: `ILSVRC/Data/CLS-LOC/{train,val,test}`, with `LOC_val_solution.csv`.
//!
//! A solution is a class and a box, repeated for each object, so only its first word is the label.

use shardpack_runtime::Result;

use super::Layout;
use super::lists::{label_from_list, read_words};
use crate::draft::Draft;
use crate::paths::{as_text, file_name, split_first};

pub(super) const LAYOUT: Layout = Layout {
    name: "kaggle-imagenet",
    description: "ImageNet from Kaggle",
    needs: "ILSVRC/Data/CLS-LOC",
    fits: |draft| Ok(data(draft).is_some()),
    arrange,
};

fn data(draft: &Draft<'_>) -> Option<Vec<u8>> {
    let is_data = |path: &&Vec<u8>| {
        file_name(path) == b"CLS-LOC" && !draft.listing.images_under(path).is_empty()
    };
    draft
        .listing
        .folders
        .iter()
        .find(is_data)
        .map(|path| [path, &b"/"[..]].concat())
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let Some(data) = data(draft) else {
        return Ok(());
    };
    // It makes classes of those that a part of the dataset lacks, so that the ids are the usual ones.
    if let Some(mapping) = draft
        .listing
        .named("LOC_synset_mapping.txt")
        .next()
        .filter(|_| !draft.options.no_labels)
    {
        read_words(draft, mapping, 2)?
            .iter()
            .for_each(|(_, words)| _ = draft.classes.id(&words[0]));
    }
    for split in ["train", "val", "test"] {
        let root = [&data, split.as_bytes(), b"/"].concat();
        let images = draft.open_images(&root);
        for &image in &images {
            draft.add(image, Some(split), root.len());
            if let Some((class, _)) = split_first(&draft.path(image)[root.len()..]) {
                draft.label(image, &as_text(class));
            }
        }
        match draft.listing.named("LOC_val_solution.csv").next() {
            _ if split != "val" || images.is_empty() => {}
            Some(solution) => label_from_list(draft, &root, solution)?,
            None => draft.warn(
                "no-rows",
                "the labels of val are in LOC_val_solution.csv, so pack the folder that has it"
                    .into(),
            ),
        }
    }
    Ok(())
}
