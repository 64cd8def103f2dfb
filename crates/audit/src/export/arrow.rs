//! The table of samples as Arrow and Parquet.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow_ipc::writer::FileWriter;
use arrow_schema::ArrowError;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use shardpack_reader_core::Dataset;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use super::table::{Batch, Column, batches};
use crate::out_file::OutFile;

/// The table of a dataset or a view, as the bytes of an Arrow IPC file. No shard is read.
pub fn to_arrow(dataset: &Dataset) -> Result<Vec<u8>> {
    write_ipc(std::slice::from_ref(dataset), Vec::new())
}

pub(super) fn write(datasets: &[Dataset], mut file: OutFile, as_parquet: bool) -> Result<String> {
    if !as_parquet {
        return write_ipc(datasets, file)?.finish();
    }
    let (schema, all) = records(datasets)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut writer = ArrowWriter::try_new(&mut file, schema, Some(properties)).map_err(failed)?;
    for record in all {
        writer.write(&record?).map_err(failed)?;
    }
    writer.close().map_err(failed)?;
    file.finish()
}

fn write_ipc<W: std::io::Write>(datasets: &[Dataset], out: W) -> Result<W> {
    let (schema, all) = records(datasets)?;
    let mut writer = FileWriter::try_new(out, &schema).map_err(failed)?;
    for record in all {
        writer.write(&record?).map_err(failed)?;
    }
    writer.into_inner().map_err(failed)
}

fn records(
    datasets: &[Dataset],
) -> Result<(
    arrow_schema::SchemaRef,
    impl Iterator<Item = Result<RecordBatch>>,
)> {
    let mut all = batches(datasets).map(|batch| record(batch?).map_err(failed));
    let first = all
        .next()
        .unwrap_or_else(|| Err(Error::data("the dataset has no splits")))?;
    Ok((first.schema(), [Ok(first)].into_iter().chain(all)))
}

fn record(batch: Batch) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_from_iter_with_nullable(batch.into_iter().map(|(name, column)| {
        let array: ArrayRef = match column {
            Column::Text(cells) => Arc::new(StringArray::from(cells)),
            Column::Numbers(cells) => Arc::new(Int64Array::from(cells)),
            Column::Lists(cells) => Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
                cells
                    .into_iter()
                    .map(|list| Some(list.into_iter().map(Some))),
            )),
        };
        (name, array, true)
    }))
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Storage,
        format!("the table cannot be written: {error}"),
    )
}
