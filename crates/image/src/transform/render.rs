//! Carries out a plan's steps. Each asks the one before it for only the pixels that it needs.

use std::mem::swap;
use std::ops::Range;

use super::geometry::Step;
use super::resize;
use super::weights::Weights;
use crate::decode::{Scratch, Source};
use crate::planes::{Area, Planes};
use crate::{Error, Interpolation, Mode};

/// A decoder may shrink an image only as far as leaves the filter this factor, so that the filter still decides
/// what the result looks like.
const LEAST_FILTERED: u32 = 2;
/// And it must leave this many pixels a side, since those at the edge take in a little from outside the crop.
const LEAST_REDUCED_SIDE: u32 = 64;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Renderer {
    /// What `render` made.
    pub image: Planes,
    spare: Planes,
    scratch: Scratch,
}

impl Renderer {
    /// Makes `area`, which is not empty, of the image that `steps` give.
    pub fn render(&mut self, source: &Source, mode: Mode, steps: &[Step], area: &Area) -> Result<(), Error> {
        let Some((step, earlier)) = steps.split_last() else {
            return source.read(area, mode, &mut self.image, &mut self.spare, &mut self.scratch);
        };
        match *step {
            Step::Window { from, start } => {
                let inside = [0, 1].map(|axis| {
                    let clamped = |at: usize| (at as i64 + start[axis]).clamp(0, from[axis].into()) as usize;
                    clamped(area[axis].start)..clamped(area[axis].end)
                });
                if inside.iter().any(|range| range.is_empty()) {
                    self.image.reshape(1, 0, 0);
                    self.pad([0, 0], area);
                    return Ok(());
                }
                self.render(source, mode, earlier, &inside)?;
                if (0..2).any(|axis| inside[axis].len() < area[axis].len()) {
                    self.pad(
                        [0, 1].map(|axis| (-start[axis] - area[axis].start as i64).max(0) as usize),
                        area,
                    );
                }
            }
            Step::Resize { from, to, interpolation, mirrored } => {
                // The image between the two passes has the old height and the new width.
                Error::unless_within_limit(area[1].len() as u64, from[0].into())?;
                let [rows, columns] = match reduce(source, earlier, from, to, interpolation) {
                    Some((smaller, part)) => {
                        let weights = [0, 1].map(|axis| {
                            Weights::of_stretch(
                                part[axis].clone(),
                                to[axis] as usize,
                                area[axis].clone(),
                                interpolation,
                            )
                        });
                        self.render(&smaller, mode, &[], &weights.each_ref().map(|it| it.source.clone()))?;
                        weights
                    }
                    None => {
                        let weights = [0, 1].map(|axis| {
                            Weights::new(
                                from[axis],
                                to[axis],
                                area[axis].clone(),
                                interpolation,
                                mirrored[axis],
                            )
                        });
                        self.render(source, mode, earlier, &weights.each_ref().map(|it| it.source.clone()))?;
                        weights
                    }
                };
                // Each pass rounds and clips, so their order is Pillow's.
                resize::across(&self.image, &columns, &mut self.spare);
                resize::down(&self.spare, &rows, &mut self.image);
            }
        }
        Ok(())
    }

    /// Puts the image at `top` and `left` among zeros that fill `area`.
    fn pad(&mut self, [top, left]: [usize; 2], area: &Area) {
        let Self { image, spare: padded, .. } = self;
        padded.reshape(image.count, area[0].len(), area[1].len());
        for plane in 0..image.count {
            let plane_bytes = padded.height * padded.stride;
            padded.onward_mut(plane, 0)[..plane_bytes].fill(0);
            for y in 0..image.height {
                padded.row_mut(plane, top + y)[left..][..image.width].copy_from_slice(image.row(plane, y));
            }
        }
        swap(image, padded);
    }

    pub fn release_if_large(&mut self) {
        self.image.release_if_large();
        self.spare.release_if_large();
        self.scratch.release_if_large();
    }
}

/// For a resize that only crops precede, a smaller decoding of the source and the part of it to resize.
fn reduce<'a>(
    source: &Source<'a>,
    earlier: &[Step],
    from: [u32; 2],
    to: [u32; 2],
    interpolation: Interpolation,
) -> Option<(Source<'a>, [Range<f64>; 2])> {
    let most = |axis: usize| from[axis] / to[axis].saturating_mul(LEAST_FILTERED).max(LEAST_REDUCED_SIDE);
    let most = most(0).min(most(1));
    if most < 2 || interpolation == Interpolation::Nearest {
        return None;
    }
    let (mut origin, mut size) = ([0; 2], from);
    for step in earlier.iter().rev() {
        let Step::Window { from: outer, start } = *step else { return None };
        for axis in 0..2 {
            origin[axis] +=
                u32::try_from(start[axis]).ok().filter(|start| start + size[axis] <= outer[axis])?;
        }
        size = outer;
    }
    let reduction = 1 << most.ilog2().min(3);
    let (smaller, lead) = source.reduced(reduction)?;
    let at = |axis: usize, pixels: u32| f64::from(lead[axis] + origin[axis] + pixels) / f64::from(reduction);
    Some((smaller, [0, 1].map(|axis| at(axis, 0)..at(axis, from[axis]))))
}
