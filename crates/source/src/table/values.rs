//! What a cell means: as labels, as files or as flags.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::numbers::{is_blank, is_fraction};
use super::rows::{Table, cell_text};
use crate::text;

/// A data frame writes a list into CSV as Python prints it.
fn printed_list(text: &str) -> Option<Vec<&str>> {
    let items = text.strip_prefix('[')?.strip_suffix(']')?;
    let separator = if items.contains(',') { ',' } else { ' ' };
    let items = items
        .split(separator)
        .map(|item| item.trim().trim_matches(['\'', '"']));
    Some(items.collect())
}

/// The files that a cell names.
pub(super) struct References {
    /// A list's blanks stay, so that the others keep their places.
    pub(super) paths: Vec<String>,
    pub(super) is_list: bool,
}

impl References {
    pub(super) fn one(path: String) -> Self {
        Self {
            paths: vec![path],
            is_list: false,
        }
    }
}

pub(super) fn references(cell: &Value) -> References {
    let whole = cell_text(cell);
    let paths = match (cell, printed_list(&whole)) {
        (Value::Array(items), _) => items.iter().map(|item| cell_text(item).into()).collect(),
        // One name with a blank in it has no comma, as a list that NumPy prints has none.
        (_, Some(_)) if whole.matches('\'').count() == 2 => {
            vec![whole.trim_matches(['[', ']', '\'']).into()]
        }
        (_, Some(items)) => items.into_iter().map(String::from).collect(),
        (_, None) => return References::one(whole.to_string()),
    };
    References {
        paths,
        is_list: true,
    }
}

/// A cell's class names, and whether it is a list. -1 stands for no label.
pub(super) fn labels(cell: &Value, separator: Option<&str>) -> Result<(Vec<String>, bool), String> {
    let whole = cell_text(cell);
    let printed = printed_list(&whole);
    let is_nested = |item: &Value| item.is_array() || item.is_object();
    let parts: Vec<Cow<'_, str>> = if let Value::Array(items) = cell
        && !items.iter().any(is_nested)
    {
        items.iter().map(cell_text).collect()
    } else if is_nested(cell) {
        return Err("its label is neither a name, a number nor a list of them".into());
    } else if let Some(items) = &printed {
        items.iter().map(|&item| item.into()).collect()
    } else if let Some(separator) = separator {
        whole
            .split(separator)
            .map(|part| text::trim(part).into())
            .collect()
    } else {
        vec![whole.as_ref().into()]
    };
    let mut names = Vec::new();
    for part in parts.iter().filter(|part| !is_blank(part)) {
        let name = text::without_zero_fraction(part);
        if name.contains('.') && name.parse::<f64>().is_ok() {
            return Err(format!(
                "its label {name} is not a whole number; \
                 to train on it, pass --no-labels and use target="
            ));
        }
        if name != "-1" {
            names.push(name.into_owned());
        }
    }
    Ok((names, printed.is_some() || separator.is_some()))
}

/// What stands for "no" in a table's flags.
#[derive(Clone, Copy)]
pub(super) enum Negative {
    Zero,
    MinusOne,
}

impl Negative {
    /// Where there are zeros, -1 means something else, such as "uncertain".
    pub(super) fn among<'t>(mut marks: impl Iterator<Item = Cow<'t, str>>) -> Self {
        if marks.any(|mark| text::without_zero_fraction(&mark) == "0") {
            Self::Zero
        } else {
            Self::MinusOne
        }
    }

    pub(super) fn flag(self, mark: &str) -> Option<bool> {
        match (&*text::without_zero_fraction(mark).to_lowercase(), self) {
            ("1" | "+1" | "true" | "yes", _) => Some(true),
            ("0" | "false" | "no" | "", _) | ("-1", Self::MinusOne) => Some(false),
            _ => None,
        }
    }
}

/// The numbers in a cell, however they are bracketed and separated.
pub(super) fn parts(cell: &Value) -> Vec<Cow<'_, str>> {
    match cell {
        Value::Array(items) => items.iter().map(cell_text).collect(),
        Value::String(text) => {
            let parts = text.split(|c: char| c.is_whitespace() || ",;|[]()".contains(c));
            parts
                .filter(|part| !part.is_empty())
                .map(Cow::from)
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a column of unknown name holds neither measurements nor prose.
pub(super) fn could_be_classes(table: &Table, column: usize) -> bool {
    let distinct: HashSet<_> = table.texts(column).collect();
    let sentences = distinct.iter().filter(|text| text.split(' ').count() > 2);
    let is_prose = 2 * distinct.len() > table.rows.len() && 2 * sentences.count() > distinct.len();
    !is_prose
        && table.cells(column).all(|cell| labels(cell, None).is_ok())
        && !distinct.iter().any(|text| is_fraction(text))
}
