//! A warp as plain loops. Only copying the taps is done pixel by pixel, so the rest compiles to
//! vectors.

use shardpack_codec::Planes;

use super::locate::Row;
use super::{RUN, Sampler, WEIGHT_UNIT};
use crate::render::subpixel::Subpixel;

/// Where a run of pixels lies in the input.
struct Positions {
    /// Of each one's first tap.
    rows: [u32; RUN],
    columns: [u32; RUN],
    /// The weights of each tap.
    across: [[f32; RUN]; 4],
    down: [[f32; RUN]; 4],
    coverage: [f32; RUN],
}

pub(super) fn fill<T: Subpixel>(sampler: &Sampler<T>, out: &mut Planes<T>) {
    match sampler.taps {
        1 => fill_with::<T, 1>(sampler, out),
        2 => fill_with::<T, 2>(sampler, out),
        _ => fill_with::<T, 4>(sampler, out),
    }
}

fn fill_with<T: Subpixel, const TAPS: usize>(sampler: &Sampler<T>, out: &mut Planes<T>) {
    let mut positions = Positions {
        rows: [0; RUN],
        columns: [0; RUN],
        across: [[0.0; RUN]; 4],
        down: [[0.0; RUN]; 4],
        coverage: [0.0; RUN],
    };
    let mut taps = [[[T::default(); TAPS]; RUN]; TAPS];
    let stride = sampler.input.stride;
    for y in 0..out.height {
        let row = sampler.locator.row(y);
        for x in (0..out.width).step_by(RUN) {
            let length = RUN.min(out.width - x);
            locate::<T, TAPS>(sampler, row, x, length, &mut positions);
            for plane in 0..out.count {
                let values = sampler.input.onward(plane, 0);
                for at in 0..length {
                    let first =
                        positions.rows[at] as usize * stride + positions.columns[at] as usize;
                    for (row, taps) in taps.iter_mut().enumerate() {
                        taps[at].copy_from_slice(&values[first + row * stride..][..TAPS]);
                    }
                }
                let out = &mut out.row_mut(plane, y)[x..][..length];
                sample(&taps, &positions, sampler.fill[plane], sampler.bias, out);
            }
        }
    }
}

#[inline(never)]
fn locate<T, const TAPS: usize>(
    sampler: &Sampler<T>,
    row: Row,
    x: usize,
    length: usize,
    out: &mut Positions,
) {
    for at in 0..length.min(RUN) {
        let [column, row] = sampler.locator.locate::<TAPS>(row, x + at);
        out.rows[at] = row.first_tap as u32;
        out.columns[at] = column.first_tap as u32;
        let across = in_units(weights::<TAPS>(column.fraction));
        let down = weights::<TAPS>(row.fraction);
        for tap in 0..TAPS {
            out.across[tap][at] = across[tap];
            out.down[tap][at] = down[tap];
        }
        out.coverage[at] = if sampler.fills {
            column.coverage * row.coverage
        } else {
            1.0
        };
    }
}

/// `taps` has those of each pixel for one row, and then for the next.
#[inline(never)]
fn sample<T: Subpixel, const TAPS: usize>(
    taps: &[[[T; TAPS]; RUN]; TAPS],
    positions: &Positions,
    fill: f32,
    bias: f32,
    out: &mut [T],
) {
    for at in 0..out.len().min(RUN) {
        let mut sum = 0.0;
        for (row, taps) in taps.iter().enumerate() {
            let mut of_row = -0.0;
            for (column, tap) in taps[at].iter().enumerate() {
                of_row += tap.float() * positions.across[column][at];
            }
            sum += of_row * positions.down[row][at];
        }
        let blended = (sum * (1.0 / WEIGHT_UNIT) - fill) * positions.coverage[at] + fill;
        out[at] = T::cast(blended + bias);
    }
}

/// The weights of nearest, bilinear or bicubic taps. Pillow's cubic for warps is sharper than its
/// one for resizing.
#[inline(always)]
fn weights<const TAPS: usize>(fraction: f32) -> [f32; 4] {
    let rest = 1.0 - fraction;
    let before = fraction * rest * rest;
    let after = fraction * rest * fraction;
    match TAPS {
        1 => [1.0, 0.0, 0.0, 0.0],
        2 => [rest, fraction, 0.0, 0.0],
        _ => [-before, rest + before, fraction + after, -after],
    }
}

/// Whole numbers that add up to [`WEIGHT_UNIT`].
#[inline(always)]
fn in_units(weights: [f32; 4]) -> [f32; 4] {
    let whole = |tap: usize| (weights[tap] * WEIGHT_UNIT).round_ties_even();
    let [second, third, fourth] = [whole(1), whole(2), whole(3)];
    [WEIGHT_UNIT - second - third - fourth, second, third, fourth]
}
