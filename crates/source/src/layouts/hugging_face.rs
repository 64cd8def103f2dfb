//! Hugging Face's image folders: a `metadata.csv`, `.jsonl` or `.parquet` describes the images near
//! it.

use shardpack_runtime::Result;

use super::layout::Layout;
use crate::SourceFile;
use crate::builder::{SourceBuilder, peek};
use crate::paths::{folder, split_folder};
use crate::table::{self, TableFile, TableKind};

pub(super) const LAYOUT: Layout = Layout {
    name: "huggingface",
    description: "a Hugging Face image folder",
    needs: "a metadata.csv, metadata.jsonl or metadata.parquet",
    fits,
    arrange,
};

fn fits(builder: &SourceBuilder<'_>) -> Result<bool> {
    let tables = tables(builder);
    let Some(first) = tables.first().filter(|_| !builder.options.has_tables()) else {
        return Ok(false);
    };
    // Images with masks beside them may come with a `metadata.csv` that is not Hugging Face's.
    let is_foreign = !builder.options.names_columns()
        && first.path.ends_with(b".csv")
        && super::masks::mask_ending(builder).is_some()
        && !peek(builder.store, first)?.contains("file_name");
    Ok(!is_foreign)
}

fn tables<'a>(builder: &SourceBuilder<'a>) -> Vec<&'a SourceFile> {
    ["metadata.csv", "metadata.jsonl", "metadata.parquet"]
        .into_iter()
        .flat_map(|name| builder.listing.named(name))
        .collect()
}

/// As in `load_dataset`, folders give no labels once there is metadata.
fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let files = tables(builder);
    // With no split folders, keys begin at the table's folder if there is just the one.
    let root = match files[..] {
        [only] => folder(&only.path),
        _ => b"",
    };
    for image in builder.unassigned(b"") {
        let path = builder.path(image);
        match split_folder(path) {
            Some(found) => builder.add(image, Some(&found.split), found.end),
            None if path.starts_with(root) => builder.add(image, None, root.len()),
            None => builder.add(image, None, 0),
        };
    }
    let mut tables = Vec::new();
    for file in files {
        tables.push(TableFile::of(file, builder.read(file)?));
    }
    table::apply(builder, tables, TableKind::Metadata)
}
