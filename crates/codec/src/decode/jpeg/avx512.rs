//! AVX-512 twins of taking escapes out, the inverse DCT and the colour conversion.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::colour::{Components, to_rgb};
use super::idct::{Block, COLUMN_SHIFT, EVEN, ODD, POSITIONS, ROW_SHIFT};
use super::samples::{Run, Samples};
use crate::avx2::{pair, store_half};
use crate::avx512::{Avx512, add_products, load, load_words, quarters, store, store_in_row};
use crate::planes::{Area, Planes};

impl Avx512 {
    /// Copies a scan without its escapes until it nears a marker or the end. Gives the bytes that
    /// it has read and written.
    pub(super) fn unescape(self, scan: &[u8], out: &mut [u8]) -> [usize; 2] {
        // SAFETY: `self` proves that the processor has the features.
        unsafe { unescape(scan, out) }
    }

    /// The image must not be reduced.
    pub(super) fn write_samples(self, samples: &mut Samples, run: &Run) {
        #[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
        fn kernel(samples: &mut Samples, run: &Run) {
            samples.write_with::<false>(run, |blocks, quant_table, out, stride| {
                transform(blocks, quant_table, out, stride)
            });
        }
        // SAFETY: `self` proves that the processor has the features.
        unsafe { kernel(samples, run) }
    }

    pub(super) fn convert_colours(self, components: &Components, area: &Area, out: &mut Planes) {
        #[target_feature(enable = "avx512bw,avx512vnni")]
        fn kernel(components: &Components, area: &Area, out: &mut Planes) {
            to_rgb(components, area, out, |from, to| convert(from, to));
        }
        // SAFETY: `self` proves that the processor has the features.
        unsafe { kernel(components, area, out) }
    }
}

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn unescape(scan: &[u8], out: &mut [u8]) -> [usize; 2] {
    let mut read = 0;
    let mut written = 0;
    // 1 if the next byte is the zero of an escape.
    let mut carry = 0;
    while let Some(bytes) = scan.get(read..read + 65) {
        let line = load(bytes);
        let next = load(&bytes[1..]);
        let escapes = _mm512_cmpeq_epi8_mask(line, _mm512_set1_epi8(-1));
        if _mm512_mask_test_epi8_mask(escapes, next, next) != 0 {
            break;
        }
        let kept = !(escapes << 1 | carry);
        store(&mut out[written..], _mm512_maskz_compress_epi8(kept, line));
        read += 64;
        written += kept.count_ones() as usize;
        carry = escapes >> 63;
    }
    [read + carry as usize, written]
}

/// A block in two vectors.
type Halves = [__m512i; 2];

/// The coefficients of a line that one multiplication takes together.
const PAIRS: [[usize; 2]; 4] = [[0, 4], [2, 6], [1, 3], [5, 7]];

/// Where [`pass`] leaves a sample of a line, counted in words.
const fn place_after_pass(line: usize, sample: usize) -> usize {
    let mirrored = sample / 4;
    let first = if sample < 4 { sample } else { 7 - sample };
    16 * first + 8 * (line / 4) + 4 * mirrored + line % 4
}

/// For the pass over columns and for that over rows, and for each of [`PAIRS`]: the permutation
/// that puts the pair of each of eight lines into both halves of a vector.
const GATHERS: [[[i16; 32]; 4]; 2] = {
    let mut gathers = [[[0; 32]; 4]; 2];
    let mut cell = 0;
    while cell < 4 * 32 {
        let (number, word) = (cell / 32, cell % 32);
        let line = word / 2 % 8;
        let along = PAIRS[number][word % 2];
        gathers[0][number][word] = POSITIONS[8 * along + line] as i16;
        gathers[1][number][word] = place_after_pass(along, line) as i16;
        cell += 1;
    }
    gathers
};

/// What [`PAIRS`] are multiplied by, for samples 0 and 1 and for samples 2 and 3. Each sample has
/// half of a vector.
const FACTORS: [[[i16; 32]; 4]; 2] = {
    let mut factors = [[[0; 32]; 4]; 2];
    let mut cell = 0;
    while cell < 4 * 64 {
        let (number, word) = (cell / 64, cell % 64);
        let along = PAIRS[number][word % 2];
        let of_sample = [EVEN, ODD][along % 2][word / 16];
        factors[word / 32][number][word % 32] = of_sample[along / 2];
        cell += 1;
    }
    factors
};

/// The permutations that make the upper and the lower four rows of two blocks' bytes.
const ROWS: [[u8; 64]; 2] = {
    let mut rows = [[0; 64]; 2];
    let mut cell = 0;
    while cell < 128 {
        let (y, x) = (cell / 16, cell % 16);
        let word = place_after_pass(y, x % 8);
        let byte = word % 32 / 8 * 16 + word / 32 * 8 + word % 8;
        rows[y / 4][cell % 64] = (x / 8 * 64 + byte) as u8;
        cell += 1;
    }
    rows
};

