//! AVX-512 twins of the kernels on planes of bytes.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Planes;
use crate::avx512::{Avx512, load, store};

impl Avx512 {
    /// The image must be at least 64 pixels wide.
    pub(super) fn interleave(self, image: &Planes, mirrored: [bool; 2], out: &mut [u8]) {
        // SAFETY: `self` proves that the processor has the features.
        unsafe { interleave(image, mirrored, out) }
    }

    pub(super) fn look_up(self, values: &mut [u8], table: &[u8; 256]) {
        let (vectors, rest) = values.as_chunks_mut();
        // SAFETY: `self` proves that the processor has the features.
        unsafe { look_up(vectors, table) };
        for value in rest {
            *value = table[usize::from(*value)];
        }
    }
}

/// Forwards and backwards, the pixel of each byte in the three vectors that 64 pixels make.
const PIXELS: [[u8; 192]; 2] = {
    let mut pixels = [[0; 192]; 2];
    let mut byte = 0;
    while byte < 192 {
        pixels[0][byte] = byte as u8 / 3;
        pixels[1][byte] = 63 - byte as u8 / 3;
        byte += 1;
    }
    pixels
};

/// A row's last 64 pixels may overlap those before them.
#[target_feature(enable = "avx512bw,avx512vbmi")]
fn interleave(image: &Planes, [upside_down, backwards]: [bool; 2], out: &mut [u8]) {
    const EVERY_THIRD: u64 = 0x9249_2492_4924_9249;
    let height = image.height;
    let width = image.width;
    let pixels = &PIXELS[usize::from(backwards)];
    for y in 0..height {
        let from = if upside_down { height - 1 - y } else { y };
        let red = image.row(0, from);
        let green = image.row(image.count / 2, from);
        let blue = image.row(image.count - 1, from);
        for step in 0..width.div_ceil(64) {
            let x = (64 * step).min(width - 64);
            let at = if backwards { width - 64 - x } else { x };
            let red = load(&red[at..]);
            let green = load(&green[at..]);
            let blue = load(&blue[at..]);
            let out = &mut out[3 * (y * width + x)..][..192];
            for third in 0..3 {
                let pixels = load(&pixels[64 * third..]);
                let places = |channel: usize| EVERY_THIRD << ((channel + 3 - third) % 3);
                let bytes = _mm512_permutexvar_epi8(pixels, red);
                let bytes = _mm512_mask_permutexvar_epi8(bytes, places(1), pixels, green);
                let bytes = _mm512_mask_permutexvar_epi8(bytes, places(2), pixels, blue);
                store(&mut out[64 * third..], bytes);
            }
        }
    }
}

#[target_feature(enable = "avx512bw,avx512vbmi")]
fn look_up(vectors: &mut [[u8; 64]], table: &[u8; 256]) {
    let quarter = |at: usize| load(&table[64 * at..]);
    let table = [quarter(0), quarter(1), quarter(2), quarter(3)];
    for values in vectors {
        let given = load(values);
        let low = _mm512_permutex2var_epi8(table[0], given, table[1]);
        let high = _mm512_permutex2var_epi8(table[2], given, table[3]);
        let is_high = _mm512_movepi8_mask(given);
        store(values, _mm512_mask_blend_epi8(is_high, low, high));
    }
}
