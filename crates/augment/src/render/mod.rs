//! Carries out a plan's operations on pixels, in place on the small image while it is in the processor's cache.
//!
//! Two kinds of operation are put off, so that runs of them cost one pass: tables, and scaling to floats. The last
//! pass does whatever scaling is left.

mod colour;
mod convolve;
mod curve;
mod filter;
mod layer;
mod level;
mod noise;
mod route;
mod warp;
mod write;

use shardpack_codec::Planes;
use shardpack_codec::memory::{Reservation, reserve};
use shardpack_codec::simd::vectorized;

use self::curve::Table;
use self::layer::Layer;
use self::level::{Level, blend};
pub(crate) use self::route::{Route, reduction, split_route};
pub(crate) use self::warp::Locator;
pub use self::write::Rendered;
use self::write::scaling;
use crate::plan::{Curve, Line, Op, Plan, Planned};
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
    tables: Option<[Table; 3]>,
    /// How each channel has yet to be scaled to floats, after the tables.
    lines: Option<[Line; 3]>,
}

impl Canvas {
    /// Starts on a new image, which the caller puts into these planes.
    pub fn begin(&mut self) -> &mut Planes {
        (self.is_float, self.tables, self.lines) = (false, None, None);
        &mut self.bytes.image
    }

    /// Starts on a copy of an array.
    pub fn load(&mut self, array: &Array) -> Result<(), Error> {
        let _room = reserve_copies(1, array.shape.size, array.shape.dtype)?;
        self.begin();
        self.is_float = !matches!(array.data, ArrayData::U8(_));
        match &array.data {
            ArrayData::U8(values) => self.bytes.load(array, values, |byte| byte),
            ArrayData::F16(values) => self.floats.load(array, values, f32::from),
            ArrayData::F32(values) => self.floats.load(array, values, |float| float),
        }
        Ok(())
    }

    /// The image must be the route's area.
    pub fn follow(&mut self, route: &Route, watch: &mut Stopwatch) -> Result<(), Error> {
        route.follow(&mut self.bytes.image, &mut self.bytes.spare, watch)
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
                let (run, rest) = split_route(ops);
                let route = Route::new(run, planned.input.size, None)?;
                self.settle(planned.input)?;
                match self.is_float {
                    true => self.floats.crop_and_follow(&route, watch)?,
                    false => self.bytes.crop_and_follow(&route, watch)?,
                }
                ops = rest;
                continue;
            }
            self.apply(planned, watch)?;
            // A run of tables is paid for by its last step.
            if !matches!(
                rest.first(),
                Some(Planned {
                    op: Op::Curve(_),
                    ..
                })
            ) {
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
        let holds_bytes = !self.is_float && self.lines.is_none();
        match &planned.op {
            Op::Scale(next) => {
                let before = self.lines.unwrap_or([Line::IDENTITY; 3]);
                self.lines = Some([0, 1, 2].map(|channel| before[channel].then(next[channel])));
            }
            Op::Curve(curve) if holds_bytes => self.add_table(*curve, planned)?,
            Op::Mix { chains, share } => self.mix(chains, *share, planned.input, watch)?,
            Op::ToBytes(factor) => {
                self.settle(planned.input)?;
                let _room = reserve_copies(1, planned.input.size, Dtype::U8)?;
                self.bytes
                    .convert_from(&self.floats.image, self.floats.image.count, |_| {
                        move |value| u8::cast(value * factor)
                    });
                self.is_float = false;
            }
            op => {
                self.settle(planned.input)?;
                let Shape { size, dtype, .. } = planned.input;
                let result = if let Op::Warp(warp) = op {
                    warp.size
                } else {
                    size
                };
                let larger = [size[0].max(result[0]), size[1].max(result[1])];
                let _room = reserve_copies(KERNEL_COPIES, larger, dtype)?;
                match self.is_float {
                    true => self.floats.apply(planned),
                    false => self.bytes.apply(planned),
                }
            }
        }
        Ok(())
    }

    fn add_table(&mut self, curve: Curve, planned: &Planned) -> Result<(), Error> {
        if curve.measures() {
            self.look_up()?;
        }
        if matches!(curve, Curve::Contrast(_)) {
            let _room = reserve_copies(1, planned.input.size, Dtype::U8)?;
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
        let _room = reserve(Planes::<u8>::bytes_for([
            self.bytes.image.height,
            self.bytes.image.width,
        ]))?;
        self.bytes.compact();
        for (plane, table) in tables.iter().enumerate().take(self.bytes.image.count) {
            self.bytes.image.look_up(plane, table);
        }
        Ok(())
    }

    /// Does all that was put off, which gives the image this shape.
    fn settle(&mut self, Shape { size, channels, .. }: Shape) -> Result<(), Error> {
        self.look_up()?;
        let Some(lines) = self.lines.take() else {
            return Ok(());
        };
        let _room = reserve_copies(1, size, Dtype::F32)?;
        if self.is_float {
            let floats = std::mem::take(&mut self.floats.spare);
            let floats = std::mem::replace(&mut self.floats.image, floats);
            self.floats
                .convert_from(&floats, channels, |channel| scaling(lines[channel]));
            self.floats.spare = floats;
        } else {
            self.floats
                .convert_from(&self.bytes.image, channels, |channel| {
                    scaling(lines[channel])
                });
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
        self.settle(input)?;
        // The planes, the original, and sums of four bytes each.
        let room = reserve_copies(6, input.size, Dtype::U8)?;
        self.bytes.give_each_a_plane(input.channels);
        let mut original = Planes::default();
        original.copy_from(&self.bytes.image, &self.bytes.image.area());
        let mut sums = vec![0.0_f32; original.count * original.height * original.width];
        drop(room);
        for (weight, chain) in chains {
            self.apply_all(chain, watch)?;
            for (number, sums) in sums.chunks_exact_mut(original.width).enumerate() {
                let row = self
                    .bytes
                    .image
                    .row(number / original.height, number % original.height);
                vectorized(
                    #[inline(always)]
                    || {
                        sums.iter_mut()
                            .zip(row)
                            .for_each(|(sum, value)| *sum += weight * value.float());
                    },
                );
            }
            self.bytes.image.copy_from(&original, &original.area());
        }
        for (number, sums) in sums.chunks_exact(original.width).enumerate() {
            let row = self
                .bytes
                .image
                .row_mut(number / original.height, number % original.height);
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
