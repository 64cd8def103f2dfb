//! Tiny-ImageNet: `train/<wnid>/images/`, `val/images/` with `val_annotations.txt`, and `test/images/`.
//!
//! Classes are sorted, as torchvision has them. `--classes wnids.txt` gives that file's order.

use shardpack_runtime::Result;

use super::Layout;
use super::lists::label_from_list;
use crate::SourceFile;
use crate::draft::Draft;
use crate::paths::{above, as_text, folder, split_first};

pub(super) const LAYOUT: Layout = Layout {
    name: "tiny-imagenet",
    description: "Tiny-ImageNet",
    needs: "val/val_annotations.txt",
    fits: |draft| Ok(annotations(draft).is_some()),
    arrange,
};

fn annotations<'a>(draft: &Draft<'a>) -> Option<&'a SourceFile> {
    draft.listing.named("val_annotations.txt").next()
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let Some(annotations) = annotations(draft) else {
        return Ok(());
    };
    let val = folder(&annotations.path);
    for split in ["train", "test"].into_iter().filter(|_| !val.is_empty()) {
        let root = [above(val), split.as_bytes(), b"/"].concat();
        for image in draft.open_images(&root) {
            draft.add(image, Some(split), root.len());
            if let Some((class, _)) =
                split_first(&draft.path(image)[root.len()..]).filter(|_| split == "train")
            {
                draft.label(image, &as_text(class));
            }
        }
    }
    for image in draft.open_images(val) {
        draft.add(
            image,
            Some("val").filter(|_| !val.is_empty() || draft.options.split.is_none()),
            val.len(),
        );
    }
    label_from_list(draft, val, annotations)
}
