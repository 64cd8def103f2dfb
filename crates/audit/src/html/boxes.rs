//! The boxes in a sample's annotations, whichever of the known forms they have.

use serde_json::Value;
use shardpack_format::Field;

const MAX_BOXES: usize = 50;

/// Left, top, width and height in the pixels of an image of this width and height.
pub(super) fn boxes(fields: &[Field<'_>], size: [f64; 2]) -> Vec<[f64; 4]> {
    let of_field = |field: &Field<'_>| match field.name.rsplit('.').next() {
        Some("json") => coco(&serde_json::from_slice(&field.data).unwrap_or_default()),
        Some("xml") => voc(&String::from_utf8_lossy(&field.data)),
        Some("txt") => yolo(&String::from_utf8_lossy(&field.data), size).unwrap_or_default(),
        _ => Vec::new(),
    };
    fields
        .iter()
        .flat_map(of_field)
        .filter(|numbers| numbers.iter().all(|number| number.abs() < 1e9))
        .take(MAX_BOXES)
        .collect()
}

/// Any member `bbox` that is a box or a list of boxes, as COCO and Hugging Face have them.
fn coco(json: &Value) -> Vec<[f64; 4]> {
    let parse = |value: &Value| {
        serde_json::from_value(value.clone())
            .map(|one| vec![one])
            .or_else(|_| serde_json::from_value(value.clone()))
    };
    match json {
        Value::Array(items) => items.iter().flat_map(coco).collect(),
        Value::Object(members) => members
            .iter()
            .flat_map(|(name, value)| {
                if name == "bbox" {
                    parse(value).unwrap_or_default()
                } else {
                    coco(value)
                }
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn voc(xml: &str) -> Vec<[f64; 4]> {
    let parse = |element: &str| {
        let number = |name: &str| {
            element
                .split_once(&format!("<{name}>"))?
                .1
                .split_once('<')?
                .0
                .trim()
                .parse::<f64>()
                .ok()
        };
        let (left, top) = (number("xmin")?, number("ymin")?);
        Some([left, top, number("xmax")? - left, number("ymax")? - top])
    };
    xml.split("<bndbox>").skip(1).filter_map(parse).collect()
}

/// `None` if any line is not a class and four shares of the image, as a caption's are not.
fn yolo(text: &str, [width, height]: [f64; 2]) -> Option<Vec<[f64; 4]>> {
    let parse = |line: &str| match line
        .split_whitespace()
        .map(|word| word.parse().ok())
        .collect::<Option<Vec<f64>>>()?[..]
    {
        [_, x, y, across, down] => Some([
            (x - across / 2.0) * width,
            (y - down / 2.0) * height,
            across * width,
            down * height,
        ]),
        _ => None,
    };
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .map(parse)
        .collect()
}
