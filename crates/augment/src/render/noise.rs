//! Normal noise, and the kernels that use it.

use std::f32::consts::{LN_2, PI};

use shardpack_codec::simd::vectorized;
use shardpack_codec::{Area, Planes};

use super::subpixel::{Subpixel, integer};
use crate::plan::EraseFill;
use crate::random::Random;

/// Bytes get whole steps of noise, and without `clip` they wrap around, as in torchvision.
pub(super) fn add_noise<T: Subpixel>(
    image: &mut Planes<T>,
    mean: f32,
    sigma: f32,
    clip: bool,
    seed: u64,
) {
    let mean = mean * T::WHITE;
    let sigma = sigma * T::WHITE;
    let noisy = move |value: T, normal: f32| {
        let noise = mean + sigma * normal;
        let noise = if T::IS_BYTE { noise.trunc() } else { noise };
        value.float() + noise
    };
    if clip {
        map_with_noise(image, &image.area(), seed, move |value, normal| {
            T::clamped(noisy(value, normal))
        });
    } else {
        map_with_noise(image, &image.area(), seed, move |value, normal| {
            unclipped(noisy(value, normal))
        });
    }
}

pub(super) fn erase<T: Subpixel>(image: &mut Planes<T>, area: &Area, fill: EraseFill) {
    match fill {
        EraseFill::Noise { seed } => {
            map_with_noise(
                image,
                area,
                seed,
                #[inline(always)]
                |_, normal| unclipped(normal),
            );
        }
        EraseFill::Colour(colour) => {
            for (plane, &value) in colour.iter().enumerate().take(image.count) {
                for y in area[0].clone() {
                    image.row_mut(plane, y)[area[1].clone()].fill(T::cast(value));
                }
            }
        }
    }
}

#[inline(always)]
fn unclipped<T: Subpixel>(value: f32) -> T {
    if T::IS_BYTE {
        T::wrapped(integer(value.trunc()))
    } else {
        T::cast(value)
    }
}

#[inline(always)]
fn map_with_noise<T: Subpixel>(
    image: &mut Planes<T>,
    [rows, columns]: &Area,
    seed: u64,
    change: impl Fn(T, f32) -> T,
) {
    let mut random = Random(seed);
    let mut normals = vec![0.0; columns.len().next_multiple_of(8)];
    vectorized(
        #[inline(always)]
        move || {
            for plane in 0..image.count {
                for y in rows.clone() {
                    fill_with_normals(&mut normals, random.next());
                    let row = &mut image.row_mut(plane, y)[columns.clone()];
                    let normals = &normals[..row.len()];
                    for x in 0..row.len() {
                        row[x] = change(row[x], normals[x]);
                    }
                }
            }
        },
    );
}

/// Draws from the standard normal distribution, by Box and Muller. Each is a function of its place,
/// and calls no library, so that the loops compile to vectors.
#[inline(always)]
fn fill_with_normals(normals: &mut [f32], key: u64) {
    for (place, normal) in normals.iter_mut().enumerate() {
        *normal = -2.0 * logarithm(uniform(key as u32, place as u32));
    }
    for (place, normal) in normals.iter_mut().enumerate() {
        // The sine over half a circle is distributed as it is over a whole one.
        *normal = normal.sqrt() * sine(PI * (uniform((key >> 32) as u32, place as u32) - 0.5));
    }
}

/// Above 0 and below 1.
#[inline(always)]
fn uniform(key: u32, number: u32) -> f32 {
    // The last steps of MurmurHash3.
    let mut bits = key.wrapping_add(number.wrapping_mul(0x9E37_79B9));
    bits = (bits ^ bits >> 16).wrapping_mul(0x85EB_CA6B);
    bits = (bits ^ bits >> 13).wrapping_mul(0xC2B2_AE35);
    ((bits >> 8 | 1) as i32) as f32 / (1 << 24) as f32
}

/// For a value above 0 and below 1, to five digits.
#[inline(always)]
fn logarithm(value: f32) -> f32 {
    const MANTISSA: u32 = (1 << 23) - 1;
    // The value is a fraction from a half up to 1, times a power of two.
    let power = (value.to_bits() >> 23) as i32 - 126;
    let fraction = f32::from_bits(value.to_bits() & MANTISSA | 0.5_f32.to_bits());
    let z = (fraction - 1.0) / (fraction + 1.0);
    let square = z * z;
    let of_power = power as f32 * LN_2;
    let twice_z = 2.0 * z;
    let series = 1.0 + square * (1.0 / 3.0 + square * (1.0 / 5.0 + square * (1.0 / 7.0)));
    of_power + twice_z * series
}

/// For an angle within a quarter circle of zero, to four digits.
#[inline(always)]
fn sine(angle: f32) -> f32 {
    let square = angle * angle;
    angle * (1.0 - square * (1.0 / 6.0 - square * (1.0 / 120.0 - square * (1.0 / 5040.0))))
}
