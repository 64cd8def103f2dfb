//! Bytes and floats as one kind of value, so that one kernel serves both. Its arithmetic is in
//! `f32`.

use shardpack_codec::Planes;
use shardpack_codec::resize::{self, PRECISION_BITS, Weights};

/// The type of an image's values.
pub(super) trait Subpixel: Copy + Default + PartialOrd + 'static {
    const WHITE: f32;
    const IS_BYTE: bool;

    fn float(self) -> f32;

    /// A byte is kept from black to white, and truncated. A float stays as it is.
    fn cast(value: f32) -> Self;

    /// The lowest eight bits of a number.
    fn wrapped(number: i32) -> Self;

    /// The image, if it has bytes, for which some kernels have a faster form.
    #[cfg(target_arch = "x86_64")]
    fn as_bytes(_image: &mut Planes<Self>) -> Option<&mut Planes> {
        None
    }

    /// Resizes `image`, which holds the rows and columns that the weights use.
    fn resize(image: &mut Planes<Self>, weights: &[Weights; 2], spare: &mut Planes<Self>);

    /// As [`Self::cast`], but a float too is kept from black to white.
    #[inline(always)]
    fn clamped(value: f32) -> Self {
        if Self::IS_BYTE {
            Self::cast(value)
        } else {
            Self::cast(clamp(value, Self::WHITE))
        }
    }

    /// As [`Self::cast`], but a byte is rounded.
    #[inline(always)]
    fn rounded(value: f32) -> Self {
        Self::cast(if Self::IS_BYTE { value + 0.5 } else { value })
    }

    /// Drops what a byte could not hold after the point.
    #[inline(always)]
    fn whole(value: f32) -> f32 {
        if Self::IS_BYTE { value.floor() } else { value }
    }
}

impl Subpixel for u8 {
    const WHITE: f32 = 255.0;
    const IS_BYTE: bool = true;

    #[inline(always)]
    fn float(self) -> f32 {
        self.into()
    }

    #[inline(always)]
    fn cast(value: f32) -> Self {
        integer(clamp(value, 255.0).floor()) as Self
    }

    #[inline(always)]
    fn wrapped(number: i32) -> Self {
        number as Self
    }

    #[cfg(target_arch = "x86_64")]
    fn as_bytes(image: &mut Planes) -> Option<&mut Planes> {
        Some(image)
    }

    fn resize(image: &mut Planes, weights: &[Weights; 2], spare: &mut Planes) {
        resize::resize(image, weights, spare);
    }
}

impl Subpixel for f32 {
    const WHITE: f32 = 1.0;
    const IS_BYTE: bool = false;

    #[inline(always)]
    fn float(self) -> f32 {
        self
    }

    #[inline(always)]
    fn cast(value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn wrapped(number: i32) -> Self {
        (number as u8).into()
    }

    /// Nothing is rounded or clipped between the passes, so the one with whole rows can go first.
    fn resize(image: &mut Planes<f32>, [rows, columns]: &[Weights; 2], spare: &mut Planes<f32>) {
        let coefficient = |units: i16| f32::from(units) / (1 << PRECISION_BITS) as f32;
        spare.reshape(image.count, rows.starts.len(), columns.starts.len());
        let mut sums = vec![0.0; image.width];
        for plane in 0..image.count {
            for (y, (top, coefficients)) in rows.outputs().enumerate() {
                sums.fill(0.0);
                for (row, &units) in (top..image.height).zip(coefficients) {
                    // A NaN, as depth maps have, must not spread through a weight of zero.
                    if units == 0 {
                        continue;
                    }
                    for (sum, value) in sums.iter_mut().zip(image.row(plane, row)) {
                        *sum += value * coefficient(units);
                    }
                }
                let out_row = spare.row_mut(plane, y);
                for (out, (left, coefficients)) in out_row.iter_mut().zip(columns.outputs()) {
                    let terms = sums[left..].iter().zip(coefficients);
                    let terms = terms.filter(|(_, units)| **units != 0);
                    *out = terms.map(|(sum, &units)| sum * coefficient(units)).sum();
                }
            }
        }
        std::mem::swap(image, spare);
    }
}

/// Keeps a value from 0 to `max`. NaN becomes 0. In this form it takes two instructions.
#[inline(always)]
pub(super) fn clamp(value: f32, max: f32) -> f32 {
    let value = if value > 0.0 { value } else { 0.0 };
    if value < max { value } else { max }
}

/// Rounds a number below 2²² in size. Unlike `as`, which saturates, this compiles to vectors.
#[inline(always)]
pub(super) fn integer(number: f32) -> i32 {
    const NO_FRACTION: f32 = (3 << 22) as f32;
    let bits = (number + NO_FRACTION).to_bits();
    bits.wrapping_sub(NO_FRACTION.to_bits()) as i32
}

/// Moves a value away from `base` by a factor, as Pillow's `ImageEnhance` does.
#[inline(always)]
pub(super) fn blend<T: Subpixel>(base: f32, value: f32, factor: f32) -> T {
    T::clamped(base + factor * (value - base))
}
