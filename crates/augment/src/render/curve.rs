//! Functions of each value by itself. For bytes they are tables, so that a run of them costs one pass.

use shardpack_codec::Planes;
use shardpack_codec::simd::vectorized;

use super::colour::{Luma, mean_grey};
use super::level::{Level, blend, clamp};
use crate::plan::Curve;

pub(super) type Table = [u8; 256];

pub(super) const IDENTITY: Table = {
    let (mut table, mut value) = ([0; 256], 0);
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
    pub(super) fn measures(self) -> bool {
        matches!(
            self,
            Self::Contrast(_) | Self::Autocontrast | Self::Equalize
        )
    }

    /// Its function for each plane. `Equalize` has none, since it is only a table.
    pub(super) fn functions<T: Level>(
        self,
        image: &Planes<T>,
        on_tensor: bool,
    ) -> Option<[Function; 3]> {
        let function = match self {
            Self::Brightness(factor) => Function::Blend { base: 0.0, factor },
            Self::Contrast(factor) => {
                let mean = mean_grey(image, Luma::new(on_tensor));
                Function::Blend {
                    base: if on_tensor {
                        mean
                    } else {
                        (mean + 0.5).floor()
                    } as f32,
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
    pub fn apply<T: Level>(self, values: &mut [T]) {
        // Bytes are posterised as fractions of 256.
        let range = if T::IS_BYTE { 256.0 } else { 1.0 };
        match self {
            Self::Blend { base, factor } => map(values, |value| blend(base, value, factor)),
            Self::Solarize(threshold) => {
                map(values, |value| {
                    T::cast(if value >= threshold {
                        T::WHITE - value
                    } else {
                        value
                    })
                });
            }
            Self::SolarizeAdd(added) => {
                map(values, |value| {
                    T::cast(if value < 128.0 { value + added } else { value })
                });
            }
            Self::Posterize { levels } => map(values, |value| {
                let level = clamp((value * (levels / range)).floor(), levels - 1.0);
                T::cast(level * (range / levels))
            }),
            Self::Stretch { scale, offset } => map(values, |value| {
                let stretched = f64::from(value) * scale + offset;
                T::clamped(if T::IS_BYTE {
                    stretched.floor()
                } else {
                    stretched
                } as f32)
            }),
        }
    }
}

#[inline(always)]
fn map<T: Level>(values: &mut [T], change: impl Fn(f32) -> T) {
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
fn stretch<T: Level>(image: &Planes<T>, plane: usize) -> Function {
    let (least, most) = vectorized(
        #[inline(always)]
        || {
            let (mut least, mut most) = (image.row(plane, 0)[0], image.row(plane, 0)[0]);
            for y in 0..image.height {
                for &value in image.row(plane, y) {
                    least = if value < least { value } else { least };
                    most = if value > most { value } else { most };
                }
            }
            (least, most)
        },
    );
    let (least, most) = (f64::from(least.float()), f64::from(most.float()));
    let scale = f64::from(T::WHITE) / (most - least);
    match least < most {
        true => Function::Stretch {
            scale,
            offset: -least * scale,
        },
        false => Function::Stretch {
            scale: 1.0,
            offset: 0.0,
        },
    }
}

/// The table that flattens a plane's histogram, as Pillow makes it.
pub(super) fn equalizing(image: &Planes, plane: usize) -> Table {
    // Neighbours often have one value, and each count would wait for the one before if they shared a tally.
    let mut tallies = [[0_u32; 256]; 4];
    for y in 0..image.height {
        let (fours, rest) = image.row(plane, y).as_chunks::<4>();
        for four in fours {
            for (tally, &value) in tallies.iter_mut().zip(four) {
                tally[usize::from(value)] += 1;
            }
        }
        for &value in rest {
            tallies[0][usize::from(value)] += 1;
        }
    }
    let counts: [u32; 256] =
        std::array::from_fn(|value| tallies.iter().map(|tally| tally[value]).sum());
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
