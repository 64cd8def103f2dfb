//! CSV and its relatives, as people and spreadsheets save them.

use std::collections::HashMap;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::collector::RowCollector;
use super::lists;
use crate::file_kinds::is_image;
use crate::matcher::KnownFiles;
use crate::table::headings::{is_known_name, is_path_name};
use crate::table::rows::{MAX_COLUMNS, Row, Table, cell_text};
use crate::text;

/// Of those that do equally well, the first is taken.
const DELIMITERS: [u8; 4] = *b"\t;,|";
/// The delimiter and the header are looked for in so many rows.
const SNIFFED_ROWS: usize = 200;
const ALL_ROWS: usize = usize::MAX;

pub(super) fn read(text: &str, known: &dyn KnownFiles) -> Result<Table> {
    let best = sniff_delimiter(text, known);
    let cells_name_files = best.is_some_and(|(score, _)| score.rows_naming_files > 0);
    if !cells_name_files && is_caffe_list(text, known) {
        let mut list = lists::read_caffe(text, known)?;
        drop_list_heading(&mut list.rows, known);
        return Ok(list);
    }
    let delimiter = best.map_or(b',', |(_, delimiter)| delimiter);
    let RowCollector {
        mut rows,
        dropped_rows,
        ..
    } = parse(text, delimiter, ALL_ROWS, Some(known))?;
    let header = take_header(&mut rows, known);
    let columns: Vec<String> = match &header {
        Some(header) => header.cells.iter().map(column_name).collect(),
        None => {
            let width = rows.iter().map(filled_width).max().unwrap_or(0);
            (1..=width).map(|number| number.to_string()).collect()
        }
    };
    if let Some(row) = rows.iter().find(|row| filled_width(row) > columns.len()) {
        let cause = format!(
            "line {} has {} cells, but the header has {}",
            row.number,
            filled_width(row),
            columns.len()
        );
        return Err(Error::data(cause).remedy("quote cells that hold the delimiter"));
    }
    Ok(Table {
        columns,
        rows,
        dropped_rows,
        typed: false,
        headerless: header.is_none(),
        unit: "line",
        classes: Vec::new(),
    })
}

/// Reads text as a table that names no files, if it has a header of several columns. A row with a
/// cell that `is_data` is never one.
pub(crate) fn read_with_header(text: &str, is_data: &dyn Fn(&str) -> bool) -> Option<Table> {
    let is_title = |row: &Row| filled_width(row) < 2 && !row.has(is_data);
    let is_value = |text: &str| is_data(text) || is_number(text);
    DELIMITERS.into_iter().find_map(|delimiter| {
        let mut rows = parse(text, delimiter, ALL_ROWS, None).ok()?.rows;
        let at = rows.iter().position(|row| !is_title(row))?;
        let header = &rows[at];
        if !header.has(&is_known_name) || header.has(&is_value) {
            return None;
        }
        let columns = header
            .cells
            .iter()
            .map(|cell| cell_text(cell).into())
            .collect();
        rows.drain(..=at);
        // In a plain list, one name with a comma in it is no header.
        if at > 0 && rows.iter().any(|row| row.cells.len() <= 1) {
            return None;
        }
        Some(Table {
            columns,
            rows,
            unit: "line",
            ..Table::default()
        })
    })
}

/// How well a delimiter cuts the first rows. The fields count in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DelimiterScore {
    rows_naming_files: usize,
    rows_of_usual_width: usize,
    usual_width: usize,
}

/// The best of the delimiters that give several columns.
fn sniff_delimiter(text: &str, known: &dyn KnownFiles) -> Option<(DelimiterScore, u8)> {
    let names_file =
        |row: &&Row| row.cells.len() > 1 && row.has(&|cell| known.names_file(cell, ""));
    let mut best = None;
    for delimiter in DELIMITERS {
        let Ok(RowCollector { rows, .. }) = parse(text, delimiter, SNIFFED_ROWS, None) else {
            continue;
        };
        let usual_width = usual_width(&rows);
        if usual_width < 2 {
            continue;
        }
        let usual_rows = rows.iter().filter(|row| row.cells.len() == usual_width);
        let score = DelimiterScore {
            rows_naming_files: rows.iter().filter(names_file).count(),
            rows_of_usual_width: usual_rows.count(),
            usual_width,
        };
        if best.is_none_or(|(best_score, _)| score > best_score) {
            best = Some((score, delimiter));
        }
    }
    best
}

fn usual_width(rows: &[Row]) -> usize {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    for row in rows {
        *counts.entry(row.cells.len()).or_default() += 1;
    }
    let commonest = counts
        .into_iter()
        .max_by_key(|&(width, count)| (count, width));
    commonest.map_or(0, |(width, _)| width)
}

fn is_caffe_list(text: &str, known: &dyn KnownFiles) -> bool {
    let mut rows = lists::caffe_rows(text).take(SNIFFED_ROWS);
    rows.any(|row| row.cells.len() > 1 && known.names_file(&row.text(0), ""))
}

