//! Kernels that mix a pixel's channels: grey, saturation and hue. Each takes three planes.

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
    total / (image.height * image.width) as f64
}

pub(super) fn saturate<T: Subpixel>(image: &mut Planes<T>, factor: f32, luma: Luma) {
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
    map_pixels(
        image,
        #[inline(always)]
        move |pixel| {
            let hsv = Hsv::of(pixel);
            let wrap = if hsv.sixths < 0.0 { 1.0 } else { 0.0 };
            // Pillow does this in 64 bits, which settles the many hues that are nearly whole steps.
            let hue = (f64::from(hsv.sixths) * (1.0 / 6.0) + wrap) as f32;
            [
                T::wrapped(times_255(hue) + steps),
                T::wrapped(times_255(hsv.saturation)),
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

/// The exact product of 255 and a share from 0 to 1, truncated.
#[inline(always)]
fn times_255(share: f32) -> i32 {
    // A product with 256 is exact, and so is what lies after its point.
    let whole = (share * 256.0).floor();
    integer(whole) - i32::from(share * 256.0 - whole < share)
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
