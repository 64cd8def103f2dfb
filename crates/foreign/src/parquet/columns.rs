//! Which columns hold the image and the label, by the types that Hugging Face records.

use ::parquet::file::metadata::FileMetaData;
use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

/// Of several columns of class numbers, one with such a name is the label.
const LABEL_COLUMNS: [&str; 3] = ["label", "labels", "fine_label"];

/// The columns that do not simply go into `json` or a field of their name.
pub(super) struct Columns {
    /// Where the file does not say, it is the first in which an image is met.
    pub(super) image: Option<String>,
    pub(super) label: String,
}

impl Columns {
    /// Sets `classes` to those of the label's column. Fails if it already has others.
    pub(super) fn new(metadata: &FileMetaData, classes: &mut Vec<String>) -> Result<Self> {
        let features = recorded_features(metadata);
        let image = image_column(metadata, &features).map(String::from);
        let Some((label, names)) = label_column(&features) else {
            let label = "label".into();
            return Ok(Self { image, label });
        };
        if !classes.is_empty() && *classes != names {
            let error = Error::data("its classes are not those of the files before it");
            return Err(error.remedy("give each dataset to convert as an input of its own"));
        }
        *classes = names;
        let label = label.into();
        Ok(Self { image, label })
    }
}

/// The type of each column, by its name.
fn recorded_features(metadata: &FileMetaData) -> Value {
    for pair in metadata.key_value_metadata().into_iter().flatten() {
        if pair.key == "huggingface"
            && let Some(json) = &pair.value
            && let Ok(about) = serde_json::from_str::<Value>(json)
        {
            return about["info"]["features"].clone();
        }
    }
    Value::Null
}

/// The type of a column's items, in either of the ways in which a list is recorded.
fn item_types(feature: &Value) -> [&Value; 2] {
    [&feature["feature"], &feature[0]]
}

/// The first column of single images, or else the first of lists of them.
fn image_column<'a>(metadata: &'a FileMetaData, features: &Value) -> Option<&'a str> {
    let is_image = |feature: &Value| feature["_type"] == "Image";
    let is_image_list = |feature| item_types(feature).into_iter().any(is_image);
    let columns = metadata.schema().get_fields();
    let mut names = columns.iter().map(|column| column.name());
    let single = names.clone().find(|&name| is_image(&features[name]));
    single.or_else(|| names.find(|&name| is_image_list(&features[name])))
}

/// A column that has class names, and those names.
fn label_column(features: &Value) -> Option<(&str, Vec<String>)> {
    let mut first = None;
    for (column, feature) in features.as_object()? {
        let Some(names) = class_names(feature) else {
            continue;
        };
        if LABEL_COLUMNS.contains(&column.as_str()) {
            return Some((column, names));
        }
        first.get_or_insert((column.as_str(), names));
    }
    first
}

/// Those of a column of class numbers, or of lists of them.
fn class_names(feature: &Value) -> Option<Vec<String>> {
    let names_of = |feature: &Value| serde_json::from_value(feature["names"].clone()).ok();
    names_of(feature).or_else(|| item_types(feature).into_iter().find_map(names_of))
}
