//! A table in memory, whatever format it was read from.

use std::borrow::Cow;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::headings::folded;
use crate::paths::examples;
use crate::text;

pub(super) const MAX_COLUMNS: usize = 20_000;

/// What a table is read as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableKind {
    /// The user says that it holds the labels.
    Labels,
    /// A labelling tool has written it.
    Export,
    /// It describes the images beside it, and has labels only in a column that is named so.
    Metadata,
}

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// How many further rows name no file, and were not kept.
    pub(super) dropped_rows: u64,
    /// Whether the format has types of its own. If not, every cell is text.
    pub(super) typed: bool,
    /// Whether the columns have only their numbers for names.
    pub(super) headerless: bool,
    /// What an error calls a row: a line where the table is text.
    pub(super) unit: &'static str,
    /// The classes in order, if the file lists them.
    pub(super) classes: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Row {
    /// From 1, as an editor shows it.
    pub(crate) number: usize,
    /// A row may be shorter than the header.
    pub(super) cells: Vec<Value>,
}

impl Table {
    /// The column that the user names, in any letter case, or numbers from 1.
    pub(super) fn column(&self, given: &str, option: &str) -> Result<usize> {
        let exact = self.columns_where(&|column| self.columns[column] == given.trim());
        if let [column] = exact[..] {
            return Ok(column);
        }
        let similar = self.columns_where(&|column| folded(&self.columns[column]) == folded(given));
        if let [column] = similar[..] {
            return Ok(column);
        }
        if !similar.is_empty() {
            let cause = format!("it has several columns called {given:?}");
            let remedy = format!("give {option} the number of one, from 1");
            return Err(Error::usage(cause).remedy(remedy));
        }
        if let Ok(number) = given.parse::<usize>()
            && (1..=self.columns.len()).contains(&number)
        {
            return Ok(number - 1);
        }
        let all = examples(&self.columns);
        let cause = format!("it has no column {given:?} for {option}; it has {all}");
        Err(Error::usage(cause).suggest(given, self.columns.iter().map(String::as_str)))
    }

    /// The first column that has one of these names, which are folded.
    pub(super) fn column_called(&self, names: &[&str]) -> Option<usize> {
        let has_name = |column: &String| names.contains(&folded(column).as_str());
        self.columns.iter().position(has_name)
    }

    pub(crate) fn columns_where(&self, test: &dyn Fn(usize) -> bool) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|&column| test(column))
            .collect()
    }

    /// The names of these columns, for a message.
    pub(super) fn names_of(&self, columns: &[usize]) -> String {
        examples(columns.iter().map(|&column| &self.columns[column]))
    }

    pub(super) fn cells(&self, column: usize) -> impl Iterator<Item = &Value> {
        self.rows.iter().map(move |row| row.cell(column))
    }

    pub(crate) fn texts(&self, column: usize) -> impl Iterator<Item = Cow<'_, str>> {
        self.cells(column).map(cell_text)
    }
}

impl Row {
    pub(crate) fn cell(&self, column: usize) -> &Value {
        self.cells.get(column).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, column: usize) -> Cow<'_, str> {
        cell_text(self.cell(column))
    }

    /// Whether the text of any of its cells passes a test.
    pub(super) fn has(&self, test: &dyn Fn(&str) -> bool) -> bool {
        self.cells.iter().any(|cell| test(&cell_text(cell)))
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
