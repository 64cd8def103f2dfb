//! Carries out a plan on a mask. Nothing is blended, so any plan comes down to a choice of rows and of columns.

use super::geometry::{Plan, Step};
use super::weights::nearest;
use crate::decode::{Meaning, Samples, Turn};
use crate::{Interpolation, ValueData, Values};

/// For each row or column of a result, the one of the source that it shows, or `None` for padding.
type Picks = Vec<Option<usize>>;

/// Applies `plan` to `mask` as it is once turned by `turn`.
pub(super) fn follow(mask: &Values, turn: &Turn, plan: &Plan) -> Values {
    let is_wide = matches!(mask.data, ValueData::U16(_));
    let upright = turn.size([mask.height, mask.width]);
    let mut strides = [mask.width as usize * mask.channels, mask.channels];
    if turn.transposes {
        strides.reverse();
    }
    let picks = [0, 1].map(|axis| {
        let mut picks = trace(&plan.steps, axis, plan.size[axis], is_wide);
        if plan.mirrored[axis] {
            picks.reverse();
        }
        if turn.mirrors[axis] {
            picks.iter_mut().flatten().for_each(|pick| *pick = upright[axis] as usize - 1 - *pick);
        }
        picks
    });
    let data = match &mask.data {
        ValueData::U8(data) => ValueData::U8(gather(data, mask.channels, strides, &picks)),
        ValueData::U16(data) => ValueData::U16(gather(data, mask.channels, strides, &picks)),
    };
    Values { width: plan.size[1], height: plan.size[0], channels: mask.channels, data }
}

/// Resizes to the height and width `to` with no new values.
pub(crate) fn resize_mask(mask: Samples, to: [u32; 2]) -> Samples {
    let interpolation = Interpolation::Nearest;
    let steps = [Step::Resize { from: mask.size, to, interpolation, mirrored: [false; 2] }];
    let is_wide = mask.meaning == Meaning::Levels && (mask.channels, mask.sample_bytes) == (1, 2);
    let picks = [0, 1].map(|axis| trace(&steps, axis, to[axis], is_wide));
    let pixel = mask.pixel_bytes();
    let data = gather(&mask.data, pixel, [mask.size[1] as usize * pixel, pixel], &picks);
    Samples { size: to, data, ..mask }
}

/// Follows each of `length` results back through `steps`. `is_wide` marks greys of 16 bits.
fn trace(steps: &[Step], axis: usize, length: u32, is_wide: bool) -> Picks {
    let mut picks: Picks = (0..length as usize).map(Some).collect();
    for step in steps.iter().rev() {
        match *step {
            Step::Window { from, start } => {
                for pick in &mut picks {
                    let moved = pick.and_then(|at| usize::try_from(at as i64 + start[axis]).ok());
                    *pick = moved.filter(|&at| at < from[axis] as usize);
                }
            }
            Step::Resize { from, to, mirrored, .. } => {
                let (from, to, mirrored) = (from[axis] as usize, to[axis] as usize, mirrored[axis]);
                let shown = || picks.iter().flatten().copied();
                let Some((first, last)) = shown().min().zip(shown().max()) else { break };
                let sources = if is_wide {
                    (first..=last).map(|at| nearest_wide(from, to, at, mirrored)).collect()
                } else {
                    nearest(from, to, first..last + 1, mirrored)
                };
                picks.iter_mut().flatten().for_each(|pick| *pick = sources[*pick - first]);
            }
        }
    }
    picks
}

/// For greys of 16 bits Pillow multiplies where it otherwise adds up steps, which settles ties differently.
fn nearest_wide(from: usize, to: usize, at: usize, mirrored: bool) -> usize {
    let pick = |at: usize| (((at as f64 + 0.5) * (from as f64 / to as f64)) as usize).min(from - 1);
    if mirrored { from - 1 - pick(to - 1 - at) } else { pick(at) }
}

fn gather<T: Copy + Default>(
    data: &[T],
    pixel: usize,
    [down, across]: [usize; 2],
    [rows, columns]: &[Picks; 2],
) -> Vec<T> {
    let offsets: Picks =
        columns.iter().flat_map(|x| (0..pixel).map(move |value| x.map(|x| x * across + value))).collect();
    let mut out = vec![T::default(); rows.len() * offsets.len()];
    for (to, y) in out.chunks_exact_mut(offsets.len()).zip(rows) {
        let Some(from) = y.map(|y| &data[y * down..]) else { continue };
        for (to, offset) in to.iter_mut().zip(&offsets) {
            *to = offset.map_or(T::default(), |offset| from[offset]);
        }
    }
    out
}
