//! Says what each column is for: paths, labels, the split, further files or the sample's JSON.

use std::collections::HashSet;

use shardpack_runtime::{Error, ErrorExt, Result};

use super::box_columns::BoxColumns;
use super::headings::{field_of_files, folded, is_label_name, is_path_name, is_split_name};
use super::label_columns::{self, LabelColumns};
use super::rows::{Table, TableKind, cell_text};
use super::values;
use crate::Options;
use crate::file_kinds::is_image;
use crate::matcher::{KnownFiles, Match, Matcher};
use crate::paths::{examples, is_split_word};

/// The path column is looked for in so many rows, spread over the table.
const SNIFFED_ROWS: usize = 200;
/// The start of the message for a table that is not about the images.
pub(crate) const NO_PATHS: &str = "none of its columns names the images";
const IN_ORDER: &str =
    "if its labels are in the sorted order of the files, pass --path-column none";

pub(super) struct Columns {
    /// `None` if the rows are in the order of the files.
    pub(super) path: Option<usize>,
    /// What the files after the first become, if that column may hold lists.
    pub(super) path_field: Option<String>,
    pub(super) labels: LabelColumns,
    pub(super) split: Option<usize>,
    /// Those that name further files of the sample.
    pub(super) files: Vec<FileColumn>,
    /// Those that go into the sample's JSON.
    pub(super) json: Vec<usize>,
    pub(super) boxes: Option<BoxColumns>,
    /// Whether an image may have several rows, each with a box, or none.
    pub(super) has_row_per_box: bool,
    /// Those that go into the JSON of a row's box.
    pub(super) box_json: Vec<usize>,
    /// Those of the image's height and width, where the table has objects.
    pub(super) size: Option<[usize; 2]>,
}

pub(super) struct FileColumn {
    pub(super) column: usize,
    /// The field that its files become.
    pub(super) field: String,
}

impl Columns {
    /// `folder` is the table's own.
    pub(super) fn find(
        table: &Table,
        matcher: &Matcher<'_>,
        folder: &str,
        options: &Options,
        kind: TableKind,
    ) -> Result<Self> {
        let mut files = match kind {
            TableKind::Metadata => file_columns(table),
            TableKind::Labels | TableKind::Export => Vec::new(),
        };
        let path = if options.has_rows_in_order() {
            None
        } else if let Some(given) = &options.path_column {
            Some(table.column(given, "--path-column")?)
        } else if let Some(file) = main_file_column(table, &files, matcher, folder) {
            Some(file.column)
        } else {
            Some(guess_path_column(table, matcher, folder)?)
        };
        let among_files = files.iter().position(|file| Some(file.column) == path);
        let path_field = among_files.map(|at| files.remove(at).field);
        let split = (0..table.columns.len()).find(|&column| holds_splits(table, column, options));

        let mut json = table.columns_where(&|column| {
            let name = &table.columns[column];
            // A column with no name is a spreadsheet's margin or a data frame's index.
            let has_name = !name.is_empty() && !name.starts_with("Unnamed: ");
            let names_files =
                Some(column) == path || files.iter().any(|file| file.column == column);
            has_name && !names_files && Some(column) != split
        });
        let boxes = BoxColumns::find(table, options.box_format.as_deref());
        let is_of_box = |column: &usize| boxes.iter().any(|boxes| boxes.columns.contains(column));
        let mut unused = json.clone();
        unused.retain(|column| !is_of_box(column));
        let size = size_columns(table, &unused);
        if boxes.is_some() {
            unused.retain(|column| !size.is_some_and(|size| size.contains(column)));
        }
        let has_row_per_box = boxes.is_some()
            && (kind == TableKind::Export || path.is_some_and(|path| repeats(table, path)));

        // Objects need their classes even where the samples are to have no labels.
        let labels = if options.no_labels && !has_row_per_box {
            LabelColumns::None
        } else {
            label_columns::find(table, &unused, boxes.is_some(), options, kind)?
        };
        let label_columns = labels.taken_columns(table, options);
        json.retain(|column| !label_columns.contains(column));
        let mut box_json = Vec::new();
        if has_row_per_box {
            box_json = std::mem::take(&mut json);
            box_json.retain(|column| unused.contains(column));
        }
        let has_objects = has_row_per_box || matches!(labels, LabelColumns::Annotations(_));
        Ok(Self {
            path,
            path_field,
            labels,
            split,
            files,
            json,
            boxes,
            has_row_per_box,
            box_json,
            size: size.filter(|_| has_objects),
        })
    }
}

fn repeats(table: &Table, column: usize) -> bool {
    let mut seen = HashSet::new();
    !table.texts(column).all(|text| seen.insert(text))
}

