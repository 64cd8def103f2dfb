//! The steps of detection recipes, and the fit to a bucket.
//!
//! torchvision works out some sizes in floats of 32 bits and truncates them, so these do too.

use super::values::colour_changes;
use shardpack_codec::Interpolation;

use super::crops::checked_size;
use super::objects::{Tracked, box_area};
use super::{Op, Padding, Plan};
use crate::Error;
use crate::random::Random;
use crate::recipe::Rounding;
use crate::timing::BEFORE_STEPS;

/// How often `RandomIoUCrop` draws a threshold before it leaves the image as it is. torchvision
/// never gives up, and so may never end.
const MAX_THRESHOLDS: usize = 100;

/// The arguments of `RandomIoUCrop`.
pub(super) struct IouCrop<'a> {
    pub scale: [f64; 2],
    pub aspect_ratio: [f64; 2],
    pub thresholds: &'a [f64],
    pub trials: u32,
}

impl Plan {
    /// Resizes to cover the bucket, and keeps the middle.
    pub fn fit_to_bucket(&mut self, bucket: [u32; 2]) -> Result<(), Error> {
        if bucket.contains(&0) {
            return Err(Error::BadStep {
                step: "buckets".into(),
                reason: format!("each side must be at least 1, not {bucket:?}"),
            });
        }
        self.step = BEFORE_STEPS;
        self.resize_keeping_ratio(bucket, 0.0, [1.0; 2], Interpolation::Bilinear)?;
        self.center_crop(bucket, Padding::default(), Rounding::Even);
        Ok(())
    }

    pub(super) fn letterbox(
        &mut self,
        size: [u32; 2],
        padding: Padding,
        interpolation: Interpolation,
        scale_up: bool,
        center: bool,
    ) -> Result<(), Error> {
        let fits = self.shape.size[0] <= size[0] && self.shape.size[1] <= size[1];
        if scale_up || !fits {
            self.resize_keeping_ratio(size, 1.0, [1.0; 2], interpolation)?;
        }
        if center {
            self.center_crop(size, padding, Rounding::TowardsZero);
        } else {
            self.window([0; 2], size, padding);
        }
        Ok(())
    }

    pub(super) fn scale_jitter(
        &mut self,
        [target_width, target_height]: [u32; 2],
        scale: f64,
        interpolation: Interpolation,
    ) -> Result<(), Error> {
        let [height, width] = self.shape.size.map(f64::from);
        let fitting = (f64::from(target_height) / height).min(f64::from(target_width) / width);
        let factor = fitting as f32 * scale as f32;
        let size = [height, width].map(|length| ((length as f32 * factor) as u64).max(1));
        self.resize(checked_size(size)?, interpolation);
        Ok(())
    }

    pub(super) fn shortest_size(
        &mut self,
        short_side: u32,
        max_size: Option<u32>,
        interpolation: Interpolation,
    ) -> Result<(), Error> {
        let [height, width] = self.shape.size.map(f64::from);
        let mut factor = f64::from(short_side) / height.min(width);
        if let Some(max_size) = max_size {
            factor = factor.min(f64::from(max_size) / height.max(width));
        }
        let size = [height, width].map(|length| ((length * factor) as u64).max(1));
        self.resize(checked_size(size)?, interpolation);
        Ok(())
    }

    pub(super) fn zoom_out(
        &mut self,
        side_range: [f64; 2],
        padding: Padding,
        random: &mut Random,
    ) -> Result<(), Error> {
        let factor = random.uniform(side_range) as f32;
        let before = self.shape.size;
        let size = before.map(|length| ((length as f32 * factor) as u64).max(length.into()));
        let size = checked_size(size)?;
        let start = [0, 1].map(|axis| -i64::from(offset(size[axis] - before[axis], random)));
        self.window(start, size, padding);
        Ok(())
    }

    pub(super) fn iou_crop(&mut self, crop: &IouCrop, random: &mut Random) {
        let Some(objects) = &mut self.objects else {
            return;
        };
        let Some(part) = crop.draw(self.shape.size, objects, random) else {
            return;
        };
        objects.retain(|bbox| part.holds_centre_of(bbox));
        self.window(part.start.map(i64::from), part.size, Padding::default());
    }

