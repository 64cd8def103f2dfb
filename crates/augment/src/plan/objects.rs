//! Boxes, keypoints and areas, which move while a plan is drawn, since some steps depend on where
//! they are.
//!
//! No flip is put off here: coordinates are always those of the image as the steps so far leave it.
//! Points are x first, while sizes and axes are vertical first.

use std::sync::Arc;

use shardpack_codec::Orientation;
use shardpack_objects::{ImageId, Object, Objects};

use super::Projection;

const NOT_LABELLED: [f32; 3] = [0.0; 3];

/// The objects that are still on the image.
#[derive(Clone, Debug)]
pub(crate) struct Tracked {
    size: [u32; 2],
    items: Vec<Item>,
    image_id: Option<ImageId>,
    mirrored_keypoints: Arc<[usize]>,
}

#[derive(Clone, Debug)]
struct Item {
    /// Its position among the objects that the plan started with.
    row: usize,
    /// Without its segmentation.
    object: Object,
}

impl Tracked {
    pub fn new(objects: &Objects) -> Self {
        let mut items = Vec::with_capacity(objects.items.len());
        for (row, object) in objects.items.iter().enumerate() {
            let object = Object {
                keypoints: object.keypoints.clone(),
                segmentation: None,
                ..*object
            };
            items.push(Item { row, object });
        }
        Self {
            size: objects.size,
            items,
            image_id: objects.image_id.clone(),
            mirrored_keypoints: Arc::clone(&objects.mirrored_keypoints),
        }
    }

    pub fn to_objects(&self) -> Objects {
        Objects {
            size: self.size,
            image_id: self.image_id.clone(),
            items: self.items.iter().map(|item| item.object.clone()).collect(),
            mirrored_keypoints: Arc::clone(&self.mirrored_keypoints),
            bitmaps: None,
        }
    }