#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
fn transform([left, right]: [&Block; 2], quant_table: &Block, out: &mut [u8], stride: usize) {
    let dequantised = |block: &Block| {
        let half =
            |at| _mm512_mullo_epi16(load_words(&block[at..]), load_words(&quant_table[at..]));
        [half(0), half(32)]
    };
    let blocks = [dequantised(left), dequantised(right)];
    let blocks = pass::<{ COLUMN_SHIFT as u32 }>(blocks, &GATHERS[0]);
    let [left, right] = pass::<{ ROW_SHIFT as u32 }>(blocks, &GATHERS[1]);
    let bytes = |[first, second]: Halves| {
        _mm512_xor_si512(_mm512_packs_epi16(first, second), _mm512_set1_epi8(i8::MIN))
    };
    let rows = |half: usize| {
        let order = load(&ROWS[half]);
        quarters(_mm512_permutex2var_epi8(bytes(left), order, bytes(right)))
    };
    let rows = [rows(0), rows(1)];
    let out = &mut out[..7 * stride + 16];
    for y in 0..8 {
        store_half(&mut out[y * stride..], rows[y / 4][y % 4]);
    }
}

/// The two blocks take turns, since each instruction of one waits for the one before.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn pass<const SHIFT: u32>(blocks: [Halves; 2], gathers: &[[i16; 32]; 4]) -> [Halves; 2] {
    let rounding = _mm512_set1_epi32(1 << (SHIFT - 1));
    let mut even = [[rounding; 2]; 2];
    let mut odd = [[_mm512_setzero_si512(); 2]; 2];
    for at in [0, 2, 1, 3] {
        let sums = if at < 2 { &mut even } else { &mut odd };
        for block in 0..2 {
            let [first, second] = blocks[block];
            let pairs = _mm512_permutex2var_epi16(first, load_words(&gathers[at]), second);
            for half in 0..2 {
                let factors = load_words(&FACTORS[half][at]);
                sums[block][half] = add_products(sums[block][half], pairs, factors);
            }
        }
    }
    let samples = |block: usize, half: usize| {
        let (even, odd) = (even[block][half], odd[block][half]);
        let sum = _mm512_srai_epi32::<SHIFT>(_mm512_add_epi32(even, odd));
        let difference = _mm512_srai_epi32::<SHIFT>(_mm512_sub_epi32(even, odd));
        _mm512_packs_epi32(sum, difference)
    };
    [
        [samples(0, 0), samples(0, 1)],
        [samples(1, 0), samples(1, 1)],
    ]
}

#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn convert([luma, cb, cr]: [&[u8]; 3], [red, green, blue]: [&mut [u8]; 3]) {
    let zero = _mm512_setzero_si512();
    let middle = _mm512_set1_epi16(128);
    // Whole multiples are added apart, since a factor must be less than one.
    let half = |luma, cb, cr| {
        let cb = _mm512_sub_epi16(cb, middle);
        let cr = _mm512_sub_epi16(cr, middle);
        let red = _mm512_add_epi16(cr, _mm512_mulhrs_epi16(cr, _mm512_set1_epi16(13173)));
        let blue = _mm512_add_epi16(
            _mm512_add_epi16(cb, cb),
            _mm512_mulhrs_epi16(cb, _mm512_set1_epi16(-7471)),
        );
        let mix = |pairs| {
            let factors = _mm512_set1_epi32(pair(-22554, 18734));
            let sum = add_products(_mm512_set1_epi32(0x8000), pairs, factors);
            _mm512_srai_epi32::<16>(sum)
        };
        let green = _mm512_packs_epi32(
            mix(_mm512_unpacklo_epi16(cb, cr)),
            mix(_mm512_unpackhi_epi16(cb, cr)),
        );
        [
            _mm512_add_epi16(luma, red),
            _mm512_add_epi16(luma, _mm512_sub_epi16(green, cr)),
            _mm512_add_epi16(luma, blue),
        ]
    };
    for step in 0..red.len().div_ceil(64) {
        let x = 64 * step;
        let luma = load(&luma[x..]);
        let cb = load(&cb[x..]);
        let cr = load(&cr[x..]);
        let low = half(
            _mm512_unpacklo_epi8(luma, zero),
            _mm512_unpacklo_epi8(cb, zero),
            _mm512_unpacklo_epi8(cr, zero),
        );
        let high = half(
            _mm512_unpackhi_epi8(luma, zero),
            _mm512_unpackhi_epi8(cb, zero),
            _mm512_unpackhi_epi8(cr, zero),
        );
        store_in_row(&mut red[x..], _mm512_packus_epi16(low[0], high[0]));
        store_in_row(&mut green[x..], _mm512_packus_epi16(low[1], high[1]));
        store_in_row(&mut blue[x..], _mm512_packus_epi16(low[2], high[2]));
    }
}
