//! Vector twins of the two passes. Each multiplication takes two taps.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{HALF, SHARE_BITS, Weights};
use crate::avx2::{Avx2, load, load_half, load_words, pair, store};
use crate::planes::Planes;

impl Avx2 {
    pub(super) fn resize_across(self, from: &Planes, weights: &Weights, to: &mut Planes) {
        // Four outputs must find their first two taps within 16 bytes, which holds for shrinking up to 4.6 times.
        let spread = weights
            .starts
            .chunks(4)
            .map(|starts| starts[starts.len() - 1] - starts[0])
            .max();
        // SAFETY: `self` proves that the processor has the feature.
        unsafe {
            match (spread.unwrap_or(0), weights.taps) {
                (..=14, 2) => across_close::<1>(from, weights, to),
                (..=12, 4) => across_close::<2>(from, weights, to),
                (..=10, 6) => across_close::<3>(from, weights, to),
                (..=14, ..=32) => across_close::<1>(from, weights, to),
                _ => across_far(from, weights, to),
            }
        }
    }

    pub(super) fn resize_down(self, from: &Planes, weights: &Weights, to: &mut Planes) {
        // SAFETY: `self` proves that the processor has the feature.
        unsafe {
            match weights.taps {
                2 => down(from, weights, to, &mut [NO_ROWS; 1]),
                4 => down(from, weights, to, &mut [NO_ROWS; 2]),
                taps => down(from, weights, to, &mut vec![NO_ROWS; taps / 2]),
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes([a, b, c, d]: [__m256i; 4]) -> __m256i {
    let words = |low, high| {
        _mm256_packs_epi32(
            _mm256_srai_epi32::<SHARE_BITS>(low),
            _mm256_srai_epi32::<SHARE_BITS>(high),
        )
    };
    _mm256_packus_epi16(words(a, b), words(c, d))
}

/// Makes a strip 32 outputs wide at a time, so that its shuffles and shares serve every row. One load serves
/// `PAIRS` pairs of taps, which must divide their number.
#[target_feature(enable = "avx2")]
fn across_close<const PAIRS: usize>(from: &Planes, weights: &Weights, to: &mut Planes) {
    let mut shares = vec![[[0; 32]; 4]; weights.taps / 2];
    let mut outputs = weights.outputs();
    for x in (0..to.width).step_by(32) {
        // Outputs 0 to 15 go in the low halves of four vectors and the rest in the high ones, as packing needs.
        let (mut bases, mut shuffles) = ([[0; 2]; 4], [[[0x80; 32]; 4]; PAIRS]);
        for (at, (start, taps)) in outputs.by_ref().take(32).enumerate() {
            let (vector, half, place) = (at / 4 % 4, at / 16, at / 16 * 16 + at % 4 * 4);
            if at % 4 == 0 {
                bases[vector][half] = start;
            }
            for (step, shuffles) in shuffles.iter_mut().enumerate() {
                let offset = (start - bases[vector][half] + 2 * step) as u8;
                (shuffles[vector][place], shuffles[vector][place + 2]) = (offset, offset + 1);
            }
            for (shares, &[first, second]) in shares.iter_mut().zip(taps.as_chunks().0) {
                shares[vector][place..][..4].copy_from_slice(&pair(first, second).to_le_bytes());
            }
        }
        let reach = bases.as_flattened().iter().max().unwrap_or(&0) + weights.taps + 14;
        let (shares, strides) = (shares.as_chunks::<PAIRS>().0, (from.stride, to.stride));
        for plane in 0..from.count {
            let (rows, out) = (from.onward(plane, 0), &mut to.onward_mut(plane, 0)[x..]);
            for y in 0..from.height {
                let row = rows[y * strides.0..][..reach].as_ptr();
                let mut sums = [_mm256_set1_epi32(HALF); 4];
                for (step, shares) in shares.iter().enumerate() {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        let (low, high) = (
                            bases[vector][0] + 2 * PAIRS * step,
                            bases[vector][1] + 2 * PAIRS * step,
                        );
                        // SAFETY: both are at most `taps - 2` past a base, so 16 bytes from there end within `reach`.
                        let pixels = unsafe {
                            _mm256_loadu2_m128i(row.add(high).cast(), row.add(low).cast())
                        };
                        for at in 0..PAIRS {
                            let pixels = _mm256_shuffle_epi8(pixels, load(&shuffles[at][vector]));
                            *sum = _mm256_add_epi32(
                                *sum,
                                _mm256_madd_epi16(pixels, load(&shares[at][vector])),
                            );
                        }
                    }
                }
                store(&mut out[y * strides.1..], to_bytes(sums));
            }
        }
    }
}

/// With many taps, each output is a dot product of its own.
#[target_feature(enable = "avx2")]
fn across_far(from: &Planes, weights: &Weights, to: &mut Planes) {
    let taps = weights.taps.next_multiple_of(16);
    let mut shares = vec![0; to.width * taps];
    for (padded, (_, shares)) in shares.chunks_exact_mut(taps).zip(weights.outputs()) {
        padded[..shares.len()].copy_from_slice(shares);
    }
    for plane in 0..from.count {
        for y in 0..from.height {
            let row = from.onward(plane, y);
            for ((pixel, &start), shares) in to
                .row_mut(plane, y)
                .iter_mut()
                .zip(&weights.starts)
                .zip(shares.chunks_exact(taps))
            {
                let mut sum = _mm256_setzero_si256();
                // Where the buffer ends first, the shares that are left are zeros.
                for (at, pixels) in row[start..]
                    .as_chunks::<16>()
                    .0
                    .iter()
                    .take(taps / 16)
                    .enumerate()
                {
                    let shares = &shares[16 * at..];
                    let shares = _mm256_set_m128i(load_words(&shares[8..]), load_words(shares));
                    sum = _mm256_add_epi32(
                        sum,
                        _mm256_madd_epi16(_mm256_cvtepu8_epi16(load_half(pixels)), shares),
                    );
                }
                let sum = _mm_add_epi32(
                    _mm256_castsi256_si128(sum),
                    _mm256_extracti128_si256::<1>(sum),
                );
                let sum = _mm_add_epi32(sum, _mm_srli_si128::<8>(sum));
                *pixel = super::to_byte(_mm_cvtsi128_si32(sum) + _mm_extract_epi32::<1>(sum));
            }
        }
    }
}

/// Two rows, and their shares.
type Rows<'a> = (&'a [[u8; 32]], &'a [[u8; 32]], i32);

const NO_ROWS: Rows = (&[], &[], 0);

/// `taps` is room for each pair of them. As an array, it lets the usual numbers stay in registers.
#[target_feature(enable = "avx2")]
fn down<'a>(
    from: &'a Planes,
    weights: &Weights,
    to: &mut Planes,
    taps: &mut impl AsMut<[Rows<'a>]>,
) {
    let (zero, row_bytes) = (_mm256_setzero_si256(), to.stride);
    let taps = taps.as_mut();
    for plane in 0..from.count {
        // Rows past the last have shares of zero.
        let (rows, last, stride) = (from.onward(plane, 0), from.height - 1, from.stride);
        let row = |y: usize| {
            rows[y.min(last) * stride..][..row_bytes]
                .as_chunks::<32>()
                .0
        };
        for (y, (start, shares)) in weights.outputs().enumerate() {
            for (step, tap) in taps.iter_mut().enumerate() {
                let first = 2 * step;
                *tap = (
                    row(start + first),
                    row(start + first + 1),
                    pair(shares[first], shares[first + 1]),
                );
            }
            for (x, out) in to.onward_mut(plane, y)[..row_bytes]
                .as_chunks_mut::<32>()
                .0
                .iter_mut()
                .enumerate()
            {
                let mut sums = [_mm256_set1_epi32(HALF); 4];
                for &(upper, lower, shares) in &*taps {
                    let (upper, lower, shares) =
                        (load(&upper[x]), load(&lower[x]), _mm256_set1_epi32(shares));
                    let (low, high) = (
                        _mm256_unpacklo_epi8(upper, lower),
                        _mm256_unpackhi_epi8(upper, lower),
                    );
                    let add =
                        |sum, pixels| _mm256_add_epi32(sum, _mm256_madd_epi16(pixels, shares));
                    sums = [
                        add(sums[0], _mm256_unpacklo_epi8(low, zero)),
                        add(sums[1], _mm256_unpackhi_epi8(low, zero)),
                        add(sums[2], _mm256_unpacklo_epi8(high, zero)),
                        add(sums[3], _mm256_unpackhi_epi8(high, zero)),
                    ];
                }
                store(out, to_bytes(sums));
            }
        }
    }
}
