//! Hugging Face's Parquet files as tar shards.
//!
//! The first column of images gives each sample its image, and further ones fields of their names, which are
//! numbered in a list. A column of class numbers gives the label, and all others go into `json`.

use std::borrow::Cow;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use ::parquet::record::{Field as Cell, Row};
use bytes::Bytes;
use serde_json::{Map, Value};
use shardpack_format::{
    Field, LABEL_FIELD, LABELS_FIELD, Record, ShardFormat, ShardFormatExt, image_field, limits,
    names,
};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt, printable};
use shardpack_storage::{Deflation, File, Scratch, Store, StoreExt, Stream};

use crate::find::ShardFile;
use crate::numbering::base_name;

/// Keeps the storage's failure, which the library would report as damage to the file.
struct Watched {
    file: Arc<dyn File>,
    failure: OnceLock<Error>,
}

impl File for Watched {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.file
            .read(range)
            .inspect_err(|error| _ = self.failure.set(error.clone()))
    }
}

struct Ranges(Arc<dyn File>, u64);

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ChunkReader for Ranges {
    type T = Box<dyn Read + Send>;

    /// It is for a page's header, so nothing is read ahead.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut stream = Stream::new(Arc::clone(&self.0), self.1, false);
        stream.seek(SeekFrom::Start(start))?;
        Ok(Box::new(BufReader::new(stream)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let end = start
            .checked_add(length as u64)
            .filter(|&end| end <= self.1)
            .ok_or_else(|| ParquetError::EOF("a page passes the end".into()))?;
        self.0
            .read(start..end)
            .map_err(|error| ParquetError::External(error.into()))
    }
}

/// Writes the samples to the scratch. `classes` gets their names, which all files must agree on.
pub(crate) fn to_tar(
    store: &Store,
    file: &ShardFile,
    classes: &mut Vec<String>,
    scratch: &mut Scratch,
) -> Result<()> {
    let watched = Arc::new(Watched {
        file: store.open(&file.path, file.bytes)?,
        failure: OnceLock::new(),
    });
    let unreadable = |error: ParquetError| {
        Error::data(format!(
            "it cannot be read as Parquet: {}",
            printable(error.to_string())
        ))
        .remedy("download it again")
    };
    let convert = || {
        let reader =
            SerializedFileReader::new(Ranges(watched.clone(), file.bytes)).map_err(unreadable)?;
        let features = features(&reader);
        let mut columns = Columns {
            image: image_column(&reader, &features),
            label: label_column(&features, classes)?,
        };
        let mut extent = Vec::new();
        for (number, row) in reader.get_row_iter(None).map_err(unreadable)?.enumerate() {
            interrupt::check()?;
            let key = format!(
                "{}/{number}",
                base_name(&file.path).trim_end_matches(".parquet")
            );
            extent.clear();
            encode(
                &row.map_err(unreadable)?,
                &key,
                &mut columns,
                classes,
                &mut extent,
            )
            .map_err(|cause| Error::data(format!("row {number} {cause}")))?;
            Deflation::check_expansion(file.bytes, scratch.write(&extent)?)?;
        }
        scratch.write(ShardFormat::Tar.trailer()).map(drop)
    };
    // The row reader panics on types that it does not know.
    let converted = catch_unwind(AssertUnwindSafe(convert))
        .unwrap_or_else(|_| Err(Error::data("it has a column of a type that cannot be read")));
    converted.map_err(|error| watched.failure.get().cloned().unwrap_or(error))
}

/// The columns that have a meaning of their own.
struct Columns {
    /// Where the file does not say, it is the first in which an image is met.
    image: Option<String>,
    label: String,
}

/// The type of each column, as Hugging Face records it.
fn features(reader: &impl FileReader) -> Value {
    let pairs = reader
        .metadata()
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten();
    let about = pairs
        .filter(|pair| pair.key == "huggingface")
        .find_map(|pair| serde_json::from_str::<Value>(pair.value.as_ref()?).ok());
    about.unwrap_or_default()["info"]["features"].clone()
}

/// A column's type, and that of its items in either of the ways in which a list is recorded.
fn types(feature: &Value) -> [&Value; 3] {
    [feature, &feature["feature"], &feature[0]]
}

/// The first column of single images, or else the first of lists of them.
fn image_column(reader: &impl FileReader, features: &Value) -> Option<String> {
    let columns = reader
        .metadata()
        .file_metadata()
        .schema()
        .get_fields()
        .iter()
        .map(|column| column.name());
    let is_list = |name: &str| {
        Some(
            types(&features[name])
                .iter()
                .position(|it| it["_type"] == "Image")?
                > 0,
        )
    };
    let images = columns.filter_map(|name| Some((is_list(name)?, name)));
    images
        .min_by_key(|&(is_list, _)| is_list)
        .map(|(_, name)| name.into())
}

fn label_column(features: &Value, classes: &mut Vec<String>) -> Result<String> {
    let names_of = |feature: &Value| {
        types(feature)
            .into_iter()
            .find_map(|it| serde_json::from_value::<Vec<String>>(it["names"].clone()).ok())
    };
    let columns = features
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(column, feature)| Some((column, names_of(feature)?)));
    let Some((column, names)) = columns
        .min_by_key(|(column, _)| !["label", "labels", "fine_label"].contains(&column.as_str()))
    else {
        return Ok("label".into());
    };
    if !classes.is_empty() && *classes != names {
        return Err(
            Error::data("its classes are not those of the files before it")
                .remedy("give each dataset to convert as an input of its own"),
        );
    }
    *classes = names;
    Ok(column.clone())
}

