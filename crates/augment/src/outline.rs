//! What is known of the images at each point of a recipe, before any has been seen.

use crate::plan::Plan;
use crate::random::Random;
use crate::recipe::{Extension, Node, Transform};
use crate::{Dtype, Error, Outline, Shape};

impl Outline {
    /// The outline after some steps. Fails if one of them cannot take what reaches it.
    pub(crate) fn after(self, node: &Node) -> Result<Self, Error> {
        match node {
            Node::Step { transform, .. } => {
                transform
                    .check_input(self)
                    .map_err(|reason| transform.error(reason))?;
                Ok(self.after_step(transform))
            }
            Node::Sequence(steps) => steps.iter().try_fold(self, Self::after),
            Node::Apply { p: 1.0, steps, .. } => self.after(steps),
            Node::Apply { steps, .. } => Ok(self.either(self.after(steps)?)),
            Node::Choice { options, .. } => {
                let mut any = self.after(&options[0])?;
                for option in &options[1..] {
                    any = any.either(self.after(option)?);
                }
                Ok(any)
            }
            // Any of the others may have come before a step.
            Node::Order { steps, .. } => {
                let mut before = self;
                for step in steps {
                    before = before.either(self.after(step)?);
                }
                let mut any = before;
                for step in steps {
                    any = any.either(before.after(step)?);
                }
                Ok(any)
            }
        }
    }

    fn either(self, other: Self) -> Self {
        Self {
            size: self.size.filter(|_| self.size == other.size),
            channels: self.channels.filter(|_| self.channels == other.channels),
            dtype: self.dtype.filter(|_| self.dtype == other.dtype),
        }
    }

    fn after_step(mut self, transform: &Transform) -> Self {
        if let Some(size) = transform.stated_size() {
            self.size = Some(size);
            return self;
        }
        match *transform {
            Transform::Resize { .. } | Transform::Pad { .. } => {
                self.size = self.size_after(transform)
            }
            Transform::RandomRotation { expand: true, .. }
            | Transform::ScaleJitter { .. }
            | Transform::RandomShortestSize { .. }
            | Transform::RandomIoUCrop { .. }
            | Transform::RandomZoomOut { .. } => self.size = None,
            Transform::Grayscale {
                num_output_channels,
            } => self.channels = Some(num_output_channels as usize),
            Transform::Normalize { .. } | Transform::ToTensor if self.dtype == Some(Dtype::U8) => {
                self.dtype = Some(Dtype::F32)
            }
            Transform::ToDtype { dtype, .. } => self.dtype = Some(dtype),
            Transform::Extension { ref step } => return self.after_extension(step),
            _ => {}
        }
        self
    }

    fn after_extension(mut self, step: &Extension) -> Self {
        match step {
            Extension::Hosted => return Self::default(),
            Extension::ToForm { form } if !form.is_tensor() => self.dtype = Some(Dtype::U8),
            Extension::MaybeToTensor if self.dtype == Some(Dtype::U8) => self.dtype = None,
            Extension::ToRgb => self.channels = Some(3),
            Extension::RandomResize { .. } | Extension::ResizeKeepRatio { .. } => self.size = None,
            _ => {}
        }
        self
    }

    /// For a step whose result has a size that depends only on the size before.
    fn size_after(self, transform: &Transform) -> Option<[u32; 2]> {
        let shape = Shape {
            size: self.size?,
            channels: self.channels.unwrap_or(3),
            dtype: Dtype::U8,
        };
        let mut plan = Plan::new(shape);
        plan.add(0, transform, &mut Random(0)).ok()?;
        Some(plan.shape.size)
    }
}
