//! Says what each column is for: paths, labels, the split, further files or the sample's JSON.

use std::collections::HashSet;

use shardpack_runtime::{Error, ErrorExt, Result};

use super::headings::{field_of_files, folded, is_label_name, is_path_name, is_split_name};
use super::label_columns::{self, Labels};
use super::{Purpose, Table, cell_text, values};
use crate::Options;
use crate::file_kinds::is_image;
use crate::matcher::{Match, Matcher};
use crate::paths::{examples, is_split_word};

/// The path column is looked for in so many rows, spread over the table.
const ROWS_SEEN: usize = 200;

pub(super) struct Columns {
    pub(super) path: usize,
    /// What the files after the first become, if that column may hold lists.
    pub(super) path_field: Option<String>,
    pub(super) labels: Labels,
    pub(super) split: Option<usize>,
    /// Those that name further files of the sample, with the field that each becomes.
    pub(super) files: Vec<(usize, String)>,
    /// Those that go into the sample's JSON.
    pub(super) others: Vec<usize>,
}

impl Columns {
    pub(super) fn find(
        table: &Table,
        matcher: &Matcher<'_>,
        folder: &str,
        options: &Options,
        purpose: Purpose,
    ) -> Result<Self> {
        let all = || 0..table.columns.len();
        let of_files = |column: usize| Some((column, field_of_files(&table.columns[column])?));
        let mut files: Vec<_> = all()
            .filter(|_| purpose == Purpose::Metadata)
            .filter_map(of_files)
            .collect();
        let names_images = |&column: &usize| {
            let mut references = table
                .cells(column)
                .take(ROWS_SEEN)
                .flat_map(|cell| values::references(cell).0);
            references.any(|reference| matcher.find(&reference, folder) != Match::None)
        };
        let file_columns = || files.iter().map(|(column, _)| *column);
        let path = match &options.path_column {
            Some(given) => table.column(given, "--path-column")?,
            None => file_columns()
                .find(|&column| table.columns[column] == "file_name")
                .or_else(|| file_columns().find(names_images))
                .or_else(|| file_columns().next())
                .map_or_else(|| path_column(table, matcher, folder), Ok)?,
        };
        let path_field = files
            .extract_if(.., |(column, _)| *column == path)
            .next()
            .map(|(_, field)| field);
        let is_split = |&column: &usize| {
            is_split_name(&table.columns[column])
                && options
                    .label_column
                    .as_ref()
                    .is_none_or(|given| folded(given) != folded(&table.columns[column]))
                && 2 * table
                    .cells(column)
                    .filter(|cell| is_split_word(cell_text(cell).as_bytes()))
                    .count()
                    > table.rows.len()
        };
        let split = all().find(is_split);
        // A column with no name is a spreadsheet's margin or a data frame's index.
        let has_content = |column: usize| {
            !table.columns[column].is_empty() && !table.columns[column].starts_with("Unnamed: ")
        };
        let mut others: Vec<usize> = all()
            .filter(|&column| column != path && Some(column) != split && has_content(column))
            .collect();
        others.retain(|column| files.iter().all(|(other, _)| other != column));
        let labels = if options.no_labels {
            Labels::None
        } else {
            label_columns::find(table, &others, options, purpose)?
        };
        match &labels {
            Labels::Flags(flags) => others.retain(|column| !flags.contains(column)),
            // A column that was only guessed to hold labels may be wanted as a target.
            Labels::Column(column, _)
                if table.headless
                    || options.label_column.is_some()
                    || is_label_name(&table.columns[*column]) =>
            {
                others.retain(|other| other != column);
            }
            _ => {}
        }
        Ok(Self {
            path,
            path_field,
            labels,
            split,
            files,
            others,
        })
    }
}

/// The column whose cells name the most different files.
fn path_column(table: &Table, matcher: &Matcher<'_>, folder: &str) -> Result<usize> {
    let files_named = |column: usize| {
        let cells = table
            .cells(column)
            .step_by(table.rows.len().div_ceil(ROWS_SEEN))
            .map(cell_text);
        cells
            .filter(|cell| !matches!(matcher.find(cell, folder), Match::None))
            .collect::<HashSet<_>>()
            .len()
    };
    let counts: Vec<usize> = (0..table.columns.len()).map(files_named).collect();
    let most = counts.iter().copied().max().unwrap_or(0);
    let mut likely: Vec<usize> = (0..counts.len())
        .filter(|&column| most > 0 && 2 * counts[column] > most)
        .collect();
    let rank = |&column: &usize| {
        let has_extensions = table
            .cells(column)
            .take(ROWS_SEEN)
            .any(|cell| is_image(cell_text(cell).as_bytes()));
        let name = &table.columns[column];
        (
            has_extensions,
            // A bare `id` is as often the row's number.
            is_path_name(name) && folded(name) != "id",
            !is_label_name(&table.columns[column]) && !name.is_empty(),
            table.headless && column == 0,
        )
    };
    let best = likely.iter().map(rank).max();
    likely.retain(|column| Some(rank(column)) == best);
    let files = |column| {
        table
            .cells(column)
            .take(ROWS_SEEN)
            .map(|cell| matcher.find(&cell_text(cell), folder))
            .collect::<Vec<_>>()
    };
    match likely[..] {
        [first, ref rest @ ..] if rest.iter().all(|&other| files(other) == files(first)) => {
            Ok(first)
        }
        [] => {
            let (row, paths) = (
                examples(
                    table.rows[0]
                        .cells
                        .iter()
                        .map(|cell| cell_text(cell).into_owned()),
                ),
                matcher.examples(),
            );
            Err(Error::data(format!(
                "none of its columns names the images: its first row is {row}, and the images are {paths}"
            ))
            .remedy("check that it belongs to this source, or pass --path-column"))
        }
        _ => Err(Error::usage(format!(
            "any of its columns {} could name the images",
            table.list(likely)
        ))
        .remedy("choose with --path-column")),
    }
}