    /// Each one's position among the objects that the plan started with.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.items.iter().map(|item| item.row)
    }

    pub(super) fn boxes(&self) -> impl Iterator<Item = [f32; 4]> {
        self.items.iter().map(|item| item.object.bbox)
    }

    /// Drops the objects whose boxes fail a test.
    pub(super) fn retain(&mut self, is_kept: impl Fn([f32; 4]) -> bool) {
        self.items.retain(|item| is_kept(item.object.bbox));
    }

    /// Turns them as an EXIF orientation turns their image upright.
    pub fn turn(&mut self, orientation: &Orientation) {
        if orientation.transposes {
            self.size.reverse();
            for Item { object, .. } in &mut self.items {
                object.bbox.swap(0, 1);
                object.bbox.swap(2, 3);
                for keypoint in &mut object.keypoints {
                    keypoint.swap(0, 1);
                }
            }
            self.swap_left_and_right();
        }
        for axis in 0..2 {
            if orientation.mirrors[axis] {
                self.flip(axis);
            }
        }
    }

    pub(super) fn flip(&mut self, axis: usize) {
        self.scale_and_shift(axis, -1.0, self.size[axis].into());
        self.swap_left_and_right();
    }

    pub(super) fn resize(&mut self, to: [u32; 2]) {
        for (axis, length) in to.into_iter().enumerate() {
            let factor = f64::from(length) / f64::from(self.size[axis]);
            self.scale_and_shift(axis, factor, 0.0);
        }
        self.size = to;
    }

    pub(super) fn window(&mut self, start: [i64; 2], size: [u32; 2]) {
        for (axis, start) in start.into_iter().enumerate() {
            self.scale_and_shift(axis, 1.0, -start as f64);
        }
        self.size = size;
        self.cut_to_image();
    }

    /// Each box becomes the one around its four corners, as in torchvision.
    pub(super) fn warp(&mut self, projection: &Projection, size: [u32; 2]) {
        self.retain(|bbox| box_area(bbox) > 0.0);
        let forwards = projection.inverse();
        for Item { object, .. } in &mut self.items {
            let corners = corners(object.bbox.map(f64::from));
            if forwards.keeps_finite(corners) {
                let moved = corners.map(|corner| forwards.apply(corner));
                object.area *= (enclosed_area(moved) / box_area(object.bbox)) as f32;
                object.bbox = box_around(moved).map(|side| side as f32);
            } else {
                // An extreme perspective has torn it apart, and it may show anywhere.
                object.bbox = [0.0, 0.0, size[1] as f32, size[0] as f32];
            }
            for keypoint in &mut object.keypoints {
                move_keypoint(keypoint, |point| forwards.apply(point));
            }
        }
        self.size = size;
        self.cut_to_image();
    }

    /// Cuts off what lies outside the image, and drops the objects of which nothing is left.
    pub(super) fn cut_to_image(&mut self) {
        let [height, width] = self.size.map(|length| length as f32);
        self.items.retain_mut(|Item { object, .. }| {
            let whole = box_area(object.bbox);
            for (side, limit) in object.bbox.iter_mut().zip([width, height, width, height]) {
                *side = side.clamp(0.0, limit);
            }
            let shown = box_area(object.bbox);
            object.area *= (shown / whole) as f32;
            for keypoint in &mut object.keypoints {
                let [x, y, _] = *keypoint;
                if !(0.0..=width).contains(&x) || !(0.0..=height).contains(&y) {
                    *keypoint = NOT_LABELLED;
                }
            }
            shown > 0.0
        });
    }

    fn scale_and_shift(&mut self, axis: usize, factor: f64, shift: f64) {
        let coordinate = 1 - axis;
        let moved = |value: f64| value * factor + shift;
        for Item { object, .. } in &mut self.items {
            for side in [coordinate, coordinate + 2] {
                object.bbox[side] = moved(object.bbox[side].into()) as f32;
            }
            if factor < 0.0 {
                object.bbox.swap(coordinate, coordinate + 2);
            }
            object.area *= factor.abs() as f32;
            for keypoint in &mut object.keypoints {
                move_keypoint(keypoint, |mut point| {
                    point[coordinate] = moved(point[coordinate]);
                    point
                });
            }
        }
    }

    /// What was a left eye is a right one in a mirror image.
    fn swap_left_and_right(&mut self) {
        for Item { object, .. } in &mut self.items {
            let before = object.keypoints.clone();
            for (keypoint, &other) in object.keypoints.iter_mut().zip(&*self.mirrored_keypoints) {
                *keypoint = before.get(other).copied().unwrap_or(NOT_LABELLED);
            }
        }
    }
}

fn move_keypoint(keypoint: &mut [f32; 3], map: impl Fn([f64; 2]) -> [f64; 2]) {
    let [x, y, visibility] = *keypoint;
    if visibility == 0.0 {
        *keypoint = NOT_LABELLED;
        return;
    }
    let [x, y] = map([x.into(), y.into()]);
    *keypoint = [x as f32, y as f32, visibility];
}

/// It is 0 for a box that is inside out.
pub(super) fn box_area([left, top, right, bottom]: [f32; 4]) -> f64 {
    f64::from((right - left).max(0.0)) * f64::from((bottom - top).max(0.0))
}

/// Clockwise from the top left.
pub(crate) fn corners([left, top, right, bottom]: [f64; 4]) -> [[f64; 2]; 4] {
    [[left, top], [right, top], [right, bottom], [left, bottom]]
}

/// Left, top, right and bottom.
pub(crate) fn box_around(points: [[f64; 2]; 4]) -> [f64; 4] {
    let least = |values: [f64; 4]| values.into_iter().fold(f64::MAX, f64::min);
    let greatest = |values: [f64; 4]| values.into_iter().fold(f64::MIN, f64::max);
    let across = points.map(|[x, _]| x);
    let down = points.map(|[_, y]| y);
    [least(across), least(down), greatest(across), greatest(down)]
}

/// Half the cross product of the diagonals.
fn enclosed_area([first, second, third, fourth]: [[f64; 2]; 4]) -> f64 {
    let falling = [third[0] - first[0], third[1] - first[1]];
    let rising = [fourth[0] - second[0], fourth[1] - second[1]];
    (falling[0] * rising[1] - falling[1] * rising[0]).abs() / 2.0
}
