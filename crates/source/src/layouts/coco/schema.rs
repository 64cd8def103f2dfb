//! The parts of a COCO file that are parsed.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::table::cell_text;
use crate::text;

#[derive(Deserialize)]
pub(super) struct Document<'a> {
    #[serde(borrow)]
    pub(super) images: Vec<&'a RawValue>,
    #[serde(borrow, default)]
    pub(super) annotations: Vec<&'a RawValue>,
    #[serde(default)]
    pub(super) categories: Vec<Category>,
}

#[derive(Deserialize)]
pub(super) struct Category {
    pub(super) id: Id,
    #[serde(default)]
    name: Value,
    /// Their names, if it is a list of text.
    #[serde(default)]
    pub(super) keypoints: Value,
}

impl Category {
    /// Its id stands in for a blank one.
    pub(super) fn name(&self) -> String {
        match &*cell_text(&self.name) {
            "" => self.id.to_string(),
            name => name.into(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Image {
    pub(super) id: Id,
    file_name: Option<String>,
    #[serde(default)]
    filename: Value,
    #[serde(default)]
    path: Value,
    /// LVIS has only this.
    #[serde(default)]
    coco_url: Value,
}

impl Image {
    pub(super) fn path(&self) -> &str {
        let others = [&self.filename, &self.path, &self.coco_url];
        let other = || others.into_iter().find_map(Value::as_str);
        self.file_name.as_deref().or_else(other).unwrap_or_default()
    }
}

/// The two members of an annotation that tie it to the rest, and what else it has.
#[derive(Deserialize)]
pub(super) struct Links {
    pub(super) image_id: Id,
    pub(super) category_id: Option<Id>,
    bbox: Option<IgnoredAny>,
    segmentation: Option<IgnoredAny>,
    keypoints: Option<KeypointCount>,
}

/// Any value is taken, since a malformed one is an error only when its objects are read.
#[derive(Deserialize)]
#[serde(from = "Box<RawValue>")]
struct KeypointCount(usize);

impl From<Box<RawValue>> for KeypointCount {
    fn from(list: Box<RawValue>) -> Self {
        Self(list.get().split(',').count() / 3)
    }
}

impl Links {
    /// Whether it has a place in the image, and is not only a label for all of it.
    pub(super) fn is_object(&self) -> bool {
        self.bbox.is_some() || self.segmentation.is_some() || self.keypoints.is_some()
    }

    pub(super) fn keypoint_count(&self) -> usize {
        self.keypoints.as_ref().map_or(0, |count| count.0)
    }
}

/// Tools write the same id as `7`, `7.0` and `"7"`.
#[derive(Deserialize, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(from = "Box<RawValue>")]
pub(super) enum Id {
    Number(i64),
    Text(Box<str>),
}

/// From the digits as they are written, since an id may be too long for any type of number.
impl From<Box<RawValue>> for Id {
    fn from(value: Box<RawValue>) -> Self {
        let written = value.get();
        if let Ok(number) = written.parse() {
            return Self::Number(number);
        }
        let quoted = written
            .starts_with('"')
            .then(|| serde_json::from_str::<String>(written));
        let digits = match &quoted {
            Some(Ok(text)) => text::trim(text).into(),
            _ => text::without_zero_fraction(written),
        };
        match digits.parse::<i64>() {
            // `"007"` is another id than `7`.
            Ok(number) if number.to_string() == digits => Self::Number(number),
            _ => Self::Text(digits.into()),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

pub(super) fn parse_document(bytes: &[u8]) -> Result<Document<'_>> {
    // `from_slice` would have the whole parser compiled a second time.
    let text = str::from_utf8(bytes).map_err(|error| invalid(&error))?;
    serde_json::from_str(text).map_err(|error| invalid(&error))
}

/// The parser counts lines from the record's start, so its error is told by the record's number
/// instead.
pub(super) fn parse_record<T: DeserializeOwned>(
    record: &RawValue,
    kind: &str,
    at: usize,
) -> Result<T> {
    serde_json::from_str(record.get()).map_err(|error| {
        let error = error.to_string();
        let (cause, _) = error.rsplit_once(" at line ").unwrap_or((&error, ""));
        invalid(&format!("{kind} {}: {cause}", at + 1))
    })
}

fn invalid(cause: &dyn fmt::Display) -> Error {
    Error::data(format!("it is not valid COCO: {cause}"))
        .remedy("to pack the images without it, pass --layout folders")
}
