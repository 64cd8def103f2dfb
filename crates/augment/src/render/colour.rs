//! Kernels that mix a pixel's channels: grey, saturation and hue. Each takes three planes.

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::level::{Level, blend, clamp, integer};

/// The shares of red, green and blue in a grey, and what is added before a byte is truncated.
#[derive(Clone, Copy)]
pub(super) struct Luma([f32; 3], f32);

impl Luma {
    pub fn new(on_tensor: bool) -> Self {
        match on_tensor {
            true => Self([0.2989, 0.587, 0.114], 0.0),
            // With these, no sum of bytes needs rounding.
            false => Self(
                [19595.0 / 65536.0, 38470.0 / 65536.0, 7471.0 / 65536.0],
                0.5,
            ),
        }
    }

    #[inline(always)]
    fn of<T: Level>(self, [red, green, blue]: [f32; 3]) -> f32 {
        let Self([of_red, of_green, of_blue], bias) = self;
        T::whole(red * of_red + green * of_green + blue * of_blue + bias)
    }
}

/// Replaces each pixel by a function of it.
#[inline(always)]
fn map_pixels<T: Level>(image: &mut Planes<T>, change: impl Fn([f32; 3]) -> [T; 3]) {
    #[inline(always)]
    fn apart<T: Level>(
        red: &mut [T],
        green: &mut [T],
        blue: &mut [T],
        change: impl Fn([f32; 3]) -> [T; 3],
    ) {
        let (green, blue) = (&mut green[..red.len()], &mut blue[..red.len()]);
        for at in 0..red.len() {
            [red[at], green[at], blue[at]] =
                change([red[at].float(), green[at].float(), blue[at].float()]);
        }
    }
    let [red, green, blue] = image.rgb_mut();
    vectorized(
        #[inline(always)]
        move || apart(red, green, blue, change),
    );
}

/// Leaves one plane.
pub(super) fn grey<T: Level>(image: &mut Planes<T>, luma: Luma) {
    let [red, green, blue] = image.rgb_mut();
    let (green, blue) = (&green[..red.len()], &blue[..red.len()]);
    vectorized(
        #[inline(always)]
        move || {
            for at in 0..red.len() {
                red[at] =
                    T::cast(luma.of::<T>([red[at].float(), green[at].float(), blue[at].float()]));
            }
        },
    );
    image.count = 1;
}

/// The mean grey of one plane or of three.
pub(super) fn mean_grey<T: Level>(image: &Planes<T>, luma: Luma) -> f64 {
    let mut greys = vec![0.0; image.stride];
    let mut total = 0.0;
    vectorized(
        #[inline(always)]
        || {
            for y in 0..image.height {
                let (out, red) = (&mut greys[..image.width], image.row(0, y));
                if image.count == 1 {
                    for at in 0..out.len() {
                        out[at] = red[at].float();
                    }
                } else {
                    let (green, blue) = (image.row(1, y), image.row(2, y));
                    for at in 0..out.len() {
                        out[at] =
                            luma.of::<T>([red[at].float(), green[at].float(), blue[at].float()]);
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

pub(super) fn saturate<T: Level>(image: &mut Planes<T>, factor: f32, luma: Luma) {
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

/// Shifts the hue as torchvision does on Pillow's images: by way of HSV in bytes, which loses a little.
pub(super) fn shift_hue_of_bytes<T: Level>(image: &mut Planes<T>, shift: f64) {
    let steps = (shift * 255.0) as i32;
    map_pixels(
        image,
        #[inline(always)]
        move |pixel| {
            let Hsv {
                sixths,
                saturation,
                value,
            } = Hsv::of(pixel);
            // Pillow does this in 64 bits, which settles the many hues that are nearly whole steps.
            let turn =
                (f64::from(sixths) * (1.0 / 6.0) + if sixths < 0.0 { 1.0 } else { 0.0 }) as f32;
            [
                T::wrapped(times_255(turn) + steps),
                T::wrapped(times_255(saturation)),
                T::wrapped(integer(value)),
            ]
        },
    );
    map_pixels(
        image,
        #[inline(always)]
        |[hue, saturation, value]| {
            let [red, green, blue] = Hsv {
                sixths: hue * (6.0 / 255.0),
                saturation: saturation * (1.0 / 255.0),
                value,
            }
            .rgb();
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
pub(super) fn shift_hue<T: Level>(image: &mut Planes<T>, shift: f64) {
    let shift = 6.0 * shift as f32;
    let to_level = if T::IS_BYTE { 255.999 / 255.0 } else { 1.0 };
    map_pixels(
        image,
        #[inline(always)]
        move |pixel| {
            let hsv = Hsv::of(pixel);
            let sixths = hsv.sixths + shift;
            let [red, green, blue] = Hsv {
                sixths: sixths - 6.0 * (sixths * (1.0 / 6.0)).floor(),
                ..hsv
            }
            .rgb();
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
        // The strongest channel gives the third of the circle, and the middle one the way towards its neighbour.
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
        Self {
            sixths,
            saturation: chroma / if chroma > 0.0 { value } else { 1.0 },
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
