//! The records of a COCO file.

use serde::{Serialize, Serializer};
use serde_json::Value;
use shardpack_objects::{Object, Segmentation};

#[derive(Serialize)]
pub(super) struct ImageRecord<'a> {
    pub(super) id: Value,
    pub(super) file_name: &'a str,
    pub(super) width: u32,
    pub(super) height: u32,
    /// Not one of COCO's. It tells the splits apart in a file that has several.
    pub(super) split: &'a str,
}

#[derive(Serialize)]
pub(super) struct CategoryRecord<'a> {
    pub(super) id: &'a Value,
    pub(super) name: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub(super) keypoints: &'a [String],
}

#[derive(Serialize)]
pub(super) struct AnnotationRecord<'a> {
    id: u64,
    image_id: &'a Value,
    category_id: &'a Value,
    bbox: [Number; 4],
    area: Number,
    iscrowd: u8,
    segmentation: Mask<'a>,
    #[serde(flatten)]
    pose: Option<Pose>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Mask<'a> {
    Polygons(Vec<Vec<Number>>),
    Rle { size: [u32; 2], counts: &'a [u32] },
}

#[derive(Serialize)]
struct Pose {
    keypoints: Vec<Number>,
    num_keypoints: usize,
}

/// A whole one is written with no fraction.
#[derive(Clone, Copy)]
struct Number(f64);

impl<'a> AnnotationRecord<'a> {
    /// `keypoints` is how many the dataset's objects may have. Scoring wants them of every object.
    pub(super) fn new(
        id: u64,
        image_id: &'a Value,
        category_id: &'a Value,
        object: &'a Object,
        keypoints: usize,
    ) -> Self {
        let [left, top, right, bottom] = object.bbox.map(as_written);
        let bbox = [left, top, rounded(right - left), rounded(bottom - top)];
        Self {
            id,
            image_id,
            category_id,
            bbox: bbox.map(Number),
            area: Number(as_written(object.area)),
            iscrowd: object.is_crowd.into(),
            segmentation: Mask::of(object),
            pose: (keypoints > 0).then(|| Pose::of(object, keypoints)),
        }
    }

    pub(super) fn has_keypoints(&self) -> bool {
        self.pose.as_ref().is_some_and(|it| it.num_keypoints > 0)
    }
}

impl<'a> Mask<'a> {
    fn of(object: &'a Object) -> Self {
        let numbers = |polygon: &Vec<f64>| polygon.iter().copied().map(Number).collect();
        match &object.segmentation {
            Some(Segmentation::Polygons(all)) => Self::Polygons(all.iter().map(numbers).collect()),
            Some(Segmentation::Rle(rle)) => Self::Rle {
                size: rle.size,
                counts: &rle.counts,
            },
            None => Self::Polygons(Vec::new()),
        }
    }
}

impl Pose {
    fn of(object: &Object, count: usize) -> Self {
        let values = object.keypoints.as_flattened().iter();
        let mut keypoints = Vec::from_iter(values.map(|&value| Number(as_written(value))));
        keypoints.resize(3 * count, Number(0.0));
        let is_labelled = |[.., visibility]: &&[f32; 3]| *visibility > 0.0;
        Self {
            keypoints,
            num_keypoints: object.keypoints.iter().filter(is_labelled).count(),
        }
    }
}

/// The shortest decimal that gives this value, such as 473.07 and not 473.070007.
fn as_written(value: f32) -> f64 {
    if value.fract() == 0.0 {
        return value.into();
    }
    value.to_string().parse().unwrap_or(value.into())
}

/// Without the noise that a difference of two decimals has.
fn rounded(value: f64) -> f64 {
    (value * 1e9).round() / 1e9
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = self.0 as i64;
        if whole as f64 == self.0 {
            return serializer.serialize_i64(whole);
        }
        serializer.serialize_f64(self.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_box_has_the_digits_that_it_was_written_with() {
        let object = Object {
            bbox: [473.07, 395.0, 473.07 + 38.65, 395.0 + 28.67].map(|it: f64| it as f32),
            area: 702.1057,
            ..Object::default()
        };
        let id = json!(1);
        let record = json!(AnnotationRecord::new(1, &id, &id, &object, 0));
        assert_eq!(record["bbox"].to_string(), "[473.07,395,38.65,28.67]");
        assert_eq!(record["area"], 702.1057);
        assert_eq!(record.get("keypoints"), None);
    }
}
