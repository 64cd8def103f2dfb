//! Carries out a plan's operations on pixels, in place on the small image while it is in the
//! processor's cache.
//!
//! Two kinds of operation are put off, so that runs of them cost one pass: tables, and scaling to
//! floats. The last pass does whatever scaling is left.

mod colour;
mod convolve;
mod curve;
mod filter;
mod fused;
mod layer;
mod noise;
mod pad;
mod subpixel;
mod warp;
mod write;

use shardpack_codec::memory::{Reservation, reserve};
use shardpack_codec::simd::vectorized;
use shardpack_codec::{Area, Planes};

use self::curve::LookupTable;
pub(crate) use self::fused::{FusedGeometry, reduction, split_fused};
use self::layer::Layer;
use self::subpixel::{Subpixel, blend};
pub(crate) use self::warp::Locator;
pub use self::write::Rendered;
use self::write::scaling;
use crate::plan::{Curve, Op, Plan, Planned, Scaling};
use crate::timing::Stopwatch;
use crate::{Array, ArrayData, Dtype, Error, Shape};

/// A kernel may spread a grey image over three planes, and needs a spare image and one of its own.
const KERNEL_COPIES: usize = 3;

/// The image that is being worked on, in buffers that one thread reuses.
#[derive(Default)]
pub(crate) struct Canvas {
    bytes: Layer<u8>,
    floats: Layer<f32>,
    /// Which of the two holds the image.
    is_float: bool,
    /// What each plane of bytes has yet to be looked up in.
    tables: Option<[LookupTable; 3]>,
    /// How each channel has yet to be scaled to floats, after the tables.
    scalings: Option<[Scaling; 3]>,
}

impl Canvas {
    /// Starts on a new image, which the caller puts into these planes.
    pub fn begin(&mut self) -> &mut Planes {
        self.is_float = false;
        self.tables = None;
        self.scalings = None;
        &mut self.bytes.image
    }

    /// Starts on a copy of an array.
    pub fn load(&mut self, array: &Array) -> Result<(), Error> {
        let _reservation = reserve_copies(1, array.shape.size, array.shape.dtype)?;
        self.begin();
        self.is_float = !matches!(array.data, ArrayData::U8(_));
        match &array.data {
            ArrayData::U8(values) => self.bytes.load(array, values, |byte| byte),
            ArrayData::F16(values) => self.floats.load(array, values, f32::from),
            ArrayData::F32(values) => self.floats.load(array, values, |float| float),
        }
        Ok(())
    }

    /// The image must be [`FusedGeometry::area`].
    pub fn apply_fused(
        &mut self,
        fused: &FusedGeometry,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        fused.apply(&mut self.bytes.image, &mut self.bytes.spare, watch)
    }

    /// Starts on what `fused` makes of `source`, which stays as it is. `area` is where
    /// [`FusedGeometry::area`] lies in that.
    pub fn begin_with_fused(
        &mut self,
        source: &Planes,
        area: &Area,
        fused: &FusedGeometry,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        self.begin();
        let Layer { image, spare } = &mut self.bytes;
        fused.apply_from(source, area, image, spare, watch)
    }

