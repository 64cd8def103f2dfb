//! CSV and its relatives, as people and spreadsheets save them.

use std::collections::HashMap;

use serde_json::Value;

use super::sieve::Sieve;
use super::{MAX_COLUMNS, Row, Table, cell_text, headings, lists};
use crate::file_kinds::is_image;
use crate::matcher::{Match, Matcher};
use crate::text;

const DELIMITERS: [u8; 4] = *b"\t;,|";
/// The delimiter and the header are looked for in so many rows.
const ROWS_SEEN: usize = 200;

pub(super) fn read(text: &str, matcher: &Matcher<'_>) -> Result<Table, String> {
    let names_file = |cell: &Value| !matches!(matcher.find(&cell_text(cell), ""), Match::None);
    let fitness = |rows: &[Row]| {
        let width = usual_width(rows);
        let even = rows.iter().filter(|row| row.cells.len() == width).count();
        let naming = rows
            .iter()
            .filter(|row| row.cells.len() > 1 && row.cells.iter().any(names_file))
            .count();
        (width > 1).then_some((naming, even, width))
    };
    let tried = DELIMITERS.into_iter().rev().filter_map(|delimiter| {
        Some((
            fitness(&parse(text, delimiter, ROWS_SEEN, None).ok()?.rows)?,
            delimiter,
        ))
    });
    let best = tried.max_by_key(|&(fitness, _)| fitness);
    let cells_name_files = best.is_some_and(|((naming, ..), _)| naming > 0);
    if !cells_name_files
        && lists::caffe_rows(text)
            .take(ROWS_SEEN)
            .any(|row| row.cells.len() > 1 && names_file(row.cell(0)))
    {
        return Ok(without_heading(lists::caffe(text, matcher)?, names_file));
    }
    let delimiter = best.map_or(b',', |(_, delimiter)| delimiter);
    let Sieve {
        mut rows,
        dropped_rows,
        ..
    } = parse(text, delimiter, usize::MAX, Some(matcher))?;

    let (first_row, header) = find_header(&rows, names_file);
    let width = rows[first_row..]
        .iter()
        .map(|row| filled_width(&row.cells))
        .max()
        .unwrap_or(0);
    let columns: Vec<String> = match header {
        Some(at) => rows[at]
            .cells
            .iter()
            .map(|cell| cell_text(cell).trim_start_matches('#').trim().into())
            .collect(),
        None => (1..=width).map(|number| number.to_string()).collect(),
    };
    let heading = header.map(|at| rows[at].cells.clone());
    rows.drain(..first_row);
    // Tables that were joined end to end repeat their header.
    rows.retain(|row| Some(&row.cells) != heading.as_ref());
    if let Some(row) = rows
        .iter()
        .find(|row| filled_width(&row.cells) > columns.len())
    {
        let (number, cells) = (row.number, filled_width(&row.cells));
        return Err(format!(
            "line {number} has {cells} cells, but the header has {}; quote cells that hold the delimiter",
            columns.len()
        ));
    }
    Ok(Table {
        columns,
        rows,
        dropped_rows,
        typed: false,
        headless: header.is_none(),
        unit: "line",
    })
}

pub(super) fn with_header(text: &str, is_data: impl Fn(&str) -> bool) -> Option<Table> {
    DELIMITERS.into_iter().find_map(|delimiter| {
        let mut rows = parse(text, delimiter, usize::MAX, None).ok()?.rows;
        let has = |row: &Row, test: &dyn Fn(&str) -> bool| {
            row.cells.iter().any(|cell| test(&cell_text(cell)))
        };
        let is_title = |row: &Row| filled_width(&row.cells) < 2 && !has(row, &is_data);
        let at = rows.iter().position(|row| !is_title(row))?;
        let is_value = |text: &str| is_data(text) || text.parse::<f64>().is_ok();
        (has(&rows[at], &headings::is_known_name) && !has(&rows[at], &is_value)).then_some(())?;
        let columns = rows[at]
            .cells
            .iter()
            .map(|cell| cell_text(cell).into())
            .collect();
        rows.drain(..=at);
        // In a plain list, one name with a comma in it is no header.
        (at == 0 || rows.iter().all(|row| row.cells.len() > 1)).then_some(())?;
        Some(Table {
            columns,
            rows,
            unit: "line",
            ..Table::default()
        })
    })
}

