//! Tables in Parquet.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ::parquet::file::reader::{FileReader, SerializedFileReader};
use bytes::Bytes;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::json::{self, Record};
use crate::matcher::KnownFiles;
use crate::table::rows::Table;

/// A few bytes of Parquet can stand for any number of rows.
const MAX_ROWS: i64 = 200_000_000;

pub(super) fn read(bytes: Vec<u8>, known: &dyn KnownFiles) -> Result<Table> {
    // The row reader panics on types that it does not know.
    catch_unwind(AssertUnwindSafe(|| read_rows(bytes.into(), known)))
        .unwrap_or_else(|_| Err(unreadable("it has a column of an unusual type")))
}

fn read_rows(bytes: Bytes, known: &dyn KnownFiles) -> Result<Table> {
    let reader = SerializedFileReader::new(bytes).map_err(unreadable)?;
    let mut row_count: i64 = 0;
    for group in reader.metadata().row_groups() {
        row_count = row_count.saturating_add(group.num_rows().max(0));
    }
    if row_count > MAX_ROWS {
        let cause = format!("it has more than the limit of {MAX_ROWS} rows");
        return Err(unreadable(cause));
    }
    let rows = reader.get_row_iter(None).map_err(unreadable)?;
    let mut records = (1..).zip(rows).map(|(number, row)| {
        let value = row.map_err(unreadable)?.to_json_value();
        Ok(Record { number, value })
    });
    json::of_records(&mut records, "row", known)
}

fn unreadable(cause: impl Display) -> Error {
    Error::data(format!("it cannot be read as Parquet ({cause})")).remedy("save it as CSV")
}
