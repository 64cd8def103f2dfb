//! The decoders compiled for AVX2, with vector twins of the search for escapes, the inverse
//! DCT and the colour conversion.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::colour::{Components, to_rgb};
use super::idct::{Block, COLUMN_SHIFT, EVEN, ODD, POSITIONS, ROW_SHIFT};
use super::intervals::{Escapes, Intervals};
use super::samples::{Run, Samples};
use crate::avx2::{Avx2, load, load_words, pair, store, store_half};
use crate::planes::{Area, Planes};

impl Avx2 {
    pub(super) fn load_intervals<'a>(
        self,
        intervals: &mut Intervals,
        scan: &'a [u8],
        count: usize,
    ) -> Result<&'a [u8], &'static str> {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn kernel<'a>(
            intervals: &mut Intervals,
            scan: &'a [u8],
            count: usize,
        ) -> Result<&'a [u8], &'static str> {
            intervals.load_with(scan, count, |chunk, escapes| find_escapes(chunk, escapes))
        }
        // SAFETY: `self` proves that the processor has the features.
        unsafe { kernel(intervals, scan, count) }
    }

    pub(super) fn write_samples(self, samples: &mut Samples, run: &Run) {
        #[target_feature(enable = "avx2")]
        fn kernel(samples: &mut Samples, run: &Run) {
            samples.write_with::<true>(run, |blocks, quant_table, out, stride| {
                transform(blocks, quant_table, out, stride)
            });
        }
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { kernel(samples, run) }
    }

    pub(super) fn convert_colours(self, components: &Components, area: &Area, out: &mut Planes) {
        #[target_feature(enable = "avx2")]
        fn kernel(components: &Components, area: &Area, out: &mut Planes) {
            to_rgb(components, area, out, |from, to| convert(from, to));
        }
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { kernel(components, area, out) }
    }
}

#[inline]
#[target_feature(enable = "avx2,bmi1,popcnt")]
fn find_escapes(chunk: &[u8], escapes: &mut Escapes) -> usize {
    let (lines, rest) = chunk.as_chunks::<64>();
    let half = |bytes| {
        let is_escape = _mm256_cmpeq_epi8(load(bytes), _mm256_set1_epi8(-1));
        u64::from(_mm256_movemask_epi8(is_escape) as u32)
    };
    let mut found = 0;
    let mut start = 0;
    for line in lines {
        let mut mask = half(line) | half(&line[32..]) << 32;
        let mut listed = found;
        found += mask.count_ones() as usize;
        // Listing four whether or not there are so many nearly always saves a branch.
        loop {
            for escape in &mut escapes[listed..][..4] {
                *escape = start + mask.trailing_zeros() as u16;
                mask &= mask.wrapping_sub(1);
            }
            listed += 4;
            if mask == 0 {
                break;
            }
        }
        start += 64;
    }
    for &byte in rest {
        escapes[found] = start;
        found += usize::from(byte == 0xFF);
        start += 1;
    }
    found
}

/// For each row of a block and each run of eight in zigzag order, the shuffle that takes what the
/// run has of the row.
const GATHERS: [[[u8; 32]; 8]; 8] = {
    let mut gathers = [[[0x80; 32]; 8]; 8];
    let mut place = 0;
    while place < 64 {
        let position = POSITIONS[place];
        let shuffle = &mut gathers[place / 8][position as usize / 8];
        // Two bytes in each half of the vector.
        let mut byte = 0;
        while byte < 4 {
            shuffle[byte / 2 * 16 + place % 8 * 2 + byte % 2] = position % 8 * 2 + byte as u8 % 2;
            byte += 1;
        }
        place += 1;
    }
    gathers
};

