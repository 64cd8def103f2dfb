//! The labels and objects in one cell, in the words of any of the labelling tools.
//!
//! Each object becomes a record of COCO's, whose `category_id` is its class's name.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::rows::cell_text;
use super::run_lengths;
use crate::text;

pub(super) type Record = Map<String, Value>;

/// The class of boxes that are given without one.
pub(super) const NO_CLASS: &str = "object";
/// Members that hold a list of further annotations.
const LISTS: [&str; 5] = [
    "result",
    "choices",
    "detections",
    "classifications",
    "polylines",
];
const CLASS_MEMBERS: [&str; 4] = ["label", "class", "category", "category_id"];
/// Those of a place in the image that are stored as they are.
const STORED_MEMBERS: [&str; 7] = [
    "xmin",
    "ymin",
    "xmax",
    "ymax",
    "bbox",
    "segmentation",
    "iscrowd",
];
/// Those of shapes that are not read, unless they come in one of the known forms.
const SHAPE_MEMBERS: [&str; 5] = ["x", "points", "rle", "unread", "mask_id"];

/// What a row says is in its image.
#[derive(Default)]
pub(super) struct Annotations {
    /// Those of the whole image and those of its objects.
    pub(super) classes: Vec<String>,
    pub(super) objects: Vec<Record>,
    /// The height and width that they say the image has.
    pub(super) size: Option<[f64; 2]>,
    /// How many there are of each kind that is not read.
    pub(super) unread: BTreeMap<String, usize>,
}

/// Whether a cell holds objects of JSON, as values or as text.
pub(super) fn is_annotation(cell: &Value) -> bool {
    match cell {
        Value::Object(members) => !Annotations::of_members(members).is_empty(),
        Value::Array(items) => items
            .first()
            .is_some_and(|item| item.is_object() && is_annotation(item)),
        Value::String(text) => parse_nested(text).is_some_and(|cell| is_annotation(&cell)),
        _ => false,
    }
}

/// The same for a column that nothing names as one of labels. Any object of the user's may have a
/// `category` or a `type`, so it takes a shape that is read, or a tool's own word.
pub(super) fn is_surely_annotation(cell: &Value) -> bool {
    let has_tools_word = || {
        let text = cell_text(cell);
        ["\"_cls\"", "\"choices\"", "labels\""]
            .iter()
            .any(|word| text.contains(word))
    };
    is_annotation(cell) && (!Annotations::of_cell(cell).objects.is_empty() || has_tools_word())
}

/// CSV has nested values as JSON.
fn parse_nested(text: &str) -> Option<Value> {
    let may_be_nested = text.starts_with(['{', '[']);
    may_be_nested.then(|| serde_json::from_str(text).ok())?
}

impl Annotations {
    pub(super) fn of_cell(cell: &Value) -> Self {
        let mut found = Self::default();
        match cell.as_str().and_then(parse_nested) {
            Some(nested) => found.add(&nested),
            None => found.add(cell),
        }
        found
    }

    fn of_members(members: &Record) -> Self {
        let mut found = Self::default();
        found.add_members(members);
        found
    }

    fn is_empty(&self) -> bool {
        self.classes.is_empty() && self.objects.is_empty() && self.unread.is_empty()
    }

    pub(super) fn add_object(&mut self, class: Option<String>, mut record: Record) {
        let name = class.as_deref().unwrap_or(NO_CLASS);
        record.insert("category_id".into(), name.into());
        self.objects.push(record);
        self.classes.extend(class);
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(members) => self.add_members(members),
            name => self.classes.extend(class_name(name)),
        }
    }

    fn add_members(&mut self, outer: &Record) {
        if let Some(list) = LISTS.iter().find_map(|name| outer.get(*name)) {
            return self.add(list);
        }
        // Label Studio has the shape in `value`, and the image's size beside that.
        let members = outer
            .get("value")
            .and_then(Value::as_object)
            .unwrap_or(outer);
        if let Some(choices) = members.get("choices") {
            return self.add(choices);
        }
        let size = numbers(outer, ["original_height", "original_width"]);
        self.size = size.or(self.size);
        let class = class_of(members);
        let place = match size {
            Some(size) => place_in_per_cent(members, size),
            None => place(members),
        };
        let is_shape = SHAPE_MEMBERS.iter().any(|name| members.contains_key(*name));
        match (place, class) {
            // Label Studio may have a shape twice, the second time with its class.
            (Some(_), None) if size.is_some() => {}
            (Some(record), class) => self.add_object(class, record),
            (None, Some(class)) if !is_shape => self.classes.push(class),
            _ => {
                let kind = outer.get("type").or(outer.get("_cls")).map(cell_text);
                let kind = kind.or(is_shape.then(|| "shape".into()));
                if let Some(kind) = kind {
                    *self.unread.entry(kind.into()).or_default() += 1;
                }
            }
        }
    }
}

