//! Tables in Parquet.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ::parquet::file::reader::{FileReader, SerializedFileReader};
use bytes::Bytes;

use super::{Table, json};
use crate::matcher::Matcher;

/// A few bytes of Parquet can stand for any number of rows.
const MAX_ROWS: i64 = 200_000_000;

pub(super) fn read(bytes: Vec<u8>, matcher: &Matcher<'_>) -> Result<Table, String> {
    let read = AssertUnwindSafe(move || {
        let reader = SerializedFileReader::new(Bytes::from(bytes)).map_err(unreadable)?;
        let groups = reader.metadata().row_groups().iter();
        if groups
            .map(|group| group.num_rows().max(0))
            .fold(0, i64::saturating_add)
            > MAX_ROWS
        {
            return Err(unreadable(format!(
                "it has more than the limit of {MAX_ROWS} rows"
            )));
        }
        let rows = (1..).zip(reader.get_row_iter(None).map_err(unreadable)?);
        let records =
            rows.map(|(number, row)| Ok((number, row.map_err(unreadable)?.to_json_value())));
        json::of_records(records, "row", matcher)
    });
    // The row reader panics on types that it does not know.
    catch_unwind(read).unwrap_or_else(|_| Err(unreadable("it has a column of an unusual type")))
}

fn unreadable(cause: impl Display) -> String {
    format!("it cannot be read as Parquet ({cause}); save it as CSV")
}
