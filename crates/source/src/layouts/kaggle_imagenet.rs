//! ImageNet as Kaggle has it: `ILSVRC/Data/CLS-LOC/{train,val,test}`, with `LOC_val_solution.csv`.
//!
//! A solution is a class and a box, repeated for each object, so only its first word is the label.

use shardpack_runtime::Result;

use super::layout::Layout;
use super::lists::{label_from_list, read_lines};
use crate::builder::SourceBuilder;
use crate::paths::{as_text, folder_below, with_slash};

pub(super) const LAYOUT: Layout = Layout {
    name: "kaggle-imagenet",
    description: "ImageNet from Kaggle",
    needs: "ILSVRC/Data/CLS-LOC",
    fits: |builder| Ok(data_folder(builder).is_some()),
    arrange,
};

fn data_folder(builder: &SourceBuilder<'_>) -> Option<Vec<u8>> {
    let listing = builder.listing;
    let mut folders = listing.folders_named(b"CLS-LOC");
    let path = folders.find(|path| !listing.images_under(path).is_empty())?;
    Some(with_slash(path))
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let Some(data) = data_folder(builder) else {
        return Ok(());
    };
    // It makes classes of those that a part of the dataset lacks, so that the ids are the usual
    // ones.
    if !builder.options.no_labels
        && let Some(mapping) = builder.listing.named("LOC_synset_mapping.txt").next()
    {
        for line in read_lines(builder, mapping, 2)? {
            builder.classes.intern(&line.words[0]);
        }
    }
    for split in ["train", "val", "test"] {
        let root = [&data, split.as_bytes(), b"/"].concat();
        let images = builder.unassigned(&root);
        for &image in &images {
            builder.add(image, Some(split), root.len());
            if let Some(class) = folder_below(&root, builder.path(image)) {
                builder.label(image, &as_text(class));
            }
        }
        if split == "val" && !images.is_empty() {
            label_val(builder, &root)?;
        }
    }
    Ok(())
}

fn label_val(builder: &mut SourceBuilder<'_>, root: &[u8]) -> Result<()> {
    if let Some(solution) = builder.listing.named("LOC_val_solution.csv").next() {
        return label_from_list(builder, root, solution);
    }
    let message = "the labels of val are in LOC_val_solution.csv, so pack the folder that has it";
    builder.warn("no-rows", message.into());
    Ok(())
}
