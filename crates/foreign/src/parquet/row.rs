//! A row as a sample of a tar shard.

use std::borrow::Cow;
use std::fmt::Display;

use ::parquet::record::{Field as Cell, Row};
use serde_json::{Map, Value};
use shardpack_format::{
    Field, LABEL_FIELD, LABELS_FIELD, Record, ShardFormat, ShardFormatExt, image_field, limits,
    names,
};
use shardpack_runtime::{Error, ErrorExt, Result};

use super::columns::Columns;

/// Labels that are text get numbers until there are so many. After that they go into `json`.
const MAX_NAMED_CLASSES: usize = 100_000;

pub(super) struct RowEncoder<'a> {
    /// A sample's key is this, a slash and the number of its row.
    pub(super) stem: &'a str,
    pub(super) columns: Columns,
    pub(super) classes: &'a mut Vec<String>,
}

/// What a row's cells have become so far.
struct Sample<'a> {
    row: usize,
    fields: Vec<(String, Cow<'a, [u8]>)>,
    json: Map<String, Value>,
}

/// A cell that is a file: `{bytes, path}`, or bare bytes.
struct FileCell<'a> {
    bytes: Option<&'a [u8]>,
    path: Option<&'a str>,
}

impl RowEncoder<'_> {
    /// Appends the extent of the row with this number.
    pub(super) fn encode(&mut self, number: usize, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        let mut sample = Sample {
            row: number,
            fields: Vec::new(),
            json: Map::new(),
        };
        for (column, cell) in row.get_column_iter() {
            let had_files = self.add_files(&mut sample, column, cell)?;
            if had_files {
                continue;
            }
            if *column == self.columns.label {
                self.add_label(&mut sample, cell.to_json_value());
            } else {
                sample.json.insert(column.clone(), cell.to_json_value());
            }
        }
        // Readers would take a mask for the image.
        if let Some(column) = &self.columns.image
            && sample.has_only_other_images()
        {
            let error = sample.error(format!("has no {column}, but has other images"));
            return Err(error.remedy("leave such rows out"));
        }
        sample.encode(&format!("{}/{number}", self.stem), out)
    }

    /// Adds a cell that is a file, or the files in one that is a list. Says whether it found any.
    fn add_files<'a>(
        &mut self,
        sample: &mut Sample<'a>,
        column: &str,
        cell: &'a Cell,
    ) -> Result<bool> {
        let (items, is_list) = match cell {
            Cell::ListInternal(list) => (list.elements(), true),
            cell => (std::slice::from_ref(cell), false),
        };
        let mut found_any = false;
        for (at, item) in items.iter().enumerate() {
            let Some(file) = FileCell::parse(item) else {
                continue;
            };
            found_any = true;
            let name = if is_list {
                format!("{column}_{at}")
            } else {
                column.to_owned()
            };
            let Some(bytes) = file.bytes else {
                let path = file.path.unwrap_or_default();
                let error = sample.error(format!("has only the path of its {name}, {path:?}"));
                let remedy = "write the file with `push_to_hub`, or pack the images' folder";
                return Err(error.remedy(remedy));
            };
            let field = self
                .field_name(column, &name, at == 0, bytes)
                .map_err(|cause| sample.error(cause))?;
            sample.fields.push((field, bytes.into()));
            if let Some(path) = file.path {
                sample.json.insert(format!("{name}_path"), path.into());
            }
        }
        Ok(found_any)
    }

    /// The field for the file that is called `name` in `column`. `is_first` says that it is first
    /// in its cell.
    fn field_name(
        &mut self,
        column: &str,
        name: &str,
        is_first: bool,
        bytes: &[u8],
    ) -> Result<String, String> {
        let format = shardpack_codec::probe(bytes).map(|info| info.format);
        // Another format makes no column the image, which stays the one that version 1 chose.
        let native = format.clone().ok().filter(|format| format.is_native());
        let image_column = &mut self.columns.image;
        if image_column.is_none() && (native.is_some() || ["image", "img"].contains(&column)) {
            *image_column = Some(column.into());
        }
        if is_first && image_column.as_deref() == Some(column) {
            let format = format.map_err(|error| format!("has a bad image: {error}"))?;
            return Ok(format.extension().into());
        }
        let extension = native.map_or("bin", shardpack_codec::Format::extension);
        Ok(names::field_name(&format!("{name}.{extension}")))
    }

    fn add_label(&mut self, sample: &mut Sample<'_>, label: Value) {
        match label {
            Value::Null => {}
            Value::Array(ref labels) if labels.iter().all(Value::is_u64) => {
                sample.add_text(LABELS_FIELD, label.to_string());
            }
            Value::Number(number) if number.is_i64() => {
                // A negative number stands for no label.
                if number.is_u64() {
                    sample.add_text(LABEL_FIELD, number.to_string());
                }
            }
            Value::String(name) if self.classes.len() < MAX_NAMED_CLASSES => {
                sample.add_text(LABEL_FIELD, self.class_id(name).to_string());
            }
            other => {
                sample.json.insert(self.columns.label.clone(), other);
            }
        }
    }

    /// A new name gets the next number.
    fn class_id(&mut self, name: String) -> usize {
        if let Some(id) = self.classes.iter().position(|class| *class == name) {
            return id;
        }
        self.classes.push(name);
        self.classes.len() - 1
    }
}

impl Sample<'_> {
    fn add_text(&mut self, field: &str, text: String) {
        self.fields.push((field.into(), text.into_bytes().into()));
    }

    /// Whether it has a field such as `mask.png`, and none such as `png`.
    fn has_only_other_images(&self) -> bool {
        let names = self.fields.iter().map(|(name, _)| name.as_str());
        let is_extension = |name| shardpack_codec::Format::from_extension(name).is_some();
        !names.clone().any(is_extension) && image_field(names).is_some()
    }

    fn encode(mut self, key: &str, out: &mut Vec<u8>) -> Result<()> {
        if !self.json.is_empty() {
            let json = Value::from(std::mem::take(&mut self.json));
            self.add_text("json", json.to_string());
        }
        let count = self.fields.len();
        let max = limits::FIELDS;
        if !(1..=max).contains(&count) {
            return Err(self.error(format!("has {count} fields, where a sample has 1 to {max}")));
        }
        let fields: Vec<Field<'_>> = self
            .fields
            .iter()
            .map(|(name, data)| Field::new(name, data))
            .collect();
        ShardFormat::Tar.encode(&Record::new(key, &fields), out);
        Ok(())
    }

    fn error(&self, cause: impl Display) -> Error {
        Error::data(format!("row {} {cause}", self.row))
    }
}

impl<'a> FileCell<'a> {
    fn parse(cell: &'a Cell) -> Option<Self> {
        let path = match member(cell, "path") {
            Some(Cell::Str(path)) => Some(path.as_str()),
            _ => None,
        };
        let bytes = match member(cell, "bytes").unwrap_or(cell) {
            Cell::Bytes(bytes) => Some(bytes.data()),
            Cell::Null if path.is_some() => None,
            _ => return None,
        };
        Some(Self { bytes, path })
    }
}

fn member<'a>(cell: &'a Cell, name: &str) -> Option<&'a Cell> {
    let Cell::Group(group) = cell else {
        return None;
    };
    let (_, member) = group.get_column_iter().find(|(found, _)| *found == name)?;
    Some(member)
}
