//! A table that names packed samples by their keys, and gives some of them new classes.

use shardpack_runtime::{Error, ErrorExt, Result};

use super::formats;
use super::headings::{is_label_name, is_path_name};
use super::rows::{Row, Table};
use super::values;
use crate::matcher::KnownFiles;
use crate::{Options, Warning, text};

/// One row of such a table.
#[derive(Debug, Clone)]
pub struct Correction {
    /// Where it stands, such as `line 3`.
    pub place: String,
    /// Whether a header says which column has the keys.
    pub has_heading: bool,
    /// The sample's key, or some other name for it.
    pub key: String,
    /// Its split.
    pub split: Option<String>,
    /// Its image's path below the source.
    pub source_path: Option<String>,
    /// Its classes, by name or by number.
    pub names: Option<Vec<String>>,
    /// Beside those, the number of its first class, if it has one.
    pub number: Option<Vec<String>>,
    /// And the numbers of all.
    pub all_numbers: Option<Vec<String>>,
}

struct Keys<'k>(&'k dyn Fn(&str) -> bool);

impl KnownFiles for Keys<'_> {
    fn names_file(&self, reference: &str, _: &str) -> bool {
        self.0(reference)
    }

    /// Every row is to be kept.
    fn file_count(&self) -> usize {
        usize::MAX / 2
    }
}

/// Reads the table at `path`, in any of the formats that a pack takes.
pub fn corrections(
    path: &[u8],
    bytes: &[u8],
    encoding: Option<&str>,
    is_key: &dyn Fn(&str) -> bool,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Correction>> {
    let options = Options {
        encoding: encoding.map(String::from),
        ..Options::default()
    };
    let table = formats::parse(path, bytes.to_vec(), &Keys(is_key), &options, warnings)?;
    let source_path = table.column_called(&["sourcepath"]);
    let named_key = table.column_called(&["key"]).or(source_path);
    let named_key = named_key.or_else(|| table.columns.iter().position(|name| is_path_name(name)));
    let key = match named_key {
        Some(column) => column,
        None if table.headerless => 0,
        None => return Err(Error::data("it has no column of keys").remedy("call that column key")),
    };
    let split = table.column_called(&["split"]);
    let names = class_column(&table, key)?;
    let beside_names = |name| {
        table
            .column_called(&[name])
            .filter(|&column| Some(column) != names)
    };
    let [number, all_numbers] = ["label", "labels"].map(beside_names);

    let correction = |row: &Row| {
        let text_of = |column: Option<usize>| {
            Some(row.text(column?).into_owned()).filter(|text| !text.is_empty())
        };
        Correction {
            place: format!("{} {}", table.unit, row.number),
            has_heading: named_key.is_some(),
            key: row.text(key).into(),
            split: text_of(split),
            source_path: text_of(source_path),
            names: names.map(|column| names_in(row, column)),
            number: number.map(|column| numbers_in(row, column)),
            all_numbers: all_numbers.map(|column| numbers_in(row, column)),
        }
    };
    Ok(table.rows.iter().map(correction).collect())
}

fn class_column(table: &Table, key: usize) -> Result<Option<usize>> {
    if let Some(column) = table.column_called(&["class"]) {
        return Ok(Some(column));
    }
    let named = table.columns_where(&|column| is_label_name(&table.columns[column]));
    match named[..] {
        [column] => Ok(Some(column)),
        [] => Ok((table.columns.len() == 2).then_some(1 - key.min(1))),
        _ => {
            let cause = format!(
                "any of its columns {} could hold the classes",
                table.names_of(&named)
            );
            Err(Error::data(cause).remedy("call the one that does class"))
        }
    }
}

/// A name stays as it is written, since a dataset may have a class called `NA`.
fn names_in(row: &Row, column: usize) -> Vec<String> {
    let cell = row.cell(column);
    match values::references(cell).paths {
        items if cell.is_array() || row.text(column).starts_with("['") => {
            items.into_iter().filter(|name| !name.is_empty()).collect()
        }
        _ => Vec::from_iter(Some(row.text(column).into_owned()).filter(|name| !name.is_empty())),
    }
}

fn numbers_in(row: &Row, column: usize) -> Vec<String> {
    let whole = row.text(column);
    let whole = text::without_zero_fraction(&whole);
    let parts = whole.split(|c: char| c.is_whitespace() || ",;[]".contains(c));
    parts
        .filter(|part| !matches!(*part, "" | "-1"))
        .map(String::from)
        .collect()
}
