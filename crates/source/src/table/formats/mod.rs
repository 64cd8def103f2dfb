//! The formats that a table may be in.

mod collector;
pub(super) mod delimited;
mod json;
mod lists;
#[cfg(feature = "parquet")]
mod parquet;

use shardpack_runtime::{Error, ErrorExt, Result};

#[cfg(feature = "parquet")]
use self::parquet::read as read_parquet;
use super::rows::Table;
use crate::matcher::Matcher;
use crate::paths::{extension, is_one_of};
use crate::text;

/// Reads a table in whichever format its content, and failing that its name, shows it to be.
/// The matcher helps to tell a header from the first row.
pub(super) fn read(path: &[u8], bytes: Vec<u8>, matcher: &Matcher<'_>) -> Result<Table> {
    let table = match bytes.as_slice() {
        [b'P', b'A', b'R', b'1', ..] => read_parquet(bytes, matcher)?,
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            let cause = "it is a spreadsheet or an archive";
            return Err(Error::data(cause).remedy("save the table as CSV"));
        }
        [0x1f, 0x8b, ..] => return Err(Error::data("it is compressed").remedy("unpack it first")),
        _ => read_text(extension(path), &text::decode(&bytes), matcher)?,
    };
    if table.rows.is_empty() {
        return Err(Error::data("it has no rows"));
    }
    Ok(table)
}

fn read_text(extension: &[u8], text: &str, matcher: &Matcher<'_>) -> Result<Table> {
    let start = text::trim(text);
    if start.starts_with("version https://git-lfs") {
        return Err(Error::data("it is a Git LFS pointer").remedy("run `git lfs pull`"));
    }
    let looks_like_json = start.starts_with(['{', '[']) && !is_one_of(&["csv", "tsv"], extension);
    if looks_like_json || is_one_of(&["json", "jsonl"], extension) {
        json::read(text, matcher)
    } else if is_one_of(&["lst"], extension) && text.contains('\t') {
        lists::read_mxnet(text, matcher)
    } else {
        delimited::read(text, matcher)
    }
}

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: Vec<u8>, _: &Matcher<'_>) -> Result<Table> {
    let cause = "it is Parquet, which needs the Cargo feature `parquet`";
    Err(Error::data(cause))
}