    pub(super) fn sanitize_boxes(&mut self, min_size: f64, min_area: f64) {
        let [height, width] = self.shape.size.map(|length| length as f32);
        let Some(objects) = &mut self.objects else {
            return;
        };
        objects.retain(|bbox| {
            let [left, top, right, bottom] = bbox;
            let is_inside = left >= 0.0 && top >= 0.0 && right <= width && bottom <= height;
            let shorter_side = (right - left).min(bottom - top);
            is_inside && f64::from(shorter_side) >= min_size && box_area(bbox) >= min_area
        });
    }

    /// `ranges` are those of brightness, contrast, saturation and hue.
    pub(super) fn photometric_distort(
        &mut self,
        ranges: [[f64; 2]; 4],
        p: f64,
        random: &mut Random,
    ) {
        let draw = |range| random.chance(p).then(|| random.uniform(range));
        let mut changes = colour_changes(ranges.map(draw));
        let has_contrast_last = random.chance(0.5);
        if has_contrast_last {
            changes[1..].rotate_left(1);
        }
        for change in changes.into_iter().flatten() {
            self.push(change);
        }
        if random.chance(p) {
            let mut order = [0, 1, 2];
            random.shuffle(&mut order);
            self.push(Op::PermuteChannels(order));
        }
    }
}

/// A part of an image that a crop may keep.
struct Part {
    start: [u32; 2],
    size: [u32; 2],
}

impl IouCrop<'_> {
    /// `None` leaves the image as it is.
    fn draw(&self, size: [u32; 2], objects: &Tracked, random: &mut Random) -> Option<Part> {
        objects.boxes().next()?;
        for _ in 0..MAX_THRESHOLDS {
            let threshold = *random.choose(self.thresholds);
            if threshold >= 1.0 {
                return None;
            }
            for _ in 0..self.trials {
                let Some(part) = self.trial(size, random) else {
                    continue;
                };
                let mut held = objects.boxes().filter(|&bbox| part.holds_centre_of(bbox));
                if held.any(|bbox| part.intersection_over_union(bbox) >= threshold) {
                    return Some(part);
                }
            }
        }
        None
    }

    /// `None` if the part that is drawn has a shape that is not allowed.
    fn trial(&self, whole: [u32; 2], random: &mut Random) -> Option<Part> {
        let size = whole.map(|length| (f64::from(length) * random.uniform(self.scale)) as u32);
        let aspect_ratio = f64::from(size[1]) / f64::from(size[0]);
        let [least, greatest] = self.aspect_ratio;
        if size.contains(&0) || !(least..=greatest).contains(&aspect_ratio) {
            return None;
        }
        let start = [0, 1].map(|axis| offset(whole[axis] - size[axis], random));
        Some(Part { start, size })
    }
}

impl Part {
    fn bbox(&self) -> [f32; 4] {
        let [top, left] = self.start;
        let [height, width] = self.size;
        [left, top, left + width, top + height].map(|side| side as f32)
    }

    fn holds_centre_of(&self, bbox: [f32; 4]) -> bool {
        let [left, top, right, bottom] = self.bbox();
        let x = (bbox[0] + bbox[2]) / 2.0;
        let y = (bbox[1] + bbox[3]) / 2.0;
        left < x && x < right && top < y && y < bottom
    }

    fn intersection_over_union(&self, bbox: [f32; 4]) -> f64 {
        let own = self.bbox();
        let shared = box_area([
            own[0].max(bbox[0]),
            own[1].max(bbox[1]),
            own[2].min(bbox[2]),
            own[3].min(bbox[3]),
        ]);
        shared / (box_area(own) + box_area(bbox) - shared)
    }
}

/// A whole number below `spare`, or 0. torchvision's detection steps never draw `spare` itself.
fn offset(spare: u32, random: &mut Random) -> u32 {
    random.up_to(spare.saturating_sub(1))
}
