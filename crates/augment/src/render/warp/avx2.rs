//! The vector twin of a warp of bytes, eight pixels at a time.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use shardpack_codec::Planes;
use shardpack_codec::simd::Avx2;

use super::locate::{BORDER, Edge, Locator, Row};
use super::{RUN, Sampler, WEIGHT_UNIT};

/// Whether offsets of 32 bits reach all of a plane.
pub(super) fn can_address(input: &Planes) -> bool {
    input.height * input.stride < 1 << 30
}

pub(super) fn fill(_proof: Avx2, sampler: &Sampler<u8>, out: &mut Planes) {
    // SAFETY: `_proof` shows that the processor has the feature.
    unsafe {
        match sampler.taps {
            1 => fill_with::<1>(sampler, out),
            2 => fill_with::<2>(sampler, out),
            _ => fill_with::<4>(sampler, out),
        }
    }
}

/// Where eight pixels lie in the input.
#[derive(Clone, Copy)]
struct EightPositions {
    /// Of each one's first tap, within a plane.
    offsets: [u32; 8],
    /// Whether the input covers none of them.
    are_outside: bool,
    /// After a shift, or a shear across, the pixels still lie side by side, and one load gets the
    /// taps of a row for them all.
    are_close: bool,
    /// Whether all lie on the centres of rows, so that the other rows weigh nothing.
    are_on_rows: bool,
    /// Widens each one's first two taps to 16 bits, from the bytes that are loaded for a row.
    first_two: __m256i,
    /// The weights of the first two taps across and of the last two, in 16 bits each.
    across: [__m256i; 2],
    down: [__m256; 4],
    coverage: __m256,
}

