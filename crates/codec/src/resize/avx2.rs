//! Vector twins of the two passes. Each multiplication takes two taps.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::tap_pairs::{TapPair, for_each_row};
use super::{HALF, PRECISION_BITS, Weights};
use crate::avx2::{Avx2, load, load_half, load_words, pair, store};
use crate::planes::{Planes, PlanesView};

/// The bytes that one shuffle can choose from.
const WINDOW: usize = 16;
/// With more taps than this, an output is faster as a dot product of its own.
const MAX_FEW_TAPS: usize = 32;

impl Avx2 {
    pub(super) fn resize_horizontally(self, from: &PlanesView, weights: &Weights, to: &mut Planes) {
        let pairs = weights.taps / 2;
        // So many pairs of taps lie within one window, for each of so many neighbouring outputs.
        let pairs_in_window = |outputs: usize| {
            let spread_of = |starts: &[usize]| starts[starts.len() - 1] - starts[0];
            let spread = weights.starts.chunks(outputs).map(spread_of).max();
            WINDOW.saturating_sub(spread.unwrap_or(0)) / 2
        };
        let most_pairs = pairs_in_window(4).min(4);
        let kernel = if most_pairs == 0 || weights.taps > MAX_FEW_TAPS {
            horizontal_many_taps
        } else {
            let windows = pairs.div_ceil(most_pairs);
            let fits_eight = windows == 1 && pairs <= pairs_in_window(8);
            match (pairs.div_ceil(windows), fits_eight) {
                (1, true) => horizontal_few_taps::<1, 8>,
                (2, true) => horizontal_few_taps::<2, 8>,
                (3, true) => horizontal_few_taps::<3, 8>,
                (1, _) => horizontal_few_taps::<1, 4>,
                (2, _) => horizontal_few_taps::<2, 4>,
                (3, _) => horizontal_few_taps::<3, 4>,
                _ => horizontal_few_taps::<4, 4>,
            }
        };
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { kernel(from, weights, to) }
    }