    /// Carries out what is left of a plan, all but the last pass.
    pub fn finish(
        &mut self,
        ops: &[Planned],
        plan: &Plan,
        watch: &mut Stopwatch,
    ) -> Result<Rendered<'_>, Error> {
        self.apply_all(ops, watch)?;
        self.look_up()?;
        Ok(Rendered {
            canvas: self,
            shape: plan.shape,
            mirrored: plan.mirrored,
        })
    }

    pub fn release_if_large(&mut self) {
        self.bytes.release_if_large();
        self.floats.release_if_large();
    }

    fn apply_all(&mut self, mut ops: &[Planned], watch: &mut Stopwatch) -> Result<(), Error> {
        while let Some((planned, rest)) = ops.split_first() {
            if planned.op.is_crop_or_resize() {
                let (run, rest) = split_fused(ops);
                let fused = FusedGeometry::new(run, planned.input.size, None)?;
                self.flush(planned.input)?;
                if self.is_float {
                    self.floats.crop_and_apply(&fused, watch)?;
                } else {
                    self.bytes.crop_and_apply(&fused, watch)?;
                }
                ops = rest;
                continue;
            }
            self.apply(planned, watch)?;
            // A run of tables is paid for by its last step.
            let next_is_curve = rest
                .first()
                .is_some_and(|next| matches!(next.op, Op::Curve(_)));
            if !next_is_curve {
                self.look_up()?;
            }
            if !matches!(planned.op, Op::Scale(_)) {
                watch.lap(planned.step);
            }
            ops = rest;
        }
        Ok(())
    }

    fn apply(&mut self, planned: &Planned, watch: &mut Stopwatch) -> Result<(), Error> {
        let holds_bytes = !self.is_float && self.scalings.is_none();
        match &planned.op {
            Op::Scale(next) => {
                let before = self.scalings.unwrap_or([Scaling::IDENTITY; 3]);
                self.scalings = Some([0, 1, 2].map(|channel| before[channel].then(next[channel])));
            }
            Op::Curve(curve) if holds_bytes => self.add_table(*curve, planned)?,
            Op::Mix { chains, share } => self.mix(chains, *share, planned.input, watch)?,
            Op::ToBytes(factor) => {
                self.flush(planned.input)?;
                let _reservation = reserve_copies(1, planned.input.size, Dtype::U8)?;
                let floats = &self.floats.image;
                let to_byte = move |value| u8::cast(value * factor);
                self.bytes.convert_from(floats, floats.count, |_| to_byte);
                self.is_float = false;
            }
            op => {
                self.flush(planned.input)?;
                let Shape { size, dtype, .. } = planned.input;
                let result = match op {
                    Op::Warp(warp) => warp.size,
                    _ => size,
                };
                let larger = [size[0].max(result[0]), size[1].max(result[1])];
                let _reservation = reserve_copies(KERNEL_COPIES, larger, dtype)?;
                if self.is_float {
                    self.floats.apply(planned);
                } else {
                    self.bytes.apply(planned);
                }
            }
        }
        Ok(())
    }

    fn add_table(&mut self, curve: Curve, planned: &Planned) -> Result<(), Error> {
        if curve.needs_statistics() {
            self.look_up()?;
        }
        if matches!(curve, Curve::Contrast(_)) {
            let _reservation = reserve_copies(1, planned.input.size, Dtype::U8)?;
            self.bytes.prepare_for_grey(planned);
        }
        let image = &self.bytes.image;
        let functions = curve.functions(image, planned.on_tensor);
        let tables = self.tables.get_or_insert([curve::IDENTITY; 3]);
        for (plane, table) in tables.iter_mut().enumerate().take(image.count) {
            match functions {
                Some(functions) => functions[plane].apply(table),
                None => *table = curve::equalizing(image, plane),
            }
        }
        Ok(())
    }

    fn look_up(&mut self) -> Result<(), Error> {
        let Some(tables) = self.tables.take() else {
            return Ok(());
        };
        let size = [self.bytes.image.height, self.bytes.image.width];
        let _reservation = reserve(Planes::<u8>::bytes_for(size))?;
        self.bytes.compact();
        for (plane, table) in tables.iter().enumerate().take(self.bytes.image.count) {
            self.bytes.image.look_up(plane, table);
        }
        Ok(())
    }

    /// Does all that was put off, which gives the image this shape.
    fn flush(&mut self, Shape { size, channels, .. }: Shape) -> Result<(), Error> {
        self.look_up()?;
        let Some(scalings) = self.scalings.take() else {
            return Ok(());
        };
        let _reservation = reserve_copies(1, size, Dtype::F32)?;
        let scaled_floats = |channel: usize| scaling::<f32>(scalings[channel]);
        let scaled_bytes = |channel: usize| scaling::<u8>(scalings[channel]);
        if self.is_float {
            let spare = std::mem::take(&mut self.floats.spare);
            let floats = std::mem::replace(&mut self.floats.image, spare);
            self.floats.convert_from(&floats, channels, scaled_floats);
            self.floats.spare = floats;
        } else {
            let bytes = &self.bytes.image;
            self.floats.convert_from(bytes, channels, scaled_bytes);
            self.is_float = true;
        }
        Ok(())
    }

    /// AugMix, on bytes.
    fn mix(
        &mut self,
        chains: &[(f32, Vec<Planned>)],
        share: f32,
        input: Shape,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        self.flush(input)?;
        // The planes, the original, and sums of four bytes each.
        let reservation = reserve_copies(6, input.size, Dtype::U8)?;
        self.bytes.expand_to_channels(input.channels);
        let mut original = Planes::default();
        original.copy_from(&self.bytes.image, &self.bytes.image.area());
        let mut sums = vec![0.0_f32; original.count * original.height * original.width];
        drop(reservation);
        let height = original.height;
        for (weight, chain) in chains {
            self.apply_all(chain, watch)?;
            for (number, sums) in sums.chunks_exact_mut(original.width).enumerate() {
                let row = self.bytes.image.row(number / height, number % height);
                vectorized(
                    #[inline(always)]
                    || {
                        for (sum, value) in sums.iter_mut().zip(row) {
                            *sum += weight * value.float();
                        }
                    },
                );
            }
            self.bytes.image.copy_from(&original, &original.area());
        }
        for (number, sums) in sums.chunks_exact(original.width).enumerate() {
            let row = self.bytes.image.row_mut(number / height, number % height);
            vectorized(
                #[inline(always)]
                || {
                    for (value, sum) in row.iter_mut().zip(sums) {
                        *value = blend(value.float(), sum.floor(), share);
                    }
                },
            );
        }
        Ok(())
    }
}

/// Reserves so many images of this size on the canvas, where all floats have 32 bits.
#[inline]
fn reserve_copies(copies: usize, size: [u32; 2], dtype: Dtype) -> Result<Reservation, Error> {
    let size = size.map(|length| length as usize);
    let bytes = if dtype == Dtype::U8 {
        Planes::<u8>::bytes_for(size)
    } else {
        Planes::<f32>::bytes_for(size)
    };
    Ok(reserve(copies.saturating_mul(bytes))?)
}
