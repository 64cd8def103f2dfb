//! Tables in JSON and JSON Lines. The parser refuses nesting deeper than 128.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::sieve::{Sieve, check_memory};
use super::{MAX_COLUMNS, Row, Table, headings};
use crate::file_kinds::is_image;
use crate::matcher::Matcher;
use crate::text;

/// What an object takes once it is parsed, with a few members.
const OBJECT_BYTES: usize = 700;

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
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Members)
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}

pub(super) fn read(text: &str, matcher: &Matcher<'_>) -> Result<Table, String> {
    let text = text.trim_end_matches(['\u{1a}', '\0']);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let is_one_document = values.next().is_some() && values.next().is_none();
    if !is_one_document {
        return of_records(records(text), "line", matcher);
    }
    check_memory(parsed_bytes(text))?;
    let (line, mut document) = records(text).next().expect("there is one value")?;
    let is_list_of_rows = |value: &Value| {
        value.as_array().is_some_and(|rows| {
            rows.first()
                .is_some_and(|row| row.is_object() || row.is_array())
        })
    };
    let names_a_path = |members: &serde_json::Map<_, _>| {
        members.iter().any(|(name, value)| {
            value.is_string() && headings::is_path_name(name)
                || headings::field_of_files(name).is_some()
        })
    };
    let rows = match &mut document {
        Value::Array(rows) => std::mem::take(rows),
        Value::Object(members)
            if members.contains_key("images") && members.contains_key("annotations") =>
        {
            return Err(
                "it looks like COCO annotations; put it in the source and leave out --labels"
                    .into(),
            );
        }
        Value::Object(members) if !names_a_path(members) => {
            let mut lists = members
                .iter_mut()
                .filter(|(name, value)| is_list_of_rows(value) && !is_image(name.as_bytes()));
            match (lists.next(), lists.next()) {
                (Some((_, Value::Array(rows))), None) => std::mem::take(rows),
                _ => serde_json::from_str::<Members>(text::trim(text))
                    .map_err(invalid)?
                    .0
                    .into_iter()
                    .map(keyed_row)
                    .collect(),
            }
        }
        _ => return of_records([Ok((line, document))], "line", matcher),
    };
    of_records((1..).zip(rows).map(Ok), "row", matcher)
}

/// Each value of the text, with the line that it ends on.
fn records(text: &str) -> impl Iterator<Item = Result<(usize, Value), String>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut line, mut counted) = (1, 0);
    std::iter::from_fn(move || {
        let record = stream.next()?;
        line += text[counted..stream.byte_offset()].matches('\n').count();
        counted = stream.byte_offset();
        Some(record.map(|record| (line, record)).map_err(invalid))
    })
}

/// About what one document takes once it is parsed.
fn parsed_bytes(text: &str) -> usize {
    let count = |mark: char| text.matches(mark).count();
    text.len() + OBJECT_BYTES * count('{') + 2 * size_of::<Value>() * count(',')
}

fn invalid(error: serde_json::Error) -> String {
    format!("it is not valid JSON: {error}")
}

/// A row of an object from path to label, or to an object of values.
fn keyed_row((path, value): (String, Value)) -> Value {
    let mut members = match value {
        Value::Object(members) => members,
        label => [("label".into(), label)].into_iter().collect(),
    };
    members.insert("path".into(), path.into());
    members.into()
}

/// Records are objects, or lists such as `["cat/1.jpg", 3]`.
pub(super) fn of_records(
    records: impl IntoIterator<Item = Result<(usize, Value), String>>,
    unit: &'static str,
    matcher: &Matcher<'_>,
) -> Result<Table, String> {
    let (mut table, mut known) = (
        Table {
            typed: true,
            unit,
            ..Table::default()
        },
        HashMap::new(),
    );
    let mut sieve = Sieve::new(Some(matcher));
    for record in records {
        let (number, record) = record?;
        let members: Vec<(String, Value)> = match record {
            Value::Object(members) => members.into_iter().collect(),
            Value::Array(cells) => {
                table.headless = true;
                (1..)
                    .map(|number: usize| number.to_string())
                    .zip(cells)
                    .collect()
            }
            _ => return Err(format!("{unit} {number} is neither an object nor a list")),
        };
        let mut cells = Vec::new();
        for (name, value) in members {
            let column = *known.entry(name).or_insert_with_key(|name: &String| {
                table.columns.push(text::trim(name).into());
                table.columns.len() - 1
            });
            if column >= MAX_COLUMNS {
                return Err(format!(
                    "its rows have more than the limit of {MAX_COLUMNS} names"
                ));
            }
            cells.resize(cells.len().max(column + 1), Value::Null);
            cells[column] = value;
        }
        sieve.push(Row { number, cells })?;
    }
    Ok(Table {
        rows: sieve.rows,
        dropped_rows: sieve.dropped_rows,
        ..table
    })
}
