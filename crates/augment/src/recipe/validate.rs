//! The rules for each step's arguments.

use super::checks::{self, Checked, FINITE, FROM_ONE, NON_NEGATIVE, ZERO_TO_ONE, require};
use super::{Extension, Magnitude, PaddingMode, Size, TimmMixup, TimmOperation, Transform};
use crate::{Dtype, Outline};

/// The most operations that a policy may draw for one image, and the most rectangles that may be
/// erased.
const MAX_DRAWS: f64 = 1000.0;
const MAX_KERNEL_SIZE: u32 = 10_001;
/// For timm's magnitudes, whose scale ends at 10 unless it is told otherwise.
const MAX_MAGNITUDE: f64 = 1000.0;

impl Transform {
    /// Checks the arguments by themselves.
    pub(super) fn validate(&self) -> Checked {
        if let Some(size) = self.stated_size() {
            checks::size(size)?;
        }
        if let Some(p) = self.probability() {
            checks::within("p", p, ZERO_TO_ONE)?;
        }
        for (name, values) in self.values_by_channel() {
            if !values.iter().all(|value| value.is_finite()) {
                return Err(format!("{name} must be finite, not {values:?}"));
            }
        }
        self.validate_geometry()?;
        self.validate_colours()?;
        self.validate_detection()?;
        self.validate_others()
    }

    /// Checks that it can run on samples that come with objects, or on those without.
    pub(crate) fn check_objects(&self, has_objects: bool) -> Checked {
        match self {
            Self::RandomIoUCrop { .. } => require(
                has_objects,
                "it crops by the boxes of objects, so give the loader objects=True",
            ),
            Self::Pad { padding_mode, .. }
            | Self::PaddedRandomCrop { padding_mode, .. }
            | Self::Extension {
                step: Extension::CenterCropOrPad { padding_mode, .. },
            } => require(
                !has_objects || *padding_mode == PaddingMode::Constant,
                "its padding would show copies of objects without boxes: \
                 use padding_mode=\"constant\"",
            ),
            Self::Extension {
                step: Extension::TimmAugMix { .. },
            } => require(
                !has_objects,
                "it blends copies of the image that have moved apart, which objects cannot \
                 follow: use RandAugment",
            ),
            _ => Ok(()),
        }
    }

    /// Checks the arguments against what is known of the images that reach the step.
    pub(crate) fn check_input(&self, input: Outline) -> Checked {
        let channels = input.channels.unwrap_or(3);
        for (name, values) in self.values_by_channel() {
            let count = values.len();
            // timm gives a grey fill as three values, whatever the image.
            let is_grey_fill = name == "fill" && values.iter().all(|value| *value == values[0]);
            if count > 1 && count != channels && !is_grey_fill {
                return Err(format!(
                    "{name} has {count} values: give one, or one for each channel ({channels})"
                ));
            }
        }
        let is_float = input.dtype.is_some_and(|dtype| dtype != Dtype::U8);
        match self {
            Self::RandomSolarize { threshold, .. } if is_float && *threshold > 1.0 => Err(format!(
                "threshold is {threshold}, but floats end at 1: divide it by 255, or move the step up"
            )),
            Self::Extension {
                step: Extension::TimmAugment { .. } | Extension::TimmAugMix { .. },
            } if is_float => {
                Err("it needs 8-bit images, so put it before ToTensor and Normalize".into())
            }
            _ => Ok(()),
        }
    }

    fn validate_geometry(&self) -> Checked {
        match *self {
            Self::Resize { size, max_size, .. } => validate_resize(size, max_size),
            Self::RandomCrop { padding, .. } | Self::PaddedRandomCrop { padding, .. } => {
                checks::padding(padding)
            }
            Self::Pad { padding, .. } => checks::padding(padding.map(i32::unsigned_abs)),
            Self::RandomResizedCrop { scale, ratio, .. } => {
                checks::range("scale", scale, NON_NEGATIVE)?;
                let reason =
                    format!("scale must reach above 0, as (0.08, 1.0) does, not {scale:?}");
                require(scale[1] > 0.0, reason)?;
                checks::positive_range("ratio", ratio)
            }
            Self::RandomRotation {
                degrees,
                interpolation,
                center,
                ..
            } => {
                checks::range("degrees", degrees, FINITE)?;
                checks::center(center)?;
                checks::warp_interpolation(interpolation)
            }
            Self::RandomAffine {
                degrees,
                translate,
                scale,
                shear,
                interpolation,
                center,
                ..
            } => {
                checks::range("degrees", degrees, FINITE)?;
                checks::within("translate", translate[0], ZERO_TO_ONE)?;
                checks::within("translate", translate[1], ZERO_TO_ONE)?;
                checks::positive_range("scale", scale)?;
                checks::range("shear", [shear[0], shear[1]], FINITE)?;
                checks::range("shear", [shear[2], shear[3]], FINITE)?;
                checks::center(center)?;
                checks::warp_interpolation(interpolation)
            }
            Self::RandomPerspective {
                distortion_scale,
                interpolation,
                ..
            } => {
                checks::within("distortion_scale", distortion_scale, ZERO_TO_ONE)?;
                checks::warp_interpolation(interpolation)
            }
            _ => Ok(()),
        }
    }

