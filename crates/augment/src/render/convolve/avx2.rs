//! The vector twin of the weighted sums in 16 bits. The compiler's own would multiply in 32.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use shardpack_codec::simd::Avx2;

use super::FixedPoint;

/// As [`super::weighted_sums`]. The number of sums must be a multiple of 32.
pub(super) fn weighted_sums<V: FixedPoint>(
    _proof: Avx2,
    values: &[V],
    step: usize,
    weights: &[u16],
    sums: &mut [u16],
) {
    // SAFETY: `_proof` shows that the processor has the feature.
    unsafe { weighted_sums_kernel(values, step, weights, sums) }
}

#[target_feature(enable = "avx2")]
fn weighted_sums_kernel<V: FixedPoint>(
    values: &[V],
    step: usize,
    weights: &[u16],
    sums: &mut [u16],
) {
    let middle = weights.len() - 1;
    let values = values[..2 * middle * step + sums.len()].as_ptr();
    // SAFETY: below, 16 values from `at` lie within those above, and `FixedPoint` has only bytes
    // and `u16`.
    let load = |at: usize| unsafe {
        match size_of::<V>() {
            1 => _mm256_cvtepu8_epi16(_mm_loadu_si128(values.add(at).cast())),
            _ => _mm256_loadu_si256(values.add(at).cast()),
        }
    };
    for (number, sums) in sums.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let mut totals = [_mm256_setzero_si256(); 2];
        for (distance, &weight) in weights.iter().enumerate() {
            for (half, total) in totals.iter_mut().enumerate() {
                let at = 32 * number + 16 * half + middle * step;
                let pair = _mm256_add_epi16(load(at - distance * step), load(at + distance * step));
                let pair = if size_of::<V>() == 1 {
                    _mm256_slli_epi16::<7>(pair)
                } else {
                    pair
                };
                *total = _mm256_add_epi16(
                    *total,
                    _mm256_mulhi_epu16(pair, _mm256_set1_epi16(weight as i16)),
                );
            }
        }
        // SAFETY: two vectors are 32 numbers of 16 bits, and any bits are such numbers.
        *sums = unsafe { std::mem::transmute::<[__m256i; 2], [u16; 32]>(totals) };
    }
}
