//! Works a run of crops and resizes backwards to the pixels that it needs, and then carries it out
//! on those.

use std::mem::swap;

use shardpack_codec::memory::reserve;
use shardpack_codec::resize::{Weights, allowed_reduction, resize_into};
use shardpack_codec::{Area, Planes, Source};

use super::pad::{Pad, undo_window};
use super::subpixel::Subpixel;
use crate::Error;
use crate::plan::{Op, Planned, Resize, Window};
use crate::timing::Stopwatch;

/// What it takes to get from an area of the input to the whole result of some crops and resizes.
pub(crate) struct FusedGeometry {
    /// `None` if the result is all padding.
    pub area: Option<Area>,
    /// Each with its step, the last first.
    stages: Vec<(usize, Stage)>,
}

enum Stage {
    Resize([Weights; 2]),
    Pad(Pad),
}

/// The run of crops and resizes that `ops` start with, and the rest.
pub(crate) fn split_fused(ops: &[Planned]) -> (&[Planned], &[Planned]) {
    let run = ops.iter().take_while(|it| it.op.is_crop_or_resize());
    ops.split_at(run.count())
}

/// How many times smaller the source of a run may be decoded.
pub(crate) fn reduction(run: &[Planned]) -> u32 {
    let Some(FirstResize { at, resize, .. }) = first_resize(run) else {
        return 1;
    };
    allowed_reduction(run[at].input.size, resize.to, resize.interpolation)
}

/// A run's first resize, where only crops come before it.
struct FirstResize<'a> {
    at: usize,
    resize: &'a Resize,
    /// The top left of what the crops leave.
    corner: [u32; 2],
}

fn first_resize(run: &[Planned]) -> Option<FirstResize<'_>> {
    let mut corner = [0; 2];
    for (at, planned) in run.iter().enumerate() {
        match &planned.op {
            Op::Resize(resize) => return Some(FirstResize { at, resize, corner }),
            Op::Window(window) if window.is_within(planned.input.size) => {
                corner = [0, 1].map(|axis| corner[axis] + window.start[axis] as u32);
            }
            _ => break,
        }
    }
    None
}

/// The weights for `area` of a resize's result. `reduced` has the source and the corner of the
/// resize's input in it, if that is decoded at a smaller size.
fn weights_for(
    resize: &Resize,
    input: [u32; 2],
    area: &Area,
    reduced: Option<(&Source, [u32; 2])>,
) -> Result<[Weights; 2], Error> {
    let filter = resize.interpolation;
    let bytes = |axis: usize| Weights::bytes_for(input[axis], resize.to[axis], area[axis].len());
    let _reservation = reserve(bytes(0) + bytes(1))?;
    Ok([0, 1].map(|axis| {
        let from = input[axis];
        let to = resize.to[axis];
        let wanted = area[axis].clone();
        let Some((source, corner)) = reduced else {
            return Weights::new(from, to, wanted, filter, resize.mirrored[axis]);
        };
        let span = source.reduced_span(axis, corner[axis]..corner[axis] + from);
        Weights::of_span(span, to as usize, wanted, filter)
    }))
}

impl FusedGeometry {
    /// `input` is the size before the run. If that is a file's, `source` may have it reduced as
    /// [`reduction`] allows.
    pub fn new(run: &[Planned], input: [u32; 2], source: Option<&Source>) -> Result<Self, Error> {
        let size = match run.last().map(|planned| &planned.op) {
            Some(Op::Window(Window { size, .. }) | Op::Resize(Resize { to: size, .. })) => *size,
            _ => input,
        };
        let reduced_source = source.filter(|source| source.reduction() > 1);
        let first = first_resize(run);
        let mut area = size.map(|length| 0..length as usize);
        let mut stages = Vec::new();
        for (at, planned) in run.iter().enumerate().rev() {
            let input = planned.input;
            within_limit(area[0].len(), area[1].len())?;
            match &planned.op {
                Op::Window(window) => {
                    let _reservation =
                        reserve((area[0].len() + area[1].len()) * size_of::<usize>())?;
                    let (before, pad) = undo_window(window, &area, input.size, input.channels);
                    if let Some(pad) = pad {
                        stages.push((planned.step, Stage::Pad(pad)));
                    }
                    let Some(before) = before else {
                        return Ok(Self { area: None, stages });
                    };
                    area = before;
                }
                Op::Resize(resize) => {
                    let reduced = match (reduced_source, &first) {
                        (Some(source), Some(first)) if first.at == at => {
                            Some((source, first.corner))
                        }
                        _ => None,
                    };
                    let weights = weights_for(resize, input.size, &area, reduced)?;
                    // The image between the two passes has the old height and the new width.
                    within_limit(weights[0].source.len(), area[1].len())?;
                    area = weights.each_ref().map(|weights| weights.source.clone());
                    stages.push((planned.step, Stage::Resize(weights)));
                    if reduced.is_some() {
                        break;
                    }
                }
                _ => unreachable!("a run holds only crops and resizes"),
            }
        }
        Ok(Self {
            area: Some(area),
            stages,
        })
    }

    /// The most memory that [`Self::apply`] takes besides its input.
    fn working_bytes<T: Subpixel>(&self) -> usize {
        let largest_image = |(_, stage): &(usize, Stage)| match stage {
            Stage::Resize([rows, columns]) => [
                rows.source.len().max(rows.starts.len()),
                columns.starts.len(),
            ],
            Stage::Pad(pad) => pad.size,
        };
        let sizes = self.stages.iter().map(largest_image);
        2 * sizes.map(Planes::<T>::bytes_for).max().unwrap_or(0)
    }

    /// `image` must hold [`Self::area`].
    pub(super) fn apply<T: Subpixel>(
        &self,
        image: &mut Planes<T>,
        spare: &mut Planes<T>,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        let _reservation = reserve(self.working_bytes::<T>())?;
        if self.area.is_none() {
            image.reshape(1, 0, 0);
        }
        apply_stages(&self.stages, image, spare, watch);
        Ok(())
    }

    /// As [`Self::apply`], from an area of `source` into `image`. A resize reads that where it
    /// lies.
    pub(super) fn apply_from(
        &self,
        source: &Planes,
        area: &Area,
        image: &mut Planes,
        spare: &mut Planes,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        let Some(((step, Stage::Resize(weights)), later)) = self.stages.split_last() else {
            let reservation = reserve(Planes::<u8>::bytes_for([area[0].len(), area[1].len()]))?;
            image.copy_from(source, area);
            drop(reservation);
            watch.lap_decoding();
            return self.apply(image, spare, watch);
        };
        let _reservation = reserve(self.working_bytes::<u8>())?;
        resize_into(&source.view(area), weights, spare, image);
        watch.lap(*step);
        apply_stages(later, image, spare, watch);
        Ok(())
    }
}

/// `stages` has the last first.
fn apply_stages<T: Subpixel>(
    stages: &[(usize, Stage)],
    image: &mut Planes<T>,
    spare: &mut Planes<T>,
    watch: &mut Stopwatch,
) {
    for (step, stage) in stages.iter().rev() {
        match stage {
            Stage::Resize(weights) => T::resize(image, weights, spare),
            Stage::Pad(pad) => {
                pad.apply(image, spare);
                swap(image, spare);
            }
        }
        watch.lap(*step);
    }
}

fn within_limit(height: usize, width: usize) -> Result<(), Error> {
    shardpack_codec::Error::unless_within_limit(width as u64, height as u64)?;
    Ok(())
}
