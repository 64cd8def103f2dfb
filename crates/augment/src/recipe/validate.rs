//! The rules for each step's arguments. A broken rule is a sentence that follows the step's name.

use shardpack_codec::{Interpolation, MAX_PIXELS};

use super::{Extension, Magnitude, Outline, Size, TimmMixup, TimmOperation, Transform};
use crate::Dtype;

/// The most operations that a policy may draw for one image, and the most rectangles that may be erased.
const MAX_DRAWS: u32 = 1000;
const MAX_KERNEL_SIZE: u32 = 10_001;
/// For timm's magnitudes, whose scale ends at 10 unless it is told otherwise.
const MAX_MAGNITUDE: f64 = 1000.0;
/// As many as a dataset may have.
const MAX_CLASSES: u32 = 2_000_000;

type Verdict = Result<(), String>;

impl Transform {
    /// The height and width of the result, if the step states them.
    pub(super) fn stated_size(&self) -> Option<[u32; 2]> {
        match *self {
            Self::Resize {
                size: Size::Exact(size),
                ..
            }
            | Self::CenterCrop { size }
            | Self::RandomCrop { size, .. }
            | Self::PaddedRandomCrop { size, .. }
            | Self::RandomResizedCrop { size, .. }
            | Self::Extension {
                step: Extension::CenterCropOrPad { size, .. },
            } => Some(size),
            _ => None,
        }
    }

    /// Checks the arguments by themselves.
    pub(super) fn validate(&self) -> Verdict {
        self.stated_size().map_or(Ok(()), size)?;
        self.probability()
            .map_or(Ok(()), |p| within("p", p, [0.0, 1.0]))?;
        for (name, values) in self.values_by_channel() {
            require(
                values.iter().all(|value| value.is_finite()),
                format!("{name} must be finite, not {values:?}"),
            )?;
        }
        self.validate_geometry()?;
        self.validate_colours()?;
        self.validate_others()
    }

    /// Checks the arguments against what is known of the images that reach the step.
    pub(crate) fn check_input(&self, input: Outline) -> Verdict {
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

    /// The chance that it is applied, if it has one.
    pub(crate) fn probability(&self) -> Option<f64> {
        match *self {
            Self::RandomHorizontalFlip { p }
            | Self::RandomVerticalFlip { p }
            | Self::RandomPerspective { p, .. }
            | Self::RandomGrayscale { p }
            | Self::RandomSolarize { p, .. }
            | Self::RandomPosterize { p, .. }
            | Self::RandomInvert { p }
            | Self::RandomEqualize { p }
            | Self::RandomAutocontrast { p }
            | Self::RandomAdjustSharpness { p, .. }
            | Self::RandomErasing { p, .. }
            | Self::RandomApply { p, .. }
            | Self::Extension {
                step: Extension::TimmErasing { p, .. },
            } => Some(p),
            _ => None,
        }
    }

    /// The arguments that have one value, or one for each channel.
    fn values_by_channel(&self) -> Vec<(&'static str, &[f32])> {
        fn fills<'a>(
            operations: impl Iterator<Item = &'a TimmOperation>,
        ) -> Vec<(&'static str, &'a [f32])> {
            operations
                .map(|operation| ("fill", &operation.fill[..]))
                .collect()
        }
        match self {
            Self::Normalize { mean, std } => vec![("mean", mean), ("std", std)],
            Self::RandomErasing {
                value: Some(value), ..
            } => vec![("value", value)],
            Self::PaddedRandomCrop { fill, .. }
            | Self::Pad { fill, .. }
            | Self::RandomRotation { fill, .. }
            | Self::RandomAffine { fill, .. }
            | Self::RandomPerspective { fill, .. }
            | Self::RandAugment { fill, .. }
            | Self::TrivialAugmentWide { fill, .. }
            | Self::AutoAugment { fill, .. }
            | Self::Extension {
                step: Extension::CenterCropOrPad { fill, .. },
            } => vec![("fill", fill)],
            Self::Extension {
                step: Extension::TimmAugment { choices, .. },
            } => fills(choices.iter().flatten()),
            Self::Extension {
                step: Extension::TimmAugMix { operations, .. },
            } => fills(operations.iter()),
            _ => Vec::new(),
        }
    }

