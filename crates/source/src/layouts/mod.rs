//! The ways in which datasets lie on disk. Each is one file that defines a [`Layout`], and a line
//! of [`LAYOUTS`].

mod captions;
mod cityscapes;
mod coco;
mod cub;
mod folders;
mod hugging_face;
mod kaggle_imagenet;
mod layout;
mod lists;
mod masks;
mod tiny_imagenet;
mod voc;
mod yolo;

use shardpack_runtime::{Error, ErrorExt, Result};

use self::layout::Layout;
pub(crate) use self::voc::is_side_list;
use crate::builder::SourceBuilder;

/// In the order in which they are tried: those with the surest signs first. `folders` fits any
/// tree, so what follows it is never guessed.
const LAYOUTS: [Layout; 13] = [
    tiny_imagenet::LAYOUT,
    kaggle_imagenet::LAYOUT,
    cub::LAYOUT,
    cityscapes::LAYOUT,
    voc::LAYOUT,
    coco::LAYOUT,
    hugging_face::LAYOUT,
    yolo::LAYOUT,
    yolo::darknet::LAYOUT,
    masks::LAYOUT,
    captions::LAYOUT,
    folders::LAYOUT,
    folders::CLASSES,
];

pub(crate) fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let layout = match builder.options.layout.as_deref() {
        Some(name) => named(builder, name)?,
        None => guess(builder)?,
    };
    builder.source.layout = layout.name;
    builder.source.description = layout.description.into();
    (layout.arrange)(builder)
}

/// Fails unless there is such a layout, and the tree is in it.
fn named(builder: &SourceBuilder<'_>, name: &str) -> Result<&'static Layout> {
    let has_name = |layout: &&Layout| layout.name.eq_ignore_ascii_case(name);
    let Some(layout) = LAYOUTS.iter().find(has_name) else {
        let names = LAYOUTS.map(|layout| layout.name);
        let cause = format!("there is no layout {name:?}, only {}", names.join(", "));
        return Err(Error::usage(cause).suggest(name, names));
    };
    if !(layout.fits)(builder)? {
        let cause = format!(
            "it is not in the layout {name}, which needs {}",
            layout.needs
        );
        return Err(Error::usage(cause));
    }
    Ok(layout)
}

fn guess(builder: &SourceBuilder<'_>) -> Result<&'static Layout> {
    for layout in &LAYOUTS {
        if (layout.fits)(builder)? {
            // A download may have COCO's JSON for one split, and YOLO's text for all.
            if layout.name == coco::LAYOUT.name
                && yolo::has_other_splits(builder, &coco::files(builder)?)
            {
                return Ok(&yolo::LAYOUT);
            }
            return Ok(layout);
        }
    }
    Ok(&folders::LAYOUT)
}
