//! Vector twins of saturation and hue on bytes. The compiler's own would make floats of everything,
//! and clamp each by itself.

#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use shardpack_codec::Planes;
use shardpack_codec::simd::Avx2;

use super::Luma;

pub(super) fn saturate(_proof: Avx2, image: &mut Planes, factor: f32, luma: Luma) {
    #[target_feature(enable = "avx2")]
    fn kernel(image: &mut Planes, factor: f32, luma: Luma) {
        map_pixels(image, |pixels| saturated(pixels, factor, luma));
    }
    // SAFETY: `_proof` shows that the processor has the feature.
    unsafe { kernel(image, factor, luma) }
}

/// In one loop, each step would wait for the last.
pub(super) fn shift_hue(_proof: Avx2, image: &mut Planes, steps: i32) {
    #[target_feature(enable = "avx2")]
    fn kernel(image: &mut Planes, steps: i32) {
        map_pixels(image, |pixels| to_hsv(pixels, steps));
        map_pixels(image, |pixels| to_rgb(pixels));
    }
    // SAFETY: `_proof` shows that the processor has the feature.
    unsafe { kernel(image, steps) }
}

/// Three channels of 32 pixels.
type Pixels = [__m256i; 3];

#[inline]
#[target_feature(enable = "avx2")]
fn map_pixels(image: &mut Planes, change: impl Fn(Pixels) -> Pixels) {
    let [first, second, third] = image.rgb_mut().map(|plane| plane.as_chunks_mut::<32>().0);
    for at in 0..first.len() {
        // SAFETY: any bits are a vector, and any vector is bytes.
        [first[at], second[at], third[at]] = unsafe {
            let pixels = transmute::<[[u8; 32]; 3], Pixels>([first[at], second[at], third[at]]);
            transmute::<Pixels, [[u8; 32]; 3]>(change(pixels))
        };
    }
}

/// A quarter of the bytes, in the places that [`to_bytes`] takes them back from.
#[inline]
#[target_feature(enable = "avx2")]
fn widen(bytes: __m256i, quarter: usize) -> __m256i {
    let first = 0x8080_8000_u32 as i32 + 4 * quarter as i32;
    let shuffle = _mm_setr_epi32(first, first + 1, first + 2, first + 3);
    _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(shuffle))
}

#[inline]
#[target_feature(enable = "avx2")]
fn floats(bytes: __m256i, quarter: usize) -> __m256 {
    _mm256_cvtepi32_ps(widen(bytes, quarter))
}

/// Keeps each number from 0 to 255.
#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes([a, b, c, d]: [__m256i; 4]) -> __m256i {
    _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d))
}

#[inline]
#[target_feature(enable = "avx2")]
fn times(values: __m256, factor: f32) -> __m256 {
    _mm256_mul_ps(values, _mm256_set1_ps(factor))
}

#[inline]
#[target_feature(enable = "avx2")]
fn minus(values: __m256, term: f32) -> __m256 {
    _mm256_sub_ps(values, _mm256_set1_ps(term))
}

#[inline]
#[target_feature(enable = "avx2")]
fn saturated([red, green, blue]: Pixels, factor: f32, luma: Luma) -> Pixels {
    let [mut reds, mut greens, mut blues] = [[_mm256_setzero_si256(); 4]; 3];
    for quarter in 0..4 {
        let red = floats(red, quarter);
        let green = floats(green, quarter);
        let blue = floats(blue, quarter);
        let sum = _mm256_add_ps(times(red, luma.weights[0]), times(green, luma.weights[1]));
        let sum = _mm256_add_ps(sum, times(blue, luma.weights[2]));
        let grey = _mm256_floor_ps(_mm256_add_ps(sum, _mm256_set1_ps(luma.bias)));
        let blend = |value| {
            let value = _mm256_add_ps(grey, times(_mm256_sub_ps(value, grey), factor));
            // What is too large for 32 bits would turn negative.
            _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(255.0), value))
        };
        reds[quarter] = blend(red);
        greens[quarter] = blend(green);
        blues[quarter] = blend(blue);
    }
    [to_bytes(reds), to_bytes(greens), to_bytes(blues)]
}

