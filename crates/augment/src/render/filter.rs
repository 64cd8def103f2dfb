//! Kernels that look at a pixel's neighbours: blurs and sharpness. Each leaves its result in
//! `image`.

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::convolve::Convolve;
use super::subpixel::{Subpixel, blend};
use crate::PaddingMode;

/// A Gaussian's taps are left out once they weigh less than this share of the middle one. Together
/// those would change no byte by more than a fiftieth.
const MIN_WEIGHT: f64 = 2e-4;

pub(super) fn gaussian_blur<T: Convolve>(
    image: &mut Planes<T>,
    sigma: f64,
    taps: [u32; 2],
    spare: &mut Planes<T>,
) {
    let [down, across] = taps.map(|taps| gaussian_kernel(sigma, taps));
    if down.len() > 1 || across.len() > 1 {
        T::convolve(image, [&down, &across], PaddingMode::Reflect, spare);
    }
}

/// The weights from the middle outwards.
fn gaussian_kernel(sigma: f64, taps: u32) -> Vec<f32> {
    let weight_at = |distance: u32| (-0.5 * (f64::from(distance) / sigma).powi(2)).exp();
    let weights = (0..=taps / 2).map(weight_at);
    let weights: Vec<f64> = weights.take_while(|&weight| weight > MIN_WEIGHT).collect();
    let total = 2.0 * weights.iter().sum::<f64>() - 1.0;
    let normalised = weights.iter().map(|weight| (weight / total) as f32);
    normalised.collect()
}

/// Three passes of a box across and three down, as Pillow's `GaussianBlur` makes them. The box's
/// last tap on each side counts in part, so that the variance comes out right (Gwosdek and others,
/// 2011).
pub(super) fn box_blur<T: Convolve>(image: &mut Planes<T>, sigma: f32, spare: &mut Planes<T>) {
    let variance = sigma * sigma / 3.0;
    let whole = (((12.0 * variance + 1.0).sqrt() - 1.0) / 2.0).floor();
    let part = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance);
    let part = part / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)));
    let weight = 1.0 / (2.0 * (whole + part) + 1.0);
    let mut weights = vec![weight; whole as usize + 1];
    weights.push(weight * part);
    for kernels in [[&[1.0][..], &weights], [&weights, &[1.0]]] {
        for _ in 0..3 {
            T::convolve(image, kernels, PaddingMode::Edge, spare);
        }
    }
}

/// Blends with a smoothed image. The pixels at the edge stay as they are.
pub(super) fn sharpen<T: Subpixel>(image: &mut Planes<T>, factor: f32, original: &mut Planes<T>) {
    let count = image.count;
    let height = image.height;
    let width = image.width;
    if height < 3 || width < 3 {
        return;
    }
    original.copy_from(image, &image.area());
    let mut columns = vec![0.0; width];
    vectorized(
        #[inline(always)]
        || {
            for plane in 0..count {
                for y in 1..height - 1 {
                    let above = &original.row(plane, y - 1)[..width];
                    let own = &original.row(plane, y)[..width];
                    let below = &original.row(plane, y + 1)[..width];
                    let columns = &mut columns[..width];
                    for x in 0..width {
                        columns[x] = above[x].float() + own[x].float() + below[x].float();
                    }
                    let inner = width - 2;
                    let left = &columns[..inner];
                    let middle = &columns[1..][..inner];
                    let right = &columns[2..][..inner];
                    let own = &own[1..][..inner];
                    let out = &mut image.row_mut(plane, y)[1..][..inner];
                    for x in 0..inner {
                        let sum = left[x] + middle[x] + right[x] + 4.0 * own[x].float();
                        let mut smooth = sum * (1.0 / 13.0);
                        if T::IS_BYTE {
                            smooth = (smooth + 0.5).floor();
                        }
                        out[x] = blend(smooth, own[x].float(), factor);
                    }
                }
            }
        },
    );
}
