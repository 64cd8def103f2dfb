//! The last pass: flips, scales and lays out an image in the caller's memory.

#[cfg(target_arch = "x86_64")]
mod avx2;

use std::cell::RefCell;

use half::f16;
use half::slice::HalfFloatSliceExt;
use shardpack_codec::Planes;
use shardpack_codec::memory::reserve;
use shardpack_codec::simd::vectorized;

use super::Canvas;
use super::subpixel::Subpixel;
use crate::plan::Scaling;
use crate::{Array, ArrayData, Error, Pixels, Shape};

const MAX_KEPT_FLOATS: usize = 4 << 20;
/// A batch of images with fewer floats than this may still be in the processor's cache when it is
/// read.
const MIN_STREAMED_FLOATS: usize = 1 << 16;
/// So many pixels of a row are reversed at a time.
const REVERSED: usize = 256;

thread_local! {
    /// An image on its way to floats of 16 bits.
    static F32_SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

/// An image that lacks only its last pass, which writes it where it is wanted.
pub struct Rendered<'a> {
    pub(super) canvas: &'a Canvas,
    pub(super) shape: Shape,
    pub(super) mirrored: [bool; 2],
}

/// When the values that are written will be read.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    /// At once, so they should stay in the processor's cache.
    Next,
    /// After the rest of a batch has pushed them out of it anyway.
    Later,
}

impl Rendered<'_> {
    /// Its size and type.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Writes it to new memory. Fails if there is not enough.
    pub fn to_array(&self, channels_first: bool) -> Result<Array, Error> {
        let reservation = reserve(self.shape.values() * self.shape.dtype.bytes())?;
        let mut data = ArrayData::zeros(self.shape);
        drop(reservation);
        self.write_to(&mut data.pixels(), channels_first, Reader::Next)?;
        Ok(Array {
            shape: self.shape,
            channels_first,
            data,
        })
    }

    /// Overwrites all of `out`, which must have the type and the length that [`Self::shape`] calls
    /// for. Fails if there is not enough memory on the way to floats of 16 bits.
    pub fn write(&self, out: &mut Pixels, channels_first: bool) -> Result<(), Error> {
        let reader = match self.shape.values() {
            MIN_STREAMED_FLOATS.. => Reader::Later,
            _ => Reader::Next,
        };
        self.write_to(out, channels_first, reader)
    }

    fn write_to(
        &self,
        out: &mut Pixels,
        channels_first: bool,
        reader: Reader,
    ) -> Result<(), Error> {
        let by_planes = channels_first || self.shape.channels == 1;
        let Canvas { bytes, floats, .. } = self.canvas;
        let is_float = self.canvas.is_float;
        match out {
            Pixels::U8(out) if by_planes => self.write_planes(&bytes.image, out, |_| |byte| byte),
            Pixels::U8(out) => bytes.image.interleave(3, self.mirrored, out),
            Pixels::F32(out) if is_float => {
                self.write_floats(&floats.image, by_planes, reader, out)
            }
            Pixels::F32(out) => self.write_floats(&bytes.image, by_planes, reader, out),
            Pixels::F16(out) => self.write_f16(out, channels_first)?,
        }
        Ok(())
    }

    fn write_f16(&self, out: &mut [f16], channels_first: bool) -> Result<(), Error> {
        let _reservation = reserve(out.len() * size_of::<f32>())?;
        F32_SCRATCH.with_borrow_mut(|scratch| {
            scratch.resize(out.len(), 0.0);
            self.write_to(&mut Pixels::F32(scratch), channels_first, Reader::Next)?;
            out.convert_from_f32_slice(scratch);
            scratch.truncate(MAX_KEPT_FLOATS);
            scratch.shrink_to(MAX_KEPT_FLOATS);
            Ok(())
        })
    }

    fn write_floats<T: Subpixel>(
        &self,
        image: &Planes<T>,
        by_planes: bool,
        reader: Reader,
        out: &mut [f32],
    ) {
        let scalings = self.canvas.scalings.unwrap_or([Scaling::IDENTITY; 3]);
        if by_planes && reader == Reader::Later {
            #[cfg(target_arch = "x86_64")]
            if let Some(avx2) = shardpack_codec::simd::Avx2::detect() {
                return avx2::stream_planes(avx2, self, image, scalings, out);
            }
        }
        if by_planes {
            self.write_planes(image, out, |channel| scaling(scalings[channel]));
        } else {
            self.write_pixels(image, out.as_chunks_mut().0, scalings.map(scaling));
        }
    }

    /// `function` gives what converts each channel.
    fn write_planes<T: Subpixel, V, F: Fn(T) -> V + Copy>(
        &self,
        image: &Planes<T>,
        out: &mut [V],
        function: impl Fn(usize) -> F,
    ) {
        let height = image.height;
        let width = image.width;
        let backwards = self.mirrored[1];
        vectorized(
            #[inline(always)]
            move || {
                for (channel, plane) in out.chunks_exact_mut(height * width).enumerate() {
                    let convert = function(channel);
                    for (y, out) in plane.chunks_exact_mut(width).enumerate() {
                        convert_row(self.row(image, channel, y), out, backwards, convert);
                    }
                }
            },
        );
    }

    fn write_pixels<T: Subpixel>(
        &self,
        image: &Planes<T>,
        out: &mut [[f32; 3]],
        scales: [impl Fn(T) -> f32; 3],
    ) {
        let width = image.width;
        let backwards = self.mirrored[1];
        vectorized(
            #[inline(always)]
            move || {
                // Whole pixels in reverse do not compile to vectors, so each channel is reversed
                // first.
                let mut reversed = [[T::default(); REVERSED]; 3];
                for (y, out) in out.chunks_exact_mut(width).enumerate() {
                    let row = |channel| self.row(image, channel, y);
                    let rows = [row(0), row(1), row(2)];
                    if !backwards {
                        scale_pixels(rows, &scales, out);
                        continue;
                    }
                    for (part, out) in out.rchunks_mut(REVERSED).enumerate() {
                        for (channel, reversed) in reversed.iter_mut().enumerate() {
                            let values = &rows[channel][part * REVERSED..];
                            convert_row(values, &mut reversed[..out.len()], true, |value| value);
                        }
                        scale_pixels([&reversed[0], &reversed[1], &reversed[2]], &scales, out);
                    }
                }
            },
        );
    }

    /// The row that comes out at `y`. One plane serves for every channel.
    #[inline(always)]
    fn row<'a, T: Subpixel>(&self, image: &'a Planes<T>, channel: usize, y: usize) -> &'a [T] {
        let plane = channel.min(image.count - 1);
        let source = if self.mirrored[0] {
            image.height - 1 - y
        } else {
            y
        };
        image.row(plane, source)
    }
}