    fn validate_geometry(&self) -> Verdict {
        match self {
            Self::Resize {
                size: Size::Exact(_),
                max_size: Some(_),
                ..
            } => Err("max_size needs size to be one number, the short side".into()),
            Self::Resize {
                size: Size::ShortSide(side),
                max_size: Some(most),
                ..
            } if most <= side => Err(format!(
                "max_size must be greater than size ({side}), not {most}"
            )),
            Self::Resize {
                size: Size::ShortSide(side),
                ..
            } => size([*side; 2]),
            Self::RandomCrop { padding: sides, .. }
            | Self::PaddedRandomCrop { padding: sides, .. } => padding(*sides),
            Self::Pad { padding: sides, .. } => padding(sides.map(i32::unsigned_abs)),
            Self::RandomResizedCrop { scale, ratio, .. } => {
                range("scale", *scale, [0.0, f64::MAX])?;
                require(
                    scale[1] > 0.0,
                    format!("scale must reach above 0, as (0.08, 1.0) does, not {scale:?}"),
                )?;
                positive_range("ratio", *ratio)
            }
            Self::RandomRotation {
                degrees,
                interpolation,
                center,
                ..
            } => {
                range("degrees", *degrees, [f64::MIN, f64::MAX])?;
                point(*center)?;
                warping(*interpolation)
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
                range("degrees", *degrees, [f64::MIN, f64::MAX])?;
                translate
                    .iter()
                    .try_for_each(|&share| within("translate", share, [0.0, 1.0]))?;
                positive_range("scale", *scale)?;
                range("shear", [shear[0], shear[1]], [f64::MIN, f64::MAX])?;
                range("shear", [shear[2], shear[3]], [f64::MIN, f64::MAX])?;
                point(*center)?;
                warping(*interpolation)
            }
            Self::RandomPerspective {
                distortion_scale,
                interpolation,
                ..
            } => {
                within("distortion_scale", *distortion_scale, [0.0, 1.0])?;
                warping(*interpolation)
            }
            _ => Ok(()),
        }
    }

    fn validate_colours(&self) -> Verdict {
        let from_zero = [0.0, f64::MAX];
        match *self {
            Self::ColorJitter {
                brightness,
                contrast,
                saturation,
                hue,
            } => {
                brightness.map_or(Ok(()), |factors| range("brightness", factors, from_zero))?;
                contrast.map_or(Ok(()), |factors| range("contrast", factors, from_zero))?;
                saturation.map_or(Ok(()), |factors| range("saturation", factors, from_zero))?;
                hue.map_or(Ok(()), |shifts| range("hue", shifts, [-0.5, 0.5]))
            }
            Self::Grayscale {
                num_output_channels: channels,
            } => require(
                matches!(channels, 1 | 3),
                format!("num_output_channels must be 1 or 3, not {channels}"),
            ),
            Self::GaussianBlur { kernel_size, sigma } => {
                let is_valid = kernel_size
                    .iter()
                    .all(|&taps| taps % 2 == 1 && taps <= MAX_KERNEL_SIZE);
                require(
                    is_valid,
                    format!(
                        "kernel_size must be odd and at most {MAX_KERNEL_SIZE}, not {kernel_size:?}"
                    ),
                )?;
                positive_range("sigma", sigma)
            }
            Self::GaussianNoise { mean, sigma, .. } => {
                within("mean", mean, [f64::MIN, f64::MAX])?;
                within("sigma", sigma, from_zero)
            }
            Self::RandomSolarize { threshold, .. } => {
                within("threshold", threshold, [f64::MIN, f64::MAX])
            }
            Self::RandomPosterize { bits, .. } => within("bits", bits.into(), [0.0, 8.0]),
            Self::RandomAdjustSharpness {
                sharpness_factor, ..
            } => within("sharpness_factor", sharpness_factor, from_zero),
            Self::Normalize { ref mean, ref std } => {
                require(
                    !mean.is_empty() && !std.is_empty(),
                    "mean and std must each have a value",
                )?;
                require(
                    !std.contains(&0.0),
                    format!("std must not be 0, as in {std:?}"),
                )
            }
            _ => Ok(()),
        }
    }

