//! Takes each step to the method that draws it.

use super::detection::IouCrop;
use super::policies::Policy;
use super::warps::{AffineRanges, Sampling};
use super::{Curve, EraseFill, Op, Padding, Plan, timm};
use crate::random::Random;
use crate::recipe::{Rounding, per_channel};
use crate::{Error, Extension, PaddingMode, Size, Transform};

impl Plan {
    /// Draws a step whose chance, if it has one, has come up.
    pub(super) fn add_certain(
        &mut self,
        transform: &Transform,
        random: &mut Random,
    ) -> Result<(), Error> {
        match *transform {
            Transform::Resize {
                size,
                max_size,
                interpolation,
            } => match size {
                Size::Exact(size) => self.resize(size, interpolation),
                Size::ShortSide(side) => self.resize_short_side(side, max_size, interpolation)?,
            },
            Transform::CenterCrop { size } => {
                self.center_crop(size, Padding::default(), Rounding::Even);
            }
            Transform::RandomCrop {
                size,
                padding,
                pad_if_needed,
            } => {
                self.random_crop(size, padding, pad_if_needed, Padding::default(), random)?;
            }
            Transform::PaddedRandomCrop {
                size,
                padding: sides,
                pad_if_needed,
                ref fill,
                padding_mode,
            } => {
                let padding = Padding::new(fill, padding_mode);
                self.random_crop(size, sides, pad_if_needed, padding, random)?;
            }
            Transform::RandomResizedCrop {
                size,
                scale,
                ratio,
                interpolation,
            } => {
                self.crop_random_part(scale, ratio, random);
                self.resize(size, interpolation);
            }
            Transform::Pad {
                padding,
                ref fill,
                padding_mode,
            } => self.pad(padding, Padding::new(fill, padding_mode))?,
            Transform::RandomHorizontalFlip { .. } => self.flip(1),
            Transform::RandomVerticalFlip { .. } => self.flip(0),

            Transform::RandomRotation {
                degrees,
                interpolation,
                expand,
                center,
                ref fill,
            } => {
                let sampling = Sampling::new(interpolation, fill);
                self.rotate(random.uniform(degrees), center, expand, sampling)?;
            }
            Transform::RandomAffine {
                degrees,
                translate,
                scale,
                shear,
                interpolation,
                ref fill,
                center,
            } => {
                let ranges = AffineRanges {
                    degrees,
                    translate,
                    scale,
                    shear,
                };
                let sampling = Sampling::new(interpolation, fill);
                self.random_affine(&ranges, center, sampling, random);
            }
            Transform::RandomPerspective {
                distortion_scale,
                interpolation,
                ref fill,
                ..
            } => {
                let sampling = Sampling::new(interpolation, fill);
                self.random_perspective(distortion_scale, sampling, random);
            }

            Transform::ColorJitter {
                brightness,
                contrast,
                saturation,
                hue,
            } => {
                self.jitter([brightness, contrast, saturation, hue], random);
            }
            Transform::Grayscale {
                num_output_channels,
            } => self.grey(num_output_channels as usize),
            Transform::RandomGrayscale { .. } => self.grey(self.shape.channels),
            Transform::GaussianBlur { kernel_size, sigma } => {
                let [across, down] = kernel_size;
                self.push(Op::GaussianBlur {
                    sigma: random.uniform(sigma),
                    taps: [down, across],
                });
            }
            Transform::GaussianNoise { mean, sigma, clip } => {
                self.push(Op::Noise {
                    mean: mean as f32,
                    sigma: sigma as f32,
                    clip,
                    seed: random.next(),
                });
            }
            Transform::RandomSolarize { threshold, .. } => {
                self.curve(Curve::Solarize(threshold as f32));
            }
            Transform::RandomPosterize { bits, .. } => self.posterize(bits),
            Transform::RandomInvert { .. } => self.invert(),
            Transform::RandomEqualize { .. } => self.equalize(),
            Transform::RandomAutocontrast { .. } => self.curve(Curve::Autocontrast),
            Transform::RandomAdjustSharpness {
                sharpness_factor, ..
            } => {
                self.push(Op::Sharpness(sharpness_factor as f32));
            }

            Transform::RandAugment {
                num_ops,
                magnitude,
                num_magnitude_bins,
                interpolation,
                ref fill,
            } => {
                let policy = Policy::narrow(num_magnitude_bins, Sampling::new(interpolation, fill));
                for _ in 0..num_ops {
                    self.any_operation(&policy, magnitude, random)?;
                }
            }
            Transform::TrivialAugmentWide {
                num_magnitude_bins,
                interpolation,
                ref fill,
            } => {
                let policy = Policy::wide(num_magnitude_bins, Sampling::new(interpolation, fill));
                let magnitude = random.up_to(num_magnitude_bins - 1);
                self.any_operation(&policy, magnitude, random)?;
            }
            Transform::AutoAugment {
                policy,
                interpolation,
                ref fill,
            } => {
                self.auto_augment(policy, Sampling::new(interpolation, fill), random)?;
            }
            Transform::RandomErasing {
                scale,
                ratio,
                ref value,
                ..
            } => {
                // The seed is drawn whether or not it is used.
                let seed = random.next();
                let fill = match value {
                    Some(value) => EraseFill::Colour(per_channel(value)),
                    None => EraseFill::Noise { seed },
                };
                self.erase(scale, ratio, fill, random);
            }

            Transform::ScaleJitter {
                target_size,
                scale_range,
                interpolation,
            } => {
                self.scale_jitter(target_size, random.uniform(scale_range), interpolation)?;
            }
            Transform::RandomShortestSize {
                ref min_size,
                max_size,
                interpolation,
            } => {
                self.shortest_size(*random.choose(min_size), max_size, interpolation)?;
            }
            Transform::RandomIoUCrop {
                min_scale,
                max_scale,
                min_aspect_ratio,
                max_aspect_ratio,
                ref sampler_options,
                trials,
            } => {
                let crop = IouCrop {
                    scale: [min_scale, max_scale],
                    aspect_ratio: [min_aspect_ratio, max_aspect_ratio],
                    thresholds: sampler_options,
                    trials,
                };
                self.iou_crop(&crop, random);
            }
            Transform::RandomZoomOut {
                ref fill,
                side_range,
                ..
            } => {
                self.zoom_out(
                    side_range,
                    Padding::new(fill, PaddingMode::Constant),
                    random,
                )?;
            }
            Transform::RandomPhotometricDistort {
                brightness,
                contrast,
                saturation,
                hue,
                p,
            } => {
                self.photometric_distort([brightness, contrast, saturation, hue], p, random);
            }
            Transform::SanitizeBoundingBoxes { min_size, min_area } => {
                self.sanitize_boxes(min_size, min_area);
            }
            Transform::Letterbox {
                size,
                ref fill,
                interpolation,
                scale_up,
                center,
            } => {
                let padding = Padding::new(fill, PaddingMode::Constant);
                self.letterbox(size, padding, interpolation, scale_up, center)?;
            }

            Transform::Normalize { ref mean, ref std } => self.normalize(mean, std),
            Transform::ToTensor => self.add_to_tensor(),
            Transform::ToDtype { dtype, scale } => self.convert(dtype, scale),
            Transform::Extension { ref step } => self.add_extension(step, random)?,

            Transform::Compose { .. }
            | Transform::RandomApply { .. }
            | Transform::RandomChoice { .. }
            | Transform::RandomOrder { .. }
            | Transform::Views { .. }
            | Transform::MixUp { .. }
            | Transform::CutMix { .. } => {
                unreachable!("a program holds only the steps for a sample")
            }
        }
        Ok(())
    }

