//! One sample on its way through a program: runs of native steps, with the host's steps between
//! them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use shardpack_codec::memory::{Job, reserve};
use shardpack_codec::{Area, Decoder, Info, Mode, Orientation, Planes, Source, Values, probe};
use shardpack_objects::Objects;

use crate::instances::InstanceMasks;
use crate::plan::{Plan, Tracked};
use crate::random::Random;
use crate::recipe::Chosen;
use crate::render::{Canvas, split_fused};
use crate::timing::Stopwatch;
use crate::view_state::{Decoding, Origin, ViewState};
use crate::{
    Array, ArrayData, Cache, Dtype, Error, Frame, Host, Input, Opaque, Outcome, Rendered, Request,
    Response, Settings, Shape, Times, View, cache, mask,
};

/// One thread's buffers. A run takes them away, so that a step of the host may itself run a
/// program.
#[derive(Default)]
struct Buffers {
    decoder: Decoder,
    /// The area of the source that covers all views.
    shared: Planes,
    canvas: Canvas,
}

impl Buffers {
    /// Making them takes a large frame on the stack, which must stay out of the functions that run
    /// for each sample.
    #[cold]
    #[inline(never)]
    fn boxed() -> Box<Self> {
        Box::default()
    }
}

thread_local! {
    static BUFFERS: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

pub(crate) struct Run<'a> {
    settings: Settings,
    host: &'a dyn Host,
    watch: Stopwatch<'a>,
    /// `None` only once they have been given back.
    buffers: Option<Box<Buffers>>,
    _job: Job,
}

impl<'a> Run<'a> {
    pub fn new(settings: Settings, host: &'a dyn Host, times: &'a mut Times) -> Self {
        Self {
            settings,
            host,
            watch: Stopwatch::start(times),
            buffers: Some(BUFFERS.take().unwrap_or_else(Buffers::boxed)),
            _job: Job::begin(),
        }
    }

