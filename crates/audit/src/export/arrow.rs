//! The table of samples as Arrow.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow_ipc::writer::FileWriter;
use arrow_schema::{ArrowError, SchemaRef};
use shardpack_reader_core::Dataset;
use shardpack_runtime::Result;

use super::table::{Batch, Column, batches, no_splits, write_error};

/// The table of a dataset or a view, as the bytes of an Arrow IPC file. No shard is read.
pub fn to_arrow(dataset: &Dataset) -> Result<Vec<u8>> {
    write_ipc(std::slice::from_ref(dataset), Vec::new())
}

pub(super) fn write_ipc<W: std::io::Write>(datasets: &[Dataset], out: W) -> Result<W> {
    let (schema, records) = record_batches(datasets)?;
    let mut writer = FileWriter::try_new(out, &schema).map_err(write_error)?;
    for record in records {
        writer.write(&record?).map_err(write_error)?;
    }
    writer.into_inner().map_err(write_error)
}

fn record_batches(
    datasets: &[Dataset],
) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>>)> {
    let mut records = batches(datasets).map(|batch| record_batch(batch?).map_err(write_error));
    let Some(first) = records.next().transpose()? else {
        return Err(no_splits());
    };
    Ok((first.schema(), std::iter::once(Ok(first)).chain(records)))
}

fn record_batch(batch: Batch) -> Result<RecordBatch, ArrowError> {
    let is_nullable = true;
    let field = |(name, column)| (name, array(column), is_nullable);
    RecordBatch::try_from_iter_with_nullable(batch.columns.into_iter().map(field))
}

fn array(column: Column) -> ArrayRef {
    match column {
        Column::Text(cells) => Arc::new(StringArray::from(cells)),
        Column::Numbers(cells) => Arc::new(Int64Array::from(cells)),
        Column::Lists(cells) => {
            let without_nulls = |list: Vec<i64>| Some(list.into_iter().map(Some));
            let lists = cells.into_iter().map(without_nulls);
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))
        }
    }
}
