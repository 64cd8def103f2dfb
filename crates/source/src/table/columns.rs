//! Says which column holds the paths and which the labels, or which option would settle that.

use std::collections::HashSet;

use serde_json::Value;
use shardpack_storage::{Error, Result};

use super::{Purpose, Table, cell_text, values};
use crate::matcher::{Match, Matcher};
use crate::paths::{examples, is_split_word};
use crate::{Options, text};

const PATH_NAMES: [&str; 22] = [
    "filename",
    "filepath",
    "path",
    "imagepath",
    "imgpath",
    "relativepath",
    "image",
    "img",
    "file",
    "fname",
    "imagename",
    "imgname",
    "imagefile",
    "imagefilename",
    "imageid",
    "imgid",
    "imageindex",
    "idcode",
    "id",
    "name",
    "key",
    "filenames",
];
const LABEL_NAMES: [&str; 22] = [
    "label",
    "labels",
    "class",
    "classes",
    "classname",
    "classid",
    "classlabel",
    "labelname",
    "labelid",
    "category",
    "categories",
    "categoryid",
    "categoryname",
    "target",
    "tag",
    "tags",
    "breed",
    "diagnosis",
    "species",
    "findinglabels",
    "cls",
    "y",
];
const PROSE_NAMES: [&str; 8] =
    ["caption", "captions", "text", "description", "prompt", "comment", "sentence", "url"];
/// The path column is looked for in so many rows, spread over the table.
const ROWS_SEEN: usize = 200;

pub(super) struct Columns {
    pub(super) path: usize,
    pub(super) labels: Labels,
    pub(super) split: Option<usize>,
    /// Those that name further images of the sample, with the field that each becomes.
    pub(super) paired: Vec<(usize, String)>,
    /// Those that go into the sample's JSON.
    pub(super) others: Vec<usize>,
}

pub(super) enum Labels {
    None,
    /// One column, and what stands between several labels in a cell.
    Column(usize, Option<String>),
    /// A column of 0 and 1 for each class.
    Flags(Vec<usize>),
}

fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub(super) fn is_path_name(name: &str) -> bool {
    PATH_NAMES.contains(&&*folded(name))
}

pub(crate) fn is_known_name(name: &str) -> bool {
    is_path_name(name) || name.len() > 1 && LABEL_NAMES.contains(&&*folded(name))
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
        let field_of = |column: usize| {
            table.columns[column].strip_suffix("_file_name").filter(|_| purpose == Purpose::Metadata)
        };
        let path = match &options.path_column {
            Some(given) => named(table, given, "--path-column")?,
            None => match all()
                .find(|&column| table.columns[column] == "file_name")
                .or_else(|| all().find(|&column| field_of(column).is_some()))
            {
                Some(column) if purpose == Purpose::Metadata => column,
                _ => path_column(table, matcher, folder)?,
            },
        };
        let paired: Vec<_> = all()
            .filter(|&column| column != path)
            .filter_map(|column| Some((column, field_name(field_of(column)?))))
            .collect();
        let is_split = |&column: &usize| {
            ["split", "set", "subset", "partition"].contains(&&*folded(&table.columns[column]))
                && options
                    .label_column
                    .as_ref()
                    .is_none_or(|given| folded(given) != folded(&table.columns[column]))
                && 2 * table.cells(column).filter(|cell| is_split_word(cell_text(cell).as_bytes())).count()
                    > table.rows.len()
        };
        let split = all().find(is_split);
        // A column with no name is a spreadsheet's margin or a data frame's index.
        let has_content = |column: usize| {
            !table.columns[column].is_empty() && !table.columns[column].starts_with("Unnamed: ")
        };
        let mut others: Vec<usize> =
            all().filter(|&column| column != path && Some(column) != split && has_content(column)).collect();
        others.retain(|column| paired.iter().all(|(paired, _)| paired != column));
        let labels =
            if options.no_labels { Labels::None } else { label_columns(table, &others, options, purpose)? };
        match &labels {
            Labels::Flags(flags) => others.retain(|column| !flags.contains(column)),
            // A column that was only guessed to hold labels may be wanted as a target.
            Labels::Column(column, _)
                if table.headless || options.label_column.is_some() || is_label_name(table, *column) =>
            {
                others.retain(|other| other != column);
            }
            _ => {}
        }
        Ok(Self { path, labels, split, paired, others })
    }
}

fn field_name(column: &str) -> String {
    column.to_lowercase().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(32).collect()
}

fn is_label_name(table: &Table, column: usize) -> bool {
    LABEL_NAMES.contains(&&*folded(&table.columns[column]))
}

fn list(table: &Table, columns: impl IntoIterator<Item = usize>) -> String {
    examples(columns.into_iter().map(|column| &table.columns[column]))
}

