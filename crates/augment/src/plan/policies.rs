//! The operations of `RandAugment`, `TrivialAugmentWide` and `AutoAugment`, at torchvision's
//! strengths.

use super::warps::Sampling;
use super::{Curve, Op, Plan, Projection};
use crate::random::Random;
use crate::{Dtype, Error};

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Invert,
}

/// All but `Invert`, which only `AutoAugment` has.
const DRAWN: [Operation; 14] = {
    use Operation::*;
    [
        Identity,
        ShearX,
        ShearY,
        TranslateX,
        TranslateY,
        Rotate,
        Brightness,
        Color,
        Contrast,
        Sharpness,
        Posterize,
        Solarize,
        AutoContrast,
        Equalize,
    ]
};

/// How strong each operation is at the last magnitude. At the first, most do nothing.
pub(super) struct Policy<'a> {
    shear: f64,
    /// So many pixels, and this share of the side.
    translation: (f64, f64),
    degrees: f64,
    /// How far a factor of colour or sharpness is from 1.
    enhancement: f64,
    bits_dropped: f64,
    bins: u32,
    sampling: Sampling<'a>,
}

impl<'a> Policy<'a> {
    pub fn narrow(bins: u32, sampling: Sampling<'a>) -> Self {
        Self {
            shear: 0.3,
            translation: (0.0, 150.0 / 331.0),
            degrees: 30.0,
            enhancement: 0.9,
            bits_dropped: 4.0,
            bins,
            sampling,
        }
    }

    pub fn wide(bins: u32, sampling: Sampling<'a>) -> Self {
        Self {
            shear: 0.99,
            translation: (32.0, 0.0),
            degrees: 135.0,
            enhancement: 0.99,
            bits_dropped: 6.0,
            bins,
            sampling,
        }
    }
}

impl Plan {
    pub(super) fn any_operation(
        &mut self,
        policy: &Policy,
        bin: u32,
        random: &mut Random,
    ) -> Result<(), Error> {
        self.operation(*random.choose(&DRAWN), policy, bin, random)
    }

    pub(super) fn operation(
        &mut self,
        operation: Operation,
        policy: &Policy,
        bin: u32,
        random: &mut Random,
    ) -> Result<(), Error> {
        // torchvision holds its magnitudes in 32 bits.
        let scaled =
            |max: f64| f64::from((max * f64::from(bin) / f64::from(policy.bins - 1)) as f32);
        let sign = random.sign();
        let shear = sign * scaled(policy.shear);
        let factor = (1.0 + sign * scaled(policy.enhancement)) as f32;
        let [down, right] = self.shape.size.map(|side| {
            let (pixels, share) = policy.translation;
            (sign * scaled(pixels + share * f64::from(side))) as i64
        });
        match operation {
            Operation::Identity => {}
            Operation::ShearX => self.warp(Projection::shear_x(shear), policy.sampling),
            Operation::ShearY => self.warp(Projection::shear_y(shear), policy.sampling),
            Operation::TranslateX => self.shift([right, 0], policy.sampling.fill),
            Operation::TranslateY => self.shift([0, down], policy.sampling.fill),
            Operation::Rotate => {
                self.rotate(sign * scaled(policy.degrees), None, false, policy.sampling)?
            }
            Operation::Brightness => self.curve(Curve::Brightness(factor)),
            Operation::Color => self.push(Op::Saturation(factor)),
            Operation::Contrast => self.curve(Curve::Contrast(factor)),
            Operation::Sharpness => self.push(Op::Sharpness(factor)),
            Operation::Posterize => {
                let dropped = scaled(policy.bits_dropped).round_ties_even() as u32;
                self.posterize(8 - dropped);
            }
            Operation::Solarize => {
                let white = if self.shape.dtype == Dtype::U8 {
                    255.0
                } else {
                    1.0
                };
                self.curve(Curve::Solarize((white - scaled(white)) as f32));
            }
            Operation::AutoContrast => self.curve(Curve::Autocontrast),
            Operation::Equalize => self.equalize(),
            Operation::Invert => self.invert(),
        }
        Ok(())
    }
}
