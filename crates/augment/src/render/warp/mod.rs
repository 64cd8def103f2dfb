//! Samples an image through a projection: for each pixel of the result, where it lies in the input,
//! and a weighted sum of the taps around that.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod locate;
mod portable;

use shardpack_codec::{Interpolation, Planes};

pub(crate) use self::locate::Locator;
use self::locate::{BORDER, Edge};
use super::subpixel::Subpixel;
use crate::plan::Warp;

/// Weights across are whole multiples of one over this, so that a vector can take two taps at a
/// time.
const WEIGHT_UNIT: f32 = 16384.0;
/// Pillow truncates, and works in 64 bits. This keeps a flat area from falling just below its value
/// in 32.
const ROUNDING_ERROR: f32 = 1e-3;
/// A run of so many pixels is located first and sampled afterwards. In one loop, each step would
/// wait for the last.
const RUN: usize = 64;

/// Makes the pixels of one warp.
pub(super) struct Sampler<'a, T> {
    locator: Locator,
    /// With its border.
    input: &'a Planes<T>,
    /// 1, 2 or 4 on each axis.
    taps: usize,
    fill: [f32; 3],
    /// Whether the fill shows as far as the input does not cover a pixel.
    fills: bool,
    /// What is added before a byte is truncated.
    bias: f32,
}

/// Leaves the result in `image`.
pub(super) fn warp<T: Resample>(
    image: &mut Planes<T>,
    warp: &Warp,
    on_tensor: bool,
    bordered: &mut Planes<T>,
) {
    let input = [image.height as u32, image.width as u32];
    let locator = Locator::new(warp, warp.interpolation, input, on_tensor);
    add_border(image, locator.edge, bordered);
    image.reshape(image.count, warp.size[0] as usize, warp.size[1] as usize);
    let taps = match warp.interpolation {
        Interpolation::Nearest => 1,
        Interpolation::Bilinear => 2,
        _ => 4,
    };
    let fill = warp.fill.unwrap_or_default();
    let bias = match (T::IS_BYTE, on_tensor) {
        (false, _) => 0.0,
        (true, true) => 0.5,
        (true, false) => ROUNDING_ERROR,
    };
    let sampler = Sampler {
        input: bordered,
        taps,
        fill: fill.map(|value| T::cast(value).float()),
        // Black taps already fade a soft edge to black.
        fills: warp.fill.is_some() || locator.edge != Edge::Soft,
        bias,
        locator,
    };
    T::warp(&sampler, image);
}

/// The border has one more row and column after the image, where the taps of a point on the far
/// edge end.
fn add_border<T: Subpixel>(image: &Planes<T>, edge: Edge, out: &mut Planes<T>) {
    let count = image.count;
    let height = image.height;
    let width = image.width;
    out.reshape(count, height + 2 * BORDER + 1, width + 2 * BORDER + 1);
    for plane in 0..count {
        for y in 0..out.height {
            let nearest = y.saturating_sub(BORDER).min(height - 1);
            let from = image.row(plane, nearest);
            let to = out.row_mut(plane, y);
            if edge == Edge::Soft {
                to.fill(T::default());
            } else {
                to[..BORDER].fill(from[0]);
                to[BORDER + width..][..BORDER + 1].fill(from[width - 1]);
            }
            if edge != Edge::Soft || nearest + BORDER == y {
                to[BORDER..][..width].copy_from_slice(from);
            }
        }
    }
}

impl Sampler<'_, u8> {
    pub fn fill_with_vectors(&self, out: &mut Planes) {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = shardpack_codec::simd::Avx2::detect()
            && avx2::can_address(self.input)
        {
            return avx2::fill(avx2, self, out);
        }
        portable::fill(self, out);
    }
}

/// Values that can be warped. Bytes have a faster form.
pub(super) trait Resample: Subpixel {
    /// Makes all of `out`.
    fn warp(sampler: &Sampler<Self>, out: &mut Planes<Self>) {
        portable::fill(sampler, out);
    }
}

impl Resample for f32 {}

impl Resample for u8 {
    fn warp(sampler: &Sampler<Self>, out: &mut Planes) {
        sampler.fill_with_vectors(out);
    }
}
