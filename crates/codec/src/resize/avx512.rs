//! AVX-512 twins of the two passes. Each multiplication takes two taps.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::tap_pairs::for_each_row;
use super::{HALF, PRECISION_BITS, Weights};
use crate::avx2::store_half;
use crate::avx512::{Avx512, add_products, load, load_words, quarters, store_in_row};
use crate::planes::{Planes, PlanesView};

/// The outputs that the horizontal pass makes together.
const GROUP: usize = 16;
/// The bytes that one permutation can choose from.
const WINDOW: usize = 64;

impl Avx512 {
    /// Whether the taps of each group lie within one window.
    pub(super) fn can_resize_horizontally(self, weights: &Weights) -> bool {
        let reach = |starts: &[usize]| starts[starts.len() - 1] - starts[0] + weights.taps;
        let mut groups = weights.starts.chunks(GROUP);
        groups.all(|starts| reach(starts) <= WINDOW)
    }

    pub(super) fn resize_horizontally(self, from: &PlanesView, weights: &Weights, to: &mut Planes) {
        // SAFETY: `self` proves that the processor has the features.
        unsafe { horizontal(from, weights, to) }
    }

    pub(super) fn resize_vertically(self, from: &Planes, weights: &Weights, to: &mut Planes) {
        // SAFETY: `self` proves that the processor has the features.
        unsafe { vertical(from, weights, to) }
    }
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn to_bytes([a, b, c, d]: [__m512i; 4]) -> __m512i {
    let words = |low, high| {
        _mm512_packs_epi32(
            _mm512_srai_epi32::<{ PRECISION_BITS as u32 }>(low),
            _mm512_srai_epi32::<{ PRECISION_BITS as u32 }>(high),
        )
    };
    _mm512_packus_epi16(words(a, b), words(c, d))
}

/// One pair of taps for each output of a group.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Taps {
    /// Where their pixels lie in the group's window.
    offsets: [i16; 2 * GROUP],
    coefficients: [i16; 2 * GROUP],
}

/// All pairs of the first group, then those of the next.
fn in_groups(weights: &Weights) -> Vec<Taps> {
    let pairs = weights.taps / 2;
    let mut all = vec![Taps::default(); weights.starts.len().div_ceil(GROUP) * pairs];
    for (x, (start, coefficients)) in weights.outputs().enumerate() {
        let offset = start - weights.starts[x - x % GROUP];
        let at = 2 * (x % GROUP);
        for (pair, taps) in all[x / GROUP * pairs..][..pairs].iter_mut().enumerate() {
            let first = (offset + 2 * pair) as i16;
            taps.offsets[at..][..2].copy_from_slice(&[first, first + 1]);
            taps.coefficients[at..][..2].copy_from_slice(&coefficients[2 * pair..][..2]);
        }
    }
    all
}

/// Makes a group in four rows at a time, which share the loads of its taps.
#[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
fn horizontal(from: &PlanesView, weights: &Weights, to: &mut Planes) {
    const LOW_BYTES: u64 = 0x5555_5555_5555_5555;
    let all_taps = in_groups(weights);
    let reach = weights.starts[weights.starts.len() - 1] + WINDOW;
    let by_rows = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    let stride = to.stride;
    for plane in 0..from.count {
        for top in (0..from.height).step_by(4) {
            // The last row stands in for those past it.
            let down = |below: usize| below.min(from.height - 1 - top);
            let row = |below| &from.onward(plane, top + down(below))[..reach];
            let rows = [row(0), row(1), row(2), row(3)];
            let places = [0, down(1) * stride, down(2) * stride, down(3) * stride];
            let out = to.onward_mut(plane, top);
            for (number, group) in all_taps.chunks_exact(weights.taps / 2).enumerate() {
                let x = GROUP * number;
                let window = |below: usize| load(&rows[below][weights.starts[x]..]);
                let windows = [window(0), window(1), window(2), window(3)];
                let mut sums = [_mm512_set1_epi32(HALF); 4];
                for taps in group {
                    let offsets = load_words(&taps.offsets);
                    let coefficients = load_words(&taps.coefficients);
                    for below in 0..4 {
                        let pixels =
                            _mm512_maskz_permutexvar_epi8(LOW_BYTES, offsets, windows[below]);
                        sums[below] = add_products(sums[below], pixels, coefficients);
                    }
                }
                let bytes = quarters(_mm512_permutexvar_epi32(by_rows, to_bytes(sums)));
                for below in 0..4 {
                    store_half(&mut out[places[below] + x..], bytes[below]);
                }
            }
        }
    }
}

#[target_feature(enable = "avx512bw,avx512vnni")]
fn vertical(from: &Planes, weights: &Weights, to: &mut Planes) {
    let zero = _mm512_setzero_si512();
    let row_bytes = to.stride;
    for_each_row(from, weights, |y, taps| {
        for plane in 0..from.count {
            let rows = from.onward(plane, 0);
            let out = &mut to.onward_mut(plane, y)[..row_bytes];
            for step in 0..row_bytes.div_ceil(64) {
                let x = 64 * step;
                let mut sums = [_mm512_set1_epi32(HALF); 4];
                for tap in taps {
                    let upper = load(&rows[tap.upper + x..]);
                    let lower = load(&rows[tap.lower + x..]);
                    let coefficients = _mm512_set1_epi32(tap.coefficients);
                    let low = _mm512_unpacklo_epi8(upper, lower);
                    let high = _mm512_unpackhi_epi8(upper, lower);
                    let add = |sum, pixels| add_products(sum, pixels, coefficients);
                    sums = [
                        add(sums[0], _mm512_unpacklo_epi8(low, zero)),
                        add(sums[1], _mm512_unpackhi_epi8(low, zero)),
                        add(sums[2], _mm512_unpacklo_epi8(high, zero)),
                        add(sums[3], _mm512_unpackhi_epi8(high, zero)),
                    ];
                }
                store_in_row(&mut out[x..], to_bytes(sums));
            }
        }
    });
}
