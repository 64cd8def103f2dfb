//! Hugging Face's Parquet files as tar shards.
//!
//! The first column of images gives each sample its image, and further ones fields of their names,
//! which are numbered in a list. A column of class numbers gives the label, and all others go into
//! `json`.

mod chunks;
mod columns;
mod row;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{FileReader, SerializedFileReader};
use shardpack_format::{ShardFormat, ShardFormatExt};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt, printable};
use shardpack_storage::{Deflation, Scratch, Store, StoreExt};

use self::chunks::Chunks;
use self::columns::Columns;
use self::row::RowEncoder;
use crate::file_names::base_name;
use crate::shards::ShardFile;

/// Writes the samples to the scratch. `classes` gets their names, which all files must agree on.
pub(crate) fn to_tar(
    store: &Store,
    file: &ShardFile,
    classes: &mut Vec<String>,
    scratch: &mut Scratch,
) -> Result<()> {
    let chunks = Chunks::new(store.open(&file.path, file.bytes)?, file.bytes);
    // The row reader panics on types that it does not know.
    let attempt = AssertUnwindSafe(|| convert(chunks.clone(), file, classes, scratch));
    let error = match catch_unwind(attempt) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error,
        Err(_) => Error::data("it has a column of a type that cannot be read"),
    };
    Err(chunks.storage_error().unwrap_or(error))
}

fn convert(
    chunks: Chunks,
    file: &ShardFile,
    classes: &mut Vec<String>,
    scratch: &mut Scratch,
) -> Result<()> {
    let reader = SerializedFileReader::new(chunks).map_err(unreadable)?;
    let columns = Columns::new(reader.metadata().file_metadata(), classes)?;
    let stem = base_name(&file.path).trim_end_matches(".parquet");
    let mut encoder = RowEncoder {
        stem,
        columns,
        classes,
    };
    let rows = reader.get_row_iter(None).map_err(unreadable)?;
    let mut extent = Vec::new();
    for (number, row) in rows.enumerate() {
        interrupt::check()?;
        let row = row.map_err(unreadable)?;
        extent.clear();
        encoder.encode(number, &row, &mut extent)?;
        let written = scratch.write(&extent)?;
        Deflation::check_expansion(file.bytes, written)?;
    }
    scratch.write(ShardFormat::Tar.trailer())?;
    Ok(())
}

fn unreadable(error: ParquetError) -> Error {
    let reason = printable(error.to_string());
    Error::data(format!("it cannot be read as Parquet: {reason}")).remedy("download it again")
}

#[cfg(test)]
mod tests;
