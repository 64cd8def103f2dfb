//! Kernels that mix a pixel's channels: grey, saturation and hue. Each takes three planes.

#[cfg(target_arch = "x86_64")]
mod avx2;

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::subpixel::{Subpixel, blend, clamp, integer};

/// How a colour becomes a grey.
#[derive(Clone, Copy)]
pub(super) struct Luma {
    /// Of red, green and blue.
    weights: [f32; 3],
    /// What is added before a byte is truncated.
    bias: f32,
}

impl Luma {
    const TENSOR: Self = Self {
        weights: [0.2989, 0.587, 0.114],
        bias: 0.0,
    };
    /// With these, no sum of bytes needs rounding.
    const PILLOW: Self = Self {
        weights: [19595.0 / 65536.0, 38470.0 / 65536.0, 7471.0 / 65536.0],
        bias: 0.5,
    };

    pub fn new(on_tensor: bool) -> Self {
        if on_tensor {
            Self::TENSOR
        } else {
            Self::PILLOW
        }
    }

    #[inline(always)]
    fn of<T: Subpixel>(self, [red, green, blue]: [f32; 3]) -> f32 {
        let [of_red, of_green, of_blue] = self.weights;
        T::whole(red * of_red + green * of_green + blue * of_blue + self.bias)
    }
}

/// Replaces each pixel by a function of it.
#[inline(always)]
fn map_pixels<T: Subpixel>(image: &mut Planes<T>, change: impl Fn([f32; 3]) -> [T; 3]) {
    #[inline(always)]
    fn map_planes<T: Subpixel>(
        red: &mut [T],
        green: &mut [T],
        blue: &mut [T],
        change: impl Fn([f32; 3]) -> [T; 3],
    ) {
        let green = &mut green[..red.len()];
        let blue = &mut blue[..red.len()];
        for at in 0..red.len() {
            let pixel = [red[at].float(), green[at].float(), blue[at].float()];
            [red[at], green[at], blue[at]] = change(pixel);
        }
    }
    let [red, green, blue] = image.rgb_mut();
    vectorized(
        #[inline(always)]
        move || map_planes(red, green, blue, change),
    );
}

/// Leaves one plane.
pub(super) fn grey<T: Subpixel>(image: &mut Planes<T>, luma: Luma) {
    let [red, green, blue] = image.rgb_mut();
    let green = &green[..red.len()];
    let blue = &blue[..red.len()];
    vectorized(
        #[inline(always)]
        move || {
            for at in 0..red.len() {
                let pixel = [red[at].float(), green[at].float(), blue[at].float()];
                red[at] = T::cast(luma.of::<T>(pixel));
            }
        },
    );
    image.count = 1;
}

/// The mean grey of one plane or of three.
pub(super) fn mean_grey<T: Subpixel>(image: &Planes<T>, luma: Luma) -> f64 {
    let total = if T::IS_BYTE {
        sum_whole_greys(image, luma) as f64
    } else {
        sum_greys(image, luma)
    };
    total / (image.height * image.width) as f64
}

fn sum_whole_greys<T: Subpixel>(image: &Planes<T>, luma: Luma) -> u64 {
    /// So many greys add up within 32 bits.
    const PART: usize = 1 << 16;
    // One plane is its own grey, as with Pillow's weights.
    let luma = if image.count == 1 { Luma::PILLOW } else { luma };
    vectorized(
        #[inline(always)]
        move || {
            let mut total = 0;
            for y in 0..image.height {
                for left in (0..image.width).step_by(PART) {
                    let length = PART.min(image.width - left);
                    let red = &image.row(0, y)[left..][..length];
                    let green = &image.row(image.count / 2, y)[left..][..length];
                    let blue = &image.row(image.count - 1, y)[left..][..length];
                    let mut sum = 0;
                    for at in 0..length {
                        let pixel = [red[at].float(), green[at].float(), blue[at].float()];
                        sum += integer(luma.of::<T>(pixel));
                    }
                    total += sum as u64;
                }
            }
            total
        },
    )
}