/// A list has no header, but people add one, or a count of its lines.
fn drop_list_heading(rows: &mut Vec<Row>, known: &dyn KnownFiles) {
    let is_heading = |row: &&Row| {
        let first = row.text(0);
        let is_count = row.cells.len() == 1 && !is_image(first.as_bytes());
        !known.names_file(&first, "")
            && (is_count || is_known_name(&first) || first.starts_with('#'))
    };
    let count = rows.iter().take_while(is_heading).count();
    rows.drain(..count);
}

/// Leaves only the rows of data, and returns the header if there is one. Rows above the
/// header are a title. A row of data is never taken for one just because its file is missing.
fn take_header(rows: &mut Vec<Row>, known: &dyn KnownFiles) -> Option<Row> {
    let is_data = |row: &Row| {
        let names_file = |cell: &str| known.names_file(cell, "");
        // A header's words may be files' stems too, as those of `id,0,1,2` are.
        row.has(&|cell| is_image(cell.as_bytes()))
            || (row.has(&names_file) && !is_path_name(&row.text(0)))
    };
    let sniffed = &rows[..rows.len().min(SNIFFED_ROWS)];
    let first_data = sniffed.iter().position(is_data).unwrap_or(sniffed.len());
    let above = &sniffed[..first_data];

    let filled_cells = |row: &Row| row.cells.iter().filter(|cell| !cell.is_null()).count();
    let min_cells = sniffed.iter().map(filled_cells).max().unwrap_or(0).min(2);
    let is_wide = |row: &Row| filled_cells(row) >= min_cells;
    let last_with_known_name = above
        .iter()
        .rposition(|row| is_wide(row) && row.has(&is_known_name));
    let first_of_words = || {
        above
            .iter()
            .position(|row| is_wide(row) && !row.has(&is_number))
    };

    let Some(at) = last_with_known_name.or_else(first_of_words) else {
        let title_rows = above.iter().position(is_wide).unwrap_or(above.len());
        rows.drain(..title_rows);
        return None;
    };
    let header = rows.drain(..=at).next_back()?;
    // Tables that were joined end to end repeat their header.
    rows.retain(|row| row.cells != header.cells);
    Some(header)
}

fn column_name(cell: &Value) -> String {
    cell_text(cell).trim_start_matches('#').trim().into()
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

/// Blank rows are left out, and blank cells are null.
fn parse<'a>(
    text: &str,
    delimiter: u8,
    max_rows: usize,
    known: Option<&'a dyn KnownFiles>,
) -> Result<RowCollector<'a>> {
    let bytes = text.as_bytes();
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes);
    let line_ending = if text.contains('\n') { b'\n' } else { b'\r' };
    let mut collector = RowCollector::new(known);
    let mut record = csv::StringRecord::new();
    let mut number = 1;
    let mut counted = 0;
    while collector.rows.len() < max_rows && reader.read_record(&mut record).map_err(Error::data)? {
        // The reader's position is before any empty lines that it has passed over.
        let mut start = record
            .position()
            .map_or(counted, |position| position.byte() as usize);
        while matches!(bytes.get(start), Some(b'\r' | b'\n')) {
            start += 1;
        }
        number += count_byte(&bytes[counted..start], line_ending);
        counted = start;
        if record.len() > MAX_COLUMNS {
            let cause = format!("line {number} has more than the limit of {MAX_COLUMNS} cells");
            return Err(Error::data(cause));
        }
        let raw = &bytes[start..reader.position().byte() as usize];
        let has_open_quote = record.as_slice().contains('\n') && count_byte(raw, b'"') % 2 == 1;
        if max_rows == ALL_ROWS && has_open_quote {
            let cause = format!("line {number} opens a quotation mark that is never closed");
            return Err(Error::data(cause));
        }
        let cells = record.iter().map(parse_cell).collect();
        let row = Row { number, cells };
        if filled_width(&row) > 0 && !text[start..].starts_with("sep=") {
            collector.push(row)?;
        }
    }
    Ok(collector)
}

fn count_byte(bytes: &[u8], wanted: u8) -> usize {
    bytes.iter().filter(|&&byte| byte == wanted).count()
}

fn parse_cell(raw: &str) -> Value {
    let text = text::trim(raw);
    // A blank before a quotation mark hides it from the parser, and `="007"` is how a spreadsheet
    // keeps an id.
    let opening = if text.starts_with('"') && !raw.starts_with('"') {
        "\""
    } else {
        "=\""
    };
    let quoted = text
        .strip_prefix(opening)
        .and_then(|rest| rest.strip_suffix('"'));
    match quoted.unwrap_or(text) {
        "" => Value::Null,
        text => text.into(),
    }
}

/// How many cells a row has, less the blank ones at its end.
fn filled_width(row: &Row) -> usize {
    let last = row.cells.iter().rposition(|cell| !cell.is_null());
    last.map_or(0, |last| last + 1)
}
