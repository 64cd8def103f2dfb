//! CVAT's XML for images, as rows with a path and a cell of annotations.

use std::collections::HashMap;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Value, json};
use shardpack_runtime::{Error, ErrorExt, Result, printable, to_text};

use super::collector::check_memory;
use super::json;
use crate::matcher::KnownFiles;
use crate::paths::is_split_word;
use crate::table::annotations::{Record, cornered, polygon, record, turned};
use crate::table::rows::Table;
use crate::table::run_lengths;

/// About how many times its text the document takes once it is parsed.
const MEMORY_FACTOR: usize = 8;

struct Attributes(HashMap<String, String>);

pub(super) fn read(xml: &str, known: &dyn KnownFiles) -> Result<Table> {
    check_memory(MEMORY_FACTOR * xml.len())?;
    let mut reader = Reader::from_str(xml);
    let mut open: Vec<String> = Vec::new();
    let mut classes = Vec::new();
    let mut rows: Vec<Value> = Vec::new();
    loop {
        let event = reader.read_event().map_err(invalid)?;
        let tag = match &event {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::End(_) => {
                open.pop();
                continue;
            }
            Event::Eof if open.is_empty() => return json::of_rows(rows, classes, known),
            Event::Eof => return Err(invalid("it is cut short")),
            _ => continue,
        };
        let name = to_text(tag.name().as_ref()).into_owned();
        let is_start = matches!(event, Event::Start(_));
        match (
            open.last().map(String::as_str),
            name.as_str(),
            rows.last_mut(),
        ) {
            (Some("label"), "name", _) if is_start => {
                let text = reader.read_text(tag.name()).map_err(invalid)?;
                classes.push(
                    unescape(&to_text(&text))
                        .map_err(invalid)?
                        .trim()
                        .to_owned(),
                );
                continue;
            }
            (Some("annotations"), "image", _) => rows.push(row(&Attributes::of(tag)?)),
            (Some("annotations"), "track", _) => {
                let cause = "it has the tracks of a video";
                return Err(Error::data(cause).remedy("export it as CVAT for images"));
            }
            (Some("image"), kind, Some(row)) => add_shape(row, kind, &Attributes::of(tag)?),
            _ => {}
        }
        if is_start {
            open.push(name);
        }
    }
}

fn row(image: &Attributes) -> Value {
    let mut row = json!({
        "path": image.text("name"),
        "label": [],
        "height": image.number::<u32>("height"),
        "width": image.number::<u32>("width"),
    });
    if is_split_word(image.text("subset").as_bytes()) {
        row["split"] = image.text("subset").into();
    }
    row
}

fn add_shape(row: &mut Value, kind: &str, shape: &Attributes) {
    let size = ["height", "width"].map(|side| row[side].as_u64().unwrap_or(0) as usize);
    let mut annotation = match place(kind, shape, size) {
        Some(place) => place.into(),
        None => json!({"type": kind, "unread": true}),
    };
    annotation["label"] = shape.text("label").into();
    if let Some(annotations) = row["label"].as_array_mut() {
        annotations.push(annotation);
    }
}

/// Empty for a label of the whole image. `size` is the image's height and width.
fn place(kind: &str, shape: &Attributes, size: [usize; 2]) -> Option<Record> {
    match kind {
        "tag" => Some(Record::new()),
        "box" => {
            let [left, top, right, bottom] =
                ["xtl", "ytl", "xbr", "ybr"].map(|name| shape.number::<f64>(name));
            let corners = [left?, top?, right?, bottom?];
            let centre = [
                corners[0].midpoint(corners[2]),
                corners[1].midpoint(corners[3]),
            ];
            Some(match shape.number("rotation") {
                None | Some(0.0) => cornered(corners),
                Some(degrees) => turned(corners, centre, degrees),
            })
        }
        "polygon" => {
            let parts = shape.text("points").split([',', ';']);
            let numbers: Option<Vec<f64>> = parts.map(|part| part.trim().parse().ok()).collect();
            Some(polygon(numbers?.as_chunks().0.iter().copied()))
        }
        "mask" => {
            let [left, top, width] = ["left", "top", "width"].map(|name| shape.number(name));
            let runs = run_lengths::of_cvat(shape.text("rle"), [left?, top?, width?], size)?;
            Some(record("segmentation", runs))
        }
        _ => None,
    }
}

impl Attributes {
    fn of(tag: &BytesStart<'_>) -> Result<Self> {
        let mut all = HashMap::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(invalid)?;
            let value = unescape(&to_text(&attribute.value))
                .map_err(invalid)?
                .into_owned();
            all.insert(to_text(attribute.key.as_ref()).into_owned(), value);
        }
        Ok(Self(all))
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).trim().parse().ok()
    }
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::data(format!(
        "it is not valid XML: {}",
        printable(cause.to_string())
    ))
}