#[inline(always)]
fn scale_pixels<T: Copy>(
    [red, green, blue]: [&[T]; 3],
    scales: &[impl Fn(T) -> f32; 3],
    out: &mut [[f32; 3]],
) {
    let width = out.len();
    let (red, green, blue) = (&red[..width], &green[..width], &blue[..width]);
    for x in 0..width {
        out[x] = [scales[0](red[x]), scales[1](green[x]), scales[2](blue[x])];
    }
}

#[inline(always)]
pub(super) fn scaling<T: Subpixel>(Scaling { divisor, term }: Scaling) -> impl Fn(T) -> f32 + Copy {
    let factor = 1.0 / divisor;
    move |value| value.float() * factor + term
}

/// A row's last vector may overlap the one before it. For a narrow image, single values would take
/// most of the time.
#[inline(always)]
pub(super) fn convert_row<A: Copy, B>(
    from: &[A],
    to: &mut [B],
    backwards: bool,
    convert: impl Fn(A) -> B + Copy,
) {
    const VECTOR: usize = 16;
    let width = to.len();
    let from = &from[..width];
    if !(VECTOR..4 * VECTOR).contains(&width) {
        return convert_run(from, to, backwards, convert);
    }
    for step in 0..width.div_ceil(VECTOR) {
        let x = (VECTOR * step).min(width - VECTOR);
        let source = if backwards { width - VECTOR - x } else { x };
        let vector = &from[source..][..VECTOR];
        convert_run(vector, &mut to[x..][..VECTOR], backwards, convert);
    }
}

#[inline(always)]
fn convert_run<A: Copy, B>(from: &[A], to: &mut [B], backwards: bool, convert: impl Fn(A) -> B) {
    let length = to.len();
    let from = &from[..length];
    if backwards {
        for x in 0..length {
            to[length - 1 - x] = convert(from[x]);
        }
    } else {
        for x in 0..length {
            to[x] = convert(from[x]);
        }
    }
}
