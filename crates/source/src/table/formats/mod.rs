//! The formats that a table may be in.

mod collector;
mod cvat;
pub(super) mod delimited;
mod documents;
mod json;
mod lists;
#[cfg(feature = "parquet")]
mod parquet;

use shardpack_runtime::{Error, ErrorExt, Result};

#[cfg(feature = "parquet")]
use self::parquet::read as read_parquet;
use super::rows::Table;
use crate::builder::SourceBuilder;
use crate::file_kinds::is_image;
use crate::matcher::KnownFiles;
use crate::paths::{extension, file_name, folder, is_one_of};
use crate::{Options, Warning, encoding, text};

/// As [`parse`], for a table of a source.
pub(super) fn read(
    builder: &mut SourceBuilder<'_>,
    path: &[u8],
    bytes: Vec<u8>,
    known: &dyn KnownFiles,
) -> Result<Table> {
    let mut table = parse(
        path,
        bytes,
        known,
        builder.options,
        &mut builder.source.warnings,
    )?;
    // Roboflow has the names for the numbers in a list beside the table.
    if file_name(path) == b"_annotations.txt"
        && let Some(list) = builder
            .listing
            .file(&[folder(path), b"_classes.txt"].concat())
    {
        lists::name_classes(&mut table, &builder.read_text(list)?);
    }
    if table.rows.is_empty() {
        return Err(Error::data("it has no rows"));
    }
    if !builder.options.names_columns() && is_of_makesense(&table) {
        let names = ["label", "left", "top", "w", "h", "path", "width", "height"];
        table.columns = names.map(String::from).into();
        table.headerless = false;
    }
    Ok(table)
}

/// Reads a table in whichever format its content, and failing that its name, shows it to be.
pub(super) fn parse(
    path: &[u8],
    bytes: Vec<u8>,
    known: &dyn KnownFiles,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Table> {
    match bytes.as_slice() {
        [b'P', b'A', b'R', b'1', ..] => read_parquet(bytes, known),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            let cause = "it is a spreadsheet or an archive";
            Err(Error::data(cause).remedy("save the table as CSV"))
        }
        [0x1f, 0x8b, ..] => Err(Error::data("it is compressed").remedy("unpack it first")),
        _ => {
            let text = encoding::decode(path, &bytes, options.encoding.as_deref(), warnings)?;
            read_text(extension(path), &text, known, options)
        }
    }
}

/// Whether it has no header, and rows of a class, a box, an image and that image's size.
fn is_of_makesense(table: &Table) -> bool {
    let row = &table.rows[0];
    let is_number = |&column: &usize| text::is_u32(&row.text(column));
    table.headerless
        && table.columns.len() == 8
        && is_image(row.text(5).as_bytes())
        && [1, 2, 3, 4, 6, 7].iter().all(is_number)
}

fn read_text(
    extension: &[u8],
    text: &str,
    known: &dyn KnownFiles,
    options: &Options,
) -> Result<Table> {
    let start = text::trim(text);
    if start.starts_with("version https://git-lfs") {
        return Err(Error::data("it is a Git LFS pointer").remedy("run `git lfs pull`"));
    }
    let looks_like_json = start.starts_with(['{', '[']) && !is_one_of(&["csv", "tsv"], extension);
    if looks_like_json || is_one_of(&["json", "jsonl"], extension) {
        json::read(&text::without_nan(text), known)
    } else if start.starts_with('<') && start.contains("<annotations") {
        cvat::read(text, known)
    } else if options.has_rows_in_order() && !text.contains([',', ';', '\t']) {
        lists::read_labels(text)
    } else if options.label_separator.is_none()
        && let Some(table) = lists::read_words(text, known)?
    {
        Ok(table)
    } else if is_one_of(&["lst"], extension) && text.contains('\t') {
        lists::read_mxnet(text, known)
    } else {
        delimited::read(text, known)
    }
}

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: Vec<u8>, _: &dyn KnownFiles) -> Result<Table> {
    let cause = "it is Parquet, which needs the Cargo feature `parquet`";
    Err(Error::data(cause))
}
