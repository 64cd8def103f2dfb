//! YOLO's text: a line for each object, with its class and then shares of the image's sides.
//!
//! A box is its centre, width and height. A pose is a box and then keypoints, and any other long
//! line is the corners of a polygon.

use std::ops::RangeInclusive;

use shardpack_format::manifest::{CategoryId, Keypoints};
use shardpack_runtime::to_text;

use crate::annotations::{Annotations, bounds, boxed, check_coordinates, corners, excerpt};
use crate::object::{Object, Segmentation};

const BOX_VALUES: usize = 4;
const MIN_POLYGON_VALUES: usize = 6;
/// Boxes may reach past the image a little, and a visibility is at most 2.
const USUAL_VALUES: RangeInclusive<f64> = -1.0..=2.0;
const VISIBLE: f64 = 2.0;

pub(crate) struct Line {
    pub(crate) class: u32,
    values: Vec<f64>,
}

pub(crate) fn lines(text: &[u8]) -> Result<Vec<Line>, String> {
    let text = to_text(text);
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let mut lines = Vec::new();
    for (at, line) in text.split(ending).enumerate() {
        let parsed = Line::parse(line).map_err(|cause| format!("line {}: {cause}", at + 1))?;
        lines.extend(parsed);
    }
    Ok(lines)
}

/// `size` is the image's height and width.
pub(crate) fn read(
    text: &[u8],
    size: [u32; 2],
    keypoints: Option<&Keypoints>,
) -> Result<Annotations, String> {
    let mut found = Annotations::default();
    for line in lines(text)? {
        let number = found.objects.len() + 1;
        let object = line.object(size, keypoints);
        let object = object.map_err(|cause| format!("object {number}: {cause}"))?;
        found.push(object, Some(CategoryId::Number(line.class.into())));
    }
    Ok(found)
}

impl Line {
    /// `None` if it is blank.
    fn parse(line: &str) -> Result<Option<Self>, String> {
        let mut words = line.split_whitespace();
        let Some(first) = words.next() else {
            return Ok(None);
        };
        let is_class = |number: &f64| f64::from(*number as u32) == *number;
        let Some(class) = first.parse().ok().filter(is_class) else {
            return Err(format!("{} is not the number of a class", excerpt(first)));
        };
        let mut values = Vec::with_capacity(BOX_VALUES);
        for word in words {
            let not_a_number = |_| format!("{} is not a number", excerpt(word));
            values.push(word.parse().map_err(not_a_number)?);
        }
        check_coordinates(&values)?;
        if values.len() < BOX_VALUES {
            return Err(format!(
                "it has {} numbers, and a box needs 5",
                values.len() + 1
            ));
        }
        let class = class as u32;
        Ok(Some(Self { class, values }))
    }

    /// Whether its numbers are such as YOLO's are, and not some other list.
    pub(crate) fn is_usual(&self) -> bool {
        self.values.iter().all(|value| USUAL_VALUES.contains(value))
    }

    /// How many keypoints it has, if it looks like a box followed by some with their visibility.
    pub(crate) fn apparent_keypoints(&self) -> Option<usize> {
        let (keypoints, []) = self.values[BOX_VALUES..].as_chunks::<3>() else {
            return None;
        };
        let is_labelled = |[.., visibility]: &[f64; 3]| [0.0, 1.0, VISIBLE].contains(visibility);
        keypoints.iter().all(is_labelled).then_some(keypoints.len())
    }

    fn object(&self, size: [u32; 2], keypoints: Option<&Keypoints>) -> Result<Object, String> {
        if size.contains(&0) {
            return Err("it is measured in shares of an image whose size is not known".into());
        }
        let [height, width] = size.map(f64::from);
        let count = self.values.len();
        // One more number is a model's confidence in the box.
        if count > BOX_VALUES + 1 && keypoints.is_none() {
            return self.polygon(width, height);
        }

        let (bbox, rest) = self.values.split_at(BOX_VALUES);
        let [centre_x, box_width] = [bbox[0] * width, bbox[2] * width];
        let [centre_y, box_height] = [bbox[1] * height, bbox[3] * height];
        let mut object = boxed([
            centre_x - box_width / 2.0,
            centre_y - box_height / 2.0,
            centre_x + box_width / 2.0,
            centre_y + box_height / 2.0,
        ]);
        let Some(shape) = keypoints.filter(|_| rest.len() > 1) else {
            return Ok(object);
        };
        if rest.len() != shape.count * shape.values {
            let expected = 1 + BOX_VALUES + shape.count * shape.values;
            return Err(format!(
                "it has {} numbers, and a pose needs {expected}",
                count + 1
            ));
        }
        for keypoint in rest.chunks_exact(shape.values) {
            let [x, y] = [keypoint[0] * width, keypoint[1] * height];
            let is_missing = x < 0.0 || y < 0.0 || (x == 0.0 && y == 0.0);
            let implied = if is_missing { 0.0 } else { VISIBLE };
            let visibility = keypoint.get(2).copied().unwrap_or(implied);
            object
                .keypoints
                .push([x as f32, y as f32, visibility as f32]);
        }
        Ok(object)
    }

    fn polygon(&self, width: f64, height: f64) -> Result<Object, String> {
        if self.values.len() < MIN_POLYGON_VALUES || self.values.len() % 2 == 1 {
            let count = self.values.len() + 1;
            return Err(format!(
                "its {count} numbers are neither a box nor a polygon"
            ));
        }
        let in_pixels = corners(&self.values).flat_map(|[x, y]| [x * width, y * height]);
        let polygon = Vec::from_iter(in_pixels);
        check_coordinates(&polygon)?;
        let mut object = boxed(bounds(corners(&polygon)));
        object.segmentation = Some(Segmentation::Polygons(vec![polygon]));
        Ok(object)
    }
}
