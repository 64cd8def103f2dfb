//! Crops, padding and resizes.

use shardpack_codec::Interpolation;

use super::{Op, Padding, Plan, Resize, Window};
use crate::random::Random;
use crate::recipe::Rounding;
use crate::{Error, PaddingMode};

/// How often `RandomResizedCrop` draws before it takes the middle.
const CROP_TRIES: usize = 10;

impl Plan {
    pub(super) fn resize(&mut self, to: [u32; 2], interpolation: Interpolation) {
        if to != self.shape.size {
            self.push(Op::Resize(Resize {
                to,
                interpolation,
                mirrored: self.mirrored,
            }));
            self.shape.size = to;
            if let Some(objects) = &mut self.objects {
                objects.resize(to);
            }
        }
    }

    pub(super) fn resize_short_side(
        &mut self,
        side: u32,
        max_size: Option<u32>,
        interpolation: Interpolation,
    ) -> Result<(), Error> {
        let [height, width] = self.shape.size.map(u64::from);
        let mut short = u64::from(side);
        let mut long = short * height.max(width) / height.min(width);
        if let Some(max) = max_size.map(u64::from)
            && long > max
        {
            short = (max * short / long).max(1);
            long = max;
        }
        let size = if width <= height {
            [long, short]
        } else {
            [short, long]
        };
        self.resize(checked_size(size)?, interpolation);
        Ok(())
    }

    /// Covers `size` for a `longest` of 0 and fits into it for 1, and then multiplies each side by
    /// its factor.
    pub(super) fn resize_keeping_ratio(
        &mut self,
        size: [u32; 2],
        longest: f64,
        factors: [f64; 2],
        interpolation: Interpolation,
    ) -> Result<(), Error> {
        let from = self.shape.size.map(f64::from);
        let [down, across] = [0, 1].map(|axis| from[axis] / f64::from(size[axis]));
        let ratio = down.max(across) * longest + down.min(across) * (1.0 - longest);
        let to = [0, 1].map(|axis| {
            let length = from[axis] * factors[axis] / ratio;
            length.round_ties_even().max(1.0) as u64
        });
        self.resize(checked_size(to)?, interpolation);
        Ok(())
    }

    pub(super) fn center_crop(&mut self, size: [u32; 2], padding: Padding, rounding: Rounding) {
        let start = [0, 1].map(|axis| {
            let spare = i64::from(self.shape.size[axis]) - i64::from(size[axis]);
            match rounding {
                Rounding::Even if spare > 0 => (spare as f64 / 2.0).round_ties_even() as i64,
                Rounding::Even | Rounding::TowardsZero => spare / 2,
                Rounding::Down => spare.div_euclid(2),
            }
        });
        self.window(start, size, padding);
    }

    pub(super) fn random_crop(
        &mut self,
        size: [u32; 2],
        [left, top, right, bottom]: [u32; 4],
        pad_if_needed: bool,
        padding: Padding,
        random: &mut Random,
    ) -> Result<(), Error> {
        let padded = [
            self.shape.size[0] + top + bottom,
            self.shape.size[1] + left + right,
        ];
        if !pad_if_needed && (padded[0] < size[0] || padded[1] < size[1]) {
            let [height, width] = size;
            let need = format!(
                "a RandomCrop {height} high and {width} wide: put a Resize first, or set pad_if_needed"
            );
            return Err(Error::TooSmall {
                found: padded,
                need,
            });
        }
        let start = [0, 1].map(|axis| {
            // torchvision adds the whole shortfall to both sides.
            let before = [top, left][axis] + size[axis].saturating_sub(padded[axis]);
            i64::from(random.up_to(padded[axis].abs_diff(size[axis]))) - i64::from(before)
        });
        self.window(start, size, padding);
        Ok(())
    }

    /// The crop of `RandomResizedCrop`.
    pub(super) fn crop_random_part(
        &mut self,
        scale: [f64; 2],
        ratio: [f64; 2],
        random: &mut Random,
    ) {
        let size = self.shape.size;
        let [height, width] = size.map(f64::from);
        for _ in 0..CROP_TRIES {
            let area = height * width * random.uniform(scale);
            let aspect = random.log_uniform(ratio);
            let part =
                [area / aspect, area * aspect].map(|square| square.sqrt().round_ties_even() as u32);
            if (0..2).all(|axis| (1..=size[axis]).contains(&part[axis])) {
                let start = [0, 1].map(|axis| random.up_to(size[axis] - part[axis]).into());
                return self.window(start, part, Padding::default());
            }
        }
        let part = [height.min(width / ratio[0]), width.min(height * ratio[1])];
        let part = part.map(|length| (length.round_ties_even() as u32).max(1));
        self.center_crop(part, Padding::default(), Rounding::Down);
    }

    /// Negative sides are cut off first, so that a mirror shows only what is left. Only PyTorch's
    /// reflection does both at once.
    pub(super) fn pad(&mut self, sides: [i32; 4], padding: Padding) -> Result<(), Error> {
        let parts = if self.is_tensor() && padding.mode == PaddingMode::Reflect {
            [[0; 4], sides]
        } else {
            [sides.map(|side| side.min(0)), sides.map(|side| side.max(0))]
        };
        for part in parts {
            let [left, top, right, bottom] = part.map(i64::from);
            let [height, width] = self.shape.size.map(i64::from);
            let size = [height + top + bottom, width + left + right];
            if size.iter().any(|&length| length < 1) {
                let need = format!("a Pad of {sides:?}, which leaves nothing: put a Resize first");
                return Err(Error::TooSmall {
                    found: self.shape.size,
                    need,
                });
            }
            let size = checked_size(size.map(i64::unsigned_abs))?;
            self.window([-top, -left], size, padding);
        }
        Ok(())
    }

    /// `start` counts from the corner that the flips so far have put at the top left.
    pub(super) fn window(&mut self, start: [i64; 2], size: [u32; 2], padding: Padding) {
        for axis in 0..2 {
            let (origin, length) = self.shown[axis];
            let pixel = length / f64::from(self.shape.size[axis]);
            let start = self.unflipped(start, size, self.flipped)[axis];
            self.shown[axis] = (origin + start as f64 * pixel, f64::from(size[axis]) * pixel);
        }
        self.unreported_window(start, size, padding);
    }

    /// As [`Self::window`], for a step that is no crop to its user.
    pub(super) fn unreported_window(&mut self, start: [i64; 2], size: [u32; 2], padding: Padding) {
        if start != [0; 2] || size != self.shape.size {
            if let Some(objects) = &mut self.objects {
                objects.window(start, size);
            }
            let start = self.unflipped(start, size, self.mirrored);
            self.push(Op::Window(Window {
                start,
                size,
                padding,
            }));
            self.shape.size = size;
        }
    }

    /// Where a window starts before these axes are reversed.
    fn unflipped(&self, start: [i64; 2], size: [u32; 2], axes: [bool; 2]) -> [i64; 2] {
        [0, 1].map(|axis| {
            let spare = i64::from(self.shape.size[axis]) - i64::from(size[axis]);
            if axes[axis] {
                spare - start[axis]
            } else {
                start[axis]
            }
        })
    }
}

/// Only the part of a size that later crops keep is ever made, so just its sides are limited here.
pub(super) fn checked_size([height, width]: [u64; 2]) -> Result<[u32; 2], Error> {
    if height.max(width) > shardpack_codec::MAX_PIXELS {
        return Err(shardpack_codec::Error::TooLarge { width, height }.into());
    }
    Ok([height as u32, width as u32])
}
