//! Turns steps, an image's size and random draws into operations. No pixels are involved, so sizes
//! are known before anything is allocated, and a mask can follow its image.
//!
//! Pairs are vertical first: height and width, or top and left. Flips are put off to the end, where
//! they cost nothing, so the crops that follow one are mirrored.

mod auto_augment;
mod crops;
mod detection;
mod dispatch;
mod erasing;
mod objects;
mod op;
mod policies;
mod projection;
mod timm;
mod values;
mod warps;

pub(crate) use objects::{Tracked, box_around, corners};
pub(crate) use op::{Curve, EraseFill, Op, Padding, Planned, Resize, Scaling, Warp, Window};
pub(crate) use projection::Projection;

use crate::random::Random;
use crate::{Dtype, Error, Form, Outline, Shape, Transform};

/// What the crops, resizes and flips of a recipe did to one image. Other steps that move pixels are
/// left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// The top, left, height and width of the part of the upright source that is shown, to the
    /// nearest pixel. Padding takes it past the source's edges.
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
    /// The objects after the operations, and after those flips.
    pub objects: Option<Tracked>,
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
            objects: None,
            flipped: [false; 2],
            shown: shape.size.map(|length| (0.0, length.into())),
            step: 0,
        }
    }

    /// Goes on from the image that a step of the host has made of this plan's result.
    pub fn restart(&mut self, shape: Shape, form: Form) {
        self.ops.clear();
        self.shape = shape;
        self.form = form;
        self.mirrored = [false; 2];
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
        let shape = self.shape;
        // Three channels of bytes suit every step whose arguments suit anything, and the program
        // has checked those.
        if shape.channels != 3 || shape.dtype != Dtype::U8 {
            let input = Outline {
                size: Some(shape.size),
                channels: Some(shape.channels),
                dtype: Some(shape.dtype),
            };
            transform
                .check_input(input)
                .map_err(|reason| transform.error(reason))?;
        }
        self.step = step;
        if transform.probability().is_some_and(|p| !random.chance(p)) {
            return Ok(());
        }
        self.add_certain(transform, random)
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
        if let Some(objects) = &mut self.objects {
            objects.flip(axis);
        }
    }

    /// Carries out the flips that were put off, for an operation that tells left from right.
    fn flush_flips(&mut self) {
        if self.mirrored != [false; 2] {
            let axes = std::mem::take(&mut self.mirrored);
            self.push(Op::Flip(axes));
        }
    }
}