fn sum_greys<T: Subpixel>(image: &Planes<T>, luma: Luma) -> f64 {
    let mut greys = vec![0.0; image.stride];
    let mut total = 0.0;
    vectorized(
        #[inline(always)]
        || {
            for y in 0..image.height {
                let out = &mut greys[..image.width];
                let red = image.row(0, y);
                if image.count == 1 {
                    for at in 0..out.len() {
                        out[at] = red[at].float();
                    }
                } else {
                    let green = image.row(1, y);
                    let blue = image.row(2, y);
                    for at in 0..out.len() {
                        let pixel = [red[at].float(), green[at].float(), blue[at].float()];
                        out[at] = luma.of::<T>(pixel);
                    }
                }
                // The compiler may not reorder a sum of floats, so its lanes are spelt out.
                let mut lanes = [0.0_f32; 8];
                for eight in greys.as_chunks::<8>().0 {
                    for lane in 0..8 {
                        lanes[lane] += eight[lane];
                    }
                }
                total += f64::from(lanes.iter().sum::<f32>());
            }
        },
    );
    total
}

pub(super) fn saturate<T: Subpixel>(image: &mut Planes<T>, factor: f32, luma: Luma) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = shardpack_codec::simd::Avx2::detect()
        && let Some(image) = T::as_bytes(image)
    {
        return avx2::saturate(avx2, image, factor, luma);
    }
    map_pixels(
        image,
        #[inline(always)]
        move |[red, green, blue]| {
            let grey = luma.of::<T>([red, green, blue]);
            [
                blend(grey, red, factor),
                blend(grey, green, factor),
                blend(grey, blue, factor),
            ]
        },
    );
}

/// Shifts the hue as torchvision does on Pillow's images: by way of HSV in bytes, which loses a
/// little.
pub(super) fn shift_hue_of_bytes<T: Subpixel>(image: &mut Planes<T>, shift: f64) {
    let steps = (shift * 255.0) as i32;
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = shardpack_codec::simd::Avx2::detect()
        && let Some(image) = T::as_bytes(image)
    {
        return avx2::shift_hue(avx2, image, steps);
    }
    map_pixels(
        image,
        #[inline(always)]
        move |pixel| {
            let hsv = Hsv::of(pixel);
            let wrap = if hsv.sixths < 0.0 { 1.0 } else { 0.0 };
            // Many hues are nearly whole steps. Pillow works in 64 bits, and in 32 only a true
            // division settles each of them as it does.
            let hue = hsv.sixths / 6.0 + wrap;
            [
                T::wrapped(integer((hue * 255.0).floor()) + steps),
                T::wrapped(integer((hsv.saturation * 255.0).floor())),
                T::wrapped(integer(hsv.value)),
            ]
        },
    );
    map_pixels(
        image,
        #[inline(always)]
        |[hue, saturation, value]| {
            let hsv = Hsv {
                sixths: hue * (6.0 / 255.0),
                saturation: saturation * (1.0 / 255.0),
                value,
            };
            let [red, green, blue] = hsv.rgb();
            [
                T::wrapped(integer(red)),
                T::wrapped(integer(green)),
                T::wrapped(integer(blue)),
            ]
        },
    );
}

/// Shifts the hue as torchvision does on tensors: by way of HSV in floats.
pub(super) fn shift_hue<T: Subpixel>(image: &mut Planes<T>, shift: f64) {
    let shift = 6.0 * shift as f32;
    let to_level = if T::IS_BYTE { 255.999 / 255.0 } else { 1.0 };
    map_pixels(
        image,
        #[inline(always)]
        move |pixel| {
            let mut hsv = Hsv::of(pixel);
            let sixths = hsv.sixths + shift;
            hsv.sixths = sixths - 6.0 * (sixths * (1.0 / 6.0)).floor();
            let [red, green, blue] = hsv.rgb();
            [
                T::clamped(red * to_level),
                T::clamped(green * to_level),
                T::clamped(blue * to_level),
            ]
        },
    );
}