    fn validate_others(&self) -> Verdict {
        let bins = |count: u32| within("num_magnitude_bins", count.into(), [2.0, f64::MAX]);
        match self {
            Self::RandAugment {
                num_ops,
                magnitude,
                num_magnitude_bins,
                interpolation,
                ..
            } => {
                within("num_ops", (*num_ops).into(), [0.0, MAX_DRAWS.into()])?;
                bins(*num_magnitude_bins)?;
                within(
                    "magnitude",
                    (*magnitude).into(),
                    [0.0, (num_magnitude_bins - 1).into()],
                )?;
                warping(*interpolation)
            }
            Self::TrivialAugmentWide {
                num_magnitude_bins,
                interpolation,
                ..
            } => {
                bins(*num_magnitude_bins)?;
                warping(*interpolation)
            }
            Self::AutoAugment { interpolation, .. } => warping(*interpolation),
            Self::RandomErasing { scale, ratio, .. } => {
                range("scale", *scale, [0.0, 1.0])?;
                positive_range("ratio", *ratio)
            }
            Self::RandomChoice { transforms, p } => {
                require(!transforms.is_empty(), "there is nothing to choose from")?;
                p.as_ref()
                    .map_or(Ok(()), |p| weights("p", p, transforms.len(), 1))
            }
            Self::MixUp { alpha, num_classes } | Self::CutMix { alpha, num_classes } => {
                positive("alpha", *alpha)?;
                num_classes.map_or(Ok(()), classes)
            }
            Self::Extension { step } => step.validate(),
            _ => Ok(()),
        }
    }
}

impl Extension {
    fn validate(&self) -> Verdict {
        let draws = |name, count: u32, least| within(name, count.into(), [least, MAX_DRAWS.into()]);
        match self {
            Self::RandomResize {
                min_size, max_size, ..
            } => {
                require(
                    min_size < max_size,
                    format!("max_size must be greater than {min_size}, not {max_size}"),
                )?;
                size([*min_size; 2])
            }
            Self::ResizeKeepRatio {
                size: sides,
                longest,
                jitter,
                ..
            } => {
                size(*sides)?;
                within("longest", *longest, [0.0, 1.0])?;
                positive_range("random_scale_range", jitter.scale_range)?;
                positive_range("random_aspect_range", jitter.aspect_range)
            }
            Self::TimmAugment {
                choices,
                draws: count,
                weights: given,
            } => {
                require(!choices.is_empty(), "there is nothing to choose from")?;
                draws("num_layers", *count, 0.0)?;
                choices
                    .iter()
                    .flatten()
                    .try_for_each(TimmOperation::validate)?;
                given.as_ref().map_or(Ok(()), |it| {
                    weights("choice_weights", it, choices.len(), *count as usize)
                })
            }
            Self::TimmAugMix {
                operations,
                alpha,
                width,
                depth,
            } => {
                require(!operations.is_empty(), "there is nothing to choose from")?;
                positive("alpha", *alpha)?;
                draws("width", *width, 1.0)?;
                draws("depth", depth.unwrap_or(1), 1.0)?;
                operations.iter().try_for_each(TimmOperation::validate)
            }
            Self::TimmErasing {
                scale,
                ratio,
                count,
                ..
            } => {
                range("the area", *scale, [0.0, f64::MAX])?;
                positive_range("the aspect ratio", *ratio)?;
                range("the count", count.map(f64::from), [0.0, MAX_DRAWS.into()])
            }
            Self::TimmMixup(mixup) => mixup.validate(),
            _ => Ok(()),
        }
    }
}

impl TimmOperation {
    fn validate(&self) -> Verdict {
        within("magnitude_max", self.magnitude_max, [0.0, MAX_MAGNITUDE])?;
        if let Magnitude::Normal { std, .. } = self.magnitude {
            within("magnitude_std", std, [0.0, f64::MAX])?;
        }
        require(
            !self.interpolations.is_empty(),
            "there is no interpolation to choose from",
        )?;
        self.interpolations.iter().copied().try_for_each(warping)
    }
}

