//! Which steps may see floats as a file stores them, on no known scale.
//!
//! Most colour steps take 1 for white and clip to it. They are refused until a step has put the
//! values on a scale that the user has chosen.

use crate::recipe::{Extension, Node, Transform};
use crate::{Dtype, Error};

const WOULD_CLIP: &str = "it would clip or round the values that mode=\"F\" keeps: first scale them \
                          to 0..1, as Normalize(mean=[0], std=[65535]) does for 16 bits";

impl Node {
    /// Fails for a step that would clip such values. Says whether they may get past all steps.
    pub(crate) fn check_raw_values(&self) -> Result<bool, Error> {
        match self {
            Self::Step { transform, .. } if transform.keeps_any_range() => Ok(true),
            Self::Step { transform, .. } if transform.may_rescale() => Ok(false),
            Self::Step { transform, .. } => Err(transform.error(WOULD_CLIP)),
            Self::Sequence(steps) => {
                for step in steps {
                    if !step.check_raw_values()? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Self::Apply { p, steps, .. } => Ok(steps.check_raw_values()? || *p < 1.0),
            // Any of them may come first.
            Self::Choice { options: steps, .. } | Self::Order { steps, .. } => {
                let mut may_pass = false;
                for step in steps {
                    may_pass |= step.check_raw_values()?;
                }
                Ok(may_pass)
            }
        }
    }
}

impl Transform {
    fn may_rescale(&self) -> bool {
        matches!(self, Self::Normalize { .. }) || self.is_hosted()
    }

    fn keeps_any_range(&self) -> bool {
        match self {
            Self::Resize { .. }
            | Self::CenterCrop { .. }
            | Self::RandomCrop { .. }
            | Self::PaddedRandomCrop { .. }
            | Self::RandomResizedCrop { .. }
            | Self::RandomHorizontalFlip { .. }
            | Self::RandomVerticalFlip { .. }
            | Self::Pad { .. }
            | Self::RandomRotation { .. }
            | Self::RandomAffine { .. }
            | Self::RandomPerspective { .. }
            | Self::ScaleJitter { .. }
            | Self::RandomShortestSize { .. }
            | Self::RandomIoUCrop { .. }
            | Self::RandomZoomOut { .. }
            | Self::Letterbox { .. }
            | Self::SanitizeBoundingBoxes { .. }
            | Self::Grayscale { .. }
            | Self::RandomGrayscale { .. }
            | Self::GaussianBlur { .. }
            | Self::RandomErasing { .. }
            | Self::ToTensor => true,
            Self::GaussianNoise { clip, .. } => !clip,
            Self::ToDtype { dtype, .. } => *dtype == Dtype::F32,
            Self::Extension { step } => match step {
                Extension::ToForm { form } => form.is_tensor(),
                Extension::MaybeToTensor
                | Extension::ToRgb
                | Extension::ClampBoundingBoxes
                | Extension::CenterCropOrPad { .. }
                | Extension::RandomResize { .. }
                | Extension::ResizeKeepRatio { .. }
                | Extension::TimmErasing { .. } => true,
                _ => false,
            },
            _ => false,
        }
    }
}
