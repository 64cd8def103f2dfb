//! What several steps have in common: a name, a size, a chance, values by channel.

use super::{Extension, Size, TimmOperation, Transform};
use crate::Error;

/// An argument that has one value, or one for each channel, with its name.
type ByChannel<'a> = (&'static str, &'a [f32]);

impl Transform {
    /// The name that its user knows it by.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::PaddedRandomCrop { .. } => "RandomCrop".into(),
            Self::Extension { step } => step.name(),
            _ => variant_name(self),
        }
    }

    pub(crate) fn error(&self, reason: impl Into<String>) -> Error {
        Error::BadStep {
            step: self.name(),
            reason: reason.into(),
        }
    }

    pub(crate) fn extension(&self) -> Option<&Extension> {
        match self {
            Self::Extension { step } => Some(step),
            _ => None,
        }
    }

    pub(crate) fn is_hosted(&self) -> bool {
        matches!(self.extension(), Some(Extension::Hosted))
    }

    /// Whether it draws from the stream that crops and flips share.
    pub(crate) fn is_crop_or_flip(&self) -> bool {
        matches!(
            self,
            Self::RandomCrop { .. }
                | Self::PaddedRandomCrop { .. }
                | Self::RandomResizedCrop { .. }
                | Self::RandomHorizontalFlip { .. }
                | Self::RandomVerticalFlip { .. }
        )
    }

    pub(crate) fn mixes_a_batch(&self) -> bool {
        matches!(self, Self::MixUp { .. } | Self::CutMix { .. })
            || matches!(self.extension(), Some(Extension::TimmMixup(_)))
    }

    /// The height and width of the result, if the step states them.
    pub(crate) fn stated_size(&self) -> Option<[u32; 2]> {
        match *self {
            Self::Resize {
                size: Size::Exact(size),
                ..
            }
            | Self::CenterCrop { size }
            | Self::RandomCrop { size, .. }
            | Self::PaddedRandomCrop { size, .. }
            | Self::RandomResizedCrop { size, .. }
            | Self::Letterbox { size, .. }
            | Self::Extension {
                step: Extension::CenterCropOrPad { size, .. },
            } => Some(size),
            _ => None,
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
            | Self::RandomZoomOut { p, .. }
            | Self::RandomApply { p, .. }
            | Self::Extension {
                step: Extension::TimmErasing { p, .. },
            } => Some(p),
            _ => None,
        }
    }

    pub(super) fn values_by_channel(&self) -> Vec<ByChannel<'_>> {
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
            | Self::RandomZoomOut { fill, .. }
            | Self::Letterbox { fill, .. }
            | Self::RandAugment { fill, .. }
            | Self::TrivialAugmentWide { fill, .. }
            | Self::AutoAugment { fill, .. } => vec![("fill", fill)],
            Self::Extension { step } => step.values_by_channel(),
            _ => Vec::new(),
        }
    }
}

impl Extension {
    fn name(&self) -> String {
        match self {
            Self::TimmAugment { .. } => "timm's RandAugment or AutoAugment".into(),
            Self::TimmAugMix { .. } => "AugMixAugment".into(),
            Self::TimmErasing { .. } => "RandomErasing".into(),
            Self::TimmMixup(_) => "Mixup".into(),
            _ => variant_name(self),
        }
    }

    fn values_by_channel(&self) -> Vec<ByChannel<'_>> {
        fn fill_of(operation: &TimmOperation) -> ByChannel<'_> {
            ("fill", &operation.fill)
        }
        match self {
            Self::CenterCropOrPad { fill, .. } => vec![("fill", fill)],
            Self::TimmAugment { choices, .. } => choices.iter().flatten().map(fill_of).collect(),
            Self::TimmAugMix { operations, .. } => operations.iter().map(fill_of).collect(),
            _ => Vec::new(),
        }
    }
}

fn variant_name(step: &impl std::fmt::Debug) -> String {
    let debug = format!("{step:?}");
    let letters = debug.chars().take_while(char::is_ascii_alphanumeric);
    letters.collect()
}

/// The value for each of three channels, from none, one or three.
pub(crate) fn per_channel(values: &[f32]) -> [f32; 3] {
    let first = values.first().copied().unwrap_or(0.0);
    [0, 1, 2].map(|channel| values.get(channel).copied().unwrap_or(first))
}
