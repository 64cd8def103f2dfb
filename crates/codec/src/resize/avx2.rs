//! Vector twins of the two passes. Each multiplication takes two taps.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{HALF, PRECISION_BITS, Weights};
use crate::avx2::{Avx2, load, load_half, load_words, pair, store};
use crate::planes::{Planes, PlanesView};

impl Avx2 {
    pub(super) fn resize_horizontally(self, from: &PlanesView, weights: &Weights, to: &mut Planes) {
        // Four outputs must find their first two taps within 16 bytes, which holds for shrinking up
        // to 4.6 times.
        let spread_of = |starts: &[usize]| starts[starts.len() - 1] - starts[0];
        let spread = weights.starts.chunks(4).map(spread_of).max();
        // SAFETY: `self` proves that the processor has the feature.
        unsafe {
            match (spread.unwrap_or(0), weights.taps) {
                (..=14, 2) => horizontal_few_taps::<1>(from, weights, to),
                (..=12, 4) => horizontal_few_taps::<2>(from, weights, to),
                (..=10, 6) => horizontal_few_taps::<3>(from, weights, to),
                (..=14, ..=32) => horizontal_few_taps::<1>(from, weights, to),
                _ => horizontal_many_taps(from, weights, to),
            }
        }
    }

    pub(super) fn resize_vertically(self, from: &Planes, weights: &Weights, to: &mut Planes) {
        // SAFETY: `self` proves that the processor has the feature.
        unsafe {
            match weights.taps {
                2 => vertical(from, weights, to, &mut [NO_TAPS; 1]),
                4 => vertical(from, weights, to, &mut [NO_TAPS; 2]),
                taps => vertical(from, weights, to, &mut vec![NO_TAPS; taps / 2]),
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes([a, b, c, d]: [__m256i; 4]) -> __m256i {
    let words = |low, high| {
        _mm256_packs_epi32(
            _mm256_srai_epi32::<PRECISION_BITS>(low),
            _mm256_srai_epi32::<PRECISION_BITS>(high),
        )
    };
    _mm256_packus_epi16(words(a, b), words(c, d))
}

/// Makes a strip 32 outputs wide at a time, so that its shuffles and coefficients serve every row.
/// One load serves `PAIRS` pairs of taps, which must divide their number.
#[target_feature(enable = "avx2")]
fn horizontal_few_taps<const PAIRS: usize>(from: &PlanesView, weights: &Weights, to: &mut Planes) {
    let mut coefficients = vec![[[0; 32]; 4]; weights.taps / 2];
    let mut outputs = weights.outputs();
    for x in (0..to.width).step_by(32) {
        // Outputs 0 to 15 go in the low halves of four vectors and the rest in the high ones, as
        // packing needs.
        let mut bases = [[0; 2]; 4];
        let mut shuffles = [[[0x80; 32]; 4]; PAIRS];
        for (at, (start, taps)) in outputs.by_ref().take(32).enumerate() {
            let vector = at / 4 % 4;
            let half = at / 16;
            let place = half * 16 + at % 4 * 4;
            if at % 4 == 0 {
                bases[vector][half] = start;
            }
            for (step, shuffles) in shuffles.iter_mut().enumerate() {
                let offset = (start - bases[vector][half] + 2 * step) as u8;
                shuffles[vector][place] = offset;
                shuffles[vector][place + 2] = offset + 1;
            }
            for (coefficients, &[first, second]) in coefficients.iter_mut().zip(taps.as_chunks().0)
            {
                coefficients[vector][place..][..4]
                    .copy_from_slice(&pair(first, second).to_le_bytes());
            }
        }
        let reach = bases.as_flattened().iter().max().unwrap_or(&0) + weights.taps + 14;
        let coefficients = coefficients.as_chunks::<PAIRS>().0;
        let from_stride = from.stride;
        let to_stride = to.stride;
        for plane in 0..from.count {
            let rows = from.onward(plane, 0);
            let out = &mut to.onward_mut(plane, 0)[x..];
            for y in 0..from.height {
                let row = rows[y * from_stride..][..reach].as_ptr();
                let mut sums = [_mm256_set1_epi32(HALF); 4];
                for (step, coefficients) in coefficients.iter().enumerate() {
                    for (vector, sum) in sums.iter_mut().enumerate() {
                        let low = bases[vector][0] + 2 * PAIRS * step;
                        let high = bases[vector][1] + 2 * PAIRS * step;
                        // SAFETY: both are at most `taps - 2` past a base, so 16 bytes from there
                        // end within `reach`.
                        let pixels = unsafe {
                            _mm256_loadu2_m128i(row.add(high).cast(), row.add(low).cast())
                        };
                        for at in 0..PAIRS {
                            let pixels = _mm256_shuffle_epi8(pixels, load(&shuffles[at][vector]));
                            let products =
                                _mm256_madd_epi16(pixels, load(&coefficients[at][vector]));
                            *sum = _mm256_add_epi32(*sum, products);
                        }
                    }
                }
                store(&mut out[y * to_stride..], to_bytes(sums));
            }
        }
    }
}

/// With many taps, each output is a dot product of its own.
#[target_feature(enable = "avx2")]
fn horizontal_many_taps(from: &PlanesView, weights: &Weights, to: &mut Planes) {
    let taps = weights.taps.next_multiple_of(16);
    let mut coefficients = vec![0; to.width * taps];
    for (padded, (_, coefficients)) in coefficients.chunks_exact_mut(taps).zip(weights.outputs()) {
        padded[..coefficients.len()].copy_from_slice(coefficients);
    }
    for plane in 0..from.count {
        for y in 0..from.height {
            let row = from.onward(plane, y);
            let outputs = to.row_mut(plane, y).iter_mut().zip(&weights.starts);
            for ((pixel, &start), coefficients) in outputs.zip(coefficients.chunks_exact(taps)) {
                let mut sum = _mm256_setzero_si256();
                // Where the buffer ends first, the coefficients that are left are zeros.
                let vectors = row[start..].as_chunks::<16>().0;
                for (at, pixels) in vectors.iter().take(taps / 16).enumerate() {
                    let coefficients = &coefficients[16 * at..];
                    let coefficients =
                        _mm256_set_m128i(load_words(&coefficients[8..]), load_words(coefficients));
                    let pixels = _mm256_cvtepu8_epi16(load_half(pixels));
                    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pixels, coefficients));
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

/// Two neighbouring taps of the vertical pass.
#[derive(Clone, Copy)]
struct TapPair<'a> {
    upper: &'a [[u8; 32]],
    lower: &'a [[u8; 32]],
    /// Both, side by side.
    coefficients: i32,
}

const NO_TAPS: TapPair = TapPair {
    upper: &[],
    lower: &[],
    coefficients: 0,
};

/// `taps` is room for each pair of them. As an array, it lets the usual numbers stay in registers.
#[target_feature(enable = "avx2")]
fn vertical<'a>(
    from: &'a Planes,
    weights: &Weights,
    to: &mut Planes,
    taps: &mut impl AsMut<[TapPair<'a>]>,
) {
    let zero = _mm256_setzero_si256();
    let row_bytes = to.stride;
    let taps = taps.as_mut();
    for plane in 0..from.count {
        let rows = from.onward(plane, 0);
        let stride = from.stride;
        let last = from.height - 1;
        let row = |y: usize| {
            // Rows past the last have coefficients of zero.
            let row = &rows[y.min(last) * stride..][..row_bytes];
            row.as_chunks::<32>().0
        };
        for (y, (start, coefficients)) in weights.outputs().enumerate() {
            for (step, tap) in taps.iter_mut().enumerate() {
                let first = 2 * step;
                *tap = TapPair {
                    upper: row(start + first),
                    lower: row(start + first + 1),
                    coefficients: pair(coefficients[first], coefficients[first + 1]),
                };
            }
            let out_row = &mut to.onward_mut(plane, y)[..row_bytes];
            for (x, out) in out_row.as_chunks_mut::<32>().0.iter_mut().enumerate() {
                let mut sums = [_mm256_set1_epi32(HALF); 4];
                for tap in &*taps {
                    let upper = load(&tap.upper[x]);
                    let lower = load(&tap.lower[x]);
                    let coefficients = _mm256_set1_epi32(tap.coefficients);
                    let low = _mm256_unpacklo_epi8(upper, lower);
                    let high = _mm256_unpackhi_epi8(upper, lower);
                    let add = |sum, pixels| {
                        _mm256_add_epi32(sum, _mm256_madd_epi16(pixels, coefficients))
                    };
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
