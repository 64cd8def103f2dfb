//! What a cell means: as labels, as files, as a flag, or as a value in JSON.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Number, Value};

use super::{Table, cell_text};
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
    let parts = items.split(if items.contains(',') { ',' } else { ' ' });
    Some(
        parts
            .map(|item| item.trim().trim_matches(['\'', '"']))
            .collect(),
    )
}

/// The files that a cell names, and whether it is a list. A list's blanks stay, so that the others keep their places.
pub(super) fn references(cell: &Value) -> (Vec<String>, bool) {
    let whole = cell_text(cell);
    match (cell, printed_list(&whole)) {
        (Value::Array(items), _) => (
            items.iter().map(|item| cell_text(item).into()).collect(),
            true,
        ),
        // One name with a blank in it has no comma, as a list that NumPy prints has none.
        (_, Some(_)) if whole.matches('\'').count() == 2 => {
            (vec![whole.trim_matches(['[', ']', '\'']).into()], true)
        }
        (_, Some(items)) => (items.into_iter().map(String::from).collect(), true),
        _ => (vec![whole.to_string()], false),
    }
}

/// A cell's class names, and whether it is a list. -1 stands for no label.
pub(super) fn labels(cell: &Value, separator: Option<&str>) -> Result<(Vec<String>, bool), String> {
    let whole = cell_text(cell);
    let printed = printed_list(&whole);
    let parts: Vec<Cow<'_, str>> = match (cell, &printed, separator) {
        (Value::Array(items), ..)
            if items
                .iter()
                .all(|item| !item.is_array() && !item.is_object()) =>
        {
            items.iter().map(cell_text).collect()
        }
        (Value::Array(_) | Value::Object(_), ..) => {
            return Err("its label is neither a name, a number nor a list of them".into());
        }
        (_, Some(items), _) => items.iter().map(|&item| item.into()).collect(),
        (_, _, Some(separator)) => whole
            .split(separator)
            .map(|part| text::trim(part).into())
            .collect(),
        _ => vec![whole.clone()],
    };
    let mut names = Vec::new();
    for part in parts.iter().filter(|part| !is_blank(part)) {
        match text::without_zero_fraction(part) {
            name if name == "-1" => {}
            name if name.contains('.') && name.parse::<f64>().is_ok() => {
                return Err(format!(
                    "its label {name} is not a whole number; to train on it, pass --no-labels and use target="
                ));
            }
            name => names.push(name.into_owned()),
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
pub(super) fn could_be_classes<'a>(cells: impl Iterator<Item = &'a Value> + Clone) -> bool {
    let distinct: HashSet<_> = cells.clone().map(cell_text).collect();
    let is_prose = 2 * distinct.len() > cells.clone().count()
        && 2 * distinct
            .iter()
            .filter(|text| text.split(' ').count() > 2)
            .count()
            > distinct.len();
    !is_prose
        && cells.clone().all(|cell| labels(cell, None).is_ok())
        && !distinct
            .iter()
            .any(|text| number(text).is_some_and(|it| it.is_f64()))
}

/// A number, unless writing it as one would lose something, as with `007` or a long id.
fn number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_id =
        digits.len() > 1 && digits.starts_with('0') && digits.as_bytes()[1].is_ascii_digit()
            || digits.len() > 15 && !digits.contains('.');
    // With three digits after it, a comma may as well group thousands.
    let is_decimal_comma = text
        .split_once(',')
        .is_none_or(|(whole, fraction)| fraction.len() != 3 || whole == "0");
    let has_shape = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && (!text.contains(['e', 'E']) || text.contains(['.', '+', '-']));
    (has_shape && !is_id && is_decimal_comma).then_some(())?;
    let whole = text::without_zero_fraction(text);
    whole
        .parse::<i64>()
        .map(Number::from)
        .ok()
        .or_else(|| Number::from_f64(text.replace(',', ".").parse().ok()?))
}

/// Gives the columns of a text table the type that all their cells have. Ids stay text.
pub(super) fn give_types(table: &mut Table, columns: &[usize]) {
    for &column in columns.iter().filter(|_| !table.typed) {
        let name = table.columns[column].to_lowercase();
        let is_id = name == "id" || name.ends_with("_id") || name.ends_with(" id");
        let cells = || {
            table
                .cells(column)
                .filter_map(Value::as_str)
                .filter(|text| !is_blank(text))
        };
        if is_id || !cells().all(|text| number(text).is_some()) {
            continue;
        }
        let has_fractions = cells().filter_map(number).any(|number| number.is_f64());
        for cell in table
            .rows
            .iter_mut()
            .filter_map(|row| row.cells.get_mut(column))
        {
            let number = cell.as_str().and_then(number);
            *cell = if has_fractions {
                number.and_then(|it| it.as_f64()).into()
            } else {
                number.into()
            };
        }
    }
}