/// The bytes and the path of a cell that is a file: `{bytes, path}`, or bare bytes.
fn as_file(cell: &Cell) -> Option<(Option<&[u8]>, Option<&str>)> {
    let member = |name: &str| match cell {
        Cell::Group(members) => members
            .get_column_iter()
            .find(|(found, _)| *found == name)
            .map(|(_, it)| it),
        _ => None,
    };
    let path = if let Some(Cell::Str(path)) = member("path") {
        Some(path.as_str())
    } else {
        None
    };
    match member("bytes").unwrap_or(cell) {
        Cell::Bytes(bytes) => Some((Some(bytes.data()), path)),
        Cell::Null if path.is_some() => Some((None, path)),
        _ => None,
    }
}

/// The field for the file that is called `name` in `column`. `is_first` says that it is first in its cell.
fn file_field(
    column: &str,
    name: &str,
    is_first: bool,
    bytes: &[u8],
    columns: &mut Columns,
) -> Result<String, String> {
    let extension = shardpack_codec::probe(bytes).map(|info| info.format.extension());
    if columns.image.is_none() && (extension.is_ok() || ["image", "img"].contains(&column)) {
        columns.image = Some(column.into());
    }
    if is_first && columns.image.as_deref() == Some(column) {
        return extension
            .map(String::from)
            .map_err(|error| format!("has a bad image: {error}"));
    }
    Ok(names::field_name(&format!(
        "{name}.{}",
        extension.unwrap_or("bin")
    )))
}

fn encode(
    row: &Row,
    key: &str,
    columns: &mut Columns,
    classes: &mut Vec<String>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let (mut fields, mut others) = (Vec::<(String, Cow<'_, [u8]>)>::new(), Map::new());
    for (column, cell) in row.get_column_iter() {
        let (items, is_list) = match cell {
            Cell::ListInternal(list) => (list.elements(), true),
            cell => (std::slice::from_ref(cell), false),
        };
        let files: Vec<_> = items
            .iter()
            .enumerate()
            .filter_map(|(at, item)| Some((at, as_file(item)?)))
            .collect();
        for &(at, (bytes, path)) in &files {
            let name = if is_list {
                format!("{column}_{at}")
            } else {
                column.clone()
            };
            let bytes = bytes.ok_or_else(|| {
                format!(
                    "has only the path of its {name}, {:?}; write the file with `push_to_hub`, or pack the images' folder",
                    path.unwrap_or_default()
                )
            })?;
            fields.push((
                file_field(column, &name, at == 0, bytes, columns)?,
                bytes.into(),
            ));
            others.extend(path.map(|path| (format!("{name}_path"), path.into())));
        }
        match cell {
            _ if !files.is_empty() => {}
            _ if *column == columns.label => match cell.to_json_value() {
                Value::Array(labels) if labels.iter().all(Value::is_u64) => fields.push((
                    LABELS_FIELD.into(),
                    Value::from(labels).to_string().into_bytes().into(),
                )),
                Value::Number(label) if label.is_i64() => fields.extend(
                    label
                        .is_u64()
                        .then(|| (LABEL_FIELD.into(), label.to_string().into_bytes().into())),
                ),
                Value::String(name) if classes.len() < 100_000 => {
                    let id = classes
                        .iter()
                        .position(|class| *class == name)
                        .unwrap_or(classes.len());
                    classes.extend((id == classes.len()).then_some(name));
                    fields.push((LABEL_FIELD.into(), id.to_string().into_bytes().into()));
                }
                other => others.extend((!other.is_null()).then(|| (column.clone(), other))),
            },
            _ => _ = others.insert(column.clone(), cell.to_json_value()),
        }
    }
    // Readers would take a mask for the image.
    if let Some(column) = &columns.image
        && !fields
            .iter()
            .any(|(name, _)| shardpack_codec::Format::from_extension(name).is_some())
        && image_field(fields.iter().map(|(name, _)| name.as_str())).is_some()
    {
        return Err(format!(
            "has no {column}, but has other images; leave such rows out"
        ));
    }
    fields.extend((!others.is_empty()).then(|| {
        (
            "json".into(),
            Value::from(others).to_string().into_bytes().into(),
        )
    }));
    if fields.is_empty() || fields.len() > limits::FIELDS {
        return Err(format!(
            "has {} fields, where a sample has 1 to {}",
            fields.len(),
            limits::FIELDS
        ));
    }
    let fields: Vec<Field<'_>> = fields
        .iter()
        .map(|(name, data)| Field::new(name, data))
        .collect();
    ShardFormat::Tar.encode(&Record::new(key, &fields), out);
    Ok(())
}

#[cfg(test)]
mod tests;
