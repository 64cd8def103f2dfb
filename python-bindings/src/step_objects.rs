//! Objects on their way to a Python step, and back.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use shardpack_objects::{Object, Objects};

use crate::arrays::copied;
use crate::objects;

/// Gives `shardpack.Objects`, and whether any keypoint has a twin on the other side of a body. The
/// bitmaps are taken away.
pub(crate) fn to_python(
    py: Python<'_>,
    objects: &mut Objects,
) -> PyResult<(objects::Objects, bool)> {
    let bitmaps = objects.bitmaps.take();
    let given = Objects {
        bitmaps,
        ..objects.clone()
    };
    let mut twins = objects.mirrored_keypoints.iter().enumerate();
    let has_sides = twins.any(|(keypoint, &twin)| keypoint != twin);
    Ok((objects::Objects::new(py, given)?, has_sides))
}

/// A `shardpack._recipes.targets.StepObjects`, whose arrays are contiguous and have the same number
/// of rows.
#[derive(FromPyObject)]
pub(crate) struct MovedObjects<'py> {
    size: [u32; 2],
    /// Each one's position among those that the step was given.
    rows: PyReadonlyArray1<'py, i64>,
    boxes: PyReadonlyArray2<'py, f32>,
    labels: PyReadonlyArray1<'py, i64>,
    iscrowd: PyReadonlyArray1<'py, bool>,
    areas: PyReadonlyArray1<'py, f32>,
    keypoints: Option<Bound<'py, PyAny>>,
    masks: Option<Bound<'py, PyAny>>,
}

impl MovedObjects<'_> {
    pub(crate) fn into_objects(self, before: Objects) -> PyResult<Objects> {
        let boxes = self.boxes.as_slice()?.as_chunks().0;
        let mut items = Vec::new();
        for (at, &row) in self.rows.as_slice()?.iter().enumerate() {
            items.push(Object {
                bbox: boxes[at],
                label: self.labels.as_slice()?[at] as u32,
                is_crowd: self.iscrowd.as_slice()?[at],
                area: self.areas.as_slice()?[at],
                ..before.items[row as usize].clone()
            });
        }
        if let Some(keypoints) = &self.keypoints {
            let ([_, count, _], values) = copied::<f32>(keypoints)?;
            for (item, keypoints) in items.iter_mut().zip(values.as_chunks().0.chunks(count)) {
                item.keypoints = keypoints.to_vec();
            }
        }
        let bitmaps = self.masks.as_ref().map(copied::<u8>).transpose()?;
        Ok(Objects {
            size: self.size,
            items,
            bitmaps: bitmaps.map(|(_, values)| values),
            ..before
        })
    }
}