#[derive(Clone, Copy)]
struct Hsv {
    /// The hue in sixths of the circle, with red at 0.
    sixths: f32,
    saturation: f32,
    value: f32,
}

impl Hsv {
    /// The hue is from -1 to 5.
    #[inline(always)]
    fn of([red, green, blue]: [f32; 3]) -> Self {
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let smaller = |a: f32, b: f32| if a < b { a } else { b };
        let value = larger(red, larger(green, blue));
        let chroma = value - smaller(red, smaller(green, blue));
        // The strongest channel gives the third of the circle, and the middle one the way towards
        // its neighbour.
        let (centre, ahead, behind) = if red == value {
            (0.0, green, blue)
        } else if green == value {
            (2.0, blue, red)
        } else {
            (4.0, red, green)
        };
        let lack = (value - larger(ahead, behind)) / larger(chroma, f32::MIN_POSITIVE);
        let sixths = if ahead >= behind {
            (centre + 1.0) - lack
        } else {
            (centre - 1.0) + lack
        };
        let divisor = if chroma > 0.0 { value } else { 1.0 };
        Self {
            sixths,
            saturation: chroma / divisor,
            value,
        }
    }

    /// The hue must be from 0 to 6.
    #[inline(always)]
    fn rgb(self) -> [f32; 3] {
        let chroma = self.value * self.saturation;
        let channel = |lack: f32| self.value - chroma * clamp(lack, 1.0);
        let distance = |centre: f32| (self.sixths - centre).abs();
        [
            channel(2.0 - distance(3.0)),
            channel(distance(2.0) - 1.0),
            channel(distance(4.0) - 1.0),
        ]
    }
}

#[cfg(test)]
mod tests {
    use shardpack_codec::simd::with_each_kernel_set;

    use super::*;

    /// The hue and saturation in bytes, with Pillow's widths of floats.
    fn hue_and_saturation(pixel: [f32; 3]) -> [f32; 2] {
        let hsv = Hsv::of(pixel);
        let hue = (f64::from(hsv.sixths) / 6.0 + 1.0).fract() as f32;
        [hue, hsv.saturation].map(|share| (f64::from(share) * 255.0).floor() as f32)
    }

    /// The hue depends only on the differences between channels, and these colours have all of
    /// them.
    #[test]
    fn both_sets_of_kernels_shift_every_hue_as_if_in_64_bits() {
        let mut colours = Vec::new();
        for fixed in [0, 255] {
            for [a, b] in (0..=u16::MAX).map(u16::to_le_bytes) {
                colours.extend([[fixed, a, b], [a, fixed, b], [a, b, fixed], [a, b, b]]);
            }
        }
        let shifted = || {
            let mut image = Planes::<u8>::default();
            image.reshape(3, 1, colours.len());
            for (plane, values) in image.rgb_mut().into_iter().enumerate() {
                for (value, colour) in values.iter_mut().zip(&colours) {
                    *value = colour[plane];
                }
            }
            shift_hue_of_bytes(&mut image, -0.1);
            image
        };
        for image in with_each_kernel_set(shifted) {
            for (x, colour) in colours.iter().enumerate() {
                let [hue, saturation] = hue_and_saturation(colour.map(f32::from));
                let hsv = Hsv {
                    sixths: (hue - 25.0).rem_euclid(256.0) * (6.0 / 255.0),
                    saturation: saturation * (1.0 / 255.0),
                    value: colour[0].max(colour[1]).max(colour[2]).into(),
                };
                let expected = hsv.rgb().map(|value| value.round_ties_even() as u8);
                let found = [0, 1, 2].map(|plane| image.row(plane, 0)[x]);
                assert_eq!(found, expected, "{colour:?}");
            }
        }
    }
}
