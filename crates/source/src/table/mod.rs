//! Tables that give images their labels and other values.
//!
//! Each format is read into one [`Table`]; `columns` says what its columns mean, `finder` which files a row
//! names, and `apply` joins its rows with the images.

mod apply;
mod columns;
mod delimited;
mod finder;
mod headings;
mod json;
mod label_columns;
mod lists;
#[cfg(feature = "parquet")]
mod parquet;
mod sieve;
mod values;

use std::borrow::Cow;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use self::headings::folded;
use self::sieve::Sieve;
use crate::matcher::Matcher;
use crate::paths::{examples, is_one_of, split_extension};
use crate::text;

pub(crate) use apply::apply;
pub(crate) use headings::is_known_name;

const MAX_COLUMNS: usize = 20_000;

/// Why a table is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The user says that it holds the labels.
    Labels,
    /// It describes the images beside it, and has labels only in a column that is named so.
    Metadata,
}

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// How many further rows name no file, and were not kept.
    pub(crate) dropped_rows: u64,
    /// Whether the format has types of its own. If not, every cell is text.
    pub(crate) typed: bool,
    /// Whether the columns have only their numbers for names.
    pub(crate) headless: bool,
    /// What an error calls a row: a line where the table is text.
    pub(crate) unit: &'static str,
}

#[derive(Debug)]
pub(crate) struct Row {
    /// From 1, as an editor shows it.
    pub(crate) number: usize,
    /// A row may be shorter than the header.
    pub(crate) cells: Vec<Value>,
}

impl Table {
    /// Reads a table in whichever format its content, and failing that its name, shows it to be.
    /// The matcher helps to tell a header from the first row.
    pub(crate) fn read(name: &[u8], bytes: Vec<u8>, matcher: &Matcher<'_>) -> Result<Self> {
        let table = match bytes.as_slice() {
            [b'P', b'A', b'R', b'1', ..] => read_parquet(bytes, matcher),
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                Err("it is a spreadsheet or an archive; save the table as CSV".into())
            }
            [0x1f, 0x8b, ..] => Err("it is compressed; unpack it first".into()),
            _ => {
                let (text, extension) = (text::decode(&bytes), split_extension(name).1);
                match text::trim(&text) {
                    start if start.starts_with("version https://git-lfs") => {
                        Err("it is a Git LFS pointer; run `git lfs pull`".into())
                    }
                    start
                        if start.starts_with(['{', '['])
                            && !is_one_of(&["csv", "tsv"], extension)
                            || is_one_of(&["json", "jsonl"], extension) =>
                    {
                        json::read(&text, matcher)
                    }
                    _ if is_one_of(&["lst"], extension) && text.contains('\t') => {
                        lists::mxnet(&text, matcher)
                    }
                    _ => delimited::read(&text, matcher),
                }
            }
        };
        match table.map_err(Error::data)? {
            table if table.rows.is_empty() => Err(Error::data("it has no rows")),
            table => Ok(table),
        }
    }

    /// Reads text as a table that names no files, if it has a header of several columns. A row with a cell that
    /// `is_data` is never one.
    pub(crate) fn with_header(text: &str, is_data: impl Fn(&str) -> bool) -> Option<Self> {
        delimited::with_header(text, is_data)
    }

    /// A table whose columns are known by number, with what a list holds: a path and its labels.
    fn of_pairs(
        Sieve {
            rows, dropped_rows, ..
        }: Sieve<'_>,
    ) -> Self {
        let columns = vec!["path".into(), "label".into()];
        Self {
            columns,
            rows,
            dropped_rows,
            typed: true,
            headless: false,
            unit: "line",
        }
    }

    /// The column that the user names, in any letter case, or numbers from 1.
    fn column(&self, given: &str, option: &str) -> Result<usize> {
        let with = |same: &dyn Fn(&str) -> bool| {
            Vec::from_iter((0..self.columns.len()).filter(|&column| same(&self.columns[column])))
        };
        let numbered = given
            .parse::<usize>()
            .ok()
            .filter(|number| (1..=self.columns.len()).contains(number));
        match (
            &with(&|name| name == given.trim())[..],
            &with(&|name| folded(name) == folded(given))[..],
            numbered,
        ) {
            (&[column], ..) | (_, &[column], _) => Ok(column),
            (_, [], Some(number)) => Ok(number - 1),
            (_, [], None) => {
                let all = self.list(0..self.columns.len());
                let error = Error::usage(format!(
                    "it has no column {given:?} for {option}; it has {all}"
                ));
                Err(error.suggest(given, self.columns.iter().map(String::as_str)))
            }
            _ => Err(
                Error::usage(format!("it has several columns called {given:?}"))
                    .remedy(format!("give {option} the number of one, from 1")),
            ),
        }
    }

    /// The names of these columns, for a message.
    fn list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        examples(columns.into_iter().map(|column| &self.columns[column]))
    }

    pub(crate) fn cells(&self, column: usize) -> impl Iterator<Item = &Value> + Clone {
        self.rows.iter().map(move |row| row.cell(column))
    }
}

impl Row {
    pub(crate) fn cell(&self, column: usize) -> &Value {
        self.cells.get(column).unwrap_or(&Value::Null)
    }
}

/// A cell as text, with nothing for null.
pub(crate) fn cell_text(cell: &Value) -> Cow<'_, str> {
    match cell {
        Value::Null => "".into(),
        Value::String(text) => text::trim(text).into(),
        other => other.to_string().into(),
    }
}

#[cfg(feature = "parquet")]
use self::parquet::read as read_parquet;

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: Vec<u8>, _: &Matcher<'_>) -> Result<Table, String> {
    Err("it is Parquet, which needs the Cargo feature `parquet`".into())
}
