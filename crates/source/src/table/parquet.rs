//! Tables in Parquet.

use std::panic;

use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{FileReader, SerializedFileReader};
use bytes::Bytes;

use super::{Table, json};

/// A few bytes of Parquet can stand for any number of rows.
const MOST_ROWS: i64 = 200_000_000;

pub(super) fn read(bytes: Vec<u8>) -> Result<Table, String> {
    let records = move || -> Result<Vec<_>, ParquetError> {
        let reader = SerializedFileReader::new(Bytes::from(bytes))?;
        if reader
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.num_rows().max(0))
            .fold(0, i64::saturating_add)
            > MOST_ROWS
        {
            return Err(ParquetError::General(format!("it has more than the limit of {MOST_ROWS} rows")));
        }
        (1..)
            .zip(reader.get_row_iter(None)?)
            .map(|(number, row)| Ok((number, row?.to_json_value())))
            .collect()
    };
    // The row reader panics on types that it does not know.
    let records = panic::catch_unwind(records)
        .unwrap_or_else(|_| Err(ParquetError::General("it has a column of an unusual type".into())));
    json::of_records(
        records.map_err(|error| format!("it cannot be read as Parquet ({error}); save it as CSV"))?,
        "row",
    )
}
