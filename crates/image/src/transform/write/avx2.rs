//! The last pass compiled for AVX2, with a vector twin of the usual case: bytes, with the channels side by side.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Output, Pixels};
use crate::avx2::{Avx2, load_half, store_half};
use crate::planes::Planes;

impl Avx2 {
    pub(super) fn write(self, output: &Output, image: &Planes, mirrored: [bool; 2], out: Pixels) {
        #[target_feature(enable = "avx2")]
        fn kernel(output: &Output, image: &Planes, mirrored: [bool; 2], out: Pixels) {
            match out {
                Pixels::U8(out) if output.channels == 3 && !output.channels_first && image.width >= 16 => {
                    interleave(image, mirrored, out);
                }
                out => output.write_portably(image, mirrored, out),
            }
        }
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { kernel(output, image, mirrored, out) }
    }
}

/// Forwards and backwards, for each third of 16 pixels, the shuffle that takes what each channel gives to it.
const WEAVES: [[[[u8; 16]; 3]; 3]; 2] = {
    let (mut weaves, mut byte) = ([[[[0x80; 16]; 3]; 3]; 2], 0);
    while byte < 48 {
        weaves[0][byte / 16][byte % 3][byte % 16] = byte as u8 / 3;
        weaves[1][byte / 16][byte % 3][byte % 16] = 15 - byte as u8 / 3;
        byte += 1;
    }
    weaves
};

/// A row's last 16 pixels may overlap those before them.
#[target_feature(enable = "avx2")]
fn interleave(image: &Planes, [upside_down, backwards]: [bool; 2], out: &mut [u8]) {
    let Planes { count, height, width, .. } = *image;
    let weaves = &WEAVES[usize::from(backwards)];
    for y in 0..height {
        let from = if upside_down { height - 1 - y } else { y };
        let (red, green, blue) = (image.row(0, from), image.row(count / 2, from), image.row(count - 1, from));
        for step in 0..width.div_ceil(16) {
            let x = (16 * step).min(width - 16);
            let at = if backwards { width - 16 - x } else { x };
            let (red, green, blue) = (load_half(&red[at..]), load_half(&green[at..]), load_half(&blue[at..]));
            let out = &mut out[3 * (y * width + x)..][..48];
            for (third, weave) in weaves.iter().enumerate() {
                let part = |pixels, channel: usize| _mm_shuffle_epi8(pixels, load_half(&weave[channel]));
                let bytes = _mm_or_si128(_mm_or_si128(part(red, 0), part(green, 1)), part(blue, 2));
                store_half(&mut out[16 * third..], bytes);
            }
        }
    }
}
