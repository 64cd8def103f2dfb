//! Rotations, affine steps and perspectives.

use shardpack_codec::Interpolation;

use super::crops::checked_size;
use super::projection::Affine;
use super::{Op, Padding, Plan, Projection, Warp, box_around, corners};
use crate::random::Random;
use crate::recipe::per_channel;
use crate::{Error, PaddingMode};

/// How a warp gets the values between pixels, and outside the image.
#[derive(Clone, Copy)]
pub(super) struct Sampling<'a> {
    pub interpolation: Interpolation,
    pub fill: &'a [f32],
}

impl<'a> Sampling<'a> {
    pub fn new(interpolation: Interpolation, fill: &'a [f32]) -> Self {
        Self {
            interpolation,
            fill,
        }
    }
}

/// The arguments of `RandomAffine`.
pub(super) struct AffineRanges {
    pub degrees: [f64; 2],
    pub translate: [f64; 2],
    pub scale: [f64; 2],
    pub shear: [f64; 4],
}

impl Plan {
    pub(super) fn warp(&mut self, projection: Projection, sampling: Sampling) {
        self.warp_to(self.shape.size, projection, sampling);
    }

    /// Moves the picture right and down by whole pixels.
    pub(super) fn shift(&mut self, [right, down]: [i64; 2], fill: &[f32]) {
        let padding = Padding::new(fill, PaddingMode::Constant);
        self.unreported_window([-down, -right], self.shape.size, padding);
    }

    pub(super) fn rotate(
        &mut self,
        degrees: f64,
        center: Option<[f64; 2]>,
        expand: bool,
        sampling: Sampling,
    ) -> Result<(), Error> {
        let middle = self.middle();
        let rotation = Projection::rotation(degrees, center.unwrap_or(middle));
        if !expand {
            self.warp(rotation, sampling);
            return Ok(());
        }
        let [height, width] = self.shape.size;
        let size = if center.is_none() && degrees.rem_euclid(180.0) == 90.0 {
            [width, height]
        } else {
            checked_size(bounding_size(&rotation, self.shape.size))?
        };
        shardpack_codec::Error::unless_within_limit(size[1].into(), size[0].into())?;
        let new_middle = [size[1], size[0]].map(|length| f64::from(length) / 2.0);
        let centred = rotation.showing(rotation.apply(middle), new_middle);
        self.warp_to(size, centred, sampling);
        Ok(())
    }

    pub(super) fn random_affine(
        &mut self,
        ranges: &AffineRanges,
        center: Option<[f64; 2]>,
        sampling: Sampling,
        random: &mut Random,
    ) {
        let angle = random.uniform(ranges.degrees);
        let shift = [0, 1].map(|axis| {
            let max = ranges.translate[axis] * f64::from(self.shape.size[1 - axis]);
            random.uniform([-max, max]).round_ties_even()
        });
        let scale = random.uniform(ranges.scale);
        let shear = [0, 2].map(|at| random.uniform([ranges.shear[at], ranges.shear[at + 1]]));
        let affine = Affine {
            center: center.unwrap_or(self.middle()),
            angle,
            shift,
            scale,
            shear,
        };
        self.warp(Projection::affine(&affine), sampling);
    }

    pub(super) fn random_perspective(
        &mut self,
        distortion: f64,
        sampling: Sampling,
        random: &mut Random,
    ) {
        let sides = [self.shape.size[1], self.shape.size[0]];
        let far = sides.map(|length| f64::from(length - 1));
        let corners = [[false, false], [true, false], [true, true], [false, true]].map(|is_far| {
            [0, 1].map(|axis| {
                let max_inwards = (distortion * f64::from(sides[axis] / 2)) as u32;
                let inwards = f64::from(random.up_to(max_inwards));
                if is_far[axis] {
                    far[axis] - inwards
                } else {
                    inwards
                }
            })
        });
        self.warp(Projection::perspective(far, corners), sampling);
    }

    fn warp_to(&mut self, size: [u32; 2], projection: Projection, sampling: Sampling) {
        self.flush_flips();
        let fill = match sampling.fill {
            [] => None,
            values => Some(per_channel(values)),
        };
        self.push(Op::Warp(Warp {
            projection,
            size,
            interpolation: sampling.interpolation,
            fill,
        }));
        self.shape.size = size;
        if let Some(objects) = &mut self.objects {
            objects.warp(&projection, size);
        }
    }

    fn middle(&self) -> [f64; 2] {
        [self.shape.size[1], self.shape.size[0]].map(|length| f64::from(length) / 2.0)
    }
}

/// The height and width of the whole pixels that hold an image of `size` after an affine map.
fn bounding_size(map: &Projection, size: [u32; 2]) -> [u64; 2] {
    let [height, width] = size.map(f64::from);
    let corners = corners([0.0, 0.0, width, height]);
    let [left, top, right, bottom] = box_around(corners.map(|corner| map.apply(corner)));
    [(top, bottom), (left, right)].map(|(min, max)| (max.ceil() - min.floor()).max(1.0) as u64)
}