    fn add_extension(&mut self, step: &Extension, random: &mut Random) -> Result<(), Error> {
        match *step {
            Extension::ToForm { form } => self.convert_form(form),
            Extension::MaybeToTensor if self.form.is_tensor() => {}
            Extension::MaybeToTensor => self.add_to_tensor(),
            Extension::ToRgb => self.shape.channels = 3,
            Extension::ClampBoundingBoxes => {
                if let Some(objects) = &mut self.objects {
                    objects.cut_to_image();
                }
            }
            Extension::CenterCropOrPad {
                size,
                ref fill,
                padding_mode,
                rounding,
            } => {
                self.center_crop(size, Padding::new(fill, padding_mode), rounding);
            }
            Extension::RandomResize {
                min_size,
                max_size,
                interpolation,
            } => {
                let side = min_size + random.up_to(max_size - min_size - 1);
                self.resize_short_side(side, None, interpolation)?;
            }
            Extension::ResizeKeepRatio {
                size,
                longest,
                interpolation,
                ref jitter,
            } => {
                let factors = timm::size_factors(jitter, random);
                self.resize_keeping_ratio(size, longest, factors, interpolation)?;
            }
            Extension::TimmAugment {
                ref choices,
                draws,
                ref weights,
            } => {
                self.timm_augment(choices, draws, weights.as_deref(), random)?;
            }
            Extension::TimmAugMix {
                ref operations,
                alpha,
                width,
                depth,
            } => {
                self.timm_aug_mix(operations, alpha, width, depth, random)?;
            }
            Extension::TimmErasing {
                scale,
                ratio,
                count,
                mode,
                ..
            } => {
                self.erase_several(scale, ratio, count, mode, random);
            }
            Extension::Hosted | Extension::TimmMixup(_) => {
                unreachable!("these are not drawn for a sample")
            }
        }
        Ok(())
    }
}