#[target_feature(enable = "avx2")]
fn fill_with<const TAPS: usize>(sampler: &Sampler<u8>, out: &mut Planes) {
    let mut run = [locate::<TAPS>(sampler, [(0.0, 0.0); 3], 0); RUN / 8];
    for y in 0..out.height {
        let row = sampler.locator.row(y);
        for x in (0..out.width).step_by(RUN) {
            let run = &mut run[..(out.width - x).min(RUN).div_ceil(8)];
            for (number, positions) in run.iter_mut().enumerate() {
                *positions = locate::<TAPS>(sampler, row, x + 8 * number);
            }
            for plane in 0..out.count {
                let out = &mut out.onward_mut(plane, y)[x..][..8 * run.len()];
                sample::<TAPS>(sampler, plane, run, out.as_chunks_mut().0);
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn locate<const TAPS: usize>(sampler: &Sampler<u8>, row: Row, x: usize) -> EightPositions {
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let columns = _mm256_add_epi32(_mm256_set1_epi32(x as i32), lanes);
    let along = |(first, step): (f32, f32)| {
        let distance = _mm256_mul_ps(_mm256_set1_ps(step), _mm256_cvtepi32_ps(columns));
        _mm256_add_ps(_mm256_set1_ps(first), distance)
    };
    let mut across = along(row[0]);
    let mut down = along(row[1]);
    if !sampler.locator.is_affine {
        let divisor = along(row[2]);
        across = _mm256_div_ps(across, divisor);
        down = _mm256_div_ps(down, divisor);
    }
    let column = position_on_axis::<TAPS>(&sampler.locator, across, 0);
    let row = position_on_axis::<TAPS>(&sampler.locator, down, 1);

    let across = weights::<TAPS>(column.fraction);
    let in_units = |weight| _mm256_cvtps_epi32(_mm256_mul_ps(weight, _mm256_set1_ps(WEIGHT_UNIT)));
    let second = in_units(across[1]);
    let third = in_units(across[2]);
    let fourth = in_units(across[3]);
    let others = _mm256_add_epi32(second, _mm256_add_epi32(third, fourth));
    let first = _mm256_sub_epi32(_mm256_set1_epi32(WEIGHT_UNIT as i32), others);
    let pair = |low, high| _mm256_blend_epi16::<0b1010_1010>(low, _mm256_slli_epi32::<16>(high));
    let stride = _mm256_set1_epi32(sampler.input.stride as i32);
    let offsets = _mm256_add_epi32(_mm256_mullo_epi32(row.first_tap, stride), column.first_tap);
    let across = [pair(first, second), pair(third, fourth)];
    let down = weights::<TAPS>(row.fraction);
    let coverage = if sampler.fills {
        _mm256_mul_ps(column.coverage, row.coverage)
    } else {
        _mm256_set1_ps(1.0)
    };
    let is_zero = |bits| _mm256_testz_si256(bits, bits) == 1;
    let distances = _mm256_sub_epi32(
        offsets,
        _mm256_broadcastd_epi32(_mm256_castsi256_si128(offsets)),
    );
    let are_close = _mm256_testz_si256(distances, _mm256_set1_epi32(!7)) == 1;
    let first_bytes = if are_close {
        distances
    } else {
        _mm256_setr_epi32(0, 4, 8, 12, 0, 4, 8, 12)
    };
    let widening = _mm256_set1_epi32(0x8001_8000_u32 as i32);
    EightPositions {
        // SAFETY: any bits are numbers.
        offsets: unsafe { std::mem::transmute::<__m256i, [u32; 8]>(offsets) },
        are_outside: is_zero(_mm256_castps_si256(coverage)),
        are_close,
        are_on_rows: is_zero(_mm256_castps_si256(row.fraction)),
        first_two: _mm256_add_epi16(pair(first_bytes, first_bytes), widening),
        across,
        down,
        coverage,
    }
}

/// Eight of [`super::locate::AxisPosition`].
struct AxisPositions {
    first_tap: __m256i,
    fraction: __m256,
    coverage: __m256,
}
#[inline]
#[target_feature(enable = "avx2")]
fn position_on_axis<const TAPS: usize>(
    locator: &Locator,
    mut point: __m256,
    axis: usize,
) -> AxisPositions {
    let length = locator.limits[axis];
    const TO_EVEN: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
    let limit = _mm256_set1_ps(length as f32);
    let half = _mm256_set1_ps(0.5);
    let one = _mm256_set1_ps(1.0);
    if locator.edge == Edge::HardToEven {
        point = _mm256_round_ps::<TO_EVEN>(_mm256_sub_ps(point, half));
    }
    let at = if TAPS == 1 {
        point
    } else {
        _mm256_sub_ps(point, half)
    };
    // For NaN these give their second argument.
    let at = _mm256_min_ps(_mm256_max_ps(at, _mm256_set1_ps(-1.0)), limit);
    let before = _mm256_floor_ps(at);
    let coverage = if locator.edge == Edge::Soft {
        let middle = _mm256_mul_ps(limit, half);
        let from_middle = _mm256_andnot_ps(_mm256_set1_ps(-0.0), _mm256_sub_ps(point, middle));
        let from_edge = _mm256_sub_ps(_mm256_add_ps(half, middle), from_middle);
        _mm256_min_ps(_mm256_max_ps(from_edge, _mm256_setzero_ps()), one)
    } else {
        let is_past_start = _mm256_cmp_ps::<_CMP_GE_OQ>(point, _mm256_setzero_ps());
        let is_before_end = _mm256_cmp_ps::<_CMP_LT_OQ>(point, limit);
        _mm256_and_ps(_mm256_and_ps(is_past_start, is_before_end), one)
    };
    let last = if TAPS == 1 { length - 1 } else { length };
    let before_within =
        _mm256_min_epi32(_mm256_cvttps_epi32(before), _mm256_set1_epi32(last as i32));
    let first_tap = _mm256_add_epi32(before_within, _mm256_set1_epi32((BORDER - TAPS / 4) as i32));
    AxisPositions {
        first_tap,
        fraction: _mm256_sub_ps(at, before),
        coverage,
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn weights<const TAPS: usize>(fraction: __m256) -> [__m256; 4] {
    let zero = _mm256_setzero_ps();
    let one = _mm256_set1_ps(1.0);
    let rest = _mm256_sub_ps(one, fraction);
    let both = _mm256_mul_ps(fraction, rest);
    let before = _mm256_mul_ps(both, rest);
    let after = _mm256_mul_ps(both, fraction);
    match TAPS {
        1 => [one, zero, zero, zero],
        2 => [rest, fraction, zero, zero],
        _ => [
            _mm256_sub_ps(zero, before),
            _mm256_add_ps(rest, before),
            _mm256_add_ps(fraction, after),
            _mm256_sub_ps(zero, after),
        ],
    }
}

/// Inlined, its loop would be unrolled to more code than the processor keeps decoded.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn sample<const TAPS: usize>(
    sampler: &Sampler<u8>,
    plane: usize,
    run: &[EightPositions],
    out: &mut [[u8; 8]],
) {
    let values = sampler.input.onward(plane, 0);
    let stride = sampler.input.stride;
    // Every first tap lies within the border, with room for the other rows. The 16 bytes are for a
    // load from it.
    let values = values[..sampler.input.height * stride + 16].as_ptr();
    let fill = _mm256_set1_ps(sampler.fill[plane]);
    for number in 0..run.len().min(out.len()) {
        let positions = &run[number];
        let offsets = &positions.offsets;
        // SAFETY: `position_on_axis` keeps each offset's row and column within the bordered plane,
        // with `TAPS` rows from there, and `values` has 16 bytes more than that plane.
        let side_by_side = |row: usize| unsafe {
            let bytes = _mm_loadu_si128(values.add(row * stride + offsets[0] as usize).cast());
            _mm256_broadcastsi128_si256(bytes)
        };
        // SAFETY: as above.
        let apart = |row: usize| unsafe { gather(values.add(row * stride), offsets) };
        let sum = if positions.are_outside {
            _mm256_setzero_ps()
        } else if positions.are_close {
            weighted_sum::<TAPS>(positions, side_by_side)
        } else {
            weighted_sum::<TAPS>(positions, apart)
        };
        let own = _mm256_sub_ps(_mm256_mul_ps(sum, _mm256_set1_ps(1.0 / WEIGHT_UNIT)), fill);
        let blended = _mm256_add_ps(_mm256_mul_ps(own, positions.coverage), fill);
        let value = _mm256_add_ps(blended, _mm256_set1_ps(sampler.bias));
        let whole = _mm256_cvttps_epi32(value);
        let words = _mm_packs_epi32(
            _mm256_castsi256_si128(whole),
            _mm256_extracti128_si256::<1>(whole),
        );
        out[number] = _mm_cvtsi128_si64(_mm_packus_epi16(words, words)).to_le_bytes();
    }
}

/// `load` gives the bytes for a row of taps.
#[inline]
#[target_feature(enable = "avx2")]
fn weighted_sum<const TAPS: usize>(
    positions: &EightPositions,
    load: impl Fn(usize) -> __m256i,
) -> __m256 {
    let first_two = positions.first_two;
    let last_two = _mm256_add_epi16(first_two, _mm256_set1_epi16(2));
    let across = |taps| {
        let mut sum = _mm256_madd_epi16(_mm256_shuffle_epi8(taps, first_two), positions.across[0]);
        if TAPS == 4 {
            let others =
                _mm256_madd_epi16(_mm256_shuffle_epi8(taps, last_two), positions.across[1]);
            sum = _mm256_add_epi32(sum, others);
        }
        _mm256_cvtepi32_ps(sum)
    };
    if TAPS == 1 || positions.are_on_rows {
        return across(load(TAPS / 4));
    }
    let mut sum = _mm256_mul_ps(across(load(0)), positions.down[0]);
    for row in 1..TAPS {
        sum = _mm256_add_ps(sum, _mm256_mul_ps(across(load(row)), positions.down[row]));
    }
    sum
}

/// Four bytes from each offset. The instruction that does this is slower on many processors.
///
/// # Safety
///
/// All those bytes must lie within one buffer.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn gather(values: *const u8, offsets: &[u32; 8]) -> __m256i {
    // SAFETY: the caller vouches for the place, and the read needs no alignment.
    let load = |at: usize| unsafe {
        _mm256_set1_epi32(
            values
                .add(offsets[at] as usize)
                .cast::<i32>()
                .read_unaligned(),
        )
    };
    let two = |at: usize| _mm256_blend_epi32::<0b1010_1010>(load(at), load(at + 1));
    let four = |at: usize| _mm256_blend_epi32::<0b1100_1100>(two(at), two(at + 2));
    _mm256_blend_epi32::<0b1111_0000>(four(0), four(4))
}