fn size_columns(table: &Table, unused: &[usize]) -> Option<[usize; 2]> {
    let column_of = |side: &str| {
        let is_side = |&column: &usize| {
            let name = folded(&table.columns[column]);
            matches!(name.strip_suffix(side), Some("" | "image" | "img"))
        };
        unused.iter().copied().find(is_side)
    };
    Some([column_of("height")?, column_of("width")?])
}

fn file_columns(table: &Table) -> Vec<FileColumn> {
    let mut files = Vec::new();
    for (column, name) in table.columns.iter().enumerate() {
        if let Some(field) = field_of_files(name) {
            files.push(FileColumn { column, field });
        }
    }
    files
}

/// Which of the columns of files names the samples' own images.
fn main_file_column<'f>(
    table: &Table,
    files: &'f [FileColumn],
    matcher: &Matcher<'_>,
    folder: &str,
) -> Option<&'f FileColumn> {
    let has_plain_name = |file: &&FileColumn| table.columns[file.column] == "file_name";
    let names_images = |file: &&FileColumn| {
        table.cells(file.column).take(SNIFFED_ROWS).any(|cell| {
            let paths = values::references(cell).paths;
            paths.iter().any(|path| matcher.names_file(path, folder))
        })
    };
    let plain = files.iter().find(has_plain_name);
    plain
        .or_else(|| files.iter().find(names_images))
        .or(files.first())
}

fn holds_splits(table: &Table, column: usize, options: &Options) -> bool {
    let name = &table.columns[column];
    let is_this_column = |given: &str| folded(given) == folded(name);
    if !is_split_name(name) || options.label_column.as_deref().is_some_and(is_this_column) {
        return false;
    }
    let splits = table
        .texts(column)
        .filter(|text| is_split_word(text.as_bytes()));
    2 * splits.count() > table.rows.len()
}

/// What speaks for a column as that of the paths. The fields count in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PathScore {
    has_extensions: bool,
    has_path_name: bool,
    has_other_name_than_label: bool,
    is_first_of_headerless: bool,
}

impl PathScore {
    fn of(table: &Table, column: usize) -> Self {
        let name = &table.columns[column];
        let mut texts = table.texts(column).take(SNIFFED_ROWS);
        Self {
            has_extensions: texts.any(|text| is_image(text.as_bytes())),
            // A bare `id` is as often the row's number.
            has_path_name: is_path_name(name) && folded(name) != "id",
            has_other_name_than_label: !is_label_name(name) && !name.is_empty(),
            is_first_of_headerless: table.headerless && column == 0,
        }
    }
}

/// The column whose cells name the most different files.
fn guess_path_column(table: &Table, matcher: &Matcher<'_>, folder: &str) -> Result<usize> {
    let step = table.rows.len().div_ceil(SNIFFED_ROWS);
    let count_files = |column: usize| {
        let texts = table.cells(column).step_by(step).map(cell_text);
        let paths: HashSet<_> = texts
            .filter(|text| matcher.names_file(text, folder))
            .collect();
        paths.len()
    };
    let counts: Vec<usize> = (0..table.columns.len()).map(count_files).collect();
    let max_count = counts.iter().copied().max().unwrap_or(0);
    let mut likely = table.columns_where(&|column| 2 * counts[column] > max_count);

    let score = |&column: &usize| PathScore::of(table, column);
    let Some(best) = likely.iter().map(score).max() else {
        return Err(no_path_column(table, matcher));
    };
    likely.retain(|column| score(column) == best);

    let files_of = |column: usize| -> Vec<Match> {
        let texts = table.texts(column).take(SNIFFED_ROWS);
        texts.map(|text| matcher.find(&text, folder)).collect()
    };
    let first = likely[0];
    if likely[1..]
        .iter()
        .all(|&other| files_of(other) == files_of(first))
    {
        return Ok(first);
    }
    let names = table.names_of(&likely);
    let cause = format!("any of its columns {names} could name the images");
    Err(Error::usage(cause).remedy("choose with --path-column"))
}

fn no_path_column(table: &Table, matcher: &Matcher<'_>) -> Error {
    let cells = table.rows[0].cells.iter();
    let row = examples(cells.map(|cell| cell_text(cell).into_owned()));
    let paths = matcher.examples();
    let cause = format!("{NO_PATHS}: its first row is {row}, and the images are {paths}");
    let error = Error::data(cause);
    if table.columns.len() == 1 && !is_image(table.rows[0].text(0).as_bytes()) {
        return error.remedy(IN_ORDER);
    }
    error.remedy("check that it belongs to this source, or pass --path-column")
}