    /// Probes a sample's image, decodes its masks, and turns its objects upright.
    pub fn open<'s>(&mut self, input: Input<'s>) -> Result<ViewState<'s>, Error> {
        let source = Source::new(input.image, self.settings.exif)?;
        let source = source.with_entry_points(input.entry_points);
        let mut masks = Vec::new();
        if !input.masks.is_empty() {
            masks = cache::masks(input.cache, || decode_masks(input, self.settings.exif))?;
        }
        let shape = Shape {
            size: source.size(),
            channels: self.settings.mode.channels(),
            dtype: self.settings.dtype(),
        };
        let mut plan = Plan::new(shape);
        let mut instance_masks = None;
        if let Some(objects) = input.objects {
            let orientation = orientation_of(objects, &probe(input.image)?, self.settings.exif)?;
            let tracked = plan.objects.insert(Tracked::new(objects));
            tracked.turn(&Orientation::new(orientation));
            if self.settings.instance_masks {
                instance_masks = Some(InstanceMasks::Stored(objects, orientation));
            }
        }
        if let Some(bucket) = input.bucket {
            plan.fit_to_bucket(bucket)?;
        }
        let mut origin = Origin::File(source, input.cache);
        if shape.dtype == Dtype::F32 {
            let decode = || {
                Ok(Array {
                    shape,
                    channels_first: true,
                    data: ArrayData::F32(source.floats()?),
                })
            };
            origin = Origin::Array(cache::floats(input.cache, decode)?);
            self.watch.lap_decoding();
        }
        Ok(ViewState {
            origin,
            masks,
            instance_masks,
            plan,
            steps: VecDeque::new(),
            crops_and_flips: Random(input.seed),
        })
    }

    /// Decodes the area that covers all of these views of one file, as finely as any of them needs
    /// it.
    pub fn decode_once(&mut self, states: &mut [ViewState]) -> Result<(), Error> {
        let Origin::File(source, cache) = states[0].origin else {
            return Ok(());
        };
        let reduction = states.iter().map(ViewState::reduction).min();
        let source = source.reduced(reduction.unwrap_or(1));
        let geometries = states
            .iter()
            .map(|state| state.fused(&source))
            .collect::<Result<Vec<_>, _>>()?;
        let areas = geometries.iter().filter_map(|fused| fused.area.clone());
        let Some(area) = areas.reduce(covering) else {
            return Ok(());
        };
        let buffers = self.buffers.as_deref_mut().expect("the run has them");
        let Buffers {
            decoder, shared, ..
        } = buffers;
        let decoding = decode(&source, &area, self.settings.mode, cache, decoder, shared)?;
        self.watch.lap_decoding();
        for (state, fused) in states.iter_mut().zip(geometries) {
            state.origin = Origin::Shared(Rc::new(fused), decoding);
        }
        Ok(())
    }

    /// Takes a view past all of the host's steps that it has so far. More steps are to follow.
    pub fn run_host_steps(&mut self, state: &mut ViewState) -> Result<(), Error> {
        while let Some(step) = state.steps.pop_front() {
            if self.run_host_step(state, step)?.is_some() {
                let reason = "it gave no image, but Views follows";
                return Err(step.transform.error(reason));
            }
        }
        Ok(())
    }

    /// Takes a view to its end.
    pub fn finish<T>(
        &mut self,
        mut state: ViewState,
        deliver: impl FnOnce(&Rendered) -> T,
    ) -> Result<View<Outcome<T>>, Error> {
        while let Some(step) = state.steps.pop_front() {
            if let Some(other) = self.run_host_step(&mut state, step)? {
                let masks = std::mem::take(&mut state.masks);
                return state.view(Outcome::Other(other), masks);
            }
        }
        let (image, masks) = self.render(&state, deliver)?;
        let view = state.view(Outcome::Image(image), masks);
        self.watch.lap_writing();
        view
    }

    /// Has the host run a step on the view's image, and goes on from the result, unless that is no
    /// image.
    fn run_host_step(
        &mut self,
        state: &mut ViewState,
        step: Chosen,
    ) -> Result<Option<Opaque>, Error> {
        let form = state.plan.form;
        let (array, masks) = self.render(state, |image| image.to_array(form.is_tensor()))?;
        let request = Request {
            step: step.place,
            seed: step.seed,
            frame: Frame {
                array: array?,
                form,
            },
            masks,
            objects: if self.host.takes_objects(step.place) {
                state.objects()?
            } else {
                None
            },
        };
        let Response {
            image,
            masks,
            objects,
        } = self.host.run_step(request).map_err(Error::Host)?;
        state.masks = masks;
        state.restart_objects(objects, step)?;
        self.watch.lap(step.place);
        let Frame { array, form } = match image {
            Outcome::Image(frame) => frame,
            Outcome::Other(other) => return Ok(Some(other)),
        };
        let fits = |mask: &Values| [mask.height, mask.width] == array.shape.size;
        if !state.masks.iter().all(fits) {
            let reason = "it gave masks of another size than its image";
            return Err(step.transform.error(reason));
        }
        if state.plan.objects.is_some() && state.plan.shape.size != array.shape.size {
            let reason = "it changed the size of the image, and objects cannot follow it";
            return Err(step.transform.error(reason));
        }
        state.plan.restart(array.shape, form);
        state.origin = Origin::Array(Arc::new(array));
        state.draw()?;
        Ok(None)
    }

    /// Carries out a view's plan on its image and on its masks.
    fn render<T>(
        &mut self,
        state: &ViewState,
        write: impl FnOnce(&Rendered) -> T,
    ) -> Result<(T, Vec<Values>), Error> {
        let Buffers {
            decoder,
            shared,
            canvas,
        } = self.buffers.as_deref_mut().expect("the run has them");
        let plan = &state.plan;
        let watch = &mut self.watch;
        let (_, after_fused) = split_fused(&plan.ops);
        let ops = match &state.origin {
            Origin::File(source, cache) => {
                let source = source.reduced(state.reduction());
                let fused = state.fused(&source)?;
                let image = canvas.begin();
                let mut decoding = None;
                if let Some(area) = &fused.area {
                    let mode = self.settings.mode;
                    decoding = Some(decode(&source, area, mode, *cache, decoder, image)?);
                }
                watch.lap_decoding();
                match (decoding, &fused.area) {
                    (Some(Decoding::Kept(whole)), Some(area)) => {
                        canvas.begin_with_fused(whole, area, &fused, watch)?;
                    }
                    _ => canvas.apply_fused(&fused, watch)?,
                }
                after_fused
            }
            Origin::Shared(fused, decoding) => {
                let (planes, corner) = match *decoding {
                    Decoding::Kept(whole) => (whole, [0, 0]),
                    Decoding::Area(corner) => (&*shared, corner),
                };
                if let Some(area) = &fused.area {
                    let within = |axis: usize| {
                        area[axis].start - corner[axis]..area[axis].end - corner[axis]
                    };
                    canvas.begin_with_fused(planes, &[within(0), within(1)], fused, watch)?;
                } else {
                    canvas.begin();
                    canvas.apply_fused(fused, watch)?;
                }
                after_fused
            }
            Origin::Array(array) => {
                canvas.load(array)?;
                &plan.ops
            }
        };
        let rendered = canvas.finish(ops, plan, watch)?;
        let mut masks = Vec::with_capacity(state.masks.len());
        for mask in &state.masks {
            masks.push(mask::apply_plan(mask, plan, self.settings.mask_fill)?);
        }
        Ok((write(&rendered), masks))
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if let Some(buffers) = &mut self.buffers {
            buffers.decoder.release_if_large();
            buffers.shared.release_if_large();
            buffers.canvas.release_if_large();
        }
        BUFFERS.set(self.buffers.take());
    }
}

/// Finds all of an image in the cache, or else decodes an area of it into `out`.
fn decode<'a>(
    source: &Source,
    area: &Area,
    mode: Mode,
    cache: Option<&'a dyn Cache>,
    decoder: &mut Decoder,
    out: &mut Planes,
) -> Result<Decoding<'a>, Error> {
    if let Some(cache) = cache
        && let Some(whole) = cache::whole_image(cache, source, mode, decoder, out)
    {
        return Ok(Decoding::Kept(whole));
    }
    let _reservation = reserve(source.bytes_to_read(area))?;
    decoder.read(source, area, mode, out)?;
    Ok(Decoding::Area([area[0].start, area[1].start]))
}

fn decode_masks(input: Input, exif: bool) -> Result<Vec<Values>, Error> {
    let image = probe(input.image)?;
    let mut masks = Vec::with_capacity(input.masks.len());
    for (index, file) in input.masks.iter().enumerate() {
        masks.push(mask::decode(file, index, &image, exif)?);
    }
    Ok(masks)
}

/// The EXIF orientation that objects must be turned by. Fails if they lie on another image.
fn orientation_of(objects: &Objects, image: &Info, exif: bool) -> Result<u8, Error> {
    let [height, width] = objects.size;
    if [height, width] != [image.height, image.width] {
        return Err(Error::Objects(format!(
            "its objects lie on an image of {width}x{height}, but its image is {}x{}",
            image.width, image.height
        )));
    }
    Ok(if exif { image.orientation } else { 1 })
}

fn covering(first: Area, second: Area) -> Area {
    [0, 1].map(|axis| {
        let start = first[axis].start.min(second[axis].start);
        let end = first[axis].end.max(second[axis].end);
        start..end
    })
}
