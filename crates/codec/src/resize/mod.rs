//! Resizes planes along one axis at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
#[cfg(target_arch = "x86_64")]
mod tap_pairs;
mod weights;

use serde::Deserialize;

pub use self::weights::{PRECISION_BITS, Weights, nearest, nearest_16_bit};
use crate::planes::{Planes, PlanesView};

const HALF: i32 = 1 << (PRECISION_BITS - 1);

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

/// A decoder may shrink an image only as far as leaves the filter this factor, so that the filter
/// still decides what the result looks like.
const MIN_FILTERED: u32 = 2;
/// And it must leave this many pixels a side, since those at the edge take in a little from outside
/// the crop.
const MIN_REDUCED_SIDE: u32 = 64;

/// How many times smaller an image may be decoded, if `from` pixels of it are then resized to `to`:
/// 1, 2, 4 or 8.
pub fn allowed_reduction(from: [u32; 2], to: [u32; 2], interpolation: Interpolation) -> u32 {
    if interpolation == Interpolation::Nearest {
        return 1;
    }
    let max_on = |axis: usize| {
        let min_side = to[axis].saturating_mul(MIN_FILTERED).max(MIN_REDUCED_SIDE);
        from[axis] / min_side
    };
    let max_reduction = max_on(0).min(max_on(1)).clamp(1, 8);
    1 << max_reduction.ilog2()
}

/// Resizes `image`, which holds the rows and columns that the weights use.
pub fn resize(image: &mut Planes, [rows, columns]: &[Weights; 2], spare: &mut Planes) {
    // Each pass rounds and clips, so their order is Pillow's.
    horizontal(&image.view(&image.area()), columns, spare);
    vertical(spare, rows, image);
}

/// As [`resize`], for an image that stays as it is.
pub fn resize_into(
    from: &PlanesView,
    [rows, columns]: &[Weights; 2],
    spare: &mut Planes,
    to: &mut Planes,
) {
    horizontal(from, columns, spare);
    vertical(spare, rows, to);
}

/// Resizes each row. `from` holds the columns `weights.source`.
fn horizontal(from: &PlanesView, weights: &Weights, to: &mut Planes) {
    to.reshape(from.count, from.height, weights.starts.len());
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = crate::avx512::Avx512::detect()
        && avx512.can_resize_horizontally(weights)
    {
        return avx512.resize_horizontally(from, weights, to);
    } else if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.resize_horizontally(from, weights, to);
    }
    portable::horizontal(from, weights, to);
}

/// Resizes each column. `from` holds the rows `weights.source`.
fn vertical(from: &Planes, weights: &Weights, to: &mut Planes) {
    to.reshape(from.count, weights.starts.len(), from.width);
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = crate::avx512::Avx512::detect() {
        return avx512.resize_vertically(from, weights, to);
    } else if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.resize_vertically(from, weights, to);
    }
    portable::vertical(from, weights, to);
}

/// Rounds a sum of pixels times coefficients.
#[inline(always)]
fn to_byte(sum: i32) -> u8 {
    ((sum + HALF) >> PRECISION_BITS).clamp(0, 255) as u8
}
