//! Decodes at a half, a quarter or an eighth of the size, by transforming only each block's lowest
//! frequencies.
//!
//! Subsampled chroma keeps twice as many as luma, so that all components come out at one size.

use super::idct::{Block, coefficient};

/// Half the cosine of so many sixteenths of a half turn. The first stands for the constant term's
/// factor.
const FACTORS: [f32; 9] = [
    0.353_553_4,
    0.490_392_63,
    0.461_939_75,
    0.415_734_8,
    0.353_553_4,
    0.277_785_12,
    0.191_341_71,
    0.097_545_16,
    0.0,
];

/// What each of the `N` lowest frequencies adds to each of `N` samples.
const fn basis<const N: usize>() -> [[f32; N]; N] {
    let mut basis = [[0.0; N]; N];
    let mut cell = 0;
    while cell < N * N {
        let frequency = cell / N;
        let sample = cell % N;
        let angle = (2 * sample + 1) * frequency * (8 / N) % 32;
        let angle = if angle > 16 { 32 - angle } else { angle };
        basis[frequency][sample] = if angle > 8 {
            -FACTORS[16 - angle]
        } else {
            FACTORS[angle]
        };
        cell += 1;
    }
    basis
}

/// Turns two neighbouring blocks into `side[0]` rows of twice `side[1]` samples. One side is at
/// most twice the other.
#[inline(always)]
pub(super) fn transform(
    blocks: [&Block; 2],
    quant_table: &[i16; 64],
    side: [usize; 2],
    out: &mut [u8],
    stride: usize,
) {
    for (at, block) in blocks.iter().enumerate() {
        let out = &mut out[at * side[1]..];
        match side {
            [1, 1] => transform_block::<1, 1>(block, quant_table, out, stride),
            [1, _] => transform_block::<1, 2>(block, quant_table, out, stride),
            [2, 1] => transform_block::<2, 1>(block, quant_table, out, stride),
            [2, 2] => transform_block::<2, 2>(block, quant_table, out, stride),
            [2, _] => transform_block::<2, 4>(block, quant_table, out, stride),
            [4, 2] => transform_block::<4, 2>(block, quant_table, out, stride),
            [4, 4] => transform_block::<4, 4>(block, quant_table, out, stride),
            [4, _] => transform_block::<4, 8>(block, quant_table, out, stride),
            _ => transform_block::<8, 4>(block, quant_table, out, stride),
        }
    }
}

#[inline(always)]
fn transform_block<const HEIGHT: usize, const WIDTH: usize>(
    block: &Block,
    quant_table: &[i16; 64],
    out: &mut [u8],
    stride: usize,
) {
    /// Adding it leaves a small number, rounded, in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let down = const { basis::<HEIGHT>() };
    let across = const { basis::<WIDTH>() };
    let mut rows = [[0.0; WIDTH]; HEIGHT];
    for (y, row) in rows.iter_mut().enumerate() {
        for (x, wave) in across.iter().enumerate() {
            add(row, wave, coefficient(block, quant_table, y, x).into());
        }
    }
    for y in 0..HEIGHT {
        let mut samples = [128.0; WIDTH];
        for (frequency, row) in rows.iter().enumerate() {
            add(&mut samples, row, down[frequency][y]);
        }
        let mut bytes = [0; WIDTH];
        for (x, byte) in bytes.iter_mut().enumerate() {
            *byte = (samples[x].clamp(0.0, 255.0) + ROUNDER).to_bits() as u8;
        }
        out[y * stride..][..WIDTH].copy_from_slice(&bytes);
    }
}

#[inline(always)]
fn add<const N: usize>(sums: &mut [f32; N], terms: &[f32; N], factor: f32) {
    for (at, sum) in sums.iter_mut().enumerate() {
        *sum += terms[at] * factor;
    }
}