/// As `Hsv::of`, with every choice made on bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn to_hsv([red, green, blue]: Pixels, steps: i32) -> Pixels {
    let byte = |value: i8| _mm256_set1_epi8(value);
    let value = _mm256_max_epu8(red, _mm256_max_epu8(green, blue));
    let chroma = _mm256_sub_epi8(value, _mm256_min_epu8(red, _mm256_min_epu8(green, blue)));
    let is_red = _mm256_cmpeq_epi8(red, value);
    let is_green = _mm256_cmpeq_epi8(green, value);
    let by_strongest = |if_red, if_green, if_blue| {
        _mm256_blendv_epi8(
            _mm256_blendv_epi8(if_blue, if_green, is_green),
            if_red,
            is_red,
        )
    };
    let centre = by_strongest(byte(0), byte(2), byte(4));
    let ahead = by_strongest(green, blue, red);
    let middle = _mm256_max_epu8(ahead, by_strongest(blue, red, green));
    let is_ahead = _mm256_cmpeq_epi8(ahead, middle);
    let missing = _mm256_sub_epi8(value, middle);
    // One more than the sixths that the lack counts from, so that it is not negative.
    let origin = _mm256_add_epi8(centre, _mm256_and_si256(is_ahead, byte(2)));

    let one = _mm256_set1_ps(1.0);
    let mut hues = [_mm256_setzero_si256(); 4];
    let mut saturations = hues;
    for quarter in 0..4 {
        let chroma = floats(chroma, quarter);
        let lack = _mm256_div_ps(floats(missing, quarter), _mm256_max_ps(chroma, one));
        let sign = _mm256_castsi256_ps(_mm256_slli_epi32::<31>(widen(is_ahead, quarter)));
        let origin = minus(floats(origin, quarter), 1.0);
        let sixths = _mm256_add_ps(origin, _mm256_xor_ps(lack, sign));
        let wrap = _mm256_and_ps(
            _mm256_cmp_ps::<_CMP_LT_OQ>(sixths, _mm256_setzero_ps()),
            one,
        );
        let hue = _mm256_add_ps(_mm256_div_ps(sixths, _mm256_set1_ps(6.0)), wrap);
        hues[quarter] = _mm256_cvttps_epi32(times(hue, 255.0));
        // Black gives NaN here, which ends as 0.
        let saturation = _mm256_div_ps(chroma, floats(value, quarter));
        saturations[quarter] = _mm256_cvttps_epi32(times(saturation, 255.0));
    }
    let hue = _mm256_add_epi8(to_bytes(hues), byte(steps as i8));
    [hue, to_bytes(saturations), value]
}

/// As `Hsv::rgb`.
#[inline]
#[target_feature(enable = "avx2")]
fn to_rgb([hue, saturation, values]: Pixels) -> Pixels {
    let [mut reds, mut greens, mut blues] = [[_mm256_setzero_si256(); 4]; 3];
    for quarter in 0..4 {
        let sixths = times(floats(hue, quarter), 6.0 / 255.0);
        let value = floats(values, quarter);
        let chroma = _mm256_mul_ps(value, times(floats(saturation, quarter), 1.0 / 255.0));
        let distance = |centre| _mm256_andnot_ps(_mm256_set1_ps(-0.0), minus(sixths, centre));
        let channel = |lack| {
            let lack = _mm256_min_ps(lack, _mm256_set1_ps(1.0));
            _mm256_cvtps_epi32(_mm256_sub_ps(value, _mm256_mul_ps(chroma, lack)))
        };
        reds[quarter] = channel(_mm256_sub_ps(_mm256_set1_ps(2.0), distance(3.0)));
        greens[quarter] = channel(minus(distance(2.0), 1.0));
        blues[quarter] = channel(minus(distance(4.0), 1.0));
    }
    // A lack below zero has made a channel stronger than the value.
    let channel = |quarters| _mm256_min_epu8(to_bytes(quarters), values);
    [channel(reds), channel(greens), channel(blues)]
}
