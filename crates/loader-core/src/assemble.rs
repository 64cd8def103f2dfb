//! Makes a batch of fetched samples: runs the program on each, puts others in place of bad ones, stacks the columns,
//! and applies the batch steps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use shardpack_augment::{Host, Outcome, Program, Rendered, Shape, Times, Transform, View};
use shardpack_reader_core::{Dataset, DatasetExt, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, Workers};

use crate::batch_steps::BatchSteps;
use crate::columns::images::{ImageStack, SpareImages, Stacked, mismatch};
use crate::columns::labels::{Label, LabelColumn};
use crate::columns::mask_modes::MaskMode;
use crate::columns::masks;
use crate::hosting::{Draft, DraftImages, DraftView, WorkTimes};
use crate::picks::{Pick, Sampler};
use crate::program::{SampleProgram, augment};
use crate::{Images, OnError, Options};

/// So many bad samples in a row mean that the dataset is bad, not the sample.
const MAX_ATTEMPTS: u64 = 50;

/// The stages that follow the fetch.
pub(crate) struct Assembler {
    pub(crate) program: SampleProgram,
    pub(crate) batch_steps: BatchSteps,
    on_error: OnError,
    channels_first: bool,
    /// For each view.
    spares: Vec<SpareImages>,
    /// For each field of masks.
    mask_modes: Vec<MaskMode>,
}

/// What the batches of one pass are made with.
pub(crate) struct Context<'a> {
    pub(crate) sampler: &'a Sampler,
    pub(crate) workers: &'a Workers,
    pub(crate) host: &'a dyn Host,
    /// Set once nobody wants the batch any longer.
    pub(crate) stopped: &'a AtomicBool,
}

/// One view of one sample. Its image is in the batch already, and only the shape is left.
type ViewCells = View<Outcome<Result<Shape>>>;

/// A place in the batch.
struct Slot {
    /// The sample that the order put here.
    first_pick: Pick,
    seed: u64,
    /// How many others have been put in its place.
    substitutes: u64,
    /// A sample that the program fails on is replaced by the error.
    sample: Result<Sample>,
    /// `None` until the program has had the sample.
    label: Option<Label>,
    views: Vec<ViewCells>,
}

impl Slot {
    fn is_damaged(&self) -> bool {
        self.sample
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Data)
    }
}

impl Assembler {
    /// The transforms are given apart from the other options, since they may change between passes.
    pub(crate) fn new(
        dataset: &Dataset,
        options: &Options,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
    ) -> Result<Self> {
        if transform.is_none() && !options.masks.is_empty() {
            let error = Error::usage("masks follow the decoded images");
            return Err(error.remedy("give a transform, or [] for none"));
        }
        let recipe = transform.map(|steps| Program::new(steps, options.settings()));
        let recipe = recipe.transpose().map_err(Error::usage)?;
        let views = recipe.as_ref().map_or(0, |recipe| recipe.outlines().len());
        let labels = LabelColumn::new(dataset, options.target.clone());
        let program = SampleProgram {
            labels,
            recipe,
            masks: options.masks.clone(),
        };
        Ok(Self {
            batch_steps: BatchSteps::new(batch_transform, &program, dataset)?,
            program,
            on_error: options.on_error,
            channels_first: options.channels_first,
            spares: (0..views).map(|_| SpareImages::default()).collect(),
            mask_modes: options
                .masks
                .iter()
                .map(|field| MaskMode::new(field))
                .collect(),
        })
    }

    pub(crate) fn decodes(&self) -> bool {
        self.program.recipe.is_some()
    }