/// The column that the user names, in any letter case, or numbers from 1.
fn named(table: &Table, given: &str, option: &str) -> Result<usize> {
    let with = |same: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..table.columns.len()).filter(|&column| same(&table.columns[column])))
    };
    let numbered = given.parse::<usize>().ok().filter(|number| (1..=table.columns.len()).contains(number));
    match (
        &with(&|name| name == given.trim())[..],
        &with(&|name| folded(name) == folded(given))[..],
        numbered,
    ) {
        (&[column], ..) | (_, &[column], _) => Ok(column),
        (_, [], Some(number)) => Ok(number - 1),
        (_, [], None) => Err(Error::usage(format!(
            "it has no column {given:?} for {option}; it has {}",
            list(table, 0..table.columns.len())
        ))),
        _ => Err(Error::usage(format!("it has several columns called {given:?}"))
            .remedy(format!("give {option} the number of one, from 1"))),
    }
}

/// The column whose cells name the most different files.
fn path_column(table: &Table, matcher: &Matcher<'_>, folder: &str) -> Result<usize> {
    let files_named = |column: usize| {
        let cells = table.cells(column).step_by(table.rows.len().div_ceil(ROWS_SEEN)).map(cell_text);
        cells.filter(|cell| !matches!(matcher.find(cell, folder), Match::None)).collect::<HashSet<_>>().len()
    };
    let counts: Vec<usize> = (0..table.columns.len()).map(files_named).collect();
    let most = counts.iter().copied().max().unwrap_or(0);
    let mut likely: Vec<usize> =
        (0..counts.len()).filter(|&column| most > 0 && 2 * counts[column] > most).collect();
    let rank = |&column: &usize| {
        let has_extensions = table
            .cells(column)
            .take(ROWS_SEEN)
            .any(|cell| crate::listing::is_image(cell_text(cell).as_bytes()));
        let name = &table.columns[column];
        (
            has_extensions,
            // A bare `id` is as often the row's number.
            is_path_name(name) && folded(name) != "id",
            !is_label_name(table, column) && !name.is_empty(),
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
        [first, ref rest @ ..] if rest.iter().all(|&other| files(other) == files(first)) => Ok(first),
        [] => {
            let (row, paths) = (
                examples(table.rows[0].cells.iter().map(|cell| cell_text(cell).into_owned())),
                matcher.examples(),
            );
            Err(Error::data(format!(
                "none of its columns names the images: its first row is {row}, and the images are {paths}"
            ))
            .remedy("check that it belongs to this source, or pass --path-column"))
        }
        _ => Err(Error::usage(format!("any of its columns {} could name the images", list(table, likely)))
            .remedy("choose with --path-column")),
    }
}

fn label_columns(table: &Table, others: &[usize], options: &Options, purpose: Purpose) -> Result<Labels> {
    let single = |column| Ok(Labels::Column(column, separator(table, column, options)?));
    let is_flag = |&column: &usize| table.cells(column).all(|cell| values::flag(cell).is_some());
    if let Some(given) = &options.label_column {
        return match named(table, given, "--label-column") {
            Err(_) if given.contains(',') => given
                .split(',')
                .map(|name| named(table, name, "--label-column"))
                .collect::<Result<_>>()
                .map(Labels::Flags),
            column => single(column?),
        };
    }
    let known: Vec<usize> = others.iter().copied().filter(|&column| is_label_name(table, column)).collect();
    let is_prose = |&column: &usize| {
        PROSE_NAMES.contains(&&*folded(&table.columns[column])) || table.cells(column).all(Value::is_null)
    };
    let open: Vec<usize> = others.iter().copied().filter(|column| !is_prose(column)).collect();
    let doubt = |columns: &[usize]| {
        let cause =
            format!("any of its columns {} could hold the labels", list(table, columns.iter().copied()));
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
        let parts = |cell: &str| cell.split(mark).map(|part| part.trim().to_owned()).collect::<Vec<_>>();
        // Names such as "sea lion" have blanks too, so there it takes a stronger sign.
        let is_several = |cell: &&&str| {
            mark == '|'
                || mark == ';'
                || plural && table.columns[column] != "species"
                || parts(cell).iter().all(|part| cells.contains(&**part) || part.parse::<u32>().is_ok())
        };
        if let Some(cell) = joined().filter(is_several).min() {
            let cause = format!(
                "its column {} seems to hold several labels in a cell, such as {cell:?}",
                list(table, [column])
            );
            return Err(Error::usage(cause).remedy(format!(
                "pass --label-separator '{mark}', or --label-separator none if that is one class"
            )));
        }
    }
    Ok(None)
}
