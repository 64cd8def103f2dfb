//! What is known of the images at each point of a recipe, before any has been seen.

use super::{Extension, Node, Transform};
use crate::plan::Plan;
use crate::random::Random;
use crate::{Dtype, Error, Shape};

/// What all images have in common at some point of a recipe. What may differ among them is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// The height and width.
    pub size: Option<[u32; 2]>,
    /// 1 or 3.
    pub channels: Option<usize>,
    /// The type of the values.
    pub dtype: Option<Dtype>,
}

impl Outline {
    /// The outline after some steps. Fails if one of them cannot take what reaches it.
    pub(crate) fn after(self, node: &Node) -> Result<Self, Error> {
        match node {
            Node::Step { transform, .. } => {
                transform
                    .check_input(self)
                    .map_err(|reason| transform.refusal(reason))?;
                Ok(self.after_step(transform))
            }
            Node::Sequence(steps) => steps.iter().try_fold(self, Self::after),
            Node::Apply { p: 1.0, steps, .. } => self.after(steps),
            Node::Apply { steps, .. } => Ok(self.either(self.after(steps)?)),
            Node::Choice { options, .. } => {
                let first = self.after(&options[0])?;
                options[1..].iter().try_fold(first, |others, option| {
                    Ok(others.either(self.after(option)?))
                })
            }
            // Any of the others may have come before a step.
            Node::Order { steps, .. } => {
                let before = steps
                    .iter()
                    .try_fold(self, |any, step| self.after(step).map(|it| any.either(it)))?;
                steps
                    .iter()
                    .try_fold(before, |any, step| Ok(any.either(before.after(step)?)))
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

    fn after_step(self, transform: &Transform) -> Self {
        if let Some(size) = transform.stated_size() {
            return Self {
                size: Some(size),
                ..self
            };
        }
        match transform {
            Transform::Resize { .. } | Transform::Pad { .. } => Self {
                size: self.size_after(transform),
                ..self
            },
            Transform::RandomRotation { expand: true, .. } => Self { size: None, ..self },
            Transform::Grayscale {
                num_output_channels,
            } => Self {
                channels: Some(*num_output_channels as usize),
                ..self
            },
            Transform::Normalize { .. } | Transform::ToTensor => {
                let float = |dtype| {
                    if dtype == Dtype::U8 {
                        Dtype::F32
                    } else {
                        dtype
                    }
                };
                Self {
                    dtype: self.dtype.map(float),
                    ..self
                }
            }
            Transform::ToDtype { dtype, .. } => Self {
                dtype: Some(*dtype),
                ..self
            },
            Transform::Extension { step } => match step {
                Extension::Hosted => Self::default(),
                Extension::ToForm { form } if !form.is_tensor() => Self {
                    dtype: Some(Dtype::U8),
                    ..self
                },
                Extension::MaybeToTensor => Self {
                    dtype: self.dtype.filter(|&it| it != Dtype::U8),
                    ..self
                },
                Extension::ToRgb => Self {
                    channels: Some(3),
                    ..self
                },
                Extension::RandomResize { .. } | Extension::ResizeKeepRatio { .. } => {
                    Self { size: None, ..self }
                }
                _ => self,
            },
            _ => self,
        }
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
