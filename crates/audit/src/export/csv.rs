//! The table of samples as CSV.

use shardpack_reader_core::Dataset;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::table::{Batch, Column, batches};
use crate::out_file::OutFile;

pub(super) fn write(datasets: &[Dataset], file: OutFile) -> Result<String> {
    let mut writer = csv::Writer::from_writer(file);
    for (number, batch) in batches(datasets).enumerate() {
        let Batch { rows, columns } = batch?;
        if number == 0 {
            let header = columns.iter().map(|(name, _)| name);
            writer.write_record(header).map_err(write_error)?;
        }
        for row in 0..rows {
            let cells = columns.iter().map(|(_, column)| cell(column, row));
            writer.write_record(cells).map_err(write_error)?;
        }
    }
    let file = writer.into_inner().map_err(|error| error.into_error())?;
    file.finish()
}

fn cell(column: &Column, row: usize) -> String {
    match column {
        Column::Text(cells) => escape_formula(cells[row].as_deref().unwrap_or_default()),
        Column::Numbers(cells) => match cells[row] {
            Some(number) => number.to_string(),
            None => String::new(),
        },
        Column::Lists(cells) => {
            let numbers: Vec<String> = cells[row].iter().map(i64::to_string).collect();
            numbers.join(" ")
        }
    }
}

/// A spreadsheet would run some text as a formula, and shows it as it is after an apostrophe.
fn escape_formula(text: &str) -> String {
    if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into()
    }
}

fn write_error(error: csv::Error) -> Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => Error::data(format!("{other:?}")),
    }
}