    fn validate_colours(&self) -> Checked {
        match *self {
            Self::ColorJitter {
                brightness,
                contrast,
                saturation,
                hue,
            } => {
                checks::optional_range("brightness", brightness, NON_NEGATIVE)?;
                checks::optional_range("contrast", contrast, NON_NEGATIVE)?;
                checks::optional_range("saturation", saturation, NON_NEGATIVE)?;
                checks::optional_range("hue", hue, [-0.5, 0.5])
            }
            Self::Grayscale {
                num_output_channels: channels,
            } => {
                let reason = format!("num_output_channels must be 1 or 3, not {channels}");
                require(matches!(channels, 1 | 3), reason)
            }
            Self::GaussianBlur { kernel_size, sigma } => {
                let is_valid = |taps: u32| taps % 2 == 1 && taps <= MAX_KERNEL_SIZE;
                if !kernel_size.into_iter().all(is_valid) {
                    return Err(format!(
                        "kernel_size must be odd and at most {MAX_KERNEL_SIZE}, not {kernel_size:?}"
                    ));
                }
                checks::positive_range("sigma", sigma)
            }
            Self::GaussianNoise { mean, sigma, .. } => {
                checks::within("mean", mean, FINITE)?;
                checks::within("sigma", sigma, NON_NEGATIVE)
            }
            Self::RandomSolarize { threshold, .. } => {
                checks::within("threshold", threshold, FINITE)
            }
            Self::RandomPosterize { bits, .. } => checks::within("bits", bits.into(), [0.0, 8.0]),
            Self::RandomAdjustSharpness {
                sharpness_factor, ..
            } => checks::within("sharpness_factor", sharpness_factor, NON_NEGATIVE),
            Self::Normalize { ref mean, ref std } => {
                let has_values = !mean.is_empty() && !std.is_empty();
                require(has_values, "mean and std must each have a value")?;
                let has_zero = std.contains(&0.0);
                require(!has_zero, format!("std must not be 0, as in {std:?}"))
            }
            _ => Ok(()),
        }
    }

    fn validate_detection(&self) -> Checked {
        match *self {
            Self::ScaleJitter {
                target_size,
                scale_range,
                ..
            } => {
                checks::size(target_size)?;
                checks::positive_range("scale_range", scale_range)
            }
            Self::RandomShortestSize {
                ref min_size,
                max_size,
                ..
            } => {
                require(
                    !min_size.is_empty(),
                    "min_size has no length to choose from",
                )?;
                require(max_size != Some(0), "max_size must be at least 1")?;
                min_size
                    .iter()
                    .try_for_each(|&side| checks::size([side; 2]))
            }
            Self::RandomIoUCrop {
                min_scale,
                max_scale,
                min_aspect_ratio,
                max_aspect_ratio,
                ref sampler_options,
                trials,
            } => {
                checks::range(
                    "min_scale and max_scale",
                    [min_scale, max_scale],
                    ZERO_TO_ONE,
                )?;
                let ratios = [min_aspect_ratio, max_aspect_ratio];
                checks::range(
                    "min_aspect_ratio and max_aspect_ratio",
                    ratios,
                    NON_NEGATIVE,
                )?;
                let has_options = !sampler_options.is_empty();
                require(has_options, "sampler_options has nothing to choose from")?;
                for &threshold in sampler_options {
                    checks::within("sampler_options", threshold, FINITE)?;
                }
                checks::within("trials", trials.into(), [1.0, MAX_DRAWS])
            }
            Self::RandomZoomOut { side_range, .. } => {
                checks::range("side_range", side_range, FROM_ONE)
            }
            Self::RandomPhotometricDistort {
                brightness,
                contrast,
                saturation,
                hue,
                p,
            } => {
                checks::range("brightness", brightness, NON_NEGATIVE)?;
                checks::range("contrast", contrast, NON_NEGATIVE)?;
                checks::range("saturation", saturation, NON_NEGATIVE)?;
                checks::range("hue", hue, [-0.5, 0.5])?;
                checks::within("p", p, ZERO_TO_ONE)
            }
            Self::SanitizeBoundingBoxes { min_size, min_area } => {
                checks::within("min_size", min_size, FROM_ONE)?;
                checks::within("min_area", min_area, FROM_ONE)
            }
            _ => Ok(()),
        }
    }

