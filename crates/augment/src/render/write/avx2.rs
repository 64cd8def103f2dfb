//! The vector twin of writing planes of floats, which goes past the processor's cache. Plain stores
//! would first read the memory that they overwrite, and push out what the next image needs.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use shardpack_codec::Planes;
use shardpack_codec::simd::Avx2;

use super::Rendered;
use crate::plan::Scaling;
use crate::render::subpixel::Subpixel;

pub(super) fn stream_planes<T: Subpixel>(
    _proof: Avx2,
    rendered: &Rendered,
    image: &Planes<T>,
    scalings: [Scaling; 3],
    out: &mut [f32],
) {
    for (channel, plane) in out.chunks_exact_mut(image.height * image.width).enumerate() {
        for (y, out) in plane.chunks_exact_mut(image.width).enumerate() {
            let row = rendered.row(image, channel, y);
            // SAFETY: `_proof` shows that the processor has the feature, and the fence follows.
            unsafe {
                match rendered.mirrored[1] {
                    false => stream_row::<T, false>(row, scalings[channel], out),
                    true => stream_row::<T, true>(row, scalings[channel], out),
                }
            }
        }
    }
    // SAFETY: every processor of this kind has the instruction.
    unsafe { _mm_sfence() }
}

/// # Safety
///
/// Nothing may use `out` again before this thread has called `_mm_sfence`.
#[target_feature(enable = "avx2")]
unsafe fn stream_row<T: Subpixel, const BACKWARDS: bool>(
    row: &[T],
    scaling: Scaling,
    out: &mut [f32],
) {
    let width = out.len();
    let row = &row[..width];
    let out = out.as_mut_ptr();
    // Single values are streamed too, since one plain store would fetch its whole line.
    let stream_one = |x: usize| {
        let value = super::scaling(scaling)(row[if BACKWARDS { width - 1 - x } else { x }]);
        // SAFETY: the row has had a value at `x`, so `out` has too.
        unsafe { _mm_stream_si32(out.add(x).cast(), value.to_bits() as i32) }
    };
    let head = out.align_offset(16).min(width);
    let tail = width - (width - head) % 8;
    let factor = _mm256_set1_ps(1.0 / scaling.divisor);
    let term = _mm256_set1_ps(scaling.term);
    for x in 0..head {
        stream_one(x);
    }
    for step in 0..(tail - head) / 8 {
        let x = head + 8 * step;
        // SAFETY: `x + 8` is at most `width`, and a `Subpixel` is a byte or a float.
        let mut values = unsafe {
            let from = row.as_ptr().add(if BACKWARDS { width - 8 - x } else { x });
            match size_of::<T>() {
                1 => _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast()))),
                _ => _mm256_loadu_ps(from.cast()),
            }
        };
        if BACKWARDS {
            values = _mm256_permutevar8x32_ps(values, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
        }
        let scaled = _mm256_add_ps(_mm256_mul_ps(values, factor), term);
        // SAFETY: `x + 8` is at most `width`, and `head` has made both places multiples of 16
        // bytes.
        unsafe {
            _mm_stream_ps(out.add(x), _mm256_castps256_ps128(scaled));
            _mm_stream_ps(out.add(x + 4), _mm256_extractf128_ps::<1>(scaled));
        }
    }
    for x in tail..width {
        stream_one(x);
    }
}