    /// There must be at least one pick, and a sample for each.
    pub(crate) fn assemble(
        &self,
        picks: &[Pick],
        samples: Vec<Result<Sample>>,
        context: &Context,
    ) -> Result<Draft> {
        let mut slots = Vec::with_capacity(picks.len());
        for (&pick, sample) in picks.iter().zip(samples) {
            slots.push(Slot {
                first_pick: pick,
                seed: pick.seed,
                substitutes: 0,
                sample,
                label: None,
                views: Vec::new(),
            });
        }
        let mut images: Vec<Stacked> = self.spares.iter().map(|_| None).collect();
        let mut stacks = Vec::with_capacity(images.len());
        for (out, spares) in images.iter_mut().zip(&self.spares) {
            stacks.push(ImageStack::new(
                out,
                picks.len(),
                self.channels_first,
                spares,
            ));
        }

        let mut times = WorkTimes::default();
        let mut substitutions = Vec::new();
        let dataset = &context.sampler.dataset;
        loop {
            // So far only a read can have failed, and that is the sample's fault only while the dataset is there.
            if slots.iter().any(Slot::is_damaged) {
                dataset.catalog().check_present()?;
            }
            self.run_program(&mut slots, &stacks, &mut times.sample_steps, context)?;
            self.fail_odd_masks(&mut slots, dataset)?;
            if slots.iter().all(|slot| slot.sample.is_ok()) {
                break;
            }
            self.substitute(&mut slots, context.sampler, &mut substitutions)?;
        }
        drop(stacks);

        let mut draft = Draft {
            substitutions,
            times,
            ..self.stack(slots, images)?
        };
        self.batch_steps
            .run(&mut draft, picks[0].batch_seed(), self.channels_first)?;
        Ok(draft)
    }

