//! Vector twins of the kernels on planes of bytes.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Planes;
use crate::avx2::{Avx2, load, load_half, store, store_half};

impl Avx2 {
    /// The image must be at least 16 pixels wide.
    pub(super) fn interleave(self, image: &Planes, mirrored: [bool; 2], out: &mut [u8]) {
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { interleave(image, mirrored, out) }
    }

    /// The number of values must be a multiple of 32.
    pub(super) fn look_up(self, values: &mut [u8], table: &[u8; 256]) {
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { look_up(values, table) }
    }
}

/// Forwards and backwards, for each third of 16 pixels, the shuffle that takes what each channel
/// gives to it.
const INTERLEAVE_SHUFFLES: [[[[u8; 16]; 3]; 3]; 2] = {
    let mut shuffles = [[[[0x80; 16]; 3]; 3]; 2];
    let mut byte = 0;
    while byte < 48 {
        shuffles[0][byte / 16][byte % 3][byte % 16] = byte as u8 / 3;
        shuffles[1][byte / 16][byte % 3][byte % 16] = 15 - byte as u8 / 3;
        byte += 1;
    }
    shuffles
};

/// A row's last 16 pixels may overlap those before them.
#[target_feature(enable = "avx2")]
fn interleave(image: &Planes, [upside_down, backwards]: [bool; 2], out: &mut [u8]) {
    let height = image.height;
    let width = image.width;
    let shuffles = &INTERLEAVE_SHUFFLES[usize::from(backwards)];
    for y in 0..height {
        let from = if upside_down { height - 1 - y } else { y };
        let red = image.row(0, from);
        let green = image.row(image.count / 2, from);
        let blue = image.row(image.count - 1, from);
        for step in 0..width.div_ceil(16) {
            let x = (16 * step).min(width - 16);
            let at = if backwards { width - 16 - x } else { x };
            let red = load_half(&red[at..]);
            let green = load_half(&green[at..]);
            let blue = load_half(&blue[at..]);
            let out = &mut out[3 * (y * width + x)..][..48];
            for (third, shuffle) in shuffles.iter().enumerate() {
                let part =
                    |pixels, channel: usize| _mm_shuffle_epi8(pixels, load_half(&shuffle[channel]));
                let bytes = _mm_or_si128(_mm_or_si128(part(red, 0), part(green, 1)), part(blue, 2));
                store_half(&mut out[16 * third..], bytes);
            }
        }
    }
}

/// A shuffle looks up 16 entries, and gives zero for a negative index. Each half of the table is
/// taken apart into eight differences, of which a value collects those up to its own sixteenth.
#[target_feature(enable = "avx2")]
fn look_up(values: &mut [u8], table: &[u8; 256]) {
    let mut differences = [_mm256_setzero_si256(); 16];
    for (part, difference) in differences.iter_mut().enumerate() {
        let before = if part % 8 == 0 {
            _mm_setzero_si128()
        } else {
            load_half(&table[16 * (part - 1)..])
        };
        let own = load_half(&table[16 * part..]);
        *difference = _mm256_broadcastsi128_si256(_mm_xor_si128(own, before));
    }
    for values in values.as_chunks_mut::<32>().0 {
        let given = load(values);
        let mut index = _mm256_and_si256(given, _mm256_set1_epi8(0x7F));
        let mut low = _mm256_setzero_si256();
        let mut high = _mm256_setzero_si256();
        for part in 0..8 {
            low = _mm256_xor_si256(low, _mm256_shuffle_epi8(differences[part], index));
            high = _mm256_xor_si256(high, _mm256_shuffle_epi8(differences[8 + part], index));
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        }
        store(values, _mm256_blendv_epi8(low, high, given));
    }
}
