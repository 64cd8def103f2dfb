//! Tables in JSON and JSON Lines. The parser refuses nesting deeper than 128.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};
use shardpack_runtime::{Error, ErrorExt, Result};

use super::collector::{RowCollector, check_memory};
use super::documents;
use crate::file_kinds::is_image;
use crate::matcher::KnownFiles;
use crate::table::headings::{field_of_files, is_path_name};
use crate::table::rows::{MAX_COLUMNS, Row, Table};
use crate::text;

/// What an object takes once it is parsed, with a few members.
const OBJECT_BYTES: usize = 700;

/// What will be a row: an object, or a list such as `["cat/1.jpg", 3]`.
pub(super) struct Record {
    pub(super) number: usize,
    pub(super) value: Value,
}

/// An object's members in order. A name that comes twice is two rows, which may disagree.
struct Members(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Members;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members, A::Error> {
                let mut members = Vec::new();
                while let Some(member) = map.next_entry()? {
                    members.push(member);
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}

pub(super) fn read(text: &str, known: &dyn KnownFiles) -> Result<Table> {
    let text = text.trim_end_matches(['\u{1a}', '\0']);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let is_one_document = values.next().is_some() && values.next().is_none();
    if !is_one_document {
        return of_records(&mut records(text), "line", known);
    }
    check_memory(parsed_bytes(text))?;
    let mut document = records(text).next().expect("there is one value")?;
    let mut classes = Vec::new();
    if let Some(rows) = documents::rows(&mut document.value, &mut classes) {
        document.value = rows.into();
    }
    let rows = match &mut document.value {
        Value::Array(rows) => std::mem::take(rows),
        Value::Object(members) if is_coco(members) => {
            return Err(Error::data("it looks like COCO annotations")
                .remedy("put it in the source and leave out --labels"));
        }
        Value::Object(members) if !is_row(members) => match only_list_of_rows(members) {
            Some(rows) => std::mem::take(rows),
            None => keyed_rows(text)?,
        },
        _ => return of_records(&mut std::iter::once(Ok(document)), "line", known),
    };
    of_rows(rows, classes, known)
}

pub(super) fn of_rows(
    rows: Vec<Value>,
    classes: Vec<String>,
    known: &dyn KnownFiles,
) -> Result<Table> {
    let mut records = (1..)
        .zip(rows)
        .map(|(number, value)| Ok(Record { number, value }));
    let table = of_records(&mut records, "row", known)?;
    Ok(Table { classes, ..table })
}

fn is_coco(members: &Map<String, Value>) -> bool {
    members.contains_key("images") && members.contains_key("annotations")
}

/// Whether an object names a file as a row does.
fn is_row(members: &Map<String, Value>) -> bool {
    members.iter().any(|(name, value)| {
        (value.is_string() && is_path_name(name)) || field_of_files(name).is_some()
    })
}

/// The rows of an object such as `{"version": 2, "data": [{…}, {…}]}`.
fn only_list_of_rows(members: &mut Map<String, Value>) -> Option<&mut Vec<Value>> {
    let mut found = None;
    for (name, value) in members {
        if let Value::Array(rows) = value
            && matches!(rows.first(), Some(Value::Object(_) | Value::Array(_)))
            && !is_image(name.as_bytes())
        {
            if found.is_some() {
                return None;
            }
            found = Some(rows);
        }
    }
    found
}

/// The rows of an object from path to label, or to an object of values.
fn keyed_rows(text: &str) -> Result<Vec<Value>> {
    let Members(members) = serde_json::from_str(text::trim(text)).map_err(invalid)?;
    let mut rows = Vec::with_capacity(members.len());
    for (path, value) in members {
        let mut row = Map::new();
        if let Value::Object(values) = value {
            row = values;
        } else {
            row.insert("label".into(), value);
        }
        row.insert("path".into(), path.into());
        rows.push(row.into());
    }
    Ok(rows)
}

/// Each value of the text, numbered by the line that it ends on.
fn records(text: &str) -> impl Iterator<Item = Result<Record>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut number = 1;
    let mut counted = 0;
    std::iter::from_fn(move || {
        let parsed = stream.next()?.map_err(invalid);
        number += text[counted..stream.byte_offset()].matches('\n').count();
        counted = stream.byte_offset();
        Some(parsed.map(|value| Record { number, value }))
    })
}

/// About what one document takes once it is parsed.
fn parsed_bytes(text: &str) -> usize {
    let count = |mark: char| text.matches(mark).count();
    text.len() + OBJECT_BYTES * count('{') + 2 * size_of::<Value>() * count(',')
}

fn invalid(error: serde_json::Error) -> Error {
    Error::data(format!("it is not valid JSON: {error}"))
}

pub(super) fn of_records(
    records: &mut dyn Iterator<Item = Result<Record>>,
    unit: &'static str,
    known: &dyn KnownFiles,
) -> Result<Table> {
    let mut columns = ColumnNames::default();
    let mut collector = RowCollector::new(Some(known));
    let mut headerless = false;
    for record in records {
        let Record { number, value } = record?;
        let mut cells = Vec::new();
        match value {
            Value::Object(members) => {
                for (name, value) in members {
                    set_cell(&mut cells, columns.position(name)?, value);
                }
            }
            Value::Array(values) => {
                headerless = true;
                for (name, value) in (1_usize..).zip(values) {
                    set_cell(&mut cells, columns.position(name.to_string())?, value);
                }
            }
            _ => {
                let cause = format!("{unit} {number} is neither an object nor a list");
                return Err(Error::data(cause));
            }
        }
        collector.push(Row { number, cells })?;
    }
    Ok(Table {
        columns: columns.names,
        rows: collector.rows,
        dropped_rows: collector.dropped_rows,
        typed: true,
        headerless,
        unit,
        classes: Vec::new(),
    })
}

fn set_cell(cells: &mut Vec<Value>, column: usize, value: Value) {
    if cells.len() <= column {
        cells.resize(column + 1, Value::Null);
    }
    cells[column] = value;
}

/// The members' names in the order in which they were met.
#[derive(Default)]
struct ColumnNames {
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl ColumnNames {
    /// Adds the name if it is new.
    fn position(&mut self, name: String) -> Result<usize> {
        let column = *self.positions.entry(name).or_insert_with_key(|name| {
            self.names.push(text::trim(name).into());
            self.names.len() - 1
        });
        if column >= MAX_COLUMNS {
            let cause = format!("its rows have more than the limit of {MAX_COLUMNS} names");
            return Err(Error::data(cause));
        }
        Ok(column)
    }
}
