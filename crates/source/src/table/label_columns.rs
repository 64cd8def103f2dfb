//! Says which columns hold the labels, or which option would settle that.

use std::collections::HashSet;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::headings::{folded, is_label_name, is_prose_name};
use super::rows::{Table, TableKind};
use super::values;
use crate::Options;
use crate::text::{self, is_u32};

pub(super) enum LabelColumns {
    None,
    One {
        column: usize,
        /// What stands between several labels in a cell.
        separator: Option<String>,
    },
    /// A column of 0 and 1 for each class.
    Flags(Vec<usize>),
}

/// `unused` are the columns that have no use so far.
pub(super) fn find(
    table: &Table,
    unused: &[usize],
    options: &Options,
    kind: TableKind,
) -> Result<LabelColumns> {
    if let Some(given) = &options.label_column {
        return as_given(table, given, options);
    }
    let mut named = unused.to_vec();
    named.retain(|&column| is_label_name(&table.columns[column]));
    let is_empty = |column| table.cells(column).all(Value::is_null);
    let mut candidates = unused.to_vec();
    candidates.retain(|&column| !is_prose_name(&table.columns[column]) && !is_empty(column));

    match named[..] {
        // Among other columns, `y` may be a coordinate.
        [column] if table.columns[column] != "y" || candidates.len() == 1 => {
            return one_column(table, column, options);
        }
        [_, _, ..] => return Err(ambiguous(table, &named)),
        _ if kind == TableKind::Metadata => return Ok(LabelColumns::None),
        _ => {}
    }
    let has_flags = |&column: &usize| table.cells(column).all(|cell| values::flag(cell).is_some());
    match candidates[..] {
        [column] if values::could_be_classes(table, column) => one_column(table, column, options),
        [] | [_] => Ok(LabelColumns::None),
        _ if !table.headerless && candidates.iter().all(has_flags) => {
            Ok(LabelColumns::Flags(candidates))
        }
        _ => Err(ambiguous(table, &candidates)),
    }
}

/// `--label-column` names one column, or several of flags with commas between them.
fn as_given(table: &Table, given: &str, options: &Options) -> Result<LabelColumns> {
    let column_named = |name| table.column(name, "--label-column");
    match column_named(given) {
        Ok(column) => one_column(table, column, options),
        Err(_) if given.contains(',') => {
            let columns = given.split(',').map(column_named).collect::<Result<_>>()?;
            Ok(LabelColumns::Flags(columns))
        }
        Err(error) => Err(error),
    }
}

fn one_column(table: &Table, column: usize, options: &Options) -> Result<LabelColumns> {
    let separator = match options.label_separator.as_deref() {
        Some("none" | "") => None,
        Some("space") => Some(" ".into()),
        Some("tab" | "\\t") => Some("\t".into()),
        Some(given) => Some(given.into()),
        None => {
            check_one_label_per_cell(table, column)?;
            None
        }
    };
    Ok(LabelColumns::One { column, separator })
}

fn ambiguous(table: &Table, columns: &[usize]) -> Error {
    let names = table.names_of(columns);
    Error::usage(format!("any of its columns {names} could hold the labels"))
        .remedy("choose with --label-column, or pass --no-labels to keep them all as JSON")
}

/// Refuses cells that seem to hold several labels, since taking each combination for a class would
/// be a wrong label in silence.
fn check_one_label_per_cell(table: &Table, column: usize) -> Result<()> {
    let cells: HashSet<&str> = table
        .cells(column)
        .filter_map(Value::as_str)
        .map(text::trim)
        .filter(|cell| !cell.starts_with('['))
        .collect();
    let has_plural_name = is_plural(&table.columns[column]);
    let is_label = |part: &str| cells.contains(part) || is_u32(part);
    for separator in ['|', ';', ',', ' '] {
        // Names such as "sea lion" have blanks too, so there it takes a stronger sign.
        let is_sure_sign = matches!(separator, '|' | ';') || has_plural_name;
        let holds_several = |cell: &&str| {
            cell.contains(separator)
                && text::without_zero_fraction(cell).parse::<i64>().is_err()
                && (is_sure_sign || cell.split(separator).map(str::trim).all(is_label))
        };
        if let Some(cell) = cells.iter().copied().filter(holds_several).min() {
            let name = table.names_of(&[column]);
            let cause = format!(
                "its column {name} seems to hold several labels in a cell, such as {cell:?}"
            );
            return Err(Error::usage(cause).remedy(format!(
                "pass --label-separator '{separator}', \
                 or --label-separator none if that is one class"
            )));
        }
    }
    Ok(())
}

fn is_plural(name: &str) -> bool {
    let word = folded(name);
    word.ends_with('s') && !word.ends_with("is") && word != "class" && name != "species"
}
