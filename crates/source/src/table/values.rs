//! What a cell means: as labels, as files, as a flag, or as a value in JSON.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Number, Value};

use super::rows::{Table, cell_text};
use crate::text;

/// What spreadsheets and data frames write for nothing.
fn is_blank(text: &str) -> bool {
    matches!(
        text,
        "" | "NA" | "N/A" | "n/a" | "#N/A" | "NaN" | "nan" | "NULL" | "null" | "<NA>"
    )
}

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

pub(super) fn flag(cell: &Value) -> Option<bool> {
    match &*text::without_zero_fraction(&cell_text(cell)).to_lowercase() {
        "1" | "true" | "yes" => Some(true),
        "0" | "false" | "no" | "" => Some(false),
        _ => None,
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

fn is_fraction(text: &str) -> bool {
    number(text).is_some_and(|number| number.is_f64())
}

/// A number, unless writing it as one would lose something, as with `007` or a long id.
fn number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let has_leading_zero = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_long_id = digits.len() > 15 && !digits.contains('.');
    // With three digits after it, a comma may as well group thousands.
    let may_group_thousands = match text.split_once(',') {
        Some((whole, fraction)) => fraction.len() == 3 && whole != "0",
        None => false,
    };
    let starts_as_number = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    // `1e3` may as well be hexadecimal.
    let has_bare_exponent = text.contains(['e', 'E']) && !text.contains(['.', '+', '-']);
    if !starts_as_number
        || has_bare_exponent
        || has_leading_zero
        || is_long_id
        || may_group_thousands
    {
        return None;
    }
    match text::without_zero_fraction(text).parse::<i64>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => Number::from_f64(text.replace(',', ".").parse().ok()?),
    }
}

/// Gives the columns of a text table the type that all their cells have. Ids stay text.
pub(super) fn infer_types(table: &mut Table, columns: &[usize]) {
    if table.typed {
        return;
    }
    for &column in columns {
        let name = table.columns[column].to_lowercase();
        let is_id = name == "id" || name.ends_with("_id") || name.ends_with(" id");
        let filled = || {
            let texts = table.cells(column).filter_map(Value::as_str);
            texts.filter(|text| !is_blank(text))
        };
        if is_id || !filled().all(|text| number(text).is_some()) {
            continue;
        }
        let has_fractions = filled().any(is_fraction);
        for row in &mut table.rows {
            let Some(cell) = row.cells.get_mut(column) else {
                continue;
            };
            *cell = match cell.as_str().and_then(number) {
                Some(number) if has_fractions => number.as_f64().into(),
                number => number.into(),
            };
        }
    }
}
