//! The last pass: flips, normalises and lays out an image in the caller's memory.

#[cfg(target_arch = "x86_64")]
mod avx2;

use crate::planes::Planes;

/// Room for exactly one transformed image.
#[derive(Debug)]
pub enum Pixels<'a> {
    /// For a pipeline that does not normalise.
    U8(&'a mut [u8]),
    /// For one that does.
    F32(&'a mut [f32]),
}

/// The form that images are written in.
#[derive(Clone, Debug)]
pub(super) struct Output {
    pub channels: usize,
    pub channels_first: bool,
    /// For each channel, the factor and then the term that turn a byte into a float.
    pub normalise: Option<[(f32, f32); 3]>,
}

impl Output {
    /// Fills `out`, reversing the `mirrored` axes. One plane serves for every channel.
    pub fn write(&self, image: &Planes, mirrored: [bool; 2], out: Pixels) {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = crate::avx2::Avx2::detect() {
            return avx2.write(self, image, mirrored, out);
        }
        self.write_portably(image, mirrored, out);
    }

    /// Inlined so that a caller with wider vectors gets loops that use them.
    #[inline(always)]
    fn write_portably(&self, image: &Planes, mirrored: [bool; 2], out: Pixels) {
        match out {
            Pixels::U8(out) => self.lay_out(image, mirrored, out, [(); 3], |(), byte| byte),
            Pixels::F32(out) => {
                let lines = self.normalise.unwrap_or_default();
                self.lay_out(image, mirrored, out, lines, |(factor, term), byte| {
                    f32::from(byte) * factor + term
                });
            }
        }
    }

    #[inline(always)]
    fn lay_out<T, C: Copy>(
        &self,
        image: &Planes,
        [upside_down, backwards]: [bool; 2],
        out: &mut [T],
        constants: [C; 3],
        convert: impl Fn(C, u8) -> T,
    ) {
        let Planes { count, height, width, .. } = *image;
        let row = |channel: usize, y| {
            image.row(channel.min(count - 1), if upside_down { height - 1 - y } else { y })
        };
        if self.channels_first || self.channels == 1 {
            for (channel, plane) in out.chunks_exact_mut(height * width).enumerate() {
                let constant = constants[channel];
                for (y, to) in plane.chunks_exact_mut(width).enumerate() {
                    fill(to, row(channel, y).iter(), backwards, |&byte| convert(constant, byte));
                }
            }
        } else {
            for (y, to) in out.as_chunks_mut().0.chunks_exact_mut(width).enumerate() {
                fill(
                    to,
                    row(0, y).iter().zip(row(1, y)).zip(row(2, y)),
                    backwards,
                    |((&red, &green), &blue)| {
                        [
                            convert(constants[0], red),
                            convert(constants[1], green),
                            convert(constants[2], blue),
                        ]
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn fill<T, I: DoubleEndedIterator>(to: &mut [T], from: I, backwards: bool, convert: impl Fn(I::Item) -> T) {
    if backwards {
        to.iter_mut().rev().zip(from).for_each(|(to, from)| *to = convert(from));
    } else {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = convert(from));
    }
}
