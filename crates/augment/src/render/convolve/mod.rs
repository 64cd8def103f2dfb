//! Applies a symmetric kernel down and another across.
//!
//! With a border around it, a plane is one long row in which every tap lies at a fixed distance.
//! Each pair of taps is then one plain loop.

#[cfg(target_arch = "x86_64")]
mod avx2;

use std::ops::Add;

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::subpixel::Subpixel;
use super::write::convert_row;
use crate::PaddingMode;
use crate::plan::{Padding, Window};

/// Bytes are summed in 16 bits up to this many taps on a side. Each loses up to a 128th of a level.
const MAX_FIXED_POINT_RADIUS: usize = 16;
/// So many values are taken through all the taps together, which keeps them in the fastest cache.
const BAND: usize = 4096;

/// Each kernel is given from its middle outwards.
pub(super) fn convolve<T: Subpixel>(
    image: &mut Planes<T>,
    kernels: [&[f32]; 2],
    mode: PaddingMode,
    spare: &mut Planes<T>,
) {
    // The middle tap counts as a pair with itself.
    let [down, across] = kernels.map(|kernel| [&[kernel[0] / 2.0], &kernel[1..]].concat());
    let times = |sum: f32, weight: f32| sum * weight;
    in_bands(
        image,
        Border::new(image, kernels, mode),
        spare,
        |values, stride, sums| weighted_sums(values, stride, &down, sums, T::float, times),
        |values, sums| weighted_sums(values, 1, &across, sums, |sum| sum, times),
        T::rounded,
    );
}

/// As [`convolve`], with sums in 128ths of a level where that is exact enough.
pub(super) fn convolve_bytes(
    image: &mut Planes,
    kernels: [&[f32]; 2],
    mode: PaddingMode,
    spare: &mut Planes,
) {
    let [down, across] = kernels;
    if down.len().max(across.len()) > MAX_FIXED_POINT_RADIUS + 1 {
        return convolve(image, kernels, mode, spare);
    }
    let [down, across] = kernels.map(|kernel| {
        let to_fixed_point = |weight: &f32| (weight * 65536.0).round() as u16;
        let mut weights: Vec<u16> = kernel.iter().map(to_fixed_point).collect();
        weights[0] = 32768 - weights[1..].iter().sum::<u16>();
        weights
    });
    in_bands(
        image,
        Border::new(image, kernels, mode),
        spare,
        |values, stride, sums| fixed_point_sums(values, stride, &down, sums),
        |values, sums| fixed_point_sums(values, 1, &across, sums),
        // A little more than a half is added, for what the taps have usually lost.
        |sum: u16| ((sum + 68) >> 7) as u8,
    );
}

/// `down` is told the distance between rows.
fn in_bands<T: Subpixel, S: Copy + Default>(
    image: &mut Planes<T>,
    border: Border,
    bordered: &mut Planes<T>,
    down: impl Fn(&[T], usize, &mut [S]),
    across: impl Fn(&[S], &mut [S]),
    level: impl Fn(S) -> T + Copy,
) {
    let count = image.count;
    let height = image.height;
    let width = image.width;
    bordered.reshape(1, border.rows.len(), width + 2 * border.left);
    let stride = bordered.stride;
    let band_rows = (BAND / stride).max(1);
    let mut columns = vec![S::default(); band_rows * stride + 2 * border.left];
    let mut sums = vec![S::default(); band_rows * stride];
    for plane in 0..count {
        border.surround(image, plane, bordered);
        for top in (0..height).step_by(band_rows) {
            let rows = band_rows.min(height - top);
            let band = bordered.onward(0, top);
            down(band, stride, &mut columns[..rows * stride]);
            across(&columns, &mut sums[..rows * stride]);
            vectorized(
                #[inline(always)]
                || {
                    for (y, sums) in sums.chunks_exact(stride).take(rows).enumerate() {
                        convert_row(sums, image.row_mut(plane, top + y), false, level);
                    }
                },
            );
        }
    }
}

