//! Tiny-ImageNet: `train/<wnid>/images/`, `val/images/` with `val_annotations.txt`, and
//! `test/images/`.
//!
//! Classes are sorted, as torchvision has them. `--classes wnids.txt` gives that file's order.

use shardpack_runtime::Result;

use super::layout::Layout;
use super::lists::label_from_list;
use crate::SourceFile;
use crate::builder::SourceBuilder;
use crate::paths::{as_text, folder, folder_below, parent};

pub(super) const LAYOUT: Layout = Layout {
    name: "tiny-imagenet",
    description: "Tiny-ImageNet",
    needs: "val/val_annotations.txt",
    fits: |builder| Ok(annotations(builder).is_some()),
    arrange,
};

fn annotations<'a>(builder: &SourceBuilder<'a>) -> Option<&'a SourceFile> {
    builder.listing.named("val_annotations.txt").next()
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let Some(annotations) = annotations(builder) else {
        return Ok(());
    };
    let val = folder(&annotations.path);
    let is_whole_dataset = !val.is_empty();
    if is_whole_dataset {
        let train = [parent(val), b"train/"].concat();
        for image in builder.unassigned(&train) {
            builder.add(image, Some("train"), train.len());
            if let Some(class) = folder_below(&train, builder.path(image)) {
                builder.label(image, &as_text(class));
            }
        }
        let test = [parent(val), b"test/"].concat();
        for image in builder.unassigned(&test) {
            builder.add(image, Some("test"), test.len());
        }
    }
    // Where the source is the `val` folder itself, `--split` may name it.
    let split = match builder.options.split.as_deref() {
        Some(given) if !is_whole_dataset => given,
        _ => "val",
    };
    for image in builder.unassigned(val) {
        builder.add(image, Some(split), val.len());
    }
    label_from_list(builder, val, annotations)
}
