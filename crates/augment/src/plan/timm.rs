//! timm's policies, whose operations and strengths differ from torchvision's.

use super::warps::Sampling;
use super::{Curve, Op, Plan, Projection};
use crate::Error;
use crate::random::Random;
use crate::recipe::{Magnitude, SizeJitter, TimmOperation, TimmOperationKind as Kind};

impl Plan {
    pub(super) fn timm_augment(
        &mut self,
        choices: &[Vec<TimmOperation>],
        draws: u32,
        weights: Option<&[f64]>,
        random: &mut Random,
    ) -> Result<(), Error> {
        let mut weights_left = weights.map(<[f64]>::to_vec);
        for _ in 0..draws {
            let operations = match &mut weights_left {
                None => random.choose(choices),
                Some(weights) => {
                    let drawn = random.weighted(weights);
                    weights[drawn] = 0.0;
                    &choices[drawn]
                }
            };
            for operation in operations {
                self.timm_operation(operation, random)?;
            }
        }
        Ok(())
    }

    pub(super) fn timm_aug_mix(
        &mut self,
        operations: &[TimmOperation],
        alpha: f64,
        width: u32,
        depth: Option<u32>,
        random: &mut Random,
    ) -> Result<(), Error> {
        self.flush_flips();
        let mut chains = Vec::new();
        for weight in random.dirichlet(alpha, width as usize) {
            let start = self.ops.len();
            for _ in 0..depth.unwrap_or_else(|| 1 + random.up_to(2)) {
                self.timm_operation(random.choose(operations), random)?;
            }
            chains.push((weight as f32, self.ops.split_off(start)));
        }
        self.push(Op::Mix {
            chains,
            share: random.beta(alpha) as f32,
        });
        Ok(())
    }

    fn timm_operation(
        &mut self,
        operation: &TimmOperation,
        random: &mut Random,
    ) -> Result<(), Error> {
        if !random.chance(operation.p) {
            return Ok(());
        }
        let magnitude = match operation.magnitude {
            Magnitude::Normal { mean, std } => mean + std * random.normal(),
            Magnitude::Uniform { up_to } => random.uniform([0.0, up_to]),
        };
        let strength = magnitude.clamp(0.0, operation.magnitude_max) / 10.0;
        let signed = random.sign() * strength;
        let interpolation = *random.choose(&operation.interpolations);
        let sampling = Sampling::new(interpolation, &operation.fill);

        let [height, width] = self.shape.size.map(f64::from);
        let shift = signed * operation.translation;
        let shear = signed * 0.3;
        let factor = (strength * 1.8 + 0.1) as f32;
        let increasing_factor = (1.0 + signed * 0.9).max(0.1) as f32;
        let bits = (strength * 4.0) as u32;
        let threshold = (strength * 256.0).trunc().min(256.0) as f32;
        let up_to_one = strength.min(1.0);
        match operation.kind {
            Kind::Rotate => self.rotate(signed * 30.0, None, false, sampling)?,
            Kind::ShearX => self.warp(Projection::shear_x(shear), sampling),
            Kind::ShearY => self.warp(Projection::shear_y(shear), sampling),
            Kind::TranslateX => self.warp(Projection::offset([shift, 0.0]), sampling),
            Kind::TranslateY => self.warp(Projection::offset([0.0, shift]), sampling),
            Kind::TranslateXRel => self.warp(Projection::offset([shift * width, 0.0]), sampling),
            Kind::TranslateYRel => self.warp(Projection::offset([0.0, shift * height]), sampling),

            Kind::Brightness => self.curve(Curve::Brightness(factor)),
            Kind::BrightnessIncreasing => self.curve(Curve::Brightness(increasing_factor)),
            Kind::Contrast => self.curve(Curve::Contrast(factor)),
            Kind::ContrastIncreasing => self.curve(Curve::Contrast(increasing_factor)),
            Kind::Color => self.push(Op::Saturation(factor)),
            Kind::ColorIncreasing => self.push(Op::Saturation(increasing_factor)),
            Kind::Desaturate => self.push(Op::Saturation((0.5 - 0.5 * up_to_one) as f32)),
            Kind::Sharpness => self.push(Op::Sharpness(factor)),
            Kind::SharpnessIncreasing => self.push(Op::Sharpness(increasing_factor)),
            Kind::GaussianBlur => self.push(Op::BoxBlur((0.1 + 1.9 * up_to_one) as f32)),
            Kind::GaussianBlurRand => {
                self.push(Op::BoxBlur(random.uniform([0.1, 2.0 * up_to_one]) as f32))
            }

            Kind::Posterize => self.posterize(bits.min(8)),
            Kind::PosterizeIncreasing => self.posterize(4_u32.saturating_sub(bits)),
            Kind::PosterizeOriginal => self.posterize((4 + bits).min(8)),
            Kind::Solarize => self.curve(Curve::Solarize(threshold)),
            Kind::SolarizeIncreasing => self.curve(Curve::Solarize(256.0 - threshold)),
            Kind::SolarizeAdd => {
                let added = (strength * 110.0).trunc().min(128.0);
                self.curve(Curve::SolarizeAdd(added as f32));
            }
            Kind::AutoContrast => self.curve(Curve::Autocontrast),
            Kind::Equalize => self.equalize(),
            Kind::Invert => self.invert(),
        }
        Ok(())
    }
}

/// What `ResizeKeepRatio` multiplies the height and the width by.
pub(super) fn size_factors(jitter: &SizeJitter, random: &mut Random) -> [f64; 2] {
    let mut scale = 1.0;
    if random.chance(jitter.scale_prob) {
        let drawn = random.uniform(jitter.scale_range);
        scale = if jitter.scales_area {
            1.0 / drawn.sqrt()
        } else {
            drawn
        };
    }
    let aspect = if random.chance(jitter.aspect_prob) {
        random.log_uniform(jitter.aspect_range)
    } else {
        1.0
    };
    [scale / aspect.sqrt(), scale * aspect.sqrt()]
}