/// A byte, or a sum in 128ths of a level.
trait FixedPoint: Copy {
    fn in_128ths(self) -> u16;
}

impl FixedPoint for u8 {
    fn in_128ths(self) -> u16 {
        u16::from(self) << 7
    }
}

impl FixedPoint for u16 {
    fn in_128ths(self) -> u16 {
        self
    }
}

fn fixed_point_sums<V: FixedPoint>(values: &[V], step: usize, weights: &[u16], sums: &mut [u16]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = shardpack_codec::simd::Avx2::detect() {
        return avx2::weighted_sums(avx2, values, step, weights, sums);
    }
    let times = |sum: u16, weight: u16| ((u32::from(sum) * u32::from(weight)) >> 16) as u16;
    weighted_sums(values, step, weights, sums, V::in_128ths, times);
}

/// The first sum's first tap is the first value, and taps lie `step` apart.
fn weighted_sums<V: Copy, S: Copy + Default + Add<Output = S>>(
    values: &[V],
    step: usize,
    weights: &[S],
    sums: &mut [S],
    widen: impl Fn(V) -> S,
    times: impl Fn(S, S) -> S,
) {
    let middle = weights.len() - 1;
    sums.fill(S::default());
    vectorized(
        #[inline(always)]
        move || {
            for (distance, &weight) in weights.iter().enumerate() {
                let before = &values[(middle - distance) * step..][..sums.len()];
                let after = &values[(middle + distance) * step..][..sums.len()];
                for at in 0..sums.len() {
                    sums[at] = sums[at] + times(widen(before[at]) + widen(after[at]), weight);
                }
            }
        },
    );
}

/// Where the rows and columns of a plane with a border come from.
struct Border {
    rows: Vec<usize>,
    /// Each column of the border, with the one of the plane that it shows.
    columns: Vec<(usize, usize)>,
    left: usize,
}

impl Border {
    fn new<T>(image: &Planes<T>, kernels: [&[f32]; 2], mode: PaddingMode) -> Self {
        let size = [image.height, image.width];
        let reach = kernels.map(|kernel| kernel.len() - 1);
        let padding = Padding::new(&[], mode);
        let window = Window {
            start: reach.map(|reach| -(reach as i64)),
            size: [0; 2],
            padding,
        };
        let source =
            |axis: usize, at: usize| window.source(axis, at, size[axis] as u32).unwrap_or(0);
        let outside = (0..reach[1]).chain(reach[1] + size[1]..2 * reach[1] + size[1]);
        Self {
            rows: (0..size[0] + 2 * reach[0]).map(|y| source(0, y)).collect(),
            columns: outside.map(|x| (x, source(1, x))).collect(),
            left: reach[1],
        }
    }

    fn surround<T: Subpixel>(&self, image: &Planes<T>, plane: usize, out: &mut Planes<T>) {
        for (y, &source) in self.rows.iter().enumerate() {
            let from = image.row(plane, source);
            let to = out.row_mut(0, y);
            to[self.left..][..from.len()].copy_from_slice(from);
            for &(x, source) in &self.columns {
                to[x] = from[source];
            }
        }
    }
}

/// Values that can be convolved. Bytes have a faster form.
pub(super) trait Convolve: Subpixel {
    /// Applies a symmetric kernel down and another across.
    fn convolve(
        image: &mut Planes<Self>,
        kernels: [&[f32]; 2],
        mode: PaddingMode,
        spare: &mut Planes<Self>,
    ) {
        convolve(image, kernels, mode, spare);
    }
}

impl Convolve for f32 {}

impl Convolve for u8 {
    fn convolve(image: &mut Planes, kernels: [&[f32]; 2], mode: PaddingMode, spare: &mut Planes) {
        convolve_bytes(image, kernels, mode, spare);
    }
}
