//! An image of bytes or of floats, and the kernel for each operation on it.

use std::mem::swap;

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::colour::{self, Luma};
use super::convolve::Convolve;
use super::subpixel::Subpixel;
use super::warp::Resample;
use super::write::convert_row;
use super::{FusedGeometry, filter, noise, warp};
use crate::plan::{Curve, Op, Planned};
use crate::timing::Stopwatch;
use crate::{Array, Error};

/// One plane may stand for three equal channels, until an operation makes them differ.
#[derive(Default)]
pub(super) struct Layer<T> {
    pub image: Planes<T>,
    pub spare: Planes<T>,
}

impl<T: Convolve + Resample> Layer<T> {
    /// `values` are the array's.
    pub fn load<V: Copy>(&mut self, array: &Array, values: &[V], convert: impl Fn(V) -> T + Copy) {
        let [channels, height, width] = array.shape.dimensions(true);
        let image = &mut self.image;
        image.reshape(channels, height, width);
        vectorized(
            #[inline(always)]
            || {
                if array.channels_first || channels == 1 {
                    for (number, row) in values.chunks_exact(width).enumerate() {
                        let out = image.row_mut(number / height, number % height);
                        convert_row(row, out, false, convert);
                    }
                    return;
                }
                for (y, row) in values.as_chunks::<3>().0.chunks_exact(width).enumerate() {
                    convert_row(row, image.row_mut(0, y), false, |pixel| convert(pixel[0]));
                    convert_row(row, image.row_mut(1, y), false, |pixel| convert(pixel[1]));
                    convert_row(row, image.row_mut(2, y), false, |pixel| convert(pixel[2]));
                }
            },
        );
    }

    /// Becomes `count` planes of another image, each changed by its own function.
    pub fn convert_from<V: Subpixel, F: Fn(V) -> T + Copy>(
        &mut self,
        other: &Planes<V>,
        count: usize,
        function: impl Fn(usize) -> F,
    ) {
        let image = &mut self.image;
        image.reshape(count, other.height, other.width);
        vectorized(
            #[inline(always)]
            || {
                for plane in 0..count {
                    let convert = function(plane);
                    for y in 0..other.height {
                        let row = other.row(plane.min(other.count - 1), y);
                        convert_row(row, image.row_mut(plane, y), false, convert);
                    }
                }
            },
        );
    }

    pub fn crop_and_apply(
        &mut self,
        fused: &FusedGeometry,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        if let Some(area) = &fused.area {
            self.image.crop(area);
        }
        fused.apply(&mut self.image, &mut self.spare, watch)
    }

    pub fn apply(&mut self, planned: &Planned) {
        let Planned { op, on_tensor, .. } = planned;
        let channels = planned.input.channels;
        let luma = Luma::new(*on_tensor);
        self.compact();
        match op {
            Op::Grey | Op::Saturation(_) | Op::Curve(Curve::Contrast(_)) => {
                self.prepare_for_grey(planned)
            }
            Op::Noise { .. } | Op::Erase { .. } => self.expand_to_channels(channels),
            Op::Warp(warp) if warp.fill.is_some_and(is_coloured) => {
                self.expand_to_channels(channels)
            }
            _ => {}
        }
        let Self { image, spare } = self;
        match *op {
            Op::Grey | Op::Saturation(_) | Op::Hue(_) | Op::PermuteChannels(_)
                if image.count == 1 => {}
            Op::Grey => colour::grey(image, luma),
            Op::Saturation(factor) => colour::saturate(image, factor, luma),
            Op::Hue(shift) if *on_tensor => colour::shift_hue(image, shift),
            Op::Hue(shift) => colour::shift_hue_of_bytes(image, shift),
            Op::Curve(curve) => {
                let functions = curve
                    .functions(image, *on_tensor)
                    .expect("only bytes are equalised");
                for (plane, function) in functions.iter().enumerate().take(image.count) {
                    function.apply(image.plane_mut(plane));
                }
            }
            Op::Sharpness(factor) => filter::sharpen(image, factor, spare),
            Op::GaussianBlur { sigma, taps } => filter::gaussian_blur(image, sigma, taps, spare),
            Op::BoxBlur(sigma) => filter::box_blur(image, sigma, spare),
            Op::Noise {
                mean,
                sigma,
                clip,
                seed,
            } => noise::add_noise(image, mean, sigma, clip, seed),
            Op::Erase { ref area, fill } => noise::erase(image, area, fill),
            Op::Warp(ref warp) => warp::warp(image, warp, *on_tensor, spare),
            Op::Flip(axes) => self.flip(axes),
            Op::PermuteChannels(order) => self.permute_channels(order),
            Op::Window(_) | Op::Resize(_) | Op::Mix { .. } | Op::Scale(_) | Op::ToBytes(_) => {
                unreachable!("the canvas does these")
            }
        }
    }

    pub fn expand_to_channels(&mut self, channels: usize) {
        if channels == 3 {
            self.image.make_rgb();
        }
    }

    /// The shares of a tensor's grey add up to a little less than one, so three equal channels do
    /// change.
    pub fn prepare_for_grey(&mut self, planned: &Planned) {
        if planned.on_tensor {
            self.expand_to_channels(planned.input.channels);
        }
    }

    /// Sheds what was cropped off, for the kernels that take a whole plane in one piece.
    pub fn compact(&mut self) {
        if self.image.is_cropped() {
            self.spare.copy_from(&self.image, &self.image.area());
            swap(&mut self.image, &mut self.spare);
        }
    }

    pub fn release_if_large(&mut self) {
        self.image.release_if_large();
        self.spare.release_if_large();
    }

    fn permute_channels(&mut self, order: [usize; 3]) {
        let Self { image, spare } = self;
        spare.reshape(3, image.height, image.width);
        for (plane, source) in order.into_iter().enumerate() {
            for y in 0..image.height {
                spare
                    .row_mut(plane, y)
                    .copy_from_slice(image.row(source, y));
            }
        }
        swap(image, spare);
    }

    fn flip(&mut self, [upside_down, backwards]: [bool; 2]) {
        let Self { image, spare } = self;
        spare.reshape(image.count, image.height, image.width);
        vectorized(
            #[inline(always)]
            || {
                for plane in 0..image.count {
                    for y in 0..image.height {
                        let source = if upside_down { image.height - 1 - y } else { y };
                        let row = image.row(plane, source);
                        convert_row(row, spare.row_mut(plane, y), backwards, |value| value);
                    }
                }
            },
        );
        swap(image, spare);
    }
}

fn is_coloured([red, green, blue]: [f32; 3]) -> bool {
    red != green || red != blue
}
