//! Says which columns hold the labels, or which option would settle that.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::annotations;
use super::headings::{folded, is_bookkeeping_name, is_label_name, is_origin_name, is_prose_name};
use super::rows::{Row, Table, TableKind};
use super::values::{self, Negative};
use crate::Options;
use crate::text::{self, is_u32};

pub(super) enum LabelColumns {
    None,
    One {
        column: usize,
        /// What stands between several labels in a cell.
        separator: Option<String>,
    },
    /// A flag for each class: in a column of its own, or all in one cell.
    Flags(Flags),
    /// A column whose cells have a labelling tool's labels and objects.
    Annotations(usize),
}

impl LabelColumns {
    /// Those that do not go into the JSON as well.
    pub(super) fn taken_columns(&self, table: &Table, options: &Options) -> Vec<usize> {
        match *self {
            Self::None => Vec::new(),
            Self::Flags(ref flags) => flags.columns.clone(),
            Self::Annotations(column) => vec![column],
            Self::One { column, .. } => {
                // A column that was only guessed to hold labels may be wanted as a target.
                let is_certain = table.headerless
                    || options.label_column.is_some()
                    || is_label_name(&table.columns[column]);
                Vec::from_iter(is_certain.then_some(column))
            }
        }
    }
}

pub(super) struct Flags {
    pub(super) columns: Vec<usize>,
    pub(super) classes: Vec<String>,
    /// Whether the classes are only numbered by their places.
    pub(super) are_numbered: bool,
    negative: Negative,
}

impl Flags {
    fn new(table: &Table, columns: Vec<usize>) -> Self {
        let all = table.rows.iter().flat_map(|row| marks(&columns, row));
        let negative = Negative::among(all);
        let are_numbered = table.headerless || columns.len() == 1;
        let classes = if are_numbered {
            let count = marks(&columns, &table.rows[0]).len();
            (0..count).map(|number| number.to_string()).collect()
        } else {
            columns
                .iter()
                .map(|&at| table.columns[at].clone())
                .collect()
        };
        Self {
            columns,
            classes,
            are_numbered,
            negative,
        }
    }

    /// `None` unless every row has a flag for each of several classes.
    fn detect(table: &Table, columns: Vec<usize>) -> Option<Self> {
        let is_mark = |mark: &Cow<'_, str>| Negative::MinusOne.flag(mark).is_some();
        if !marks(&columns, &table.rows[0]).iter().all(is_mark) {
            return None;
        }
        let flags = Self::new(table, columns);
        let are_flags = table.rows.iter().all(|row| flags.read(row).is_ok());
        (flags.classes.len() > 1 && are_flags).then_some(flags)
    }

    /// The classes that a row has. The error is the reason to skip its image.
    pub(super) fn read(&self, row: &Row) -> Result<Vec<String>, String> {
        let marks = marks(&self.columns, row);
        if marks.len() != self.classes.len() {
            return Err(format!(
                "it has {} flags, not {}",
                marks.len(),
                self.classes.len()
            ));
        }
        let mut flagged = Vec::new();
        for (name, mark) in self.classes.iter().zip(marks) {
            match self.negative.flag(&mark) {
                Some(true) => flagged.push(name.clone()),
                Some(false) => {}
                None => {
                    return Err(format!(
                        "its {name:?} is {mark:?}, where 0 or 1 is expected"
                    ));
                }
            }
        }
        Ok(flagged)
    }
}

fn marks<'r>(columns: &[usize], row: &'r Row) -> Vec<Cow<'r, str>> {
    match columns {
        [only] => values::parts(row.cell(*only)),
        _ => columns.iter().map(|&column| row.text(column)).collect(),
    }
}

/// `unused` are the columns that have no use so far.
pub(super) fn find(
    table: &Table,
    unused: &[usize],
    has_boxes: bool,
    options: &Options,
    kind: TableKind,
) -> Result<LabelColumns> {
    if let Some(given) = &options.label_column {
        return as_given(table, given, options);
    }
    let mut unused = unused.to_vec();
    if table.column_called(&["annotationid"]).is_some()
        && table.column_called(&["annotator"]).is_some()
    {
        unused.retain(|&column| !is_bookkeeping_name(&table.columns[column]));
    }
    let mut named = unused.clone();
    named.retain(|&column| is_label_name(&table.columns[column]));
    let is_empty = |column| table.cells(column).all(Value::is_null);
    let mut candidates = unused;
    candidates.retain(|&column| !is_prose_name(&table.columns[column]) && !is_empty(column));
    candidates.retain(|&column| !has_boxes || !is_origin_name(&table.columns[column]));

    match named[..] {
        // Among other columns, `y` may be a coordinate.
        [column] if table.columns[column] != "y" || candidates.len() == 1 => {
            return one_column(table, column, options);
        }
        [_, _, ..] => return Err(ambiguous(table, &named)),
        _ if kind == TableKind::Metadata => return Ok(LabelColumns::None),
        _ => {}
    }
    let mut annotated = candidates.clone();
    annotated.retain(|&column| table.cells(column).any(annotations::is_surely_annotation));
    match (&annotated[..], &candidates[..]) {
        (&[column], _) => Ok(LabelColumns::Annotations(column)),
        (_, &[column])
            if values::could_be_classes(table, column) && !has_annotations(table, column) =>
        {
            one_column(table, column, options)
        }
        (_, [] | [_]) => Ok(LabelColumns::None),
        // Boxes of one class often come with no column for it.
        _ if has_boxes => Ok(LabelColumns::None),
        _ => match Flags::detect(table, candidates.clone()) {
            Some(flags) => Ok(LabelColumns::Flags(flags)),
            None => Err(ambiguous(table, &candidates)),
        },
    }
}

fn has_annotations(table: &Table, column: usize) -> bool {
    table.cells(column).any(annotations::is_annotation)
}

/// `--label-column` names one column, or several of flags with commas between them.
fn as_given(table: &Table, given: &str, options: &Options) -> Result<LabelColumns> {
    let column_named = |name| table.column(name, "--label-column");
    match column_named(given) {
        Ok(column) => one_column(table, column, options),
        Err(_) if given.contains(',') => {
            let columns = given.split(',').map(column_named).collect::<Result<_>>()?;
            Ok(LabelColumns::Flags(Flags::new(table, columns)))
        }
        Err(error) => Err(error),
    }
}

fn one_column(table: &Table, column: usize, options: &Options) -> Result<LabelColumns> {
    if has_annotations(table, column) {
        return Ok(LabelColumns::Annotations(column));
    }
    // `0,0` and `1,0` alone are as likely to be numbers with a decimal comma.
    let is_number = |text: Cow<'_, str>| is_u32(&text::without_zero_fraction(&text));
    if options.label_separator.as_deref() != Some("none")
        && !table.texts(column).all(is_number)
        && let Some(flags) = Flags::detect(table, vec![column])
    {
        return Ok(LabelColumns::Flags(flags));
    }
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
