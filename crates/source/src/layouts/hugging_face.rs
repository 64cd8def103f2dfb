//! Hugging Face's image folders: a `metadata.csv`, `.jsonl` or `.parquet` describes the images near it.

use shardpack_runtime::Result;

use super::Layout;
use crate::SourceFile;
use crate::draft::Draft;
use crate::paths::{folder, split_in_path};
use crate::table::{self, Purpose};

pub(super) const LAYOUT: Layout = Layout {
    name: "huggingface",
    description: "a Hugging Face image folder",
    needs: "a metadata.csv, metadata.jsonl or metadata.parquet",
    fits: |draft| Ok(draft.options.labels.is_none() && !tables(draft).is_empty()),
    arrange,
};

fn tables<'a>(draft: &Draft<'a>) -> Vec<&'a SourceFile> {
    ["metadata.csv", "metadata.jsonl", "metadata.parquet"]
        .into_iter()
        .flat_map(|name| draft.listing.named(name))
        .collect()
}

/// As in `load_dataset`, folders give no labels once there is metadata.
fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let files = tables(draft);
    for image in draft.open_images(b"") {
        let (path, split) = (draft.path(image), split_in_path(draft.path(image)));
        let beside = files
            .iter()
            .map(|file| folder(&file.path))
            .filter(|folder| path.starts_with(folder))
            .map(<[u8]>::len)
            .min();
        let root_bytes = split
            .as_ref()
            .map(|(_, end)| *end)
            .or(beside.filter(|_| files.len() == 1))
            .unwrap_or(0);
        draft.add(image, split.as_ref().map(|(name, _)| &**name), root_bytes);
    }
    let tables = files
        .into_iter()
        .map(|file| Ok((file.path.clone(), draft.read(file)?)))
        .collect::<Result<_>>()?;
    table::apply(draft, tables, Purpose::Metadata)
}
