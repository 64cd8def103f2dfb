//! Resizes planes along one axis at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod weights;

use serde::Deserialize;

pub use self::weights::{SHARE_BITS, Weights, nearest, nearest_wide};
use crate::planes::Planes;

const HALF: i32 = 1 << (SHARE_BITS - 1);

/// A filter for resizing, as Pillow defines it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest pixel, with no antialiasing.
    Nearest,
    /// A triangle.
    #[default]
    Bilinear,
    /// The Catmull-Rom cubic.
    Bicubic,
    /// A windowed sinc with three lobes.
    Lanczos,
}

/// A decoder may shrink an image only as far as leaves the filter this factor, so that the filter still decides
/// what the result looks like.
const MIN_FILTERED: u32 = 2;
/// And it must leave this many pixels a side, since those at the edge take in a little from outside the crop.
const MIN_REDUCED_SIDE: u32 = 64;

/// How many times smaller an image may be decoded, if `from` pixels of it are then resized to `to`: 1, 2, 4 or 8.
pub fn allowed_reduction(from: [u32; 2], to: [u32; 2], interpolation: Interpolation) -> u32 {
    let most =
        |axis: usize| from[axis] / to[axis].saturating_mul(MIN_FILTERED).max(MIN_REDUCED_SIDE);
    match most(0).min(most(1)) {
        _ if interpolation == Interpolation::Nearest => 1,
        0 => 1,
        most => 1 << most.ilog2().min(3),
    }
}

/// Resizes `image`, which holds the rows and columns that the weights use.
pub fn resize(image: &mut Planes, [rows, columns]: &[Weights; 2], spare: &mut Planes) {
    // Each pass rounds and clips, so their order is Pillow's.
    across(image, columns, spare);
    down(spare, rows, image);
}

/// Resizes each row. `from` holds the columns `weights.source`.
fn across(from: &Planes, weights: &Weights, to: &mut Planes) {
    to.reshape(from.count, from.height, weights.starts.len());
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.resize_across(from, weights, to);
    }
    across_portably(from, weights, to);
}

/// Resizes each column. `from` holds the rows `weights.source`.
fn down(from: &Planes, weights: &Weights, to: &mut Planes) {
    to.reshape(from.count, weights.starts.len(), from.width);
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.resize_down(from, weights, to);
    }
    down_portably(from, weights, to);
}

fn to_byte(sum: i32) -> u8 {
    ((sum + HALF) >> SHARE_BITS).clamp(0, 255) as u8
}

fn across_portably(from: &Planes, weights: &Weights, to: &mut Planes) {
    for plane in 0..from.count {
        for y in 0..from.height {
            let row = from.row(plane, y);
            for (pixel, (start, shares)) in to.row_mut(plane, y).iter_mut().zip(weights.outputs()) {
                let terms = row[start..].iter().zip(shares);
                *pixel = to_byte(
                    terms
                        .map(|(&value, &share)| i32::from(value) * i32::from(share))
                        .sum(),
                );
            }
        }
    }
}

fn down_portably(from: &Planes, weights: &Weights, to: &mut Planes) {
    let mut sums = vec![0; from.width];
    for plane in 0..from.count {
        for (y, (start, shares)) in weights.outputs().enumerate() {
            sums.fill(0);
            for (row, &share) in (start..from.height).zip(shares) {
                for (sum, &value) in sums.iter_mut().zip(from.row(plane, row)) {
                    *sum += i32::from(value) * i32::from(share);
                }
            }
            to.row_mut(plane, y)
                .iter_mut()
                .zip(&sums)
                .for_each(|(pixel, &sum)| *pixel = to_byte(sum));
        }
    }
}
