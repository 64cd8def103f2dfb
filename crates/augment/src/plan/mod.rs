//! Turns steps, an image's size and random draws into operations. No pixels are involved, so sizes are known before
//! anything is allocated, and a mask can follow its image.
//!
//! Pairs are vertical first: height and width, or top and left. Flips are put off to the end, where they cost
//! nothing, so the crops that follow one are mirrored.

mod auto_augment;
mod crops;
mod erasing;
mod op;
mod policies;
mod projection;
mod timm;
mod values;
mod warps;

pub(crate) use op::{Curve, Filler, Line, Op, Padding, Planned, Resize, Warp, Window};
pub(crate) use projection::Projection;

use self::policies::Policy;
use self::warps::Sampling;
use crate::random::Random;
use crate::recipe::{Rounding, per_channel};
use crate::{Dtype, Error, Extension, Form, Outline, PaddingMode, Shape, Size, Transform};

/// What the crops, resizes and flips of a recipe did to one image. Other steps that move pixels are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// The top, left, height and width of the part of the upright source that is shown, to the nearest pixel.
    /// Padding takes it past the source's edges.
    pub crop: [i32; 4],
    /// Whether that part was then flipped horizontally, and vertically.
    pub flips: [bool; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub ops: Vec<Planned>,
    /// The image after the operations.
    pub shape: Shape,
    pub form: Form,
    /// The axes to reverse after the operations.
    pub mirrored: [bool; 2],
    /// The axes that are reversed in the end, whether or not an operation has done it.
    flipped: [bool; 2],
    /// The start and length, on each axis, of the part of the source that is shown.
    shown: [(f64, f64); 2],
    /// The step that is being added.
    step: usize,
}

impl Plan {
    pub fn new(shape: Shape) -> Self {
        Self {
            ops: Vec::new(),
            shape,
            form: Form::Pillow,
            mirrored: [false; 2],
            flipped: [false; 2],
            shown: shape.size.map(|length| (0.0, length.into())),
            step: 0,
        }
    }

    /// Goes on from the image that a step of the host has made of this plan's result.
    pub fn restart(&mut self, shape: Shape, form: Form) {
        self.ops.clear();
        (self.shape, self.form, self.mirrored) = (shape, form, [false; 2]);
    }

    pub fn applied(&self) -> Applied {
        let [(top, height), (left, width)] = self.shown;
        let crop = [top, left, height.max(1.0), width.max(1.0)].map(|pixels| pixels.round() as i32);
        Applied {
            crop,
            flips: [self.flipped[1], self.flipped[0]],
        }
    }

    /// Draws a native step that is no container. Its arguments must be valid.
    pub fn add(
        &mut self,
        step: usize,
        transform: &Transform,
        random: &mut Random,
    ) -> Result<(), Error> {
        let Shape {
            size,
            channels,
            dtype,
        } = self.shape;
        // Three channels of bytes suit every step whose arguments suit anything, and the program has checked those.
        if (channels, dtype) != (3, Dtype::U8) {
            let input = Outline {
                size: Some(size),
                channels: Some(channels),
                dtype: Some(dtype),
            };
            transform
                .check_input(input)
                .map_err(|reason| transform.refusal(reason))?;
        }
        self.step = step;
        if transform.probability().is_some_and(|p| !random.chance(p)) {
            return Ok(());
        }
        self.add_certain(transform, random)
    }

