//! Reads the objects in a sample's JSON.

use std::collections::HashMap;

use shardpack_runtime::to_text;

use super::document::{Document, Record, records};
use super::values;
use crate::annotations::{Annotations, bounds, boxed, corners};
use crate::object::{Object, Segmentation};

/// `None` if it has no list of objects, not even an empty one, and does not name its image.
/// `size` is the image's height and width.
pub(crate) fn read(json: &[u8], size: [u32; 2]) -> Result<Option<Annotations>, String> {
    let text = &*to_text(json);
    let mut document = Document::parse(text)?;
    let image = document.image()?;
    let mut found = Annotations {
        image_id: image.id.map(values::image_id),
        ..Annotations::default()
    };
    let poses = records(document.keypoints)?;
    let listed = match document.annotations.take() {
        Some(annotations) => Some(annotations),
        None => document.table(text)?,
    };
    if listed.is_none() && poses.is_none() {
        return Ok(found.image_id.is_some().then_some(found));
    }

    found.stated_size = image.size();
    let listed = with_poses(listed.unwrap_or_default(), poses.unwrap_or_default());
    found.objects.reserve_exact(listed.len());
    found.classes.reserve_exact(listed.len());
    for (at, record) in listed.iter().enumerate() {
        let numbered = |cause| format!("annotation {}: {cause}", at + 1);
        let class = record.class().map(values::category_id).transpose();
        found.push(
            object(record, size).map_err(numbered)?,
            class.map_err(numbered)?,
        );
        if found.image_id.is_none() {
            found.image_id = record.image_id.map(values::image_id);
        }
    }
    Ok(Some(found))
}

/// COCO's file of keypoints has its people again, under the ids that they have as instances.
fn with_poses<'a>(mut records: Vec<Record<'a>>, poses: Vec<Record<'a>>) -> Vec<Record<'a>> {
    if poses.is_empty() {
        return records;
    }
    // Where there are no ids, the same box stands for the same object.
    let identity = |record: &Record<'a>| {
        let id = record.id.or(record.bbox)?.get();
        Some((id, record.category_id?.get()))
    };
    let mut positions = HashMap::new();
    for (at, record) in records.iter().enumerate() {
        if let Some(identity) = identity(record) {
            positions.insert(identity, at);
        }
    }
    for pose in poses {
        match identity(&pose).and_then(|identity| positions.remove(&identity)) {
            Some(at) => records[at].keypoints = pose.keypoints.or(records[at].keypoints),
            None => records.push(pose),
        }
    }
    records
}

fn object(record: &Record<'_>, size: [u32; 2]) -> Result<Object, String> {
    let segmentation = record.segmentation.map(values::segmentation).transpose()?;
    let segmentation = segmentation.flatten();
    let keypoints = record.keypoints.map(values::keypoints).transpose()?;
    let keypoints = keypoints.unwrap_or_default();
    let mut object = match stated_box(record, size)? {
        Some(corners) => boxed(corners),
        None => boxed(enclosing_box(segmentation.as_ref(), &keypoints)?),
    };
    if let Some(area) = record.area {
        object.area = values::area(area)? as f32;
    }
    if let Some(flag) = record.iscrowd {
        object.is_crowd = values::is_crowd(flag)?;
    }
    let narrow = |keypoint: &[f64; 3]| keypoint.map(|number| number as f32);
    object.keypoints = keypoints.iter().map(narrow).collect();
    object.segmentation = segmentation;
    Ok(object)
}

/// Left, top, right and bottom.
fn stated_box(record: &Record<'_>, size: [u32; 2]) -> Result<Option<[f64; 4]>, String> {
    if let Some(bbox) = record.bbox.filter(|bbox| !values::is_empty_list(bbox)) {
        let [left, top, width, height] = values::bbox(bbox)?;
        return Ok(Some([left, top, left + width, top + height]));
    }
    if let Some(shares) = record.corner_shares {
        let [left, top, right, bottom] = values::bbox(shares)?;
        let [height, width] = size.map(f64::from);
        return Ok(Some([
            left * width,
            top * height,
            right * width,
            bottom * height,
        ]));
    }
    record.corners().map(values::coordinates).transpose()
}

fn enclosing_box(mask: Option<&Segmentation>, keypoints: &[[f64; 3]]) -> Result<[f64; 4], String> {
    match mask {
        Some(Segmentation::Rle(rle)) => Ok(rle.bounds()),
        Some(Segmentation::Polygons(polygons)) => {
            Ok(bounds(polygons.iter().flat_map(|polygon| corners(polygon))))
        }
        None if keypoints.is_empty() => Err("it has no bbox".into()),
        None => {
            let labelled = keypoints
                .iter()
                .filter(|[.., visibility]| *visibility > 0.0);
            Ok(bounds(labelled.map(|&[x, y, _]| [x, y])))
        }
    }
}