impl TimmMixup {
    fn validate(&self) -> Verdict {
        let mixes = self.mixup_alpha > 0.0 || self.cutmix_alpha > 0.0;
        require(
            mixes || self.prob == 0.0,
            "mixup_alpha or cutmix_alpha must be above 0",
        )?;
        self.cutmix_minmax
            .map_or(Ok(()), |shares| range("cutmix_minmax", shares, [0.0, 1.0]))?;
        within("label_smoothing", self.label_smoothing, [0.0, 1.0])?;
        classes(self.num_classes)
    }
}

/// The value for each of three channels, from none, one or three.
pub(crate) fn per_channel(values: &[f32]) -> [f32; 3] {
    [0, 1, 2].map(|channel| {
        values
            .get(channel)
            .or(values.first())
            .copied()
            .unwrap_or(0.0)
    })
}

fn require(holds: bool, otherwise: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn limits([least, greatest]: [f64; 2]) -> String {
    match (least, greatest) {
        (f64::MIN, f64::MAX) => "finite".into(),
        (_, f64::MAX) => format!("at least {least}"),
        _ => format!("from {least} to {greatest}"),
    }
}

fn within(name: &str, value: f64, allowed: [f64; 2]) -> Verdict {
    require(
        (allowed[0]..=allowed[1]).contains(&value),
        format!("{name} must be {}, not {value}", limits(allowed)),
    )
}

fn positive(name: &str, value: f64) -> Verdict {
    require(
        value > 0.0 && value.is_finite(),
        format!("{name} must be above 0, not {value}"),
    )
}

fn range(name: &str, [least, greatest]: [f64; 2], allowed: [f64; 2]) -> Verdict {
    let holds = allowed[0] <= least && least <= greatest && greatest <= allowed[1];
    let limits = limits(allowed);
    require(
        holds,
        format!(
            "{name} must be a least and a greatest value, both {limits}, not ({least}, {greatest})"
        ),
    )
}

fn positive_range(name: &str, [least, greatest]: [f64; 2]) -> Verdict {
    let holds = 0.0 < least && least <= greatest && greatest.is_finite();
    require(
        holds,
        format!(
            "{name} must be a least and a greatest value, both above 0, not ({least}, {greatest})"
        ),
    )
}

fn size([height, width]: [u32; 2]) -> Verdict {
    match u64::from(height) * u64::from(width) {
        0 => Err(format!("size must be at least 1, not ({height}, {width})")),
        1..=MAX_PIXELS => Ok(()),
        _ => Err(format!(
            "size ({height}, {width}) is past the limit of {MAX_PIXELS} pixels"
        )),
    }
}

fn padding(sides: [u32; 4]) -> Verdict {
    let fits = sides.iter().all(|&side| u64::from(side) <= MAX_PIXELS);
    require(
        fits,
        format!("padding {sides:?} is past the limit of {MAX_PIXELS} pixels"),
    )
}

fn point(center: Option<[f64; 2]>) -> Verdict {
    center
        .into_iter()
        .flatten()
        .try_for_each(|at| within("center", at, [f64::MIN, f64::MAX]))
}

fn warping(interpolation: Interpolation) -> Verdict {
    require(
        interpolation != Interpolation::Lanczos,
        "interpolation must be nearest, bilinear or bicubic",
    )
}

fn classes(count: u32) -> Verdict {
    within("num_classes", count.into(), [1.0, MAX_CLASSES.into()])
}

/// There must be a weight for each of `count` options, and enough above zero for `draws` different ones.
fn weights(name: &str, weights: &[f64], count: usize, draws: usize) -> Verdict {
    require(
        weights.len() == count,
        format!("{name} has {} weights for {count} steps", weights.len()),
    )?;
    weights
        .iter()
        .try_for_each(|&weight| within(name, weight, [0.0, f64::MAX]))?;
    let usable = weights.iter().filter(|&&weight| weight > 0.0).count();
    require(
        usable >= draws,
        format!("{name} must have at least {draws} above 0, not {weights:?}"),
    )
}
