//! The table of samples as Parquet.
//!
//! It uses the library's column writers. Its writer for Arrow would double its time to build.

use std::sync::Arc;

use ::parquet::basic::Compression;
use ::parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use ::parquet::errors::ParquetError;
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use ::parquet::schema::parser::parse_message_type;
use shardpack_reader_core::Dataset;
use shardpack_runtime::Result;

use super::table::{Batch, Column, batches, no_splits, write_error};
use crate::out_file::OutFile;

/// A dictionary of these would only be built and thrown away.
const UNIQUE_COLUMNS: [&str; 3] = ["key", "source_path", "offset"];
/// The definition levels of a list that is empty, and of an item in one.
const EMPTY_LIST: i16 = 1;
const LIST_ITEM: i16 = 3;

pub(super) fn write_parquet(datasets: &[Dataset], mut file: OutFile) -> Result<String> {
    let mut batches = batches(datasets);
    let first = batches.next().ok_or_else(no_splits)??;
    let mut writer = open(&mut file, &first).map_err(write_error)?;
    write_row_group(&mut writer, first).map_err(write_error)?;
    for batch in batches {
        write_row_group(&mut writer, batch?).map_err(write_error)?;
    }
    writer.close().map_err(write_error)?;
    file.finish()
}

type Writer<'a> = SerializedFileWriter<&'a mut OutFile>;

fn open<'a>(file: &'a mut OutFile, like: &Batch) -> Result<Writer<'a>, ParquetError> {
    let mut fields = String::new();
    for (name, column) in &like.columns {
        fields += &match column {
            Column::Text(_) => format!("optional binary {name} (STRING);"),
            Column::Numbers(_) => format!("optional int64 {name};"),
            Column::Lists(_) => format!(
                "optional group {name} (LIST) {{ repeated group list {{ optional int64 item; }} }}"
            ),
        };
    }
    let schema = parse_message_type(&format!("message samples {{ {fields} }}"))?;
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    for name in UNIQUE_COLUMNS {
        properties = properties.set_column_dictionary_enabled(name.into(), false);
    }
    Writer::new(file, Arc::new(schema), Arc::new(properties.build()))
}

fn write_row_group(writer: &mut Writer, batch: Batch) -> Result<(), ParquetError> {
    if batch.rows == 0 {
        return Ok(());
    }
    let mut group = writer.next_row_group()?;
    for (_, column) in batch.columns {
        let mut out = group
            .next_column()?
            .expect("all batches have the same columns");
        match column {
            Column::Text(cells) => {
                let bytes = |text: String| ByteArray::from(text.into_bytes());
                let cells = cells.into_iter().map(|cell| cell.map(bytes));
                write_cells::<ByteArrayType>(&mut out, cells)?;
            }
            Column::Numbers(cells) => write_cells::<Int64Type>(&mut out, cells.into_iter())?,
            Column::Lists(cells) => write_lists(&mut out, &cells)?,
        }
        out.close()?;
    }
    group.close().map(drop)
}

fn write_cells<T: DataType>(
    out: &mut SerializedColumnWriter,
    cells: impl ExactSizeIterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let mut values = Vec::with_capacity(cells.len());
    let mut definitions = Vec::with_capacity(cells.len());
    for cell in cells {
        definitions.push(i16::from(cell.is_some()));
        values.extend(cell);
    }
    out.typed::<T>()
        .write_batch(&values, Some(&definitions), None)
        .map(drop)
}

fn write_lists(out: &mut SerializedColumnWriter, lists: &[Vec<i64>]) -> Result<(), ParquetError> {
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    for list in lists {
        for at in 0..list.len().max(1) {
            definitions.push(if list.is_empty() {
                EMPTY_LIST
            } else {
                LIST_ITEM
            });
            repetitions.push(i16::from(at > 0));
        }
    }
    let out = out.typed::<Int64Type>();
    out.write_batch(&lists.concat(), Some(&definitions), Some(&repetitions))
        .map(drop)
}