/// `3.0` is the class 3.
pub(super) fn class_name(cell: &Value) -> Option<String> {
    let name = cell_text(cell);
    (!name.is_empty()).then(|| text::nfc(text::without_zero_fraction(&name)).into())
}

/// Label Studio has it in a list such as `rectanglelabels`.
fn class_of(members: &Record) -> Option<String> {
    let in_list = || {
        let (_, list) = members.iter().find(|(name, _)| name.ends_with("labels"))?;
        list.get(0)
    };
    let class = CLASS_MEMBERS.iter().find_map(|name| members.get(*name));
    class_name(
        class
            .or_else(in_list)
            .filter(|name| name.is_string() || name.is_number())?,
    )
}

fn numbers<const N: usize>(members: &Record, names: [&str; N]) -> Option<[f64; N]> {
    let found = names.iter().map(|name| members.get(*name)?.as_f64());
    found.collect::<Option<Vec<f64>>>()?.try_into().ok()
}

/// In pixels or in shares, as Create ML, FiftyOne or COCO have it.
fn place(members: &Record) -> Option<Record> {
    if let Some(centred) = members.get("coordinates").and_then(Value::as_object) {
        let [x, y, width, height] = numbers(centred, ["x", "y", "width", "height"])?;
        return Some(sized([x - width / 2.0, y - height / 2.0, width, height]));
    }
    if let Some(shares) = members.get("bounding_box") {
        let [left, top, width, height] = <[f64; 4]>::deserialize(shares).ok()?;
        return Some(in_shares([left, top, left + width, top + height]));
    }
    let mut record = members.clone();
    record.retain(|name, value| STORED_MEMBERS.contains(&name.as_str()) && !value.is_null());
    (!record.is_empty()).then_some(record)
}

/// As Label Studio has it. A rectangle turns about its top left corner.
fn place_in_per_cent(members: &Record, [height, width]: [f64; 2]) -> Option<Record> {
    let in_pixels = |[x, y]: [f64; 2]| [x * width / 100.0, y * height / 100.0];
    if let Some(bytes) = members.get("rle") {
        let bytes = Vec::<u8>::deserialize(bytes).ok()?;
        let runs = run_lengths::of_label_studio(&bytes, [height as usize, width as usize])?;
        return Some(record("segmentation", runs));
    }
    if let Some(points) = members.get("points") {
        let points = Vec::<[f64; 2]>::deserialize(points).ok()?;
        return Some(polygon(points.into_iter().map(in_pixels)));
    }
    let [left, top] = in_pixels(numbers(members, ["x", "y"])?);
    let [width, height] = in_pixels(numbers(members, ["width", "height"])?);
    Some(match numbers(members, ["rotation"]) {
        None | Some([0.0]) => sized([left, top, width, height]),
        Some([degrees]) => turned(
            [left, top, left + width, top + height],
            [left, top],
            degrees,
        ),
    })
}

pub(super) fn record(name: &str, value: Value) -> Record {
    Record::from_iter([(name.into(), value)])
}

/// Without the noise that arithmetic leaves, and whole if it can be.
fn rounded(number: f64) -> Value {
    let number = (number * 1e6).round() / 1e6;
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return (number as i64).into();
    }
    number.into()
}

/// A box by its left, top, width and height.
pub(super) fn sized(numbers: [f64; 4]) -> Record {
    record("bbox", json!(numbers.map(rounded)))
}

/// A box by its left, top, right and bottom.
pub(super) fn cornered(numbers: [f64; 4]) -> Record {
    let names = ["xmin", "ymin", "xmax", "ymax"].map(String::from);
    names.into_iter().zip(numbers.map(rounded)).collect()
}

/// The same in shares of the image's sides, which are not known until it is opened.
pub(super) fn in_shares(corners: [f64; 4]) -> Record {
    record("corner_shares", json!(corners.map(rounded)))
}

pub(super) fn polygon(points: impl Iterator<Item = [f64; 2]>) -> Record {
    let numbers = Vec::from_iter(points.flatten().map(rounded));
    record("segmentation", json!([numbers]))
}

/// A box that is turned clockwise about a point, as the polygon of its corners.
pub(super) fn turned(
    [left, top, right, bottom]: [f64; 4],
    pivot: [f64; 2],
    degrees: f64,
) -> Record {
    let (sin, cos) = degrees.to_radians().sin_cos();
    let turn = |[x, y]: [f64; 2]| {
        let [x, y] = [x - pivot[0], y - pivot[1]];
        [pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos]
    };
    let corners = [[left, top], [right, top], [right, bottom], [left, bottom]];
    polygon(corners.into_iter().map(turn))
}