    fn validate_others(&self) -> Checked {
        let bins = |count: u32| checks::within("num_magnitude_bins", count.into(), [2.0, f64::MAX]);
        match *self {
            Self::RandAugment {
                num_ops,
                magnitude,
                num_magnitude_bins,
                interpolation,
                ..
            } => {
                checks::within("num_ops", num_ops.into(), [0.0, MAX_DRAWS])?;
                bins(num_magnitude_bins)?;
                let last_bin = f64::from(num_magnitude_bins - 1);
                checks::within("magnitude", magnitude.into(), [0.0, last_bin])?;
                checks::warp_interpolation(interpolation)
            }
            Self::TrivialAugmentWide {
                num_magnitude_bins,
                interpolation,
                ..
            } => {
                bins(num_magnitude_bins)?;
                checks::warp_interpolation(interpolation)
            }
            Self::AutoAugment { interpolation, .. } => checks::warp_interpolation(interpolation),
            Self::RandomErasing { scale, ratio, .. } => {
                checks::range("scale", scale, ZERO_TO_ONE)?;
                checks::positive_range("ratio", ratio)
            }
            Self::RandomChoice {
                ref transforms,
                ref p,
            } => {
                require(!transforms.is_empty(), "there is nothing to choose from")?;
                match p {
                    Some(weights) => checks::weights("p", weights, transforms.len(), 1),
                    None => Ok(()),
                }
            }
            Self::MixUp { alpha, num_classes } | Self::CutMix { alpha, num_classes } => {
                checks::positive("alpha", alpha)?;
                num_classes.map_or(Ok(()), checks::classes)
            }
            Self::Extension { ref step } => step.validate(),
            _ => Ok(()),
        }
    }
}

fn validate_resize(size: Size, max_size: Option<u32>) -> Checked {
    match (size, max_size) {
        (Size::Exact(_), None) => Ok(()),
        (Size::Exact(_), Some(_)) => {
            Err("max_size needs size to be one number, the short side".into())
        }
        (Size::ShortSide(side), Some(max)) if max <= side => Err(format!(
            "max_size must be greater than size ({side}), not {max}"
        )),
        (Size::ShortSide(side), _) => checks::size([side; 2]),
    }
}

impl Extension {
    fn validate(&self) -> Checked {
        match *self {
            Self::RandomResize {
                min_size, max_size, ..
            } => {
                let reason = format!("max_size must be greater than {min_size}, not {max_size}");
                require(min_size < max_size, reason)?;
                checks::size([min_size; 2])
            }
            Self::ResizeKeepRatio {
                size,
                longest,
                ref jitter,
                ..
            } => {
                checks::size(size)?;
                checks::within("longest", longest, ZERO_TO_ONE)?;
                checks::positive_range("random_scale_range", jitter.scale_range)?;
                checks::positive_range("random_aspect_range", jitter.aspect_range)
            }
            Self::TimmAugment {
                ref choices,
                draws,
                ref weights,
            } => {
                require(!choices.is_empty(), "there is nothing to choose from")?;
                checks::within("num_layers", draws.into(), [0.0, MAX_DRAWS])?;
                for operation in choices.iter().flatten() {
                    operation.validate()?;
                }
                if let Some(weights) = weights {
                    checks::weights("choice_weights", weights, choices.len(), draws as usize)?;
                }
                Ok(())
            }
            Self::TimmAugMix {
                ref operations,
                alpha,
                width,
                depth,
            } => {
                require(!operations.is_empty(), "there is nothing to choose from")?;
                checks::positive("alpha", alpha)?;
                checks::within("width", width.into(), [1.0, MAX_DRAWS])?;
                checks::within("depth", depth.unwrap_or(1).into(), [1.0, MAX_DRAWS])?;
                operations.iter().try_for_each(TimmOperation::validate)
            }
            Self::TimmErasing {
                scale,
                ratio,
                count,
                ..
            } => {
                checks::range("the area", scale, NON_NEGATIVE)?;
                checks::positive_range("the aspect ratio", ratio)?;
                checks::range("the count", count.map(f64::from), [0.0, MAX_DRAWS])
            }
            Self::TimmMixup(ref mixup) => mixup.validate(),
            _ => Ok(()),
        }
    }
}

impl TimmOperation {
    fn validate(&self) -> Checked {
        checks::within("magnitude_max", self.magnitude_max, [0.0, MAX_MAGNITUDE])?;
        if let Magnitude::Normal { std, .. } = self.magnitude {
            checks::within("magnitude_std", std, NON_NEGATIVE)?;
        }
        if self.interpolations.is_empty() {
            return Err("there is no interpolation to choose from".into());
        }
        for &interpolation in &self.interpolations {
            checks::warp_interpolation(interpolation)?;
        }
        Ok(())
    }
}

impl TimmMixup {
    fn validate(&self) -> Checked {
        let mixes = self.mixup_alpha > 0.0 || self.cutmix_alpha > 0.0;
        if !mixes && self.prob != 0.0 {
            return Err("mixup_alpha or cutmix_alpha must be above 0".into());
        }
        checks::optional_range("cutmix_minmax", self.cutmix_minmax, ZERO_TO_ONE)?;
        checks::within("label_smoothing", self.label_smoothing, ZERO_TO_ONE)?;
        checks::classes(self.num_classes)
    }
}
