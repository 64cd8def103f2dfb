//! A checked list of transforms, run from a file's bytes to a slot in a batch.

use std::cell::RefCell;

use super::geometry::{Applied, Plan};
use super::mask;
use super::render::Renderer;
use super::spec::Transform;
use super::write::{Output, Pixels};
use crate::decode::{Source, Turn};
use crate::{Error, Info, Mode, Values, decode_values, probe};

/// Rendering recurses through the transforms, so their number bounds the stack.
const MOST_TRANSFORMS: usize = 64;

thread_local! {
    pub(super) static RENDERER: RefCell<Renderer> = RefCell::default();
}

/// How a [`Pipeline`] reads images and lays them out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The channels.
    pub mode: Mode,
    /// Whether images are first turned upright by their EXIF orientation.
    pub exif: bool,
    /// Whether the layout is (channels, height, width), in place of (height, width, channels).
    pub channels_first: bool,
}

/// Decodes and transforms images. Threads may share one, since each keeps buffers of its own.
#[derive(Clone, Debug)]
pub struct Pipeline {
    transforms: Vec<Transform>,
    settings: Settings,
    output: Output,
}

impl Pipeline {
    /// Makes a pipeline that applies `transforms` in order.
    ///
    /// # Errors
    ///
    /// Gives [`Error::BadTransform`] for an argument out of range, or for anything but a flip after `Normalize`.
    pub fn new(transforms: &[Transform], settings: Settings) -> Result<Self, Error> {
        if transforms.len() > MOST_TRANSFORMS {
            let reason =
                format!("there are {} transforms, and the limit is {MOST_TRANSFORMS}", transforms.len());
            return Err(Error::BadTransform { reason });
        }
        let channels = settings.mode.channels();
        let mut normalise = None;
        for transform in transforms {
            let refuse = |reason| Error::BadTransform { reason: format!("{}: {reason}", transform.name()) };
            transform.validate(channels).map_err(refuse)?;
            if normalise.is_some() && !transform.is_flip() {
                return Err(refuse("only flips may follow Normalize, so put one Normalize last".into()));
            }
            if let Transform::Normalize { mean, std } = transform {
                normalise = Some([0, 1, 2].map(|channel| {
                    let (mean, std) = (mean[channel % mean.len()], std[channel % std.len()]);
                    (1.0 / (255.0 * std), -mean / std)
                }));
            }
        }
        let output = Output { channels, channels_first: settings.channels_first, normalise };
        Ok(Self { transforms: transforms.to_vec(), settings, output })
    }

    /// Whether [`run`](Self::run) writes [`Pixels::F32`].
    pub fn is_float(&self) -> bool {
        self.output.normalise.is_some()
    }

    /// The number of values in a pixel.
    pub fn channels(&self) -> usize {
        self.output.channels
    }

    /// The height and width that this image comes out at, from its headers alone.
    ///
    /// # Errors
    ///
    /// Fails where [`probe`](crate::probe) does, and if the image is too large, or too small for a crop.
    pub fn output_size(&self, bytes: &[u8]) -> Result<[u32; 2], Error> {
        Ok(Plan::new(&self.transforms, Source::new(bytes, self.settings.exif)?.size(), 0)?.size)
    }

    /// The height and width that every image comes out at, if the transforms settle them.
    pub fn fixed_size(&self) -> Option<[u32; 2]> {
        let mut transforms = self.transforms.iter().enumerate();
        let (last, size) =
            transforms.by_ref().rev().find_map(|(at, step)| Some((at, step.stated_size()?)))?;
        Plan::new(&self.transforms[last + 1..], size, 0).ok().map(|plan| plan.size)
    }

    /// Decodes and transforms one image, overwriting all of `out`. The same `seed` gives the same result.
    ///
    /// Damage past the last row that the transforms keep may go unnoticed; [`check`](crate::check) finds it.
    ///
    /// # Errors
    ///
    /// Fails where [`output_size`](Self::output_size) and [`decode`](crate::decode) do, and with
    /// [`Error::WrongSize`] if the height and width are not `size`. `out` is then untouched.
    ///
    /// # Panics
    ///
    /// Panics if `out` does not have this pipeline's type, or the length that `size` calls for.
    pub fn run(&self, bytes: &[u8], seed: u64, size: [u32; 2], out: Pixels<'_>) -> Result<Applied, Error> {
        let source = Source::new(bytes, self.settings.exif)?;
        let plan = Plan::new(&self.transforms, source.size(), seed)?;
        if plan.size != size {
            return Err(Error::WrongSize { found: plan.size });
        }
        let [height, width] = size.map(|length| length as usize);
        let room = match &out {
            Pixels::U8(out) => (false, out.len()),
            Pixels::F32(out) => (true, out.len()),
        };
        assert_eq!(
            room,
            (self.is_float(), height * width * self.channels()),
            "(is float, length) of the output"
        );
        RENDERER.with_borrow_mut(|renderer| {
            let rendered = renderer.render(&source, self.settings.mode, &plan.steps, &[0..height, 0..width]);
            if rendered.is_ok() {
                self.output.write(&renderer.image, plan.mirrored, out);
            }
            renderer.release_if_large();
            rendered.map(|()| plan.applied())
        })
    }

    /// Gives a mask's stored values the crops, pads, resizes and flips that [`run`](Self::run) gives `image` for
    /// the same `seed`, by nearest neighbour. Padding is zero, and neither the mode nor `Normalize` applies.
    ///
    /// A mask lies on the image's stored pixels and is turned with it, whatever its own orientation. One that fits
    /// only the upright image is taken to be upright already.
    ///
    /// # Errors
    ///
    /// Fails where [`run`](Self::run) does, and with [`Error::MaskSize`] or [`Error::MaskIsUpright`].
    pub fn run_mask(&self, image: &Info, mask: &[u8], seed: u64, size: [u32; 2]) -> Result<Values, Error> {
        let found = probe(mask).map(|info| [info.height, info.width])?;
        Error::unless_within_limit(found[1].into(), found[0].into())?;
        let stored = [image.height, image.width];
        let is_upright = found == Turn::new(image.orientation).size(stored);
        let turn = Turn::new(match (found == stored, is_upright, self.settings.exif) {
            (true, _, true) => image.orientation,
            (true, _, false) | (false, true, true) => 1,
            (false, true, false) => return Err(Error::MaskIsUpright { mask: found }),
            (false, false, _) => return Err(Error::MaskSize { mask: found, image: stored }),
        });
        let plan = Plan::new(&self.transforms, turn.size(found), seed)?;
        if plan.size != size {
            return Err(Error::WrongSize { found: plan.size });
        }
        Ok(mask::follow(&decode_values(mask)?, &turn, &plan))
    }
}

/// As [`decode_values`] of a mask, turned as its image is to be upright.
///
/// # Errors
///
/// Fails where [`Pipeline::run_mask`] does.
pub fn decode_upright_values(mask: &[u8], image: &[u8]) -> Result<Values, Error> {
    let pipeline = Pipeline::new(&[], Settings { exif: true, ..Settings::default() })?;
    pipeline.run_mask(&probe(image)?, mask, 0, pipeline.output_size(image)?)
}
