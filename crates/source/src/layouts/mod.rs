//! The ways in which datasets lie on disk. Each is one file that defines a [`Layout`], and a line of [`LAYOUTS`].

mod captions;
mod cityscapes;
mod coco;
mod cub;
mod folders;
mod hugging_face;
mod kaggle_imagenet;
mod lists;
mod masks;
mod tiny_imagenet;
mod voc;
mod yolo;

use shardpack_runtime::{Error, ErrorExt, Result};

use crate::draft::Draft;

pub(crate) struct Layout {
    /// What `--layout` calls it.
    name: &'static str,
    /// What the summary calls it.
    description: &'static str,
    /// What a tree must have to be in this layout, in words that follow "it needs".
    needs: &'static str,
    /// Whether the tree has that. It goes by names, and reads little or nothing. What cannot be read is an error.
    fits: fn(&Draft<'_>) -> Result<bool>,
    /// Makes samples of the images, with their splits, labels and fields.
    arrange: fn(&mut Draft<'_>) -> Result<()>,
}

/// In the order in which they are tried: those with the surest signs first. `folders` fits any tree, so
/// what follows it is never guessed.
const LAYOUTS: [Layout; 12] = [
    tiny_imagenet::LAYOUT,
    kaggle_imagenet::LAYOUT,
    cub::LAYOUT,
    cityscapes::LAYOUT,
    voc::LAYOUT,
    coco::LAYOUT,
    hugging_face::LAYOUT,
    yolo::LAYOUT,
    masks::LAYOUT,
    captions::LAYOUT,
    folders::LAYOUT,
    folders::CLASSES,
];

pub(crate) fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let layout = match draft.options.layout.as_deref() {
        Some(name) => {
            let Some(layout) = LAYOUTS
                .iter()
                .find(|layout| layout.name.eq_ignore_ascii_case(name))
            else {
                let names = LAYOUTS.map(|layout| layout.name);
                let error = Error::usage(format!(
                    "there is no layout {name:?}, only {}",
                    names.join(", ")
                ));
                return Err(error.suggest(name, names));
            };
            if !(layout.fits)(draft)? {
                return Err(Error::usage(format!(
                    "it is not in the layout {name}, which needs {}",
                    layout.needs
                )));
            }
            layout
        }
        None => guess(draft)?,
    };
    (draft.source.layout, draft.source.description) = (layout.name, layout.description.into());
    (layout.arrange)(draft)
}

fn guess(draft: &Draft<'_>) -> Result<&'static Layout> {
    for layout in &LAYOUTS {
        if (layout.fits)(draft)? {
            return Ok(layout);
        }
    }
    Ok(&folders::LAYOUT)
}
