//! The last pass: flips, scales and lays out an image in the caller's memory.

use half::slice::HalfFloatSliceExt;
use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::Canvas;
use super::level::Level;
use crate::plan::Line;
use crate::{Array, ArrayData, Pixels, Shape};

/// An image that lacks only its last pass, which writes it where it is wanted.
pub struct Rendered<'a> {
    pub(super) canvas: &'a Canvas,
    pub(super) shape: Shape,
    pub(super) mirrored: [bool; 2],
}

impl Rendered<'_> {
    /// Its size and type.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Writes it to new memory.
    pub fn to_array(&self, channels_first: bool) -> Array {
        let mut data = ArrayData::zeros(self.shape);
        self.write(&mut data.pixels(), channels_first);
        Array { shape: self.shape, channels_first, data }
    }

    /// Overwrites all of `out`, which must have the type and the length that [`Self::shape`] calls for.
    pub fn write(&self, out: &mut Pixels, channels_first: bool) {
        let by_planes = channels_first || self.shape.channels == 1;
        let row_length = self.shape.size[1] as usize * if by_planes { 1 } else { 3 };
        match out {
            Pixels::U8(out) if by_planes => vectorized(
                #[inline(always)]
                || {
                    for (number, out) in out.chunks_exact_mut(row_length).enumerate() {
                        let (channel, y) = self.channel_and_row(number);
                        let row = self.row(&self.canvas.bytes.image, channel, y);
                        convert_row(row, out, self.mirrored[1], |byte| byte);
                    }
                },
            ),
            Pixels::U8(out) => self.canvas.bytes.image.interleave(3, self.mirrored, out),
            Pixels::F32(out) => vectorized(
                #[inline(always)]
                || {
                    for (number, out) in out.chunks_exact_mut(row_length).enumerate() {
                        self.write_floats(number, by_planes, out);
                    }
                },
            ),
            Pixels::F16(out) => {
                let mut floats = vec![0.0; row_length];
                for (number, out) in out.chunks_exact_mut(row_length).enumerate() {
                    vectorized(
                        #[inline(always)]
                        || self.write_floats(number, by_planes, &mut floats),
                    );
                    out.convert_from_f32_slice(&floats);
                }
            }
        }
    }

    /// Writes one of the rows that the layout consists of: a channel's, or one of whole pixels.
    #[inline(always)]
    fn write_floats(&self, number: usize, by_planes: bool, out: &mut [f32]) {
        match self.canvas.is_float {
            true => self.scale_row(&self.canvas.floats.image, number, by_planes, out),
            false => self.scale_row(&self.canvas.bytes.image, number, by_planes, out),
        }
    }

    #[inline(always)]
    fn scale_row<T: Level>(&self, image: &Planes<T>, number: usize, by_planes: bool, out: &mut [f32]) {
        let lines = self.canvas.lines.unwrap_or([Line::IDENTITY; 3]);
        let backwards = self.mirrored[1];
        if by_planes {
            let (channel, y) = self.channel_and_row(number);
            return convert_row(self.row(image, channel, y), out, backwards, scaling(lines[channel]));
        }
        let out: &mut [[f32; 3]] = out.as_chunks_mut().0;
        let width = out.len();
        let row = |channel| &self.row(image, channel, number)[..width];
        let (red, green, blue) = (row(0), row(1), row(2));
        let scale = (scaling(lines[0]), scaling(lines[1]), scaling(lines[2]));
        let pixel = |x: usize| [scale.0(red[x]), scale.1(green[x]), scale.2(blue[x])];
        if backwards {
            for x in 0..width {
                out[width - 1 - x] = pixel(x);
            }
        } else {
            for (x, out) in out.iter_mut().enumerate() {
                *out = pixel(x);
            }
        }
    }

    #[inline(always)]
    fn channel_and_row(&self, number: usize) -> (usize, usize) {
        let height = self.shape.size[0] as usize;
        let channel = usize::from(number >= height) + usize::from(number >= 2 * height);
        (channel, number - channel * height)
    }

    /// The row that comes out at `y`. One plane serves for every channel.
    #[inline(always)]
    fn row<'a, T: Level>(&self, image: &'a Planes<T>, channel: usize, y: usize) -> &'a [T] {
        image.row(channel.min(image.count - 1), if self.mirrored[0] { image.height - 1 - y } else { y })
    }
}

#[inline(always)]
pub(super) fn scaling<T: Level>(Line { divisor, term }: Line) -> impl Fn(T) -> f32 {
    let factor = 1.0 / divisor;
    move |value| value.float() * factor + term
}

#[inline(always)]
pub(super) fn convert_row<A: Copy, B>(from: &[A], to: &mut [B], backwards: bool, convert: impl Fn(A) -> B) {
    let width = to.len();
    let from = &from[..width];
    if backwards {
        for x in 0..width {
            to[width - 1 - x] = convert(from[x]);
        }
    } else {
        for x in 0..width {
            to[x] = convert(from[x]);
        }
    }
}