    pub(super) fn resize_vertically(self, from: &Planes, weights: &Weights, to: &mut Planes) {
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { vertical(from, weights, to) }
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

/// Eight neighbouring outputs of the horizontal pass.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Group {
    /// Takes each output's first two taps from the window of its half, and widens them.
    shuffle: [[u8; 4]; 8],
    /// Where the first window of each half starts in a row.
    windows: [usize; 2],
}

/// One pair of taps for each output of a group.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Coefficients([[u8; 4]; 8]);

/// The groups, and `pairs` coefficients for each. `sharing` outputs have the same window.
fn in_groups(weights: &Weights, pairs: usize, sharing: usize) -> (Vec<Group>, Vec<Coefficients>) {
    let count = weights.starts.len().div_ceil(8);
    let mut groups = Vec::with_capacity(count);
    let mut coefficients = vec![Coefficients([[0; 4]; 8]); count * pairs];
    let mut outputs = weights.outputs();
    for (starts, coefficients) in weights.starts.chunks(8).zip(coefficients.chunks_mut(pairs)) {
        let mut shuffle = [[0x80; 4]; 8];
        let windows = [starts[0], *starts.get(sharing).unwrap_or(&starts[0])];
        for (at, (start, taps)) in outputs.by_ref().take(8).enumerate() {
            let offset = (start - windows[at / 4]) as u8;
            shuffle[at] = [offset, 0x80, offset + 1, 0x80];
            for (coefficients, &[first, second]) in coefficients.iter_mut().zip(taps.as_chunks().0)
            {
                coefficients.0[at] = pair(first, second).to_le_bytes();
            }
        }
        groups.push(Group { shuffle, windows });
    }
    (groups, coefficients)
}

/// Makes a group in four rows at a time, which share the loads of its shuffle and coefficients. One
/// window serves `PAIRS` pairs of taps of `SHARING` outputs, which are 4 or 8.
#[target_feature(enable = "avx2")]
fn horizontal_few_taps<const PAIRS: usize, const SHARING: usize>(
    from: &PlanesView,
    weights: &Weights,
    to: &mut Planes,
) {
    // Eight outputs share a window only where it holds all their taps.
    let steps = match SHARING {
        8 => 1,
        _ => (weights.taps / 2).div_ceil(PAIRS),
    };
    let (groups, coefficients) = in_groups(weights, steps * PAIRS, SHARING);
    let coefficients = coefficients.as_chunks::<PAIRS>().0;
    let last_window = groups.iter().flat_map(|group| group.windows).max();
    let reach = last_window.unwrap_or(0) + 2 * PAIRS * (steps - 1) + WINDOW;
    let by_rows = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for plane in 0..from.count {
        for top in (0..from.height).step_by(4) {
            // The last row stands in for those past it.
            let line = |below: usize| (top + below).min(from.height - 1);
            let row = |below| from.onward(plane, line(below))[..reach].as_ptr();
            let rows = [row(0), row(1), row(2), row(3)];
            let stride = to.stride;
            let place = |below| (line(below) - top) * stride;
            let places = [0, place(1), place(2), place(3)];
            let out = to.onward_mut(plane, top)[..places[3] + 8 * groups.len()].as_mut_ptr();
            for (number, group) in groups.iter().enumerate() {
                let first_pair = load(group.shuffle.as_flattened());
                let mut sums = [_mm256_set1_epi32(HALF); 4];
                for (step, coefficients) in
                    coefficients[number * steps..][..steps].iter().enumerate()
                {
                    let low = group.windows[0] + 2 * PAIRS * step;
                    let high = group.windows[1] + 2 * PAIRS * step;
                    for (below, sum) in sums.iter_mut().enumerate() {
                        let row = rows[below];
                        // SAFETY: `reach` is the end of the last step's last window.
                        let window = unsafe {
                            match SHARING {
                                8 => _mm256_broadcastsi128_si256(_mm_loadu_si128(
                                    row.add(low).cast(),
                                )),
                                _ => _mm256_loadu2_m128i(row.add(high).cast(), row.add(low).cast()),
                            }
                        };
                        for (at, Coefficients(factors)) in coefficients.iter().enumerate() {
                            let shuffle =
                                _mm256_add_epi16(first_pair, _mm256_set1_epi16(2 * at as i16));
                            let pixels = _mm256_shuffle_epi8(window, shuffle);
                            let products = _mm256_madd_epi16(pixels, load(factors.as_flattened()));
                            *sum = _mm256_add_epi32(*sum, products);
                        }
                    }
                }
                let bytes = _mm256_permutevar8x32_epi32(to_bytes(sums), by_rows);
                // SAFETY: any bits are numbers. No place is past the last, and `out` has 8 bytes
                // from there for each group.
                unsafe {
                    let eights = std::mem::transmute::<__m256i, [f64; 4]>(bytes);
                    for below in 0..4 {
                        let out = out.add(places[below] + 8 * number);
                        out.cast::<f64>().write_unaligned(eights[below]);
                    }
                }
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

#[target_feature(enable = "avx2")]
fn vertical(from: &Planes, weights: &Weights, to: &mut Planes) {
    let row_bytes = to.stride;
    for_each_row(from, weights, |y, taps| {
        for plane in 0..from.count {
            let rows = from.onward(plane, 0);
            let out = &mut to.onward_mut(plane, y)[..row_bytes];
            // As an array, the usual numbers of taps stay in registers.
            match *taps {
                [a] => vertical_row(rows, [a], out),
                [a, b] => vertical_row(rows, [a, b], out),
                [a, b, c] => vertical_row(rows, [a, b, c], out),
                _ => vertical_row(rows, taps, out),
            }
        }
    });
}

#[inline]
#[target_feature(enable = "avx2")]
fn vertical_row(rows: &[u8], taps: impl AsRef<[TapPair]>, out: &mut [u8]) {
    let zero = _mm256_setzero_si256();
    let taps = taps.as_ref();
    for tap in taps {
        assert!(tap.upper.max(tap.lower) + out.len() <= rows.len());
    }
    for (at, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        // SAFETY: each tap's rows have been checked to be as long as the output.
        let load_at =
            |row: usize| unsafe { _mm256_loadu_si256(rows.as_ptr().add(row + 32 * at).cast()) };
        let mut sums = [_mm256_set1_epi32(HALF); 4];
        for tap in taps {
            let upper = load_at(tap.upper);
            let lower = load_at(tap.lower);
            let coefficients = _mm256_set1_epi32(tap.coefficients);
            let low = _mm256_unpacklo_epi8(upper, lower);
            let high = _mm256_unpackhi_epi8(upper, lower);
            let add = |sum, pixels| _mm256_add_epi32(sum, _mm256_madd_epi16(pixels, coefficients));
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
