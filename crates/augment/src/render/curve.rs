//! Functions of each value by itself. For bytes they are tables, so that a run of them costs one
//! pass.

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::colour::{Luma, mean_grey};
use super::subpixel::{Subpixel, blend, clamp};
use crate::plan::Curve;

pub(super) type LookupTable = [u8; 256];

pub(super) const IDENTITY: LookupTable = {
    let mut table = [0; 256];
    let mut value = 0;
    while value < 256 {
        table[value] = value as u8;
        value += 1;
    }
    table
};

/// A curve, once what it needs to know of the image has been measured.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Blend { base: f32, factor: f32 },
    Solarize(f32),
    SolarizeAdd(f32),
    Posterize { levels: f32 },
    Stretch { scale: f64, offset: f64 },
}

impl Curve {
    /// Whether it depends on the image's values.
    pub(super) fn needs_statistics(self) -> bool {
        matches!(
            self,
            Self::Contrast(_) | Self::Autocontrast | Self::Equalize
        )
    }

    /// Its function for each plane. `Equalize` has none, since it is only a table.
    pub(super) fn functions<T: Subpixel>(
        self,
        image: &Planes<T>,
        on_tensor: bool,
    ) -> Option<[Function; 3]> {
        let function = match self {
            Self::Brightness(factor) => Function::Blend { base: 0.0, factor },
            Self::Contrast(factor) => {
                let mean = mean_grey(image, Luma::new(on_tensor));
                let base = if on_tensor {
                    mean
                } else {
                    (mean + 0.5).floor()
                };
                Function::Blend {
                    base: base as f32,
                    factor,
                }
            }
            Self::Solarize(threshold) => Function::Solarize(threshold),
            Self::SolarizeAdd(added) => Function::SolarizeAdd(added),
            Self::Posterize { bits } => Function::Posterize {
                levels: (1 << bits) as f32,
            },
            Self::Autocontrast => {
                return Some([0, 1, 2].map(|plane| stretch(image, plane.min(image.count - 1))));
            }
            Self::Equalize => return None,
        };
        Some([function; 3])
    }
}

impl Function {
    pub fn apply<T: Subpixel>(self, values: &mut [T]) {
        // Bytes are posterised as fractions of 256.
        let range = if T::IS_BYTE { 256.0 } else { 1.0 };
        match self {
            Self::Blend { base, factor } => map(values, |value| blend(base, value, factor)),
            Self::Solarize(threshold) => map(values, |value| {
                let inverted = T::WHITE - value;
                T::cast(if value >= threshold { inverted } else { value })
            }),
            Self::SolarizeAdd(added) => map(values, |value| {
                let raised = value + added;
                T::cast(if value < 128.0 { raised } else { value })
            }),
            Self::Posterize { levels } => map(values, |value| {
                let level = clamp((value * (levels / range)).floor(), levels - 1.0);
                T::cast(level * (range / levels))
            }),
            Self::Stretch { scale, offset } => map(values, |value| {
                let mut stretched = f64::from(value) * scale + offset;
                if T::IS_BYTE {
                    stretched = stretched.floor();
                }
                T::clamped(stretched as f32)
            }),
        }
    }
}

#[inline(always)]
fn map<T: Subpixel>(values: &mut [T], change: impl Fn(f32) -> T) {
    vectorized(
        #[inline(always)]
        move || {
            for value in values {
                *value = change(value.float());
            }
        },
    );
}

/// Takes a plane's darkest value to black and its lightest to white. A flat one stays.
fn stretch<T: Subpixel>(image: &Planes<T>, plane: usize) -> Function {
    let (min, max) = vectorized(
        #[inline(always)]
        || {
            let mut min = image.row(plane, 0)[0];
            let mut max = min;
            for y in 0..image.height {
                for &value in image.row(plane, y) {
                    min = if value < min { value } else { min };
                    max = if value > max { value } else { max };
                }
            }
            (min, max)
        },
    );
    let min = f64::from(min.float());
    let max = f64::from(max.float());
    let mut scale = 1.0;
    let mut offset = 0.0;
    if min < max {
        scale = f64::from(T::WHITE) / (max - min);
        offset = -min * scale;
    }
    Function::Stretch { scale, offset }
}

/// The table that flattens a plane's histogram, as Pillow makes it.
pub(super) fn equalizing(image: &Planes, plane: usize) -> LookupTable {
    // Neighbours often have one value, and each count would wait for the one before if they shared
    // a histogram.
    let mut histograms = [[0_u32; 256]; 4];
    for y in 0..image.height {
        let (fours, rest) = image.row(plane, y).as_chunks::<4>();
        for four in fours {
            for (histogram, &value) in histograms.iter_mut().zip(four) {
                histogram[usize::from(value)] += 1;
            }
        }
        for &value in rest {
            histograms[0][usize::from(value)] += 1;
        }
    }
    let counts: [u32; 256] =
        std::array::from_fn(|value| histograms.iter().map(|histogram| histogram[value]).sum());
    let lightest = counts.iter().rfind(|&&count| count > 0).unwrap_or(&0);
    let step = ((image.height * image.width) as u32 - lightest) / 255;
    if step == 0 {
        return IDENTITY;
    }
    let mut below = step / 2;
    counts.map(|count| {
        let level = (below / step).min(255) as u8;
        below += count;
        level
    })
}
