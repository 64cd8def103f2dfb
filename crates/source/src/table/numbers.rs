//! Numbers as spreadsheets write them, and the types of a text table's columns.

use std::borrow::Cow;

use serde_json::{Number, Value};

use super::rows::Table;
use crate::text;

/// What spreadsheets and data frames write for nothing.
pub(super) fn is_blank(text: &str) -> bool {
    matches!(
        text,
        "" | "NA" | "N/A" | "n/a" | "#N/A" | "NaN" | "nan" | "NULL" | "null" | "<NA>"
    )
}

/// The mark that groups thousands in a column, if one of its cells shows which is the decimal one.
fn grouping_mark<'t>(cells: impl Iterator<Item = &'t str>) -> Option<char> {
    let mut marks = cells.filter_map(|cell| {
        let at = cell.rfind([',', '.'])?;
        let (mark, other) = if cell[at..].starts_with(',') {
            (',', '.')
        } else {
            ('.', ',')
        };
        let is_decimal = cell[..at].contains(other) || cell[at..].len() != 4;
        (is_decimal && !cell[..at].contains(mark)).then_some(other)
    });
    let first = marks.next()?;
    marks.all(|mark| mark == first).then_some(first)
}

/// Without the marks between thousands, if they stand where such marks do, and with a point.
fn ungrouped(text: &str, mark: Option<char>) -> Cow<'_, str> {
    let Some(mark) = mark else { return text.into() };
    let decimal = if mark == ',' { '.' } else { ',' };
    let whole = text.split(decimal).next().unwrap_or(text);
    let mut groups = whole.trim_start_matches('-').split(mark);
    let first = groups.next().unwrap_or_default();
    let may_lead = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_plain = !whole.contains(mark);
    if is_plain || (may_lead && groups.all(|group| group.len() == 3)) {
        return text.replace(mark, "").replace(',', ".").into();
    }
    text.into()
}

/// A coordinate, which may have a decimal comma.
pub(super) fn coordinate(text: &str) -> Option<f64> {
    let number: f64 = text.replace(',', ".").parse().ok()?;
    number.is_finite().then_some(number)
}

pub(super) fn is_fraction(text: &str) -> bool {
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
        let mark = grouping_mark(filled());
        let number = |text: &str| number(&ungrouped(text, mark));
        if is_id || !filled().all(|text| number(text).is_some()) {
            continue;
        }
        let has_fractions = filled().filter_map(number).any(|number| number.is_f64());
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str]) -> Vec<Option<f64>> {
        let mark = grouping_mark(cells.iter().copied());
        let value = |cell: &&str| number(&ungrouped(cell, mark))?.as_f64();
        cells.iter().map(value).collect()
    }

    #[test]
    fn a_column_shows_which_mark_groups_thousands() {
        let expected = [Some(1200.5), Some(1200.0), Some(1.2), Some(0.5)];
        assert_eq!(read(&["1.200,5", "1.200", "1,200", "0,5"]), expected);
        assert_eq!(read(&["1,200.5", "1,200", "1.200", "0.5"]), expected);
        assert_eq!(read(&["1,200", "7"]), [None, Some(7.0)]);
        assert_eq!(read(&["1.200", "7"]), [Some(1.2), Some(7.0)]);
    }
}
