//! Says which columns hold the labels, or which option would settle that.

use std::collections::HashSet;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::headings::{folded, is_label_name, is_prose_name};
use super::{Purpose, Table, values};
use crate::{Options, text};

pub(super) enum Labels {
    None,
    /// One column, and what stands between several labels in a cell.
    Column(usize, Option<String>),
    /// A column of 0 and 1 for each class.
    Flags(Vec<usize>),
}

/// `others` are the columns that have no use so far.
pub(super) fn find(
    table: &Table,
    others: &[usize],
    options: &Options,
    purpose: Purpose,
) -> Result<Labels> {
    let single = |column| Ok(Labels::Column(column, separator(table, column, options)?));
    let is_flag = |&column: &usize| table.cells(column).all(|cell| values::flag(cell).is_some());
    if let Some(given) = &options.label_column {
        return match table.column(given, "--label-column") {
            Err(_) if given.contains(',') => given
                .split(',')
                .map(|name| table.column(name, "--label-column"))
                .collect::<Result<_>>()
                .map(Labels::Flags),
            column => single(column?),
        };
    }
    let known: Vec<usize> = others
        .iter()
        .copied()
        .filter(|&column| is_label_name(&table.columns[column]))
        .collect();
    let is_prose = |&column: &usize| {
        is_prose_name(&table.columns[column]) || table.cells(column).all(Value::is_null)
    };
    let open: Vec<usize> = others
        .iter()
        .copied()
        .filter(|column| !is_prose(column))
        .collect();
    let doubt = |columns: &[usize]| {
        let cause = format!(
            "any of its columns {} could hold the labels",
            table.list(columns.iter().copied())
        );
        Err(Error::usage(cause)
            .remedy("choose with --label-column, or pass --no-labels to keep them all as JSON"))
    };
    match (&known[..], &open[..]) {
        (&[column], _) if table.columns[column] != "y" || open.len() == 1 => single(column),
        ([_, _, ..], _) => doubt(&known),
        (_, []) => Ok(Labels::None),
        _ if purpose == Purpose::Metadata => Ok(Labels::None),
        (_, &[column]) if values::could_be_classes(table.cells(column)) => single(column),
        (_, [_]) => Ok(Labels::None),
        _ if !table.headless && open.iter().all(is_flag) => Ok(Labels::Flags(open)),
        _ => doubt(&open),
    }
}

/// What the user gave. Without that, cells that seem to hold several labels are refused, since
/// taking each combination for a class would be a wrong label in silence.
fn separator(table: &Table, column: usize, options: &Options) -> Result<Option<String>> {
    if let Some(given) = options.label_separator.as_deref() {
        return Ok(match given {
            "none" | "" => None,
            "space" => Some(" ".into()),
            "tab" | "\\t" => Some("\t".into()),
            given => Some(given.into()),
        });
    }
    let cells: HashSet<&str> = table
        .cells(column)
        .filter_map(Value::as_str)
        .map(text::trim)
        .filter(|cell| !cell.starts_with('['))
        .collect();
    let plural = folded(&table.columns[column]).ends_with('s')
        && folded(&table.columns[column]) != "class"
        && !folded(&table.columns[column]).ends_with("is");
    for mark in ['|', ';', ',', ' '] {
        let joined = || {
            cells.iter().filter(|cell| {
                cell.contains(mark) && text::without_zero_fraction(cell).parse::<i64>().is_err()
            })
        };
        let parts = |cell: &str| {
            cell.split(mark)
                .map(|part| part.trim().to_owned())
                .collect::<Vec<_>>()
        };
        // Names such as "sea lion" have blanks too, so there it takes a stronger sign.
        let is_several = |cell: &&&str| {
            mark == '|'
                || mark == ';'
                || plural && table.columns[column] != "species"
                || parts(cell)
                    .iter()
                    .all(|part| cells.contains(&**part) || part.parse::<u32>().is_ok())
        };
        if let Some(cell) = joined().filter(is_several).min() {
            let cause = format!(
                "its column {} seems to hold several labels in a cell, such as {cell:?}",
                table.list([column])
            );
            return Err(Error::usage(cause).remedy(format!(
                "pass --label-separator '{mark}', or --label-separator none if that is one class"
            )));
        }
    }
    Ok(None)
}