    /// Gives its cells to each slot that has a sample and lacks them.
    fn run_program(
        &self,
        slots: &mut [Slot],
        stacks: &[ImageStack],
        times: &mut Times,
        context: &Context,
    ) -> Result<()> {
        // A label may have to wait for a page of the index, which is no work for the threads that decode.
        let mut waiting = Vec::with_capacity(slots.len());
        for (at, slot) in slots
            .iter_mut()
            .enumerate()
            .filter(|(_, slot)| slot.label.is_none())
        {
            let Ok(sample) = &slot.sample else { continue };
            match self.program.labels.read(sample) {
                Ok(label) => slot.label = Some(label),
                Err(error) => slot.sample = Err(error),
            }
            waiting.push((at, slot));
        }
        let Some(recipe) = &self.program.recipe else {
            return Ok(());
        };

        let Context {
            host,
            stopped,
            workers,
            ..
        } = *context;
        let count = waiting.len();
        let waiting = Mutex::new(waiting.into_iter());
        let next = || {
            waiting
                .lock()
                .ok()
                .filter(|_| !stopped.load(Ordering::Relaxed))?
                .next()
        };
        let times = Mutex::new(times);
        let room_for_masks = OnceLock::new();
        workers.run_on_up_to(count, &|| {
            let mut own_times = Times::default();
            while let Some((at, slot)) = next() {
                let Ok(sample) = &slot.sample else { continue };
                let deliver = &mut |view: usize, image: &Rendered| stacks[view].write(at, image);
                match augment(
                    recipe,
                    sample,
                    &self.program.masks,
                    slot.seed,
                    host,
                    &mut own_times,
                    deliver,
                ) {
                    Ok(views) => slot.views = views,
                    Err(error) => slot.sample = Err(error),
                }
                // Each sample keeps its masks until all are stacked, and the first one shows what that comes to.
                let has_masks = slot
                    .views
                    .first()
                    .is_some_and(|view| !view.masks.is_empty());
                if has_masks
                    && room_for_masks
                        .get_or_init(|| masks::check_room(&slot.views, count))
                        .is_err()
                {
                    break;
                }
            }
            times
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .add(&own_times);
        })?;
        if stopped.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "the pass was abandoned"));
        }
        room_for_masks.into_inner().unwrap_or(Ok(()))
    }

    /// Where masks cannot be stacked for their channels, fails the samples whose masks are unusual.
    fn fail_odd_masks(&self, slots: &mut [Slot], dataset: &Dataset) -> Result<()> {
        for (field, mode) in self.mask_modes.iter().enumerate() {
            let good = slots.iter().filter(|slot| slot.sample.is_ok());
            let mut channels = good.map(|slot| slot.views[0].masks[field].channels);
            let first = channels.next();
            if channels.all(|other| Some(other) == first) {
                continue;
            }
            for slot in slots.iter_mut() {
                let Ok(sample) = &slot.sample else { continue };
                if let Some(fault) = mode.fault(sample, dataset)? {
                    slot.sample = Err(fault);
                }
            }
        }
        Ok(())
    }

    /// Puts another sample into each slot that has failed, if that is allowed. `problems` gets what was wrong with
    /// those that the order had put there.
    fn substitute(
        &self,
        slots: &mut [Slot],
        sampler: &Sampler,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        for slot in slots {
            let Err(error) = &slot.sample else { continue };
            self.allow_substitute(error, slot.substitutes)?;
            if slot.substitutes == 0 {
                problems.push(error.to_string());
            }
            let Pick { index, seed, .. } = sampler.substitute(slot.first_pick, slot.substitutes);
            slot.sample = sampler.dataset.get(index);
            slot.seed = seed;
            slot.substitutes += 1;
            slot.label = None;
        }
        Ok(())
    }

    fn allow_substitute(&self, error: &Error, attempt: u64) -> Result<()> {
        let remedy = match self.on_error {
            _ if error.kind() != ErrorKind::Data => return Err(error.clone()),
            OnError::Raise => {
                "to go on with another sample in its place, pass on_error=\"substitute\"".into()
            }
            OnError::Substitute if attempt < MAX_ATTEMPTS => return Ok(()),
            OnError::Substitute => {
                format!(
                    "{MAX_ATTEMPTS} substitutes in a row were bad, so check that transform, masks and target fit the \
                     dataset, and run `shardpack validate --decode`"
                )
            }
        };
        Err(error.clone().remedy(remedy))
    }

    /// Turns the slots' cells into columns.
    fn stack(&self, slots: Vec<Slot>, images: Vec<Stacked>) -> Result<Draft> {
        let (mut samples, mut labels) = (
            Vec::with_capacity(slots.len()),
            Vec::with_capacity(slots.len()),
        );
        let mut cells: Vec<Vec<_>> = images
            .iter()
            .map(|_| Vec::with_capacity(slots.len()))
            .collect();
        for slot in slots {
            samples.push(slot.sample?);
            labels.extend(slot.label);
            for (column, view) in cells.iter_mut().zip(slot.views) {
                column.push(view);
            }
        }
        let mut views = Vec::with_capacity(images.len());
        for (cells, images) in cells.into_iter().zip(images) {
            views.push(self.stack_view(cells, images, &samples)?);
        }
        Ok(Draft {
            labels: self.program.labels.stack(labels.iter())?,
            samples,
            views,
            has_views: self.program.recipe.as_ref().is_some_and(Program::has_views),
            substitutions: Vec::new(),
            later_steps: Vec::new(),
            times: WorkTimes::default(),
        })
    }

    fn stack_view(
        &self,
        cells: Vec<ViewCells>,
        images: Stacked,
        samples: &[Sample],
    ) -> Result<DraftView> {
        let (mut shapes, mut others, mut applied, mut masks) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for cell in cells {
            match cell.image {
                Outcome::Image(written) => shapes.push(Some(written?)),
                Outcome::Other(other) => {
                    shapes.push(None);
                    others.push(other);
                }
            }
            applied.push(cell.applied);
            masks.push(cell.masks);
        }
        if let Some(at) = shapes.iter().position(|shape| *shape != shapes[0]) {
            return Err(samples[at].blame(mismatch(shapes[at], shapes[0])));
        }
        let images = match images {
            _ if shapes[0].is_none() => DraftImages::Other(others, applied),
            Some((shape, data)) if Some(shape) == shapes[0] => {
                let [first, second, third] = shape.dimensions(self.channels_first);
                DraftImages::Stacked(Images {
                    shape: [samples.len(), first, second, third],
                    data,
                    applied,
                })
            }
            // The shape was set by a sample that failed in a later view, and was then replaced.
            other => {
                return Err(samples[0].blame(mismatch(shapes[0], other.map(|(shape, _)| shape))));
            }
        };
        Ok(DraftView {
            images,
            masks: masks::stack(&self.program.masks, &masks, samples)?,
        })
    }
}
