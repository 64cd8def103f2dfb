//! What a field says, before its classes have labels.

use shardpack_format::index::ImageRow;
use shardpack_format::manifest::CategoryId;

use crate::object::{ImageId, Object};

/// No image is nearly so large, and the fine grid of polygons still fits in 32 bits.
const MAX_COORDINATE: f64 = 1e8;

/// What annotations must know of the image that they lie on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Image {
    /// Its height and width as it is stored, or zeros if they are not known.
    pub size: [u32; 2],
    /// Its EXIF orientation, from 1 to 8.
    pub orientation: u8,
}

impl From<ImageRow> for Image {
    fn from(row: ImageRow) -> Self {
        let (width, height) = row.size();
        Self {
            size: [height, width],
            orientation: row.orientation(),
        }
    }
}

impl Image {
    /// Whether annotations that state this size were made of the upright image, as far as a size
    /// can tell. The orientations from 5 on swap the sides.
    pub(crate) fn is_upright_at(&self, stated_size: Option<[u32; 2]>) -> bool {
        let [height, width] = self.size;
        self.orientation >= 5 && height != width && stated_size == Some([width, height])
    }
}

#[derive(Default)]
pub(crate) struct Annotations {
    /// The height and width that they say the image has.
    pub(crate) stated_size: Option<[u32; 2]>,
    pub(crate) image_id: Option<ImageId>,
    /// Their labels and category ids are not set.
    pub(crate) objects: Vec<Object>,
    /// One for each object.
    pub(crate) classes: Vec<CategoryId>,
}

impl Annotations {
    /// Boxes that are given without classes all have the class 0.
    pub(crate) fn push(&mut self, object: Object, class: Option<CategoryId>) {
        self.objects.push(object);
        self.classes.push(class.unwrap_or(CategoryId::Number(0)));
    }
}

/// An object with this left, top, right and bottom, and the area of that box.
pub(crate) fn boxed(corners: [f64; 4]) -> Object {
    let [left, top, right, bottom] = corners;
    Object {
        bbox: corners.map(|corner| corner as f32),
        area: ((right - left).max(0.0) * (bottom - top).max(0.0)) as f32,
        ..Object::default()
    }
}

/// The left, top, right and bottom of some points, or zeros if there are none.
pub(crate) fn bounds(mut points: impl Iterator<Item = [f64; 2]>) -> [f64; 4] {
    let [mut left, mut top] = points.next().unwrap_or_default();
    let [mut right, mut bottom] = [left, top];
    for [x, y] in points {
        left = left.min(x);
        top = top.min(y);
        right = right.max(x);
        bottom = bottom.max(y);
    }
    [left, top, right, bottom]
}

/// The corners of a polygon that has x and y in turns.
pub(crate) fn corners(polygon: &[f64]) -> impl Iterator<Item = [f64; 2]> {
    polygon.as_chunks().0.iter().copied()
}

pub(crate) fn check_coordinates(numbers: &[f64]) -> Result<(), String> {
    let is_wrong = |number: &&f64| number.is_nan() || number.abs() > MAX_COORDINATE;
    match numbers.iter().find(is_wrong) {
        Some(number) => Err(format!("{number:e} is not a coordinate")),
        None => Ok(()),
    }
}

/// A height and width, if both are given. Tools write 0 for a side that they do not know.
pub(crate) fn stated_size(height: Option<f64>, width: Option<f64>) -> Option<[u32; 2]> {
    let size = [height?, width?].map(|length| length.round() as u32);
    (!size.contains(&0)).then_some(size)
}

/// The start of a text from a file, quoted, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARACTERS: usize = 40;
    let start: String = text.chars().take(MAX_CHARACTERS).collect();
    let more = if start.len() < text.len() { "…" } else { "" };
    format!("`{}{more}`", shardpack_runtime::printable(start))
}