/// The position of the first row of data, and that of the header if there is one. Rows above the
/// header are a title. A row of data is never taken for one just because its file is missing.
fn find_header(rows: &[Row], names_file: impl Fn(&Value) -> bool) -> (usize, Option<usize>) {
    // A header's words may be files' stems too, as those of `id,0,1,2` are.
    let is_data = |row: &Row| {
        row.cells
            .iter()
            .any(|cell| is_image(cell_text(cell).as_bytes()))
            || row.cells.iter().any(&names_file) && !headings::is_path_name(&cell_text(row.cell(0)))
    };
    let above = &rows[..rows
        .iter()
        .take(ROWS_SEEN)
        .position(is_data)
        .unwrap_or(rows.len().min(ROWS_SEEN))];
    let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_null()).count();
    let is_wide = |row: &Row| {
        filled(row)
            >= rows
                .iter()
                .take(ROWS_SEEN)
                .map(filled)
                .max()
                .unwrap_or(0)
                .min(2)
    };
    let has_known_name = |row: &Row| {
        is_wide(row)
            && row
                .cells
                .iter()
                .any(|cell| headings::is_known_name(&cell_text(cell)))
    };
    let has_number = |row: &Row| {
        row.cells
            .iter()
            .any(|cell| cell_text(cell).parse::<f64>().is_ok())
    };
    match above.iter().rposition(has_known_name).or_else(|| {
        above
            .iter()
            .position(|row| is_wide(row) && !has_number(row))
    }) {
        Some(header) => (header + 1, Some(header)),
        None => (above.iter().position(is_wide).unwrap_or(above.len()), None),
    }
}

/// A list has no header, but people add one, or a count of its lines.
fn without_heading(mut list: Table, names_file: impl Fn(&Value) -> bool) -> Table {
    let is_heading = |row: &Row| {
        let first = cell_text(row.cell(0));
        !names_file(row.cell(0))
            && (row.cells.len() == 1 && !is_image(first.as_bytes())
                || headings::is_known_name(&first)
                || first.starts_with('#'))
    };
    let headings = list.rows.iter().take_while(|row| is_heading(row)).count();
    list.rows.drain(..headings);
    list
}

/// Blank rows are left out, and blank cells are null.
fn parse<'a>(
    text: &str,
    delimiter: u8,
    most_rows: usize,
    matcher: Option<&'a Matcher<'a>>,
) -> Result<Sieve<'a>, String> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let ending = if text.contains('\n') { b'\n' } else { b'\r' };
    let (mut sieve, mut record, mut line, mut counted) =
        (Sieve::new(matcher), csv::StringRecord::new(), 1, 0);
    while sieve.rows.len() < most_rows
        && reader
            .read_record(&mut record)
            .map_err(|error| error.to_string())?
    {
        let start = record
            .position()
            .map_or(counted, |position| position.byte() as usize);
        let start = start
            + text.as_bytes()[start..]
                .iter()
                .take_while(|byte| b"\r\n".contains(byte))
                .count();
        line += text.as_bytes()[counted..start]
            .iter()
            .filter(|&&byte| byte == ending)
            .count();
        counted = start;
        if record.len() > MAX_COLUMNS {
            return Err(format!(
                "line {line} has more than the limit of {MAX_COLUMNS} cells"
            ));
        }
        let raw = &text.as_bytes()[start..reader.position().byte() as usize];
        if most_rows == usize::MAX
            && record.as_slice().contains('\n')
            && raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1
        {
            return Err(format!(
                "line {line} opens a quotation mark that is never closed"
            ));
        }
        let cells: Vec<Value> = record.iter().map(cell).collect();
        if filled_width(&cells) > 0 && !text[start..].starts_with("sep=") {
            sieve.push(Row {
                number: line,
                cells,
            })?;
        }
    }
    Ok(sieve)
}

fn cell(raw: &str) -> Value {
    let text = text::trim(raw);
    // A blank before a quotation mark hides it from the parser, and `="007"` is how a spreadsheet keeps an id.
    let quoted = text
        .strip_prefix("=\"")
        .or_else(|| text.strip_prefix('"').filter(|_| !raw.starts_with('"')));
    match quoted
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(text)
    {
        "" => Value::Null,
        text => text.into(),
    }
}

fn filled_width(cells: &[Value]) -> usize {
    cells
        .iter()
        .rposition(|cell| !cell.is_null())
        .map_or(0, |last| last + 1)
}

fn usual_width(rows: &[Row]) -> usize {
    let mut counts: HashMap<usize, usize> = HashMap::new();
    rows.iter()
        .for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    counts
        .into_iter()
        .max_by_key(|&(width, count)| (count, width))
        .map_or(0, |(width, _)| width)
}
