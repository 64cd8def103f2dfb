//! Decodes at a half, a quarter or an eighth of the size, by transforming only each block's lowest frequencies.
//!
//! Subsampled chroma keeps twice as many as luma, so that all components come out at one size.

use super::idct::Block;

/// Half the cosine of so many sixteenths of a half turn. The first stands for the constant term's factor.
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
    let (mut basis, mut cell) = ([[0.0; N]; N], 0);
    while cell < N * N {
        let (frequency, sample) = (cell / N, cell % N);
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

/// Turns two neighbouring blocks into `side[0]` rows of twice `side[1]` samples. One side is at most twice the other.
#[inline(always)]
pub(super) fn transform(
    blocks: &[Block; 2],
    steps: &[i16; 64],
    side: [usize; 2],
    out: &mut [u8],
    stride: usize,
) {
    for (at, block) in blocks.iter().enumerate() {
        let out = &mut out[at * side[1]..];
        match side {
            [1, 1] => one::<1, 1>(block, steps, out, stride),
            [1, _] => one::<1, 2>(block, steps, out, stride),
            [2, 1] => one::<2, 1>(block, steps, out, stride),
            [2, 2] => one::<2, 2>(block, steps, out, stride),
            [2, _] => one::<2, 4>(block, steps, out, stride),
            [4, 2] => one::<4, 2>(block, steps, out, stride),
            [4, 4] => one::<4, 4>(block, steps, out, stride),
            [4, _] => one::<4, 8>(block, steps, out, stride),
            _ => one::<8, 4>(block, steps, out, stride),
        }
    }
}

#[inline(always)]
fn one<const HIGH: usize, const WIDE: usize>(
    block: &Block,
    steps: &[i16; 64],
    out: &mut [u8],
    stride: usize,
) {
    /// Adding it leaves a small number, rounded, in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let (down, across) = const { (basis::<HIGH>(), basis::<WIDE>()) };
    let mut rows = [[0.0; WIDE]; HIGH];
    for (y, row) in rows.iter_mut().enumerate() {
        for (x, wave) in across.iter().enumerate() {
            add(row, wave, block.at(steps, y, x).into());
        }
    }
    for y in 0..HIGH {
        let mut samples = [128.0; WIDE];
        for (frequency, row) in rows.iter().enumerate() {
            add(&mut samples, row, down[frequency][y]);
        }
        let mut bytes = [0; WIDE];
        for (x, byte) in bytes.iter_mut().enumerate() {
            *byte = (samples[x].clamp(0.0, 255.0) + ROUNDER).to_bits() as u8;
        }
        out[y * stride..][..WIDE].copy_from_slice(&bytes);
    }
}

#[inline(always)]
fn add<const N: usize>(sums: &mut [f32; N], terms: &[f32; N], factor: f32) {
    for (at, sum) in sums.iter_mut().enumerate() {
        *sum += terms[at] * factor;
    }
}