/// Each half of a vector works on a block of its own.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn transform([left, right]: [&Block; 2], quant_table: &[i16; 64], out: &mut [u8], stride: usize) {
    let mut runs = [_mm256_setzero_si256(); 8];
    for (at, run) in runs.iter_mut().enumerate() {
        let high = load_words(&right[8 * at..]);
        let low = load_words(&left[8 * at..]);
        let factors = _mm256_broadcastsi128_si256(load_words(&quant_table[8 * at..]));
        *run = _mm256_mullo_epi16(_mm256_set_m128i(high, low), factors);
    }
    let mut rows = [
        gather::<0>(&runs),
        gather::<1>(&runs),
        gather::<2>(&runs),
        gather::<3>(&runs),
        gather::<4>(&runs),
        gather::<5>(&runs),
        gather::<6>(&runs),
        gather::<7>(&runs),
    ];
    pass::<COLUMN_SHIFT>(&mut rows);
    transpose(&mut rows);
    pass::<ROW_SHIFT>(&mut rows);
    // Transposing back as bytes takes half the shuffles.
    let packed = |x: usize| {
        let signed = _mm256_packs_epi16(rows[x], rows[x + 4]);
        _mm256_xor_si256(signed, _mm256_set1_epi8(i8::MIN))
    };
    let [a, b, c, d] = [packed(0), packed(1), packed(2), packed(3)];
    let fours = |first, second| {
        [
            _mm256_unpacklo_epi16(first, second),
            _mm256_unpackhi_epi16(first, second),
        ]
    };
    let low = fours(_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
    let high = fours(_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
    let out = &mut out[..7 * stride + 16];
    for y in [0, 2, 4, 6] {
        let low = low[y / 4];
        let high = high[y / 4];
        let samples = if y % 4 == 0 {
            _mm256_unpacklo_epi32(low, high)
        } else {
            _mm256_unpackhi_epi32(low, high)
        };
        let samples = _mm256_permute4x64_epi64::<0b11_01_10_00>(samples);
        let upper_row = _mm256_castsi256_si128(samples);
        let lower_row = _mm256_extracti128_si256::<1>(samples);
        store_half(&mut out[y * stride..], upper_row);
        store_half(&mut out[(y + 1) * stride..], lower_row);
    }
}

/// Row `Y` of the coefficients. The compiler drops the shuffles that take nothing.
#[inline]
#[target_feature(enable = "avx2")]
fn gather<const Y: usize>(runs: &[__m256i; 8]) -> __m256i {
    let mut row = _mm256_setzero_si256();
    for (at, &run) in runs.iter().enumerate() {
        row = _mm256_or_si256(row, _mm256_shuffle_epi8(run, load(&GATHERS[Y][at])));
    }
    row
}

#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SHIFT: i32>(rows: &mut [__m256i; 8]) {
    let interleave = |a: usize, b: usize| {
        [
            _mm256_unpacklo_epi16(rows[a], rows[b]),
            _mm256_unpackhi_epi16(rows[a], rows[b]),
        ]
    };
    let zero_four = interleave(0, 4);
    let two_six = interleave(2, 6);
    let one_three = interleave(1, 3);
    let five_seven = interleave(5, 7);
    let times = |pairs, a, b| _mm256_madd_epi16(pairs, _mm256_set1_epi32(pair(a, b)));
    for at in 0..4 {
        // The even factors of the last two samples are those of the first two, with 2 and 6
        // negated.
        let even = EVEN[at.min(3 - at)];
        let odd = ODD[at];
        let half = |half: usize| {
            let rounding = _mm256_set1_epi32(1 << (SHIFT - 1));
            let base = _mm256_add_epi32(times(zero_four[half], even[0], even[2]), rounding);
            let rotation = times(two_six[half], even[1], even[3]);
            let even = if at < 2 {
                _mm256_add_epi32(base, rotation)
            } else {
                _mm256_sub_epi32(base, rotation)
            };
            let odd = _mm256_add_epi32(
                times(one_three[half], odd[0], odd[1]),
                times(five_seven[half], odd[2], odd[3]),
            );
            let sum = _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even, odd));
            let difference = _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even, odd));
            (sum, difference)
        };
        let (low_sum, low_difference) = half(0);
        let (high_sum, high_difference) = half(1);
        rows[at] = _mm256_packs_epi32(low_sum, high_sum);
        rows[7 - at] = _mm256_packs_epi32(low_difference, high_difference);
    }
}

/// Three perfect shuffles transpose eight rows of eight.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose(rows: &mut [__m256i; 8]) {
    for _ in 0..3 {
        let old = *rows;
        for at in 0..4 {
            rows[2 * at] = _mm256_unpacklo_epi16(old[at], old[at + 4]);
            rows[2 * at + 1] = _mm256_unpackhi_epi16(old[at], old[at + 4]);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn convert([luma, cb, cr]: [&[u8]; 3], [red, green, blue]: [&mut [u8]; 3]) {
    let zero = _mm256_setzero_si256();
    let middle = _mm256_set1_epi16(128);
    // Whole multiples are added apart, since a factor must be less than one.
    let half = |luma, cb, cr| {
        let cb = _mm256_sub_epi16(cb, middle);
        let cr = _mm256_sub_epi16(cr, middle);
        let red = _mm256_add_epi16(cr, _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13173)));
        let blue = _mm256_add_epi16(
            _mm256_add_epi16(cb, cb),
            _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(-7471)),
        );
        let mix = |pairs| {
            let sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(pair(-22554, 18734)));
            _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(0x8000)))
        };
        let green = _mm256_packs_epi32(
            mix(_mm256_unpacklo_epi16(cb, cr)),
            mix(_mm256_unpackhi_epi16(cb, cr)),
        );
        [
            _mm256_add_epi16(luma, red),
            _mm256_add_epi16(luma, _mm256_sub_epi16(green, cr)),
            _mm256_add_epi16(luma, blue),
        ]
    };
    for x in (0..red.len()).step_by(32) {
        let luma = load(&luma[x..]);
        let cb = load(&cb[x..]);
        let cr = load(&cr[x..]);
        let low = half(
            _mm256_unpacklo_epi8(luma, zero),
            _mm256_unpacklo_epi8(cb, zero),
            _mm256_unpacklo_epi8(cr, zero),
        );
        let high = half(
            _mm256_unpackhi_epi8(luma, zero),
            _mm256_unpackhi_epi8(cb, zero),
            _mm256_unpackhi_epi8(cr, zero),
        );
        store(&mut red[x..], _mm256_packus_epi16(low[0], high[0]));
        store(&mut green[x..], _mm256_packus_epi16(low[1], high[1]));
        store(&mut blue[x..], _mm256_packus_epi16(low[2], high[2]));
    }
}
