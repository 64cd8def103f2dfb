//! What only planes of bytes can do.

use super::Planes;

/// So many pixels of a row are reversed at a time.
const REVERSED: usize = 256;

/// The grey of a colour, with Pillow's weights.
#[inline(always)]
pub fn luma(red: u8, green: u8, blue: u8) -> u8 {
    let sum = u32::from(red) * 19595 + u32::from(green) * 38470 + u32::from(blue) * 7471;
    ((sum + 0x8000) >> 16) as u8
}

impl Planes {
    /// Turns three planes into one.
    pub(crate) fn make_grey(&mut self) {
        if self.count == 1 {
            return;
        }
        for y in 0..self.height {
            let rows = [0, 1, 2]
                .map(|plane| self.offset(plane, y))
                .map(|start| start..start + self.width);
            let [red, green, blue] = self
                .data
                .get_disjoint_mut(rows)
                .expect("planes do not overlap");
            for ((red, green), blue) in red.iter_mut().zip(green).zip(blue) {
                *red = luma(*red, *green, *blue);
            }
        }
        self.count = 1;
    }

    /// Fills `out` with each pixel's channels side by side, reversing the `mirrored` axes. One
    /// plane serves for every channel.
    pub fn interleave(&self, channels: usize, mirrored: [bool; 2], out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if channels == 3
            && self.width >= 64
            && let Some(avx512) = crate::avx512::Avx512::detect()
        {
            return avx512.interleave(self, mirrored, out);
        } else if channels == 3
            && self.width >= 16
            && let Some(avx2) = crate::avx2::Avx2::detect()
        {
            return avx2.interleave(self, mirrored, out);
        }
        let [upside_down, backwards] = mirrored;
        // Whole pixels in reverse do not compile to vectors, so each channel is reversed first.
        let mut reversed = [[0; REVERSED]; 3];
        for (y, out) in out.chunks_exact_mut(channels * self.width).enumerate() {
            let from = if upside_down { self.height - 1 - y } else { y };
            if channels == 1 {
                out.copy_from_slice(self.row(0, from));
                if backwards {
                    out.reverse();
                }
                continue;
            }
            let rows = [0, self.count / 2, self.count - 1].map(|plane| self.row(plane, from));
            let pixels = out.as_chunks_mut().0;
            if !backwards {
                interleave_row(rows[0], rows[1], rows[2], pixels);
                continue;
            }
            for (part, pixels) in pixels.rchunks_mut(REVERSED).enumerate() {
                for (reversed, row) in reversed.iter_mut().zip(rows) {
                    let reversed = &mut reversed[..pixels.len()];
                    reversed.copy_from_slice(&row[part * REVERSED..][..pixels.len()]);
                    reversed.reverse();
                }
                interleave_row(&reversed[0], &reversed[1], &reversed[2], pixels);
            }
        }
    }

    /// Looks each value of a plane up in a table.
    pub fn look_up(&mut self, plane: usize, table: &[u8; 256]) {
        let values = self.plane_mut(plane);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = crate::avx512::Avx512::detect() {
            return avx512.look_up(values, table);
        } else if let Some(avx2) = crate::avx2::Avx2::detect() {
            return avx2.look_up(values, table);
        }
        for value in values {
            *value = table[usize::from(*value)];
        }
    }
}

#[inline(never)]
fn interleave_row(red: &[u8], green: &[u8], blue: &[u8], out: &mut [[u8; 3]]) {
    let width = out.len();
    let (red, green, blue) = (&red[..width], &green[..width], &blue[..width]);
    for x in 0..width {
        out[x] = [red[x], green[x], blue[x]];
    }
}
