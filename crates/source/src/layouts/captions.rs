//! Captioned images: a text file beside each, perhaps in folders named `<repeats>_<class>`.

use shardpack_runtime::Result;

use super::{Layout, folders};
use crate::SourceFile;
use crate::class_ids::ClassOrder;
use crate::draft::Draft;
use crate::paths::{is_one_of, split_extension};

pub(super) const LAYOUT: Layout = Layout {
    name: "captions",
    description: "",
    needs: "a .txt or .caption file beside most images",
    fits: |draft| Ok(fits(draft)),
    arrange,
};

fn fits(draft: &Draft<'_>) -> bool {
    let is_caption =
        |file: &&SourceFile| is_one_of(&["txt", "caption"], split_extension(&file.path).1);
    let captions = draft
        .listing
        .others
        .iter()
        .filter(is_caption)
        .filter(|file| draft.listing.image_of(file).is_some());
    2 * captions.count() > draft.fates.len()
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    folders::arrange(draft)?;
    let class = |folder: &String| {
        Some(
            folder
                .split_once('_')
                .filter(|(repeats, _)| repeats.parse::<u32>().is_ok())?
                .1
                .to_owned(),
        )
    };
    if let Some(classes) = draft
        .classes
        .names
        .iter()
        .map(class)
        .collect::<Option<Vec<String>>>()
        .filter(|all| !all.is_empty())
    {
        let labelled: Vec<_> = draft
            .entries()
            .filter_map(|(image, entry)| Some((image, *entry.sample.labels.first()?)))
            .collect();
        draft.relabel(ClassOrder::Sorted);
        labelled
            .into_iter()
            .for_each(|(image, folder)| draft.label(image, &classes[folder as usize]));
    }
    draft.source.description += " with captions";
    Ok(())
}