    fn add_certain(&mut self, transform: &Transform, random: &mut Random) -> Result<(), Error> {
        match *transform {
            Transform::Resize {
                size: Size::Exact(size),
                interpolation,
                ..
            } => self.resize(size, interpolation),
            Transform::Resize {
                size: Size::ShortSide(side),
                max_size,
                interpolation,
            } => {
                self.resize_short_side(side, max_size, interpolation)?;
            }
            Transform::CenterCrop { size } => {
                self.center_crop(size, Padding::default(), Rounding::Even)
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
                padding,
                pad_if_needed,
                ref fill,
                padding_mode,
            } => {
                self.random_crop(
                    size,
                    padding,
                    pad_if_needed,
                    outside(fill, padding_mode),
                    random,
                )?;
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
            } => self.pad(padding, outside(fill, padding_mode))?,
            Transform::RandomHorizontalFlip { .. } => self.flip(1),
            Transform::RandomVerticalFlip { .. } => self.flip(0),

            Transform::RandomRotation {
                degrees,
                interpolation,
                expand,
                center,
                ref fill,
            } => {
                self.rotate(
                    random.between(degrees),
                    center,
                    expand,
                    Sampling {
                        interpolation,
                        fill,
                    },
                )?;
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
                let ranges = warps::AffineRanges {
                    degrees,
                    translate,
                    scale,
                    shear,
                };
                self.random_affine(
                    &ranges,
                    center,
                    Sampling {
                        interpolation,
                        fill,
                    },
                    random,
                );
            }
            Transform::RandomPerspective {
                distortion_scale,
                interpolation,
                ref fill,
                ..
            } => {
                self.random_perspective(
                    distortion_scale,
                    Sampling {
                        interpolation,
                        fill,
                    },
                    random,
                );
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
            Transform::GaussianBlur {
                kernel_size: [across, down],
                sigma,
            } => {
                self.push(Op::GaussianBlur {
                    sigma: random.between(sigma),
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
                self.curve(Curve::Solarize(threshold as f32))
            }
            Transform::RandomPosterize { bits, .. } => self.curve(Curve::Posterize { bits }),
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
                let policy = Policy::narrow(
                    num_magnitude_bins,
                    Sampling {
                        interpolation,
                        fill,
                    },
                );
                for _ in 0..num_ops {
                    self.any_operation(&policy, magnitude, random)?;
                }
            }
            Transform::TrivialAugmentWide {
                num_magnitude_bins,
                interpolation,
                ref fill,
            } => {
                let policy = Policy::wide(
                    num_magnitude_bins,
                    Sampling {
                        interpolation,
                        fill,
                    },
                );
                self.any_operation(&policy, random.up_to(num_magnitude_bins - 1), random)?;
            }
            Transform::AutoAugment {
                policy,
                interpolation,
                ref fill,
            } => {
                self.auto_augment(
                    policy,
                    Sampling {
                        interpolation,
                        fill,
                    },
                    random,
                )?;
            }
            Transform::RandomErasing {
                scale,
                ratio,
                ref value,
                ..
            } => {
                let noise = Filler::Noise {
                    seed: random.next(),
                };
                let filler = value
                    .as_deref()
                    .map_or(noise, |value| Filler::Colour(per_channel(value)));
                self.erase(scale, ratio, filler, random);
            }

            Transform::Normalize { ref mean, ref std } => self.normalize(mean, std),
            Transform::ToTensor => self.become_floats(),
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
            Extension::ToForm { form } => self.take_form(form),
            Extension::MaybeToTensor if self.form.is_tensor() => {}
            Extension::MaybeToTensor => self.become_floats(),
            Extension::ToRgb => self.shape.channels = 3,
            Extension::CenterCropOrPad {
                size,
                ref fill,
                padding_mode,
                rounding,
            } => {
                self.center_crop(size, outside(fill, padding_mode), rounding);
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

    fn push(&mut self, op: Op) {
        self.ops.push(Planned {
            op,
            input: self.shape,
            on_tensor: self.is_tensor(),
            step: self.step,
        });
    }

    /// Whether the next operation follows torchvision's arithmetic for tensors.
    fn is_tensor(&self) -> bool {
        self.form.is_tensor() || self.shape.dtype != Dtype::U8
    }

    fn flip(&mut self, axis: usize) {
        self.mirrored[axis] ^= true;
        self.flipped[axis] ^= true;
    }

    /// Carries out the flips that were put off, for an operation that tells left from right.
    fn settle_flips(&mut self) {
        if self.mirrored != [false; 2] {
            let axes = std::mem::take(&mut self.mirrored);
            self.push(Op::Flip(axes));
        }
    }
}

fn outside(fill: &[f32], mode: PaddingMode) -> Padding {
    Padding {
        mode,
        fill: per_channel(fill),
    }
}
