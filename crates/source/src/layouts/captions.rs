//! Captioned images: a text file beside each, perhaps in folders named `<repeats>_<class>`.

use shardpack_runtime::Result;

use super::folders;
use super::layout::Layout;
use crate::SourceFile;
use crate::builder::{ClassOrder, SourceBuilder};
use crate::paths::{extension, is_one_of};
use crate::text::is_u32;

pub(super) const LAYOUT: Layout = Layout {
    name: "captions",
    description: "",
    needs: "a .txt or .caption file beside most images",
    fits: |builder| Ok(fits(builder)),
    arrange,
};

fn fits(builder: &SourceBuilder<'_>) -> bool {
    let listing = builder.listing;
    let is_caption = |file: &&SourceFile| {
        is_one_of(&["txt", "caption"], extension(&file.path)) && listing.image_of(file).is_some()
    };
    let captions = listing.others.iter().filter(is_caption).count();
    2 * captions > builder.image_count()
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    folders::arrange(builder)?;
    if let Some(classes) = without_repeats(&builder.classes.names)
        && !classes.is_empty()
    {
        let labelled: Vec<(usize, u32)> = builder
            .samples()
            .filter_map(|(image, sample)| Some((image, *sample.labels().first()?)))
            .collect();
        builder.reset_labels(ClassOrder::Sorted);
        for (image, folder) in labelled {
            builder.label(image, &classes[folder as usize]);
        }
    }
    builder.source.description += " with captions";
    Ok(())
}

/// The classes of the folders, if all are named `<repeats>_<class>`.
fn without_repeats(folders: &[String]) -> Option<Vec<String>> {
    let class_of = |folder: &String| {
        let (repeats, class) = folder.split_once('_')?;
        is_u32(repeats).then(|| class.to_owned())
    };
    folders.iter().map(class_of).collect()
}
