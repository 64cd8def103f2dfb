//! What one row says of its image.

use std::collections::HashSet;

use serde_json::{Map, Value};
use shardpack_runtime::printable;

use super::columns::Columns;
use super::label_columns::LabelColumns;
use super::rows::{Row, Table};
use super::values;
use crate::paths::examples;

pub(super) struct RowValues {
    pub(super) labels: Vec<String>,
    pub(super) json: Option<String>,
    pub(super) split: Option<String>,
}

impl RowValues {
    /// Sets `multi_label` if the row has a list of labels, even if it is then found to be bad. The
    /// error is the reason to skip its image.
    pub(super) fn read(
        table: &Table,
        columns: &Columns,
        row: &Row,
        multi_label: &mut bool,
    ) -> Result<Self, String> {
        let (labels, is_list) = match &columns.labels {
            LabelColumns::None => (Vec::new(), false),
            LabelColumns::One { column, separator } => {
                values::labels(row.cell(*column), separator.as_deref())?
            }
            LabelColumns::Flags(flags) => {
                let labels = flagged_classes(table, flags, row)?;
                let is_list = labels.len() != 1;
                (labels, is_list)
            }
        };
        *multi_label |= is_list;
        let split = columns.split.map(|column| row.text(column).to_lowercase());
        if let Some(name) = &split
            && !can_name_split(name)
        {
            return Err(format!(
                "its split is {name:?}, where a name such as train is expected"
            ));
        }
        let json = to_json(table, &columns.json, row);
        Ok(Self {
            labels,
            json,
            split,
        })
    }

    /// The order of the labels does not count.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.json == other.json
            && self.split == other.split
            && self.label_set() == other.label_set()
    }

    fn label_set(&self) -> HashSet<&str> {
        self.labels.iter().map(String::as_str).collect()
    }

    /// Its value for the first thing in which another row differs, for a message.
    pub(super) fn difference_from(&self, other: &Self) -> String {
        if self.labels != other.labels {
            format!("\"{}\"", examples(&self.labels))
        } else if self.split != other.split {
            self.split.clone().unwrap_or_default()
        } else {
            let json = self.json.as_deref().unwrap_or("no other values");
            format!("{:.80}", printable(json))
        }
    }
}

fn flagged_classes(table: &Table, flags: &[usize], row: &Row) -> Result<Vec<String>, String> {
    let mut classes = Vec::new();
    for &column in flags {
        let name = &table.columns[column];
        let cell = row.cell(column);
        match values::flag(cell) {
            Some(true) => classes.push(name.clone()),
            Some(false) => {}
            None => return Err(format!("its {name:?} is {cell}, where 0 or 1 is expected")),
        }
    }
    Ok(classes)
}

fn can_name_split(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_allowed)
}

fn to_json(table: &Table, columns: &[usize], row: &Row) -> Option<String> {
    if columns.is_empty() {
        return None;
    }
    let mut members = Map::new();
    for &column in columns {
        members.insert(table.columns[column].clone(), row.cell(column).clone());
    }
    Some(Value::Object(members).to_string())
}
